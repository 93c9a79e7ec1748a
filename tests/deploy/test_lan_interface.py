"""Which interface the installer picks, on hosts laid out as users' machines are."""

import pytest

from tests.support.needs import REPO, need_root, need_tools
from tests.support.netns import Network

UPLINK = "route add default via 10.0.0.2"
BRIDGE = ("link add name br0 up type bridge", "address flush dev eth1", "link set eth1 master br0")

# name: (cables, forwards, further `ip` commands, exit status, answer)
LAYOUTS = {
    "one interface": (1, False, [UPLINK], 0, "eth0"),
    "one interface and containers": (2, True, [UPLINK, "link set eth1 down name docker0 up"], 0, "eth0"),
    "router": (2, True, [UPLINK], 0, "eth1"),
    "router with a bridge": (3, True, [UPLINK, *BRIDGE], 0, "br0"),
    "router with its LAN down": (2, True, [UPLINK, "link set eth1 down"], 1, "eth0 eth1"),
    "router with its WAN route gone": (2, True, [], 1, "eth0 eth1"),
    "router with two LANs": (3, True, [UPLINK], 1, "eth0 eth1 eth2"),
    "a second port without an address": (2, False, [UPLINK, "address flush dev eth1"], 1, "eth0 eth1"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_lan_side_is_picked_only_when_it_is_certain(layout):
    need_root()
    need_tools("ip", "ethtool")
    cables, forwards, commands, status, answer = LAYOUTS[layout]
    with Network() as network:
        host, neighbour = network.host(), network.host()
        for number in range(cables):
            network.cable(host, f"10.0.{number}.1/24", neighbour, f"10.0.{number}.2/24")
        host.sysctl(f"net.ipv4.ip_forward={forwards:d}")
        host.ip(*commands)
        host.run("ip", "link")
        done = host.run(REPO / "deploy/lan-interface.sh", check=False)
    assert (done.returncode, done.stdout.strip(), done.stderr) == (status, answer, "")
