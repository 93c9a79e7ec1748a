"""A daemon in each place that people put one, on real interfaces. `sustained_s` runs its clock ten times as fast."""

import contextlib
import socket
import threading
import time
from types import SimpleNamespace

import pytest

from tests.support.agent import RIMEWATCH, Agent, json_lines
from tests.support.inboxes import Webhook

FAST = {"telemetry": {"sustained_s": 3}}
PATIENCE_S = 9


@contextlib.contextmanager
def polling(client, server, bystander):
    """A connection for each poll, and a host that is heard only asking for its neighbour."""
    with server.entered():
        listener = socket.create_server((server.address, 5020))
    over = threading.Event()

    def poll():
        with client.entered():
            while not over.wait(0.3):
                with socket.create_connection((server.address, 5020), 10) as near, listener.accept()[0] as far:
                    for sender, receiver in [(near, far), (far, near)] * 2:
                        sender.sendall(b"reading 17")
                        receiver.recv(100)

    bystander.start("busybox", "arping", "-q", "-b", "-w", 120, "-I", "eth0", client.address)
    (thread := threading.Thread(target=poll, daemon=True)).start()
    with listener:
        yield
        over.set()
        thread.join()


@pytest.fixture
def hosts(network):
    return SimpleNamespace(**{name: network.host(name) for name in ("sensor", "hmi", "plc", "other")})


def plug(switch, hosts, *names, **options):
    for name in names:
        switch.plug(getattr(hosts, name), f"10.0.0.{1 + list(vars(hosts)).index(name)}/24", **options)


def warnings(agent):
    events = [event["rimewatch"] for event in json_lines(agent.logs / "eve.json") if event["event_type"] == "warning"]
    return [event["kind"] for event in events if event["kind"] in ("no_mirror", "one_way")]


def checked(agent):
    output = agent.host.run(*RIMEWATCH, "check", "--config", agent.config, "-i", "eth0", "--listen", "4s").stdout
    return next(line for line in output.splitlines() if " coverage " in line)


@pytest.mark.parametrize(
    ("trouble", "advice"), [("no_mirror", "Mirror the switch's ports"), ("one_way", "copy both directions")]
)
def test_a_blind_sensor_says_so_everywhere_and_does_not_learn(network, hosts, tmp_path, trouble, advice):
    switch = network.switch(mirror_to=hosts.sensor if trouble == "one_way" else None)
    plug(switch, hosts, "hmi", "other", *["sensor"] * (trouble == "no_mirror"))
    plug(switch, hosts, "plc", mirrored=False)
    with hosts.sensor.entered():
        phone = Webhook()
    with phone, polling(hosts.hmi, hosts.plc, hosts.other):
        agent = Agent(hosts.sensor, tmp_path, "-i", "eth0", config=FAST | {"output": {"notify": [phone.url()]}}).start()
        agent.wait_for(lambda: advice in str(phone.posts), "the message")
        learned_s = agent.status()["site"]["baseline"]["observed_s"]
        status = agent.host.run(*RIMEWATCH, "status", env=agent.env, check=False)
        assert status.returncode == 1 and advice in status.stdout and "in both directions" not in status.stdout
        assert (line := checked(agent)).startswith("warn") and advice in line
        time.sleep(max(0, 25 - agent.status()["uptime_s"]))  # learning is counted in steps of ten seconds
        assert agent.status()["site"]["baseline"]["observed_s"] == learned_s
    assert warnings(agent) == [trouble]


@pytest.mark.parametrize("place", ["mirror", "gateway", "one machine"])
def test_a_sensor_that_is_well_placed_has_no_warning(network, hosts, tmp_path, place):
    switch = network.switch(mirror_to=hosts.sensor if place == "mirror" else None)
    plug(switch, hosts, "hmi", "other", "plc" if place == "mirror" else "sensor")
    if place == "gateway":
        network.cable(hosts.sensor, "10.0.1.1/24", hosts.plc, "10.0.1.3/24")
        hosts.sensor.sysctl("net.ipv4.ip_forward=1")
        hosts.hmi.ip("route add 10.0.1.0/24 via 10.0.0.1")
        hosts.plc.ip("route add 10.0.0.0/24 via 10.0.1.1")
    with polling(hosts.hmi, hosts.sensor if place == "one machine" else hosts.plc, hosts.other):
        agent = Agent(hosts.sensor, tmp_path, "-i", "eth0", config=FAST).start()
        assert checked(agent).startswith("ok")
        agent.wait_for(lambda: agent.status()["uptime_s"] > 2 * PATIENCE_S, "twice its patience")
        status = agent.status()
    assert status["troubles"] == [] == warnings(agent)
    assert "in both directions" in status["sees"] and ("own traffic" in status["sees"]) == (place == "one machine")
