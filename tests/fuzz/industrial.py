"""The fuzz target for the industrial parsers. Its input is payloads alone, so no mutation is wasted on headers."""

import os
import struct

import numpy as np

from rimewatch.meter.app.ics.requests import EVENTS, Request
from rimewatch.meter.layout import LINK, PACKET, SECOND
from tests.fuzz.kept import KeptMeter
from tests.support import more_industrial as more
from tests.support.industrial import EXAMPLES, IDENTITIES, PORTS, TWO_WRITES, bacnet, dnp3_frame

TURN = struct.Struct("<BB")  # flags, and the bytes that follow
FROM_SERVER, LATER, SNAPPED, GAP, LONG = 1, 2, 4, 8, 16
ODD_PORT, DATAGRAMS, FRAMED = 32, 64, 128  # in the first byte, above the protocol's number
ETHER_TYPES = {"PROFINET": 0x8892, "GOOSE": 0x88B8}
PROTOCOLS = [*PORTS, *ETHER_TYPES]
ONLY = os.environ.get("RIMEWATCH_FUZZ_PROTOCOL")  # gives one parser all the time
METER = KeptMeter((), EVENTS)


def target(data):
    if not data:
        return
    protocol = ONLY or PROTOCOLS[(data[0] & 31) % len(PROTOCOLS)]
    for step in METER.steps(_packets(data, protocol)):
        assert (step.packets["harmless"] <= step.packets["captured"]).all()
        for request in step.of(Request):
            assert (request.function.action.format(request.target) + request.area).isprintable()


def _packets(data, protocol):
    """Each payload has a buffer to itself, so that reading past its end is an error."""
    at, stamp, sequence = 1, 1_700_000_000 * SECOND, [1000, 9000]
    ports = 50000, 7001 if data[0] & ODD_PORT else PORTS.get(protocol, 0)
    while at + TURN.size <= len(data):
        flags, size = TURN.unpack_from(data, at)
        payload = data[at + TURN.size : at + TURN.size + size]
        at += TURN.size + size
        side = flags & FROM_SERVER
        if protocol == "DNP3" and data[0] & FRAMED:  # few mutations would get past the checksum
            payload = dnp3_frame(0x44, 3, 4, payload[:250]) if side else dnp3_frame(0xC4, 4, 3, payload[:250])
        payload *= 8 if flags & LONG else 1
        stamp += 61 * SECOND if flags & LATER else 1000
        length = len(payload) + 300 * bool(flags & SNAPPED)
        fields = {
            "stamp": stamp,
            "src_lo": 0xFFFF0A000001 + side,
            "dst_lo": 0xFFFF0A000002 - side,
            "src_port": ports[side],
            "dst_port": ports[1 - side],
            "captured": len(payload),
            "length": length,
            "seq": sequence[side] + (flags >> 5) * 9 - 27 if flags & GAP else sequence[side],
            "ack": sequence[1 - side],
            "flags": 0x18,
            "proto": 17 if data[0] & DATAGRAMS else 6,
        }
        if protocol in ETHER_TYPES:
            macs = {"src_mac": 2 + side, "dst_mac": 3 - side if protocol == "PROFINET" else 1 << 40}
            fields |= macs | {"src_lo": 0, "dst_lo": 0, "src_port": 0, "dst_port": ETHER_TYPES[protocol], "proto": LINK}
        sequence[side] += length
        yield payload, np.array([tuple(fields.get(name, 0) for name in PACKET.names)], PACKET)


def seeds():
    station = (0x0201, b"\0\0G120"), (0x0202, b"\0\0drive"), more.dcp_address(9)
    finding = more.dcp(5, (0x0202, b"drive")), more.dcp(5, *station, is_answer=True)
    datagrams = {
        "PROFINET": [
            *finding,
            more.dcp(4, *station, (0x0506, b"\0\4")),
            more.dcp(4, (0x0504, bytes(3)), is_answer=True),
        ],
        "GOOSE": [more.goose(*numbers) for numbers in ((5, 1), (5, 2), (6, 0, 1), (5, 3), (6, 1, 1), (5, 4))],
        "ADS": more.ads_route(),
        "FINS": more.fins(0x0402, over_tcp=False),
        "MELSOFT": more.melsoft(0x1002),
    }
    for protocol, messages in datagrams.items():
        yield _seed(PROTOCOLS.index(protocol) | DATAGRAMS, [(n % 2, message) for n, message in enumerate(messages)])
    for protocol, exchange, *_ in [*EXAMPLES, *IDENTITIES, ("BACnet", bacnet(16, TWO_WRITES))]:
        turns = [(side, message) for side, message in enumerate(exchange) if message]
        how = PROTOCOLS.index(protocol) | DATAGRAMS * (protocol == "BACnet")
        yield _seed(how, turns)
        if protocol != "BACnet":  # the request again, with its second nine bytes ahead of its first
            yield _seed(how, [turns[0], (GAP | 4 << 5, exchange[0][9:18]), (GAP | 2 << 5, exchange[0][:9])])
        if protocol == "DNP3":
            blocks = [(side, [frame[at : at + 18][:-2] for at in range(10, len(frame), 18)]) for side, frame in turns]
            yield _seed(how | FRAMED, [(side, b"".join(parts)) for side, parts in blocks])


def _seed(how, turns):
    return bytes([how]) + b"".join(TURN.pack(side, len(message)) + message for side, message in turns)
