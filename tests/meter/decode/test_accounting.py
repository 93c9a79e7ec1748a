"""Every frame is metered or counted under a skip, whatever the batch size and the tables' secret keys."""

from functools import cache

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP

from rimewatch.meter import layout
from rimewatch.meter.decode import Decoder
from rimewatch.meter.layout import Frames
from rimewatch.meter.meter import Meter
from tests.support.captures import at, frames
from tests.support.wrappings import SENDER, WRAPPINGS, ether


@cache
def stock():
    """(link type, frame) in every wrapping."""
    out, back = IP(src="10.0.0.1", dst="10.0.0.2"), IP(src="10.0.0.2", dst="10.0.0.1")
    datagrams = [out / TCP(), back / ICMP(), IPv6() / UDP(), *fragment(out / UDP() / bytes(12), 16)]
    wrapped = [(link, bytes(wrap(ip))) for link, _, _, wrap in WRAPPINGS.values() for ip in datagrams]
    return [*wrapped, (1, bytes(ether() / ARP(hwsrc=SENDER, psrc="10.0.0.1")))]


@st.composite
def batches(draw):
    """Good frames, some repeated, some damaged and some cut short, under a clock that also runs backwards."""
    chance = np.random.default_rng(draw(st.integers(0, 2**32)))
    packets, links, seconds = [], [], 0
    for choice in chance.integers(len(stock()), size=draw(st.integers(1, 200))):
        link, frame = stock()[choice][0], bytearray(stock()[choice][1])
        for place in chance.integers(len(frame), size=chance.choice([0, 0, 1, 5])):
            frame[place] = chance.integers(256)
        for _ in range(chance.choice([1, 1, 2, 5])):
            seconds += chance.choice([0, 1e-5, 1e-3, 0.2, 200, -1e-4, -500], p=[0.3, 0.3, 0.2, 0.1, 0.04, 0.04, 0.02])
            packets.append(at(seconds, frame))
            links.append(link)
    batch = frames(packets, snap=draw(st.sampled_from([40, 60, 96, 9000, 9000])))
    batch.index["link"] = links
    return batch


@given(batches(), st.booleans())
def test_packets_in_equal_packets_in_flows_plus_arp_plus_named_skips(batch, drop_copies):
    decoder = Decoder(drop_copies, memory_mb=0)
    meter = Meter(["Total Fwd Packet", "Total Bwd packets"], snapshots=False, finished=True, memory_mb=0.01)
    rows = decoder.decode(batch)
    in_flows = sum(step.finished.values.sum() for step in meter.feed(batch.data, rows))
    in_flows += sum(step.finished.values.sum() for step in meter.finish())
    counters = decoder.counters()
    assert counters["packets"] == len(batch.index)
    assert counters["packets"] == in_flows + (rows["proto"] == layout.ARP).sum() + sum(counters["skipped"].values())


@given(batches(), st.integers(1, 9))
def test_batch_size_and_keys_change_nothing_even_in_full_tables(batch, size):
    whole, piecemeal = Decoder(memory_mb=0), Decoder(memory_mb=0)
    pieces = [Frames(batch.data, batch.index[start : start + size]) for start in range(0, len(batch.index), size)]
    assert [row for piece in pieces for row in piecemeal.decode(piece).tolist()] == whole.decode(batch).tolist()
    assert piecemeal.counters() == whole.counters()
