"""`rimewatch import`, on what skl2onnx and onnxmltools really write."""

import json

import numpy as np
import pytest
from onnxmltools import convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from rimewatch.cli import main
from rimewatch.detect.model.bundle import Bundle
from rimewatch_trainer.simulator import Scene
from tests.support.scenes import alerts, opened

FEATURES = "total_fwd_packet,Flow Duration"
VALUES = np.array([[1, 100], [1, 0], [9, 100], [30, 900]] * 10, np.float32)
NUMBERS = np.array([1, 1, 0, 0] * 10)
NAMES = np.array(["BENIGN", "PortScan"])[NUMBERS]
FOREST = RandomForestClassifier(3, random_state=0).fit(VALUES, NAMES)


def imported(folder, model, *options, features=FEATURES, classes="BENIGN,PortScan"):
    (folder / "mine.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    words = [folder / "mine.onnx", "-o", folder / "out", "--features", features, "--classes", classes, *options]
    return main(["import", *map(str, words)])


@pytest.mark.parametrize("kind", ["names", "numbers", "doubles", "xgboost"])
def test_an_imported_model_gives_its_own_probabilities_and_alerts(tmp_path, kind):
    if kind == "xgboost":
        estimator = XGBClassifier(n_estimators=3, n_jobs=1).fit(VALUES, NUMBERS)
        model = convert_xgboost(estimator, initial_types=[("x", FloatTensorType([None, 2]))], target_opset=15)
    else:
        estimator = FOREST if kind == "names" else LogisticRegression().fit(VALUES, NUMBERS)
        example, options = (VALUES.astype(float), {"zipmap": False}) if kind == "doubles" else (VALUES, None)
        model = to_onnx(estimator, example[:1], options=options)
    assert imported(tmp_path, model) == 0
    assert Bundle(tmp_path / "out").score(VALUES) == pytest.approx(estimator.predict_proba(VALUES), abs=1e-5)
    scene = Scene(4)
    scanner, target = scene.hosts(2)
    for port in range(1, 100):
        scene.tcp(scanner, target, port, port / 100).unanswered(1)
    events = alerts(scene, tmp_path / "out")
    assert opened(events) == [("scan", scanner.address, target.address)]
    assert "typically" not in json.dumps(events)  # no benign traffic was given


def test_typical_values_come_from_a_capture(tmp_path):
    scene = Scene(4)
    client, server = scene.hosts(2)
    scene.tcp(client, server, 80, 0).open()
    scene.write(tmp_path / "quiet.pcap")
    assert imported(tmp_path, to_onnx(FOREST, VALUES[:1]), "--typical", tmp_path / "quiet.pcap") == 0
    assert Bundle(tmp_path / "out").manifest.typical[0] == 2


@pytest.mark.parametrize(
    ("model", "said", "cause"),
    [
        ("forest", {"features": "Flow Duraton,Protocol"}, "did you mean 'Flow Duration'"),
        ("forest", {"features": "Flow Duration"}, "reads 2 features, but 1 are named"),
        ("forest", {"features": "Flow Duration,src_flows_1m"}, "say with --scores"),
        ("forest", {"classes": "BENIGN,DDoS"}, "classes are BENIGN, PortScan"),
        ("forest", {"classes": "a,b"}, "say with --benign"),
        ("plain", {"classes": "PortScan,BENIGN"}, "the model's class number"),
        ("margins", {}, "not probabilities"),
        ("doubles", {}, "convert it with a float32 example"),
        ("text", {}, "not an ONNX model"),
    ],
)
def test_a_model_that_would_mislead_is_refused_by_cause(tmp_path, capsys, model, said, cause):
    models = {
        "forest": lambda: to_onnx(FOREST, VALUES[:1]),
        "plain": lambda: to_onnx(FOREST, VALUES[:1], options={"zipmap": False}, target_opset=17),
        "margins": lambda: to_onnx(LinearSVC().fit(VALUES, NAMES), VALUES[:1], target_opset=17),
        "doubles": lambda: to_onnx(LogisticRegression().fit(VALUES, NAMES), VALUES[:1].astype(float)),
        "text": lambda: b"version https://git-lfs.github.com/spec/v1",
    }
    assert imported(tmp_path, models[model](), **said) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()
