"""The decoder reads from each frame what scapy wrote into it."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.dot11 import Dot11, Dot11Beacon
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP, fragment
from scapy.layers.inet6 import (
    ICMPv6EchoRequest,
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
    Jumbo,
    fragment6,
)
from scapy.layers.l2 import ARP, GRE, LLC, STP, Dot1Q, Dot3
from scapy.layers.sctp import SCTP
from scapy.layers.vxlan import VXLAN

from rimewatch.meter import layout
from rimewatch.meter.decode import Decoder
from rimewatch.meter.layout import LINK, address, mac
from tests.support.captures import at, decoded, frames
from tests.support.wrappings import RECEIVER, SENDER, TUNNEL, WRAPPINGS, ether, outer

FOUR, SIX = IP(src="10.0.0.1", dst="10.0.0.2"), IPv6(src="2001:db8::a", dst="2001:db8::b")
both_versions = pytest.mark.parametrize("ip", [FOUR, SIX], ids=["ipv4", "ipv6"])
u16, u32 = st.integers(0, 2**16 - 1), st.integers(0, 2**32 - 1)


def one(frame, link=1, snap=2**20):
    """The frame's packet as a dict, with its addresses as text and the payload that can be read."""
    data, (row,) = decoded([at(0, frame)], link, snap)
    fields = dict(zip(row.dtype.names, row.tolist(), strict=True))
    ends = {side: address(row[f"{side}_hi"], row[f"{side}_lo"]) for side in ("src", "dst")}
    return fields | ends | {"payload": data[row["offset"] :][: row["captured"]]}


def check(packet, **expected):
    assert {name: packet[name] for name in expected} == expected


def skips(frame, link=1, snap=2**20):
    decoder = Decoder()
    assert set(decoder.decode(frames([at(0, frame)], link, snap))["proto"]) <= {LINK}
    return decoder.counters()["skipped"]


@both_versions
@pytest.mark.parametrize("name", WRAPPINGS)
def test_every_wrapping_gives_the_inner_packet(name, ip):
    link, segment, has_mac, wrap = WRAPPINGS[name]
    packet = one(wrap(ip / TCP(sport=1234, dport=502) / b"hello"), link)
    check(packet, src=ip.src, dst=ip.dst, src_port=1234, dst_port=502, segment=segment, length=5, payload=b"hello")
    assert (mac(packet["src_mac"]) == SENDER) == has_mac


@both_versions
@given(u16, u16, u32, u32, u16, st.integers(0, 255), st.integers(0, 10), st.binary(max_size=99))
def test_tcp_fields(ip, sport, dport, seq, ack, window, flags, words, payload):
    options = [("NOP", None)] * 4 * words
    tcp = TCP(sport=sport, dport=dport, seq=seq, ack=ack, window=window, flags=flags, options=options)
    packet = one(ether() / ip / tcp / payload)
    check(packet, proto=6, src_port=sport, dst_port=dport, seq=seq, ack=ack, window=window, flags=flags)
    check(packet, header=20 + 4 * words, length=len(payload), payload=payload)
    assert mac(packet["dst_mac"]) == RECEIVER


@pytest.mark.parametrize(
    ("datagram", "expected"),
    [
        (FOUR / UDP(sport=1, dport=2), {"proto": 17, "header": 8, "dst_port": 2}),
        (FOUR / SCTP(sport=1, dport=2), {"proto": 132, "header": 12, "dst_port": 2}),
        (FOUR / ICMP(type=8, id=1, seq=2), {"proto": 1, "header": 8, "icmp_type": 8, "seq": 0x10002, "dst_port": 0}),
        (FOUR / ICMP(type=3, code=13), {"icmp_type": 3, "icmp_code": 13}),
        (SIX / ICMPv6EchoRequest(id=1, seq=2), {"proto": 58, "header": 8, "icmp_type": 128, "seq": 0x10002}),
        (IP(src="10.0.0.1", dst="224.0.0.5", proto=89), {"proto": 89, "header": 0, "src_port": 0}),
        (IP(src="10.0.0.1", dst="10.0.0.2", options=[IPOption_NOP()] * 8) / UDP(dport=2), {"dst_port": 2}),
        (SIX / IPv6ExtHdrHopByHop() / IPv6ExtHdrRouting() / IPv6ExtHdrDestOpt() / UDP(dport=2), {"dst_port": 2}),
    ],
)
def test_other_protocols(datagram, expected):
    check(one(ether() / datagram / b"abc"), length=3, payload=b"abc", **expected)


def test_arp():
    packet = one(bytes(ether() / ARP(op=2, hwsrc=SENDER, psrc="10.0.0.1", pdst="10.0.0.2")) + bytes(18))
    check(packet, proto=layout.ARP, icmp_type=2, src="10.0.0.1", dst="10.0.0.2", captured=28)


@both_versions
def test_padding_is_no_payload_even_behind_a_tag(ip):
    check(one(bytes(ether() / Dot1Q() / ip / TCP()) + bytes(6)), length=0, captured=0, digest=0)


@both_versions
def test_a_short_snap_length_does_not_shrink_the_payload(ip):
    frame = ether() / ip / TCP(options=[("NOP", None)] * 12) / bytes(900)
    check(one(frame, snap=len(frame) - 890), length=900, captured=10, header=32)
    check(one(frame, snap=len(frame) - 910), length=900, captured=0, header=32)


def test_offloaded_frames_take_their_length_from_the_wire():
    big = bytes(TCP()) + bytes(100_000)
    jumbo = IPv6ExtHdrHopByHop(nh=6, options=[Jumbo(jumboplen=len(big) + 8)])
    for header in (IP(len=0, proto=6, src="10.0.0.1"), IPv6(plen=0, nh=6), IPv6(plen=0) / jumbo):
        check(one(bytes(header) + big, link=101, snap=200), proto=6, length=100_000)


def test_a_tag_that_the_kernel_stripped_is_the_outer_one():
    batch = frames([at(0, ether() / Dot1Q(vlan=9) / FOUR / UDP())])
    batch.index["vlan"] = 7
    assert layout.segment_fields(int(Decoder().decode(batch)["segment"][0])) == {"vlan": [7, 9]}


def test_the_digest_covers_each_of_the_first_64_bytes():
    def digest(payload):
        return one(bytes(FOUR / UDP() / payload), link=101)["digest"]

    for size in (1, 7, 8, 13, 64):
        changed = [bytes(place) + b"x" + bytes(size - place - 1) for place in range(size)]
        assert len({digest(payload) for payload in [bytes(size), bytes(size - 1), *changed]}) == size + 2
    assert digest(bytes(64) + b"a") == digest(bytes(64) + b"b")


@pytest.mark.parametrize("pieces", [
    fragment(FOUR / UDP(sport=53, dport=999) / bytes(3000)),
    fragment6(SIX / IPv6ExtHdrFragment() / IPv6ExtHdrDestOpt() / UDP(sport=53, dport=999) / bytes(3000), 1280),
])  # fmt: skip
def test_later_fragments_get_their_datagrams_ports(pieces):
    _, rows = decoded([at(0, piece) for piece in pieces], link=101)
    assert rows[["proto", "src_port", "dst_port"]].tolist() == [(17, 53, 999)] * 3
    assert rows["fragment"].tolist() == [1, 2, 2]
    assert rows["length"].sum() == 3000


def test_a_fragment_without_a_recent_first_is_a_packet_without_ports():
    first, second, third = fragment(FOUR / UDP(sport=53, dport=999) / bytes(3000))
    _, rows = decoded([at(0, second), at(1, first), at(40, third)], link=101)
    assert rows["dst_port"].tolist() == [0, 999, 0]


def test_tiny_fragments_do_not_hide_a_syn():
    pieces = fragment(FOUR / TCP(dport=22, flags="S", options=[("MSS", 1460)]), 8)
    _, rows = decoded([at(0, piece) for piece in pieces], link=101)
    assert rows["dst_port"].tolist() == [22] * 3
    assert rows["flags"].tolist() == [0, 2, 0]
    assert (rows["header"].sum(), rows["length"].sum()) == (24, 0)


@pytest.mark.parametrize("proto", [0, 1, 6, 17, 43, 44, 47, 58, 132])
def test_a_protocol_scans_empty_probes_are_packets(proto):
    for probe in (IP(src="10.0.0.1", proto=proto), IPv6(src="2001:db8::a", nh=proto)):
        check(one(bytes(ether() / probe) + bytes(6)), proto=proto, src=probe.src, length=0)


@pytest.mark.parametrize("port", [4789, 4790, 6081, 8472])
@pytest.mark.parametrize("payload", [b"", bytes(8), bytes(80), b"X" * 80, bytes(VXLAN(flags=8))])
def test_a_probe_of_a_tunnel_port_stays_the_outer_packet(port, payload):
    packet = one(ether() / FOUR / UDP(dport=port) / payload)
    check(packet, src="10.0.0.1", dst_port=port, segment=0, length=len(payload), payload=payload)


def gre_protocols(packets):
    """The protocols metered for (tunnel's source, inner packet) pairs."""
    wrapped = [IP(src=source, dst="192.0.2.2") / GRE() / inner for source, inner in packets]
    return decoded([at(n / 1000, packet) for n, packet in enumerate(wrapped)], link=101)[1]["proto"].tolist()


def random_udp(number, dst=None):
    return IP(src="9.9.9.9", dst=dst or f"8.8.8.{number}") / UDP(sport=number, dport=number) / bytes(512)


@pytest.mark.parametrize("source", ["192.0.2.1", "198.51.100.{}"], ids=["one source", "spoofed"])
@pytest.mark.parametrize("dst", [None, "192.0.2.2"])
def test_a_gre_flood_of_random_packets_is_metered_as_gre(source, dst):
    assert gre_protocols((source.format(n), random_udp(n, dst)) for n in range(30)) == [17] * 7 + [47] * 23


def test_a_real_tunnel_stays_open_beside_a_gre_flood():
    real = [("192.0.2.1", FOUR / TCP(seq=n)) for n in range(2)]
    both = [(source, random_udp(n + shift)) for n in range(20) for shift, source in ((0, "192.0.2.1"), (99, "1.1.1.1"))]
    assert gre_protocols(real + both)[-10:] == [17, 47] * 5


def test_tunnels_are_opened_four_deep():
    frame = ether() / FOUR / TCP()
    for depth in range(1, 6):
        frame = outer() / UDP(dport=4789) / VXLAN(flags=8, vni=depth) / frame
        check(one(frame), proto=6 if depth <= 4 else 17, segment=TUNNEL | (1 if depth <= 4 else 2))


@pytest.mark.parametrize(
    ("reason", "frame", "link"),
    [
        ("not_ip", Dot3(src=SENDER, dst=RECEIVER) / LLC() / STP(), 1),
        ("not_ip", outer() / GRE(proto=0x88BE) / bytes(ether(type=0x88CC) / bytes(40)), 1),
        ("not_ip", Dot11() / Dot11Beacon(), 105),
        ("encrypted", Dot11(type=2, FCfield=0x41) / bytes(40), 105),
        ("unknown_link", bytes(60), 189),
        ("truncated", bytes(ether() / FOUR)[:30], 1),
        ("malformed", ether() / IP(ihl=4, src="10.0.0.1") / TCP(), 1),
        ("malformed", ether() / IP(len=19, src="10.0.0.1") / TCP(), 1),
        ("too_deep", bytes(12) + struct.pack("!HH", 0x8100, 1) * 17 + b"\x08\x00" + bytes(FOUR), 1),
        ("too_deep", bytes(IPv6(nh=60) / ((b"\x3c" + bytes(7)) * 17)), 101),
    ],
)
def test_each_skip_has_a_name(reason, frame, link):
    assert skips(frame, link) == {reason: 1}


def test_ports_lost_to_the_snap_length_are_not_invented():
    assert skips(ether() / FOUR / TCP(), snap=36) == {"truncated": 1}
