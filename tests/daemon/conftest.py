from types import SimpleNamespace

import pytest

from tests.support.needs import need_root, need_tools
from tests.support.netns import Network


@pytest.fixture
def network():
    need_root()
    need_tools("ip", "ethtool", "nmap")
    with Network() as network:
        yield network


@pytest.fixture
def lan(network):
    """The sensor runs on `target`. Each address of `scanner` makes an incident of its own."""
    target, scanner = network.host("target"), network.host("scanner")

    def connect():
        for host in (target, scanner):
            host.interfaces, host.addresses = [], []
        network.cable(target, "10.0.0.1/24", scanner, "10.0.0.10/24")
        scanner.add_addresses(*(f"10.0.0.{last}/24" for last in range(11, 16)))

    connect()
    return SimpleNamespace(target=target, scanner=scanner, connect=connect)
