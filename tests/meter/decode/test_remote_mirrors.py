"""What a mirror stream brings with it, and what only looks like one."""

import random

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment

from rimewatch.meter.decode import Decoder
from tests.support.captures import at, frames
from tests.support.wrappings import HP, TZSP, ether, mirrored

STREAMS = [(TZSP, 37008), (HP, 7932)]
FULL = ether() / IP(src="10.0.0.1", dst="10.0.0.2") / TCP(sport=1, dport=2) / bytes(1460)


def decode(packets):
    decoder = Decoder()
    rows = decoder.decode(frames([at(number / 10, packet) for number, packet in enumerate(packets)]))
    return rows, decoder.counters()["skipped"]


def refusal(packet):
    return ether() / IP(src=packet[IP].dst, dst=packet[IP].src) / ICMP(type=3, code=3) / bytes(packet[IP])[:548]


@pytest.mark.parametrize(("header", "port"), STREAMS)
def test_a_full_frame_in_two_fragments_is_one_packet_of_its_true_length(header, port):
    rows, skipped = decode(fragment(mirrored(header, FULL, port), 1480))
    assert rows[["proto", "dst_port", "length"]].tolist() == [(6, 2, 1460)]
    assert skipped == {"tunnel_overhead": 1}


@pytest.mark.parametrize(("header", "port"), STREAMS)
def test_the_sensors_refusals_of_the_stream_are_skipped_and_no_others(header, port):
    stream, other = mirrored(header, FULL, port), mirrored(b"", b"hello", 9)
    rows, skipped = decode([stream, refusal(stream), other, refusal(other)])
    assert rows["proto"].tolist() == [6, 17, 1]
    assert skipped == {"tunnel_overhead": 1}


def test_one_mirrored_packet_does_not_excuse_a_flood_of_fragments():
    first, second = fragment(mirrored(TZSP, FULL, 37008), 1480)
    decoder = Decoder(drop_copies=False)
    assert len(decoder.decode(frames([at(0, first), *[at(0, bytes(second))] * 1000]))) > 950


@pytest.mark.parametrize("port", [37008, 7932])
def test_other_datagrams_to_those_ports_stay_what_they_are(port):
    dice = random.Random(1)
    payloads = [start + dice.randbytes(dice.randrange(30)) for start in (b"", TZSP, HP) for _ in range(30)]
    payloads += [dice.randbytes(200), bytes(200), HP + bytes(FULL)[:100]]
    rows, _ = decode([ether() / IP(dst="10.0.0.2", src="10.0.0.1") / UDP(dport=port) / each for each in payloads])
    assert rows["dst_port"].tolist() == [port] * len(payloads)
