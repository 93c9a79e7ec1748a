import socket

import pytest

from tests.support.needs import need_root, need_tools
from tests.support.netns import Network


@pytest.fixture(autouse=True)
def tools():
    need_root()
    need_tools("ip", "tc", "ethtool")


def test_a_mirror_gets_each_frame_once():
    with Network() as network:
        client, server, sensor = network.host(), network.host(), network.host()
        switch = network.switch(mirror_to=sensor)
        switch.plug(client, "10.0.0.1/24")
        switch.plug(server, "10.0.0.2/24")
        with sensor.entered():
            tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(0x0800))
        with server.entered():
            receiver = socket.socket(type=socket.SOCK_DGRAM)
        with client.entered():
            sender = socket.socket(type=socket.SOCK_DGRAM)
        with tap, receiver, sender:
            tap.settimeout(5)
            receiver.bind((server.address, 4000))
            server.wait_for_port(4000, "udp")
            for word in (b"one", b"two"):
                sender.sendto(word, (server.address, 4000))
            assert [tap.recv(100)[-3:] for _ in range(2)] == [b"one", b"two"]


def test_a_cable_reaches_its_peer_and_nothing_else():
    with Network() as network:
        one, other = network.host(), network.host()
        network.cable(one, "10.0.0.1/24", other, "10.0.0.2/24")
        with other.entered():
            listener = socket.create_server((other.address, 4000))
        with listener, one.entered(), socket.create_connection((other.address, 4000), timeout=5):
            assert listener.accept()[1][0] == one.address
        assert [line.split()[0] for line in one.run("ip", "route").stdout.splitlines()] == ["10.0.0.0/24"]


def test_a_failure_leaves_no_process_or_namespace():
    with pytest.raises(RuntimeError, match="exited 1"), Network() as network:
        host = network.host()
        sleeper = host.start("sleep", 60)
        host.run("false")
    assert sleeper.poll() is not None
    assert not host.path.exists()
