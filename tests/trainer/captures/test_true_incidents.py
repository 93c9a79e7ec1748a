"""What really happens in a benign capture is neither a false alarm nor an example of innocence."""

import pytest

from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch.errors import InputError
from rimewatch_trainer.captures.evaluation import replay
from rimewatch_trainer.captures.manifests import read_manifests
from rimewatch_trainer.simulator import Scene


def capture(folder, true_incidents):
    scene = Scene(1, network="10.0.0.0/24")
    scanner, target = scene.host(7), scene.host(8)
    for port in range(1, 100):
        scene.tcp(scanner, target, port, port / 100).refused()
    scene.write(folder / "lan.pcap")
    (folder / "MANIFEST.csv").write_text(f"file,origin,true_incidents\nlan.pcap,office,{true_incidents}\n")
    return read_manifests([folder])[0]


@pytest.mark.parametrize(("listed", "false"), [("Scan:10.0.0.7", 0), ("flood:10.0.0.7 scan:10.0.0.8", 1), ("", 1)])
def test_only_the_listed_incident_is_excused(tmp_path, listed, false):
    outcome = replay(Bundle(default_bundle()), capture(tmp_path, listed))
    assert (len(outcome.false_incidents), outcome.notices) == (false, 1 - false)


def test_one_without_a_source_is_refused_by_its_line(tmp_path):
    with pytest.raises(InputError, match=r"line 2.*FAMILY:SOURCE"):
        capture(tmp_path, "scan")
