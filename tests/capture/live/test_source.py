"""The live source on real interfaces."""

import fcntl
import functools
import socket
import struct
import time

import pytest
from msgspec.structs import replace
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import ARP, CookedLinux, Dot1Q, Ether

from rimewatch.capture.live import ring
from rimewatch.capture.live.settings import CaptureSettings
from rimewatch.capture.live.source import LiveCapture, listen
from rimewatch.errors import InputError
from rimewatch.meter.layout import Frames
from tests.support.needs import need_root, need_tools
from tests.support.netns import Network, wait_until

PORT = 9999
ONLY_OURS = f"udp port {PORT}"


@pytest.fixture
def network():
    need_root()
    need_tools("ip", "ethtool")
    with Network() as network:
        yield network


@pytest.fixture
def pair(network):
    """The test runs on `near`, and `far` is at the other end of its eth0."""
    near, far = network.host(), network.host()
    network.cable(near, "10.0.0.1/24", far, "10.0.0.2/24")
    with near.entered():
        yield near, far


def settings(*names, **changes):
    return CaptureSettings(interfaces=names, **{"batch_ms": 5, "buffer_mb": 1, "filter": ONLY_OURS} | changes)


def send(host, address, payloads, port=PORT):
    with host.entered(), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        for payload in payloads:
            sock.sendto(payload, (address, port))


def numbered(count, start=0):
    return [b"%08d" % number for number in range(start, start + count)]


def copied(frames):
    return Frames(bytes(frames.data), frames.index.copy())


def unpack(batches):
    return [
        (row.copy(), bytes(frames.data[row["offset"] : row["offset"] + row["captured"]]))
        for frames in batches
        for row in frames.index
    ]


def payloads(batches):
    return [frame[-8:] for _, frame in unpack(batches)]


def await_state(capture, state):
    wait_until(lambda: capture.read() and capture.interfaces["eth0"].state == state, f"eth0 to be {state}")


def test_every_packet_arrives_once_and_in_order_as_the_ring_wraps(pair):
    near, far = pair
    before = time.time()
    with LiveCapture(settings("eth0", batch_ms=100, buffer_mb=2)) as capture:
        batches = []

        def has_read(count):
            batches.append(copied(capture.read().frames))
            return sum(len(batch.index) for batch in batches) >= count

        for start in range(0, 20_000, 500):
            send(far, near.address, numbered(500, start))
            wait_until(functools.partial(has_read, start + 500), "the packets")
    assert payloads(batches) == numbered(20_000)
    assert (capture.interfaces["eth0"].packets, capture.kernel_drops) == (20_000, 0)
    row, frame = unpack(batches)[0]
    assert (row["link"], row["length"], Ether(frame)[IP].src) == (1, 50, far.address)
    assert before < row["stamp"] / 1e6 < time.time()


def test_packets_sent_equal_packets_read_plus_kernel_drops(pair):
    near, far = pair
    with LiveCapture(settings("eth0")) as capture:
        send(far, near.address, numbered(20_000))
        read = len(payloads(capture.drain()))
    assert capture.kernel_drops > 0
    assert read + capture.kernel_drops == 20_000


@pytest.mark.parametrize(("name", "link"), [("lo", 1), ("any", 113)])
def test_loopback_shows_a_packet_once_and_a_long_one_keeps_its_length(pair, name, link):
    near, _ = pair
    with LiveCapture(settings(name)) as capture:
        send(near, "127.0.0.1", [bytes(9000)])
        [(row, frame)] = unpack(capture.drain())
    packet = (Ether if link == 1 else CookedLinux)(frame)
    assert (row["link"], packet[IP].len, packet[UDP].dport) == (link, 9028, PORT)
    assert row["length"] - row["captured"] == 9028 - len(packet[IP].original) > 0


@pytest.mark.parametrize(("expression", "expected"), [(ONLY_OURS, [10, 20, 0]), ("vlan 20", [20])])
def test_stripped_vlan_tags_are_reported_and_can_be_filtered(pair, expression, expected):
    near, far = pair
    link, datagram = Ether(src=far.mac, dst=near.mac), IP(src=far.address, dst=near.address) / UDP(dport=PORT)
    with LiveCapture(settings("eth0", filter=expression)) as capture:
        with far.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as sock:
            for head in (link / Dot1Q(vlan=10, prio=5), link / Dot1Q(vlan=20), link):
                sock.sendto(bytes(head / datagram), ("eth0", 0))
        assert [row["vlan"] for row, _ in unpack(capture.drain())] == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("tcp or arp", {"ARP"}), (f"udp port {PORT} or arp", {"ARP", "IP"}), (f"inbound and udp port {PORT}", {"IP"})],
)
def test_a_filter_on_every_interface_keeps_what_it_names(pair, expression, expected):
    near, far = pair
    question = Ether(src=far.mac, dst=near.mac) / ARP(hwsrc=far.mac, psrc=far.address, pdst=near.address)
    with LiveCapture(settings("any", filter=expression)) as capture:
        with far.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as sock:
            sock.sendto(bytes(question), ("eth0", 0))
        send(far, near.address, [b"x"])
        assert {CookedLinux(frame).payload.name for _, frame in unpack(capture.drain())} == expected


def test_a_tunnel_without_a_link_header(pair):
    near, _ = pair
    with open("/dev/net/tun", "r+b", buffering=0) as tun:
        fcntl.ioctl(tun, 0x400454CA, struct.pack("16sH22x", b"tun0", 0x1001))  # TUNSETIFF: bare IP packets
        near.add_addresses("10.9.0.1/32", "10.9.0.2/32", interface="tun0")
        near.ip("link set tun0 up")
        with LiveCapture(settings("tun0")) as capture:
            for port in (PORT, PORT + 1):
                tun.write(bytes(IP(src="10.9.0.2", dst="10.9.0.1") / UDP(dport=port)))
            [(row, frame)] = unpack(capture.drain())
    assert (row["link"], CookedLinux(frame)[IP].src, CookedLinux(frame)[UDP].dport) == (113, "10.9.0.2", PORT)


def test_two_interfaces_are_merged_in_order_of_time(network, pair):
    near, far = pair
    network.cable(near, "10.0.1.1/24", far, "10.0.1.2/24")
    with LiveCapture(settings("eth0", "eth1", batch_ms=50)) as capture:
        batches = []
        for start in range(0, 6000, 600):  # the busy one fills blocks while the quiet one waits for its timer
            send(far, "10.0.1.1", numbered(1, start))
            send(far, "10.0.0.1", numbered(599, start + 1))
            batches.append(copied(capture.read().frames))
        batches += map(copied, capture.drain())
    stamps = [row["stamp"] for row, _ in unpack(batches)]
    assert stamps == sorted(stamps)
    assert sorted(payloads(batches)) == numbered(6000)


def test_a_trickle_outlasts_a_pause_of_the_reader_on_two_interfaces(network, pair):
    near, far = pair
    network.cable(near, "10.0.1.1/24", far, "10.0.1.2/24")
    with LiveCapture(CaptureSettings(interfaces=("eth0", "eth1"), filter=ONLY_OURS)) as capture:
        for payload in numbered(24):  # each takes a block of its own
            send(far, "10.0.0.1", [payload])
            time.sleep(ring.MERGED_BATCH_MS / 1000)
        assert payloads(map(copied, capture.drain())) == numbered(24)


def test_the_clock_of_a_quiet_link_never_passes_a_packet_still_in_the_ring(pair):
    near, far = pair
    with LiveCapture(settings("eth0", batch_ms=700)) as capture:
        quiet_until = []
        for _ in range(2):
            send(far, near.address, numbered(1))
            while (batch := capture.read()).quiet_until is not None:
                quiet_until.append(batch.quiet_until)
            assert max(quiet_until, default=0) < batch.frames.index["stamp"][0]
    assert quiet_until


def test_promiscuous_mode_follows_the_setting_and_ends_with_the_capture(pair):
    near, _ = pair

    def promiscuous():
        return "promiscuity 1" in near.run("ip", "-details", "link", "show", "eth0").stdout

    with LiveCapture(settings("eth0", promiscuous=False)) as capture:
        assert not promiscuous()
        capture.reconfigure(settings("eth0"))
        assert promiscuous()
    assert not promiscuous()


def test_a_new_filter_keeps_what_the_ring_holds_and_a_bad_one_changes_nothing(pair):
    near, far = pair
    with LiveCapture(settings("eth0")) as capture:
        send(far, near.address, numbered(5))
        with pytest.raises(InputError, match=r"capture\.filter"):
            capture.reconfigure(replace(capture.settings, filter="udp prot 1"))
        send(far, near.address, numbered(5, 5))
        capture.reconfigure(replace(capture.settings, filter="udp port 7777"))
        send(far, near.address, [b"unwanted"])
        send(far, near.address, numbered(5, 10), port=7777)
        assert payloads(capture.drain()) == numbered(15)


@pytest.mark.parametrize("method", ["auto", "scapy"])
def test_an_interface_that_is_absent_then_down_then_recreated(network, method, monkeypatch):
    monkeypatch.setattr("rimewatch.capture.live.source.INSPECT_EVERY_S", 0)
    monkeypatch.setattr("rimewatch.capture.live.source.QUIET_WAIT_S", 0.01)
    monkeypatch.setattr("rimewatch.capture.live.source.IDLE_WAIT_S", 0.01)
    near, far = network.host(), network.host()

    def connect():
        near.interfaces, far.interfaces = [], []
        network.cable(near, "10.0.0.1/24", far, "10.0.0.2/24")

    def assert_captures():
        await_state(capture, "up")
        far.run("ping", "-c1", "-w5", "10.0.0.1")  # resolves the address, so that no datagram waits for ARP
        send(far, "10.0.0.1", numbered(3))
        assert payloads(capture.drain()) == numbered(3)

    with near.entered(), LiveCapture(settings("eth0", method=method), patient=True) as capture:
        assert capture.interfaces["eth0"].state == "absent"
        connect()
        assert_captures()
        near.ip("link set eth0 down")
        await_state(capture, "down")
        near.ip("link set eth0 up")
        assert_captures()
        near.ip("link delete eth0")
        connect()  # before the capture has had a look
        assert_captures()


def test_scapy_takes_over_where_af_packet_is_missing(pair, monkeypatch):
    near, far = pair
    monkeypatch.setattr(ring, "available", lambda: False)
    monkeypatch.setattr(ring, "Ring", None)
    batches = listen(["eth0"], seconds=0.1, settings=settings())
    send(far, near.address, numbered(50))
    assert payloads(frames for frames, _ in batches) == numbered(50)
