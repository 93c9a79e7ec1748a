"""Learning from a real interface between two test hosts."""

import json
import subprocess

import pytest

from tests.support.agent import RIMEWATCH, Agent
from tests.support.kept import State
from tests.support.needs import need_root, need_tools
from tests.support.netns import Network


@pytest.fixture
def pair():
    need_root()
    need_tools("ip", "ethtool", "ping")
    with Network() as network:
        sensor, device = network.host("sensor"), network.host("device")
        network.cable(sensor, "10.0.0.1/24", device, "10.0.0.2/24")
        yield sensor, device


def uses_of(host, baseline):
    return [device.get("uses") for device in json.loads(baseline.read_text())["devices"] if device["id"] == host.mac]


def test_learn_listens_for_a_set_time(pair, tmp_path, model):
    (sensor, device), baseline = pair, tmp_path / "baseline.json"
    words = "learn", "-i", "eth0", "--for", "3s", "-o", baseline, "--model", model
    learner = sensor.start(*RIMEWATCH, *words, stderr=subprocess.PIPE, text=True)
    assert "capturing on" in learner.stderr.readline()
    device.run("ping", "-n", "-c", 3, "-i", 0.2, sensor.address)
    assert learner.wait(60) == 0
    assert uses_of(device, baseline) == [{"icmp": [sensor.mac]}]


def test_the_daemon_learns_by_itself_and_goes_on_after_a_restart(pair, tmp_path, model):
    sensor, device = pair
    agent = Agent(sensor, tmp_path, "-i", "eth0", "--model", model)
    for client, server in ((device, sensor), (sensor, device)):
        agent.start()
        client.run("ping", "-n", "-c", 3, "-i", 0.2, server.address)
        assert "of 8 days observed" in agent.stop()["site"]["baseline"]["summary"]
    State(agent.state).run("accept", "--export", agent.state / "baseline.json")
    assert uses_of(device, agent.state / "baseline.json") == [{"icmp": [sensor.mac]}]
    assert uses_of(sensor, agent.state / "baseline.json") == [{"icmp": [device.mac]}]
