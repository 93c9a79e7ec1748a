import weakref

import pytest

from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch.detect.model.models import Models
from rimewatch.engine import Engine
from rimewatch.errors import InputError
from rimewatch_trainer.simulator import Scene
from rimewatch_trainer.simulator.plain_attacks import Stage, play
from tests.support.bundles import tiny_bundle
from tests.support.scenes import alerts, batches, opened


@pytest.fixture
def bundle(tmp_path):
    return tiny_bundle(tmp_path / "model")


def scan(scene, scanner, target, ports=range(1, 300)):
    for port in ports:
        scene.tcp(scanner, target, port, port / 2).refused()
    return scene


def test_batch_size_changes_nothing(bundle):
    scene = Scene(4)
    scan(scene, *scene.hosts(2))

    def told(size):
        events = alerts(scene, bundle, size=size)
        for event in events:
            del event["flow_id"], event["rimewatch"]["incident"], event["rimewatch"]["latency_us"]
        return events

    assert [event["rimewatch"]["state"] for event in told(1)] == ["open", "update", "close"]
    assert told(1) == told(7) == told(10_000)


def test_a_new_model_keeps_open_incidents_and_a_bad_one_changes_nothing(bundle, tmp_path):
    scene, events = Scene(4), []
    engine = Engine(Bundle(bundle), events.append)
    first, second, third = batches(scan(scene, *scene.hosts(2)), size=200)
    engine.feed(first)
    engine.reconfigure([Bundle(tiny_bundle(tmp_path / "other", ["pair_dead_ports_1h"], name="other"))])
    engine.feed(second)
    with pytest.raises(InputError):
        engine.reconfigure([Bundle(tiny_bundle(tmp_path / "bad", ["unknown"]))])
    engine.feed(third)
    engine.finish()
    assert (len(opened(events)), events[-1]["rimewatch"]["model"][:6]) == (1, "other@")


@pytest.mark.parametrize(("sender", "expected"), [("127.0.0.1", 0), ("192.0.2.254", 1)])
def test_only_our_own_traffic_to_a_collector_is_ignored(tmp_path, sender, expected):
    scene, events = Scene(4), []
    collector, source = scene.hosts(2)
    source.ip = bytes(map(int, sender.split(".")))
    for number in range(100):
        scene.tcp(source, collector, 6514, number / 10).refused()
    engine = Engine(Bundle(tiny_bundle(tmp_path, ["service_flows_5s"], "flood")), events.append)
    engine.ignore([(collector.address, 6514)])
    for frames in batches(scene):
        engine.feed(frames)
    assert len(opened(events)) == expected


def test_an_open_incident_keeps_no_old_detector_through_reloads_of_the_same_model():
    bundle, events = Bundle(default_bundle()), []
    engine = Engine(bundle, events.append)
    play(scene := Stage(), "port scan")
    for batch in batches(scene):
        engine.feed(batch)
    old = weakref.ref(engine.site.detector(Models)._models[0])
    engine.reconfigure([bundle])
    assert len(engine.open_incidents()) == 1 and old() is None
