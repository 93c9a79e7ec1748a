import csv
import json

import pytest
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Ether

from rimewatch.cli import main
from tests.support.bundles import tiny_bundle
from tests.support.captures import at, write_pcap
from tests.support.tables import save

TABLE = """Source IP,Flow Duration,Tot Fwd Pkts,Label
10.0.0.1,5,1,Normal
=1+1,5,1,Normal
10.0.0.3,5,30,Normal
10.0.0.4,5,1,SCAN - Attempted
10.0.0.5,5,30,SCAN
10.0.0.6,5,1,SCAN
10.0.0.7,5,30,Bot
"""


@pytest.fixture
def bundle(tmp_path):
    return tiny_bundle(tmp_path / "model", ["Total Fwd Packet"], scores="flows")


@pytest.fixture
def evaluate(capsys):
    def run(*arguments):
        assert main(["evaluate", "--json", *map(str, arguments)]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_scores_every_row_against_its_label(tmp_path, bundle, evaluate):
    result = evaluate(bundle, save(tmp_path / "t.csv", TABLE), "--verdicts", tmp_path / "v.csv")
    assert result["confusion"] == {"classes": ["benign", "scan", "Bot"], "counts": [[3, 1, 0], [1, 1, 0], [0, 1, 0]]}
    assert (result["accuracy"], result["false_positive_rate"], result["detection_rate"]) == (4 / 7, 1 / 4, 2 / 3)
    assert "no class for Bot" in result["notes"][-1]
    written = [(row["line"], row["Src IP"], row["verdict"]) for row in rows(tmp_path / "v.csv")]
    assert written[1:3] == [("3", "'=1+1", "benign"), ("4", "10.0.0.3", "scan")]


def test_prints_a_table_for_people(tmp_path, bundle, capsys):
    assert main(["evaluate", str(bundle), str(save(tmp_path / "t.csv", TABLE.replace("Bot", "[/b]ot")))]) == 0
    out = capsys.readouterr().out
    assert "Accuracy 57.14%" in out
    assert "[/b]ot" in out


def test_labels_are_read_as_in_training(tmp_path, evaluate):
    trained = {"table_options": {"label": "kind", "benign": ["idle"], "binary": True}}
    fields = {"deployable": False, "dialect": "other", "provenance": trained}
    model = tiny_bundle(tmp_path / "model", ["proto=udp"], "attack", limit=0, **fields)
    table = save(tmp_path / "t.csv", "PROTO,kind,label\ntcp,Idle,x\nUDP,flood,x\nudp,probe,x\nsctp,probe,x\n")
    assert evaluate(model, table)["confusion"]["counts"] == [[1, 0], [1, 2]]


def test_a_file_name_is_a_label_only_if_it_is_a_class(tmp_path, bundle, evaluate):
    table = "Total Fwd Packet,Label\n30,NeedManualLabel\n"
    assert evaluate(bundle, save(tmp_path / "benign-2.csv", table))["false_positive_rate"] == 1
    result = evaluate(bundle, save(tmp_path / "monday.csv", table))
    assert (result["labelled_rows"], result["verdicts"]) == (0, {"benign": 0, "scan": 1})
    assert "accuracy" not in result


def test_says_when_a_column_means_something_else_in_the_table(tmp_path, evaluate):
    model = tiny_bundle(tmp_path / "model", ["SYN Flag Count"], dialect="cicflowmeter-corrected")
    [note] = evaluate(model, save(tmp_path / "t.csv", "SYN Flag Cnt,Label\n1,Benign\n"))["notes"]
    assert "mean something else" in note


def test_a_flows_table_gets_the_verdicts_of_a_replay(tmp_path, evaluate):
    def packet(port, layer):
        return (
            Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
            / IP(src="10.0.0.1", dst="10.0.0.2")
            / layer(sport=port, dport=9)
        )

    packets = [at(0, packet(4000, TCP)), at(1, packet(4001, UDP)), at(1.3, packet(4001, UDP) / b"x")]
    capture, table = write_pcap(tmp_path / "c.pcap", packets), tmp_path / "c.csv"
    # A flow of one packet has no rate. Only if both paths call that -1 do they give it the same score.
    model = tiny_bundle(tmp_path / "model", ["Flow Packets/s"], limit=1, scores="flows")
    assert main(["flows", str(capture), "-o", str(table)]) == 0
    evaluate(model, table, "--verdicts", tmp_path / "table.csv")
    assert main(["replay", str(capture), "--model", str(model), "--sample-log", str(tmp_path / "replay.csv")]) == 0
    from_table, replayed = (
        sorted((row["verdict"], round(float(row["score"]), 3)) for row in rows(tmp_path / name))
        for name in ("table.csv", "replay.csv")
    )
    assert from_table == replayed
    assert [verdict for verdict, _ in replayed] == ["benign", "scan"]


def test_tables_and_captures_are_not_mixed(tmp_path, bundle, capsys):
    manifest, table = save(tmp_path / "m.csv", "file\na.pcap\n"), save(tmp_path / "t.csv", TABLE)
    assert main(["evaluate", str(bundle), str(manifest), str(table)]) == 2
    assert "t.csv: not a manifest" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (TABLE.replace("Tot Fwd", "Tot Bwd"), [], "lacks columns that the model reads: Total Fwd Packet"),
        ("flow_duration,fwd_pkts_per_sec\n1,1\n", [], "its dialect is rt-iot2022"),
        (TABLE, ["--benign", "idle"], "no row has the label 'idle'"),
        (TABLE, ["--verdicts", "t.csv"], "would be overwritten"),
        (TABLE, ["--verdicts", "model/manifest.json"], "would be overwritten"),
        (TABLE.replace("5,30,Bot", "5,x,Bot"), ["--verdicts", "v.csv"], "line 8"),
    ],
    ids=range(6),
)
def test_refusals(tmp_path, bundle, monkeypatch, capsys, table, options, cause):
    monkeypatch.chdir(tmp_path)
    assert main(["evaluate", "model", str(save(tmp_path / "t.csv", table)), *options]) == 2
    assert cause in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "t.csv"]
    assert (tmp_path / "t.csv").read_text() == table
