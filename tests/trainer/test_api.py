"""The Python interface, and the example in docs/training/python.md."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from rimewatch.cli import main
from rimewatch.detect.model.bundle import Bundle
from rimewatch_trainer import api
from rimewatch_trainer.simulator import Scene
from tests.support.scenes import alerts, opened
from tests.support.training import flows

EXAMPLE = dict(
    reversed(
        re.findall(r"```(\w+)\n(.*?)```", (Path(__file__).parents[2] / "docs/training/python.md").read_text(), re.S)
    )
)
QUICK = "model: {params: {n_estimators: 4}}"


def plant(seed, scan=False):
    scene = Scene(seed, network="192.0.2.0/24")
    sender, sink, client, server, scanner = map(scene.host, (10, 99, 20, 21, 66))
    for at in range(30):
        scene.tcp(sender, sink, 443, at).open().exchange(bytes(4000 + seed * at), b"ok").close()
        scene.tcp(client, server, 80, at).open().exchange(b"GET /", bytes(900 + at)).close()
        scene.tcp(client, server, 502, at).open().exchange(b"ping", b"o" * (at % 3)).close()
    for port in range(1, 300 * scan):
        scene.tcp(scanner, server, port, 5 + port / 100).refused()
    return scene


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plant(1).write("plant.pcap")
    Path("MANIFEST.csv").write_text(EXAMPLE["csv"])
    Path("quick.yaml").write_text(QUICK)


def test_the_example_alerts_beside_the_shipped_model(folder, capsys):
    exec(EXAMPLE["python"], {})
    plant(2, scan=True).write("today.pcap")
    assert main([*shlex.split(EXAMPLE["sh"])[1:], "--json"]) == 0
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert sorted(opened(events)) == [("scan", "192.0.2.66", "192.0.2.21"), ("upload", "192.0.2.10", "192.0.2.99")]


@pytest.mark.parametrize("kind", ["flows", "snapshots"])
def test_a_dataframe_trains_a_bundle_of_its_kind(folder, kind):
    table = getattr(api, kind)("MANIFEST.csv").drop_nulls("Label")
    sizes = ["Total Length of Fwd Packet", "Total Length of Bwd Packet"]
    results = api.train(table, "out", features=sizes, recipe="quick.yaml", families={"upload": "leak"})
    assert results["test"]["accuracy"] > 0.8 and Bundle(Path("out")).manifest.scores == kind
    assert opened(alerts(plant(2), Path("out"))) == [("leak", "192.0.2.10", "192.0.2.99")]


def test_benign_captures_raise_what_it_takes_to_open_an_incident(folder, capsys):
    assert main(["flows", "--labels", "MANIFEST.csv", "-o", "flows.parquet"]) == 0
    assert main(["train", "flows.parquet", "-o", "out", "--recipe=quick.yaml", "--benign-captures=plant.pcap"]) == 0
    assert "upload: an incident takes 5 flows scored 0.9" in capsys.readouterr().out
    assert alerts(plant(2), Path("out")) == []
    assert json.loads(Path("out/metrics.json").read_text())["test"]["detection_rate"] == 0  # as the bundle will run


@pytest.mark.parametrize(
    "estimator",
    [
        XGBClassifier(n_estimators=5, n_jobs=1),
        LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1),
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(StandardScaler(), DecisionTreeClassifier(random_state=0)),
        make_pipeline(
            make_column_transformer((StandardScaler(), ["Flow Duration", "Total Fwd Packet"]), remainder="passthrough"),
            DecisionTreeClassifier(random_state=0),
        ),
        HistGradientBoostingClassifier(max_iter=5),
        GridSearchCV(XGBClassifier(n_estimators=3, n_jobs=1), {"max_depth": [2, 3]}, cv=2),
        VotingClassifier([("one", XGBClassifier(n_estimators=3, n_jobs=1))], voting="soft", flatten_transform=False),
        make_pipeline("passthrough", DecisionTreeClassifier(random_state=0)),
        make_pipeline(StandardScaler(), XGBClassifier(n_estimators=20, n_jobs=1)),
    ],
    ids=["xgboost", "lightgbm", "linear", "tree", "by name", "histogram", "search", "vote", "passthrough", "scaled"],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_an_estimator_becomes_a_bundle_that_agrees_with_it(tmp_path, estimator, classes):
    data = flows(classes=classes)
    in_float64 = isinstance(estimator, LGBMClassifier | HistGradientBoostingClassifier)
    values = data.values + np.float32(1.2e8) * in_float64  # float32 steps by 8 there
    table = pl.DataFrame(values, data.features, orient="row")
    api.bundle(estimator.fit(table, data.labels), table, tmp_path / "out", features=data.features, classes=data.classes)
    assert Bundle(tmp_path / "out").score(values) == pytest.approx(estimator.predict_proba(table), abs=1e-4)


def test_an_estimator_that_cannot_be_trusted_is_refused(tmp_path, monkeypatch):
    data = flows(classes=2)
    table, out = pl.DataFrame(data.values, data.features, orient="row"), tmp_path / "out"
    with pytest.raises(api.InputError, match="not a fitted classifier with predict_proba"):
        api.bundle(LinearSVC().fit(table, data.labels), table, out)
    with pytest.raises(api.InputError, match="without column names"):
        api.bundle(DecisionTreeClassifier().fit(data.values, data.labels), table, out)
    with pytest.raises(api.InputError, match="feature number 1 is 'Flow IAT Mean', not 'Total Fwd Packet'"):
        api.bundle(DecisionTreeClassifier().fit(table, data.labels), table, out, features=data.features[::-1])
    monkeypatch.setattr(DecisionTreeClassifier, "predict_proba", lambda _, rows: np.full((len(rows), 2), 0.5))
    with pytest.raises(api.InputError, match="disagrees with the trained model"):
        api.bundle(DecisionTreeClassifier().fit(table, data.labels), table, out)
    assert not out.exists()


def test_a_table_with_the_headings_of_cic_ids2017_is_counted_as_that_dataset_was(tmp_path):
    headings = [
        " Destination Port",
        " Total Fwd Packets",
        " Fwd Header Length",
        " Fwd Header Length.1",
        " act_data_pkt_fwd",
    ]
    table = pl.DataFrame([[80, 9, 180, 180, 4], [81, 1, 20, 20, 0]] * 5, headings, orient="row")
    tree = DecisionTreeClassifier().fit(table, [1, 0] * 5)
    manifest = Bundle(api.bundle(tree, table, tmp_path / "out", classes=["Attack", "Normal"])).manifest
    assert manifest.features[:2] == ["Dst Port", "Total Fwd Packet"]
    assert (manifest.counting, manifest.benign) == ("original-padded", "Normal")
    with pytest.raises(api.InputError, match="feature number 1 is ' Destination Port'"):
        api.bundle(tree, table, tmp_path / "out", features=[headings[1], headings[0], *headings[2:]])
    with pytest.raises(api.InputError, match="none of rimewatch, original"):
        api.bundle(tree, table, tmp_path / "out", counting="2017")


def test_names_come_as_a_label_encoder_and_the_table_spell_them(tmp_path):
    data = flows()
    table = pl.DataFrame(data.values, [name.lower().replace(" ", "_") for name in data.features], orient="row")
    tree = DecisionTreeClassifier().fit(table, data.labels)
    manifest = Bundle(api.bundle(tree, table.lazy(), tmp_path / "out", classes=np.array(data.classes))).manifest
    assert (manifest.features, manifest.classes) == (data.features, data.classes)
    assert manifest.counting is None
    with pytest.raises(api.InputError, match="'idle_mean' has cells that are no finite number"):
        api.bundle(tree, table.with_columns(pl.col("idle_mean").shift()), tmp_path / "out", classes=data.classes)
    with pytest.raises(api.InputError, match="must be a Polars or pandas DataFrame"):
        api.bundle(tree, data.values, tmp_path / "out")


def test_one_name_or_path_may_stand_for_a_list(folder):
    table = api.flows(["MANIFEST.csv"]).drop_nulls("Label")
    given = {"features": "Total Length of Fwd Packet", "benign": "benign", "benign_captures": "plant.pcap"}
    assert api.train(table, "out", recipe="quick.yaml", **given)["features"] == ["Total Length of Fwd Packet"]


def test_a_missing_label_in_pandas_is_no_class(folder):
    pytest.importorskip("pandas")
    table = api.flows("MANIFEST.csv").to_pandas().astype({"Label": object})
    table.loc[:9, "Label"] = None
    assert list(api.train(table, "out", recipe="quick.yaml")["test"]["per_class"]) == ["benign", "upload"]
