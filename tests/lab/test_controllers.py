"""Real clients command real servers from beyond a router, while the sensor runs and a real rsyslog listens."""

import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from tests.support.agent import Agent
from tests.support.needs import REPO, need_root, need_tools
from tests.support.netns import Network
from tests.support.rsyslog import Rsyslog

PEER = (sys.executable, REPO / "tests/lab/controllers.py")
STRANGER = "203.0.113.9"
SERVERS = {  # the last byte of its address, its port, and how the alerts of its commands end
    "modbus": (20, (502, "tcp"), ["write holding register 40, and it accepted", "stop answering, and "]),
    "silent": (24, (502, "tcp"), ["stop answering, and no answer was seen"]),
    "s7": (21, (102, "tcp"), ["write DB7 byte 130, and it accepted", "stop, and it accepted"]),
    "iec104": (22, (2404, "tcp"), ["operate point 11 of station 1, and it accepted"]),
    "bacnet": (23, (47808, "udp"), ["write analog-value 1, and it accepted", "restart, and it refused"]),
    "opcua": (25, (4840, "tcp"), ["write node Line1.Speed, and it accepted", "run method Halt, and it accepted"]),
    "ads": (26, (48898, "tcp"), ["write flag byte 130, and it accepted", "stop, and it accepted"]),
    "mms": (27, (102, "tcp"), ["operate bayQ1/CSWI1$CO$Pos$Oper, and it accepted"]),
    "slmp": (28, (5000, "tcp"), ["write D 140, and it accepted", "stop, and it accepted"]),
    "fins": (29, (9600, "udp"), ["write DM word 300, and it accepted", "stop, and it accepted"]),
}


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    need_root()
    need_tools("ip", "ethtool")
    folder = tmp_path_factory.mktemp("plant")
    with Network() as network:
        cell, router, stranger = network.host("cell"), network.host("router"), network.host("stranger")
        network.cable(cell, "10.1.0.2/24", router, "10.1.0.1/24")
        network.cable(stranger, f"{STRANGER}/24", router, "203.0.113.1/24")
        router.sysctl("net.ipv4.ip_forward=1")
        cell.ip(f"route add {STRANGER} via 10.1.0.1")
        stranger.ip("route add 10.1.0.0/24 via 203.0.113.1")
        for protocol, (last, _, _) in SERVERS.items():
            cell.add_addresses(f"10.1.0.{last}/24")
            cell.start(*PEER, protocol, "serve", f"10.1.0.{last}")
        with Rsyslog(folder / "collector", host=cell, address="127.0.0.1") as collector:
            config = {"output": {"syslog": [collector.destination("tcp")]}}
            agent = Agent(cell, folder / "agent", "--interface", "eth0", config=config).start()
            yield SimpleNamespace(cell=cell, stranger=stranger, collector=collector)
            agent.stop()


@pytest.mark.parametrize("protocol", SERVERS)
def test_a_write_and_a_stop_reach_syslog(plant, protocol):
    """Prints how long each took, which `make check-plant` shows."""
    last, port, endings = SERVERS[protocol]
    server, arrived = f"10.1.0.{last}", {}
    plant.cell.wait_for_port(*port, timeout=60)
    client = plant.stranger.start(*PEER, protocol, "command", STRANGER, server, stdout=subprocess.PIPE, text=True)

    def have_all_arrived():
        for alert in plant.collector.alerts():
            text = alert["rimewatch"]["reasons"][0]["text"]
            for ending in endings:
                if text.startswith(f"{STRANGER} told {server} to {ending}") and alert["alert"]["severity"] == 1:
                    arrived.setdefault(ending, time.time())
        return len(arrived) == len(endings)

    plant.collector.wait_for(have_all_arrived, timeout=60)
    for line, ending in zip(client.communicate(timeout=30)[0].splitlines(), endings, strict=True):
        command, sent = line.split()
        print(f"\n{protocol} {command}: at syslog after {arrived[ending] - float(sent):.2f} s", end="")
    assert client.returncode == 0
    assert (
        len({alert["rimewatch"]["incident"] for alert in plant.collector.alerts() if alert["dest_ip"] == server}) == 1
    )
