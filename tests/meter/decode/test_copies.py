"""Copies are dropped, packets that were really sent again are kept, and a conversation has one segment."""

import random

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q

from tests.support.captures import at, decoded
from tests.support.wrappings import RECEIVER, RELAY, SENDER, ether

CLIENT, SERVER = "10.0.1.1", "10.0.2.1"
MS = 0.001


def hop(number, vlan=0, ttl=64, macs=None):
    """Packet `number` of a connection. The client sends the even ones."""
    step = -1 if number % 2 else 1
    (src, dst), (sport, dport) = (CLIENT, SERVER)[::step], (40000, 502)[::step]
    link = ether(*(macs or (SENDER, RECEIVER))[::step])
    link = link / Dot1Q(vlan=vlan) if vlan else link
    return bytes(link / IP(src=src, dst=dst, id=number, ttl=ttl) / TCP(sport=sport, dport=dport, seq=number))


def routed(number):
    """Both legs of a packet between the client's VLAN 10 and the server's VLAN 20."""
    legs = [(10, (SENDER, RELAY)), (20, (RELAY, RECEIVER))][:: -1 if number % 2 else 1]
    return [hop(number, vlan, ttl, macs) for ttl, (vlan, macs) in zip((64, 63), legs, strict=True)]


def kept(packets, **options):
    return decoded(packets, **options)[1]


def spaced(frames, gap=MS / 10):
    return [at(number * gap, frame) for number, frame in enumerate(frames)]


@pytest.mark.parametrize("order", ["001122334455", "010123234545", "012301234545"])
def test_mirror_copies_are_dropped_in_any_order(order):
    frames = spaced(hop(int(number)) for number in order)
    assert kept(frames)["seq"].tolist() == list(range(6))
    assert len(kept(frames, drop_copies=False)) == 12


def test_a_link_that_shows_everything_three_times_is_learnt():
    numbers = kept(spaced(hop(number // 3) for number in range(60)))["seq"].tolist()
    assert numbers[-15:] == list(range(5, 20))


def test_retransmissions_are_kept():
    six = bytes(ether() / IPv6(src="2001:db8::a", dst="2001:db8::b") / TCP())
    fast = [ether() / IP(src=CLIENT, dst=SERVER, id=ident) / TCP() / b"data" for ident in (1, 2)]
    assert len(kept([at(0, six), at(0.2, six)])) == 2
    assert len(kept(spaced(fast))) == 2


def test_packets_that_differ_only_past_the_digest_are_kept():
    ip = ether() / IPv6(src="2001:db8::a", dst="2001:db8::b") / UDP()
    assert len(kept(spaced(ip / (bytes(100) + end) for end in (b"a", b"b")))) == 2


def test_a_traceroutes_probes_are_kept():
    assert len(kept(spaced(hop(0, ttl=ttl) for ttl in range(1, 9)))) == 8


def flood(count, gaps):
    frame, seconds = bytes(ether() / IP(src=CLIENT, dst=SERVER) / ICMP()), 0
    for _ in range(count):
        seconds += gaps()
        yield at(seconds, frame)


@pytest.mark.parametrize("gap", [2e-6, 1e-4, 5e-3, 0.02])
def test_a_flood_of_identical_packets_is_kept(gap):
    chance = random.Random(1)
    assert len(kept(flood(1000, lambda: gap))) >= 999
    assert len(kept(flood(1000, lambda: chance.expovariate(1 / min(gap, MS))))) >= 990


def test_floods_from_many_senders_do_not_pass_for_a_doubling_link():
    assert len(kept(spaced([hop(number) for number in range(20)] * 100, gap=1e-5))) >= 1940


@pytest.mark.parametrize("background", [0, 20])
def test_a_doubled_flood_is_halved(background):
    single = [at(number * MS - 1, hop(number)) for number in range(background)] + list(flood(1000, lambda: MS))
    doubled = [(seconds + delay, frame) for seconds, frame in single for delay in (0, 1e-5)]
    assert abs(len(kept(doubled)) - len(kept(single))) <= 1


def test_a_lower_ttl_alone_marks_a_routed_copy():
    assert len(kept(spaced(hop(number, ttl=ttl) for number in range(6) for ttl in (64, 63)))) == 6


def test_a_routed_flood_is_kept_once():
    assert 499 <= len(kept(spaced(routed(0) * 500))) <= 500


def test_a_routed_conversation_is_metered_once_in_the_clients_vlan():
    rows = kept(spaced(leg for number in range(6) for leg in routed(number)))
    assert rows[["seq", "segment"]].tolist() == [(number, 10) for number in range(6)]


def test_a_leg_that_the_mirror_missed_does_not_split_a_routed_conversation():
    frames = [leg for number in range(8) for leg in routed(number)[number in (2, 5) :]]
    assert kept(spaced(frames))["segment"].tolist() == [10] * 8


@pytest.mark.parametrize("vlans", [(10, 0), (0, 10), (10, 20)])
def test_directions_seen_in_different_segments_are_joined(vlans):
    rows = kept(spaced(hop(number, vlans[number % 2]) for number in range(6)))
    assert rows["segment"].tolist() == [vlans[0]] * 6


def test_a_packet_shown_with_and_without_its_tag_is_one():
    rows = kept(spaced(hop(number, vlan) for number in range(6) for vlan in (10, 0)))
    assert rows["segment"].tolist() == [10] * 6


@pytest.mark.parametrize("copies", [1, 2])
def test_two_vlans_with_the_same_packets_stay_apart(copies):
    frames = [hop(number, vlan) for number in range(6) for vlan in (10, 20) * copies]
    assert kept(spaced(frames))["segment"].tolist() == [10, 20] * 6


def test_a_vlan_that_carries_both_directions_adopts_nothing_from_its_twin():
    frames = [hop(0, 10), hop(1, 10), hop(3, 20), hop(2, 20), hop(5, 10), hop(7, 20)]
    assert kept(spaced(frames))["segment"].tolist() == [10, 10, 20, 20, 10, 20]


def test_a_busy_conversation_outlives_a_full_table():
    def stranger(number):
        return bytes(ether() / IP(src=f"10.9.0.{number}", dst=SERVER) / UDP())

    frames = [hop(0, 10)] + [frame for n in range(100) for frame in (stranger(n), hop(2 * n + 1))]
    rows = kept(spaced(frames), memory_mb=0)
    assert set(rows[rows["proto"] == 6]["segment"].tolist()) == {10}
