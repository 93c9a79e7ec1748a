"""A daemon with no configuration, on the mirror port of a LAN of real programs."""

import json

from tests.support.agent import Agent, rimewatch
from tests.support.needs import need_root, need_tools
from tests.support.netns import Network

NAMES = {"10.0.0.20": "boiler-plc", "10.0.0.21": "gate-camera"}


def listed(agent):
    return [json.loads(line) for line in rimewatch("devices", "--json", "--state", agent.state).stdout.splitlines()]


def test_a_fresh_daemon_lists_the_hosts_by_name_and_keeps_them_over_a_restart(tmp_path):
    need_root()
    need_tools("ip", "tc", "ethtool", "dnsmasq", "busybox")
    with Network() as network:
        sensor, router, *clients = (network.host() for _ in range(4))
        switch = network.switch(mirror_to=sensor)
        for host, address in zip((router, *clients), ("10.0.0.1", *NAMES), strict=True):
            switch.plug(host, f"{address}/24")
        options = ["--no-daemon", "--conf-file=/dev/null", "--port=0", "--no-ping", "--leasefile-ro"]
        leases = [f"--dhcp-host={each.mac},{each.address}" for each in clients]  # the addresses that they have
        router.start("dnsmasq", *options, "--dhcp-range=10.0.0.0,static", *leases)
        router.wait_for_port(67, "udp")
        agent = Agent(sensor, tmp_path, "-i", "eth0").start()
        for each in clients:
            each.run("busybox", "udhcpc", "-fqn", "-s", "/bin/true", "-x", f"hostname:{NAMES[each.address]}")
            each.run("busybox", "ping", "-c", 1, router.address)

        def summary():
            return [(each["mac"], each["addresses"][:1], each["name"], each["roles"]) for each in listed(agent)]

        expected = [(router.mac, [router.address], None, ["dhcp_server"])]
        expected += [(each.mac, [each.address], NAMES[each.address], []) for each in clients]
        agent.wait_for(lambda: summary() == expected, "the three hosts", timeout=60)
        table = rimewatch("devices", "--state", agent.state).stdout
        assert "boiler-plc" in table and table.endswith("3 devices\n")
        agent.stop()
        agent.start()
        assert summary() == expected
        agent.stop()
