import json

import numpy as np
import pytest
from msgspec.structs import replace
from skl2onnx import to_onnx
from sklearn.tree import DecisionTreeClassifier

from rimewatch.cli import main
from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch.detect.model.families import KNOWN
from rimewatch_trainer import rehearsal
from rimewatch_trainer.simulator import Scene
from tests.support.bundles import tiny_bundle
from tests.support.scenes import alerts, opened

HEADINGS = " Total Fwd Packets, Total Length of Bwd Packets, Fwd Header Length, Fwd Header Length.1"
ROWS = np.array([[1, 6, 24, 24], [1, 0, 24, 24], [1, 40, 24, 24], [5, 6, 24, 24]], np.float32)  # the first is a probe


def imported(folder, classes, *options):
    tree = DecisionTreeClassifier(random_state=0).fit(ROWS, [1, 0, 0, 0])
    (folder / "mine.onnx").write_bytes(to_onnx(tree, ROWS[:1]).SerializeToString())
    words = [folder / "mine.onnx", "-o", folder / "out", "--features", HEADINGS, "--classes", classes, *options]
    assert main(["import", *map(str, words)]) == 0
    return Bundle(folder / "out").manifest


def scan():
    scene = Scene(2)
    scanner, target = scene.hosts(2)
    for port in range(1, 60):
        scene.tcp(scanner, target, port, port / 100).raw().refused()
    return scene, [("scan", scanner.address, target.address)]


def test_a_model_of_padded_lengths_sees_a_scan_when_the_meter_counts_as_its_table_did(tmp_path, capsys):
    manifest = imported(tmp_path, "BENIGN,PortScan")
    assert (manifest.deployable, manifest.counting) == (True, "original-padded")
    assert "alarmed on 0 of 6" in capsys.readouterr().out
    scene, wanted = scan()
    assert opened(alerts(scene, tmp_path / "out")) == wanted


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [(["BENIGN,PortScan", "--counting=rimewatch"], "saw none"), (["Attack,Normal"], "alarms on ordinary traffic")],
    ids=["blind", "inverted"],
)
def test_a_model_that_fails_is_not_called_deployable_and_says_so_when_run(tmp_path, capsys, caplog, arguments, fault):
    manifest = imported(tmp_path, *arguments)
    assert not manifest.deployable and fault in manifest.rehearsal_fault
    assert "Not deployable" in capsys.readouterr().out
    scan()[0].write(capture := tmp_path / "scan.pcap")
    assert main(["replay", str(capture), "--model", str(tmp_path / "out")]) == 0
    assert fault in caplog.text


def test_the_shipped_model_catches_each_kind_and_is_quiet():
    result = rehearsal.play(Bundle(default_bundle()))
    assert [family for family, (count, _) in result.caught.items() if count] == list(rehearsal.ATTACKS)
    assert result.alarmed[0] == 0


def test_a_model_gets_no_credit_for_the_watches_and_no_hours_for_a_gap(tmp_path, capsys):
    scene = Scene(3)
    infected, quiet = scene.host(), Scene(4)
    scene.tcp(infected, scene.remote(), 4444, 0).open().ask(b"bash: no job control in this shell\n")
    scene.write(tmp_path / "shell.pcap")
    for at in (*range(0, 1801, 60), 10**7):
        quiet.ping(quiet.router, quiet.remote(), at, answered=False)
    quiet.write(tmp_path / "quiet.pcap")
    (manifest := tmp_path / "MANIFEST.csv").write_text(
        f"file,family,attackers\nshell.pcap,c2,{infected.address}\nquiet.pcap,benign,\n"
    )
    mute = tiny_bundle(tmp_path / "mute", limit=10**6)
    for options, caught in ([], 0), (["--with-watches"], 1):
        assert main(["evaluate", str(mute), str(manifest), "--json", *options]) == 0
        figures = json.loads(capsys.readouterr().out)
        assert (figures["caught"], figures["benign_hours"]) == (caught, 0.5)


def test_bundles_of_one_graph_with_other_thresholds_have_other_labels(tmp_path):
    strict = [replace(KNOWN["scan"], threshold=0.9)]
    labels = [Bundle(tiny_bundle(tmp_path / "a")), Bundle(tiny_bundle(tmp_path / "b", families=strict))]
    assert labels[0].label != labels[1].label
