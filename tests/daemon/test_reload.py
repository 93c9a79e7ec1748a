"""What findings and open incidents cost a daemon that is asked for its status, or reloaded."""

import gc
import weakref

import pytest

from rimewatch.config import Config
from rimewatch.daemon.instrumented_sensor import MeasuredSensor
from rimewatch.detect.model.bundle import Bundle
from rimewatch.sensor import Options
from rimewatch_trainer.simulator import Scene
from tests.support.bundles import tiny_bundle
from tests.support.scenes import batches


@pytest.fixture
def sensor(tmp_path):
    """With one incident open, and a finding that has opened none."""
    scene = Scene(4)
    loud, quiet, target = scene.hosts(3)
    for scanner, ports in (loud, 40), (quiet, 21):
        for port in range(1, ports + 1):
            scene.tcp(scanner, target, port, port).refused()
    scene.ping(loud, target, 45)
    sensor = MeasuredSensor(Config(model=str(tiny_bundle(tmp_path / "model"))), Options(), [])
    for frames in batches(scene):
        sensor.feed(frames)
    yield sensor
    sensor.close()


def test_listing_open_incidents_does_not_run_the_model(sensor, monkeypatch):
    monkeypatch.setattr(Bundle, "score", None)
    [alert] = sensor.engine.open_incidents()
    assert alert["rimewatch"]["flows"] >= 19 and "ports" in alert["rimewatch"]["reasons"][0]["text"]


def test_a_replaced_model_is_freed_though_its_findings_are_pending(sensor, tmp_path):
    old = weakref.ref(sensor.bundles[0])
    assert sensor.load_models(Config(model=str(tmp_path / "model"))) == [old()]
    config = Config(model=str(tiny_bundle(tmp_path / "other", limit=30)))
    sensor.reconfigure(config, sensor.load_models(config))
    gc.collect()
    assert old() is None
    sensor.finish()
