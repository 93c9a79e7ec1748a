"""A port scan that exists only in memory, for `rimewatch check`. Its addresses are reserved for documentation."""

import os
import random
import struct
import time
from ipaddress import IPv4Address
from typing import NamedTuple

import numpy as np

from rimewatch.detect.model.families import KNOWN
from rimewatch.eve import Event
from rimewatch.incidents.alert import Summary, alert
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.layout import FRAME, SECOND, Frames

PORTS = 1000
OPEN_PORTS = (22, 80)
PROBE_GAP_US = 1000
ROUND_TRIP_US = 200
SYN, RST, ACK = 0x02, 0x04, 0x10
MSS_OPTION = struct.pack("!BBH", 2, 4, 1460)
LINK_ETHERNET = 1


class End(NamedTuple):
    mac: bytes
    ip: IPv4Address
    port: int = 0


SCANNER = End(bytes.fromhex("00005e005366"), IPv4Address("192.0.2.66"), 47313)
TARGET = End(bytes.fromhex("00005e005310"), IPv4Address("192.0.2.10"))


def port_scan(now: int) -> Frames:
    """A SYN scan of one host with its answers, which ended a few seconds before `now`."""
    chance = random.Random(0)
    data, rows = bytearray(), []
    for number, port in enumerate(chance.sample(range(1, PORTS + 1), PORTS)):
        start = now - 5 * SECOND + number * PROBE_GAP_US
        for turn, frame in enumerate(_probe(TARGET._replace(port=port), chance.getrandbits(31))):
            rows.append((start + turn * ROUND_TRIP_US, len(data), len(frame), len(frame), LINK_ETHERNET, 0))
            data += frame
    return Frames(bytes(data), np.array(rows, FRAME))


def _probe(target: End, seq: int) -> list[bytes]:
    syn = _segment(SCANNER, target, SYN, seq, 0, window=1024)
    if target.port not in OPEN_PORTS:
        return [syn, _segment(target, SCANNER, RST | ACK, 0, seq + 1)]
    accepted = _segment(target, SCANNER, SYN | ACK, seq // 2, seq + 1, window=64240)
    return [syn, accepted, _segment(SCANNER, target, RST, seq + 1, 0)]


def _segment(source: End, target: End, flags: int, seq: int, ack: int, window: int = 0) -> bytes:
    options = MSS_OPTION if flags & SYN else b""
    words = 5 + len(options) // 4
    tcp = struct.pack("!HHIIBBH4x", source.port, target.port, seq, ack, words << 4, flags, window) + options
    ip = struct.pack("!BxHHHBB2x", 0x45, 20 + len(tcp), (seq + ack) & 0xFFFF, 0, 64, 6)
    return target.mac + source.mac + b"\x08\x00" + ip + source.ip.packed + target.ip.packed + tcp


def test_alert() -> Event:
    """What that scan gives, for a daemon that has no room for a second engine."""
    stamp = time.time_ns() // 1000
    reasons = [Reason("test", 1, "this is a test of the way from the sensor to you")]
    finding = Finding(KNOWN["scan"], 0, stamp, str(SCANNER.ip), str(TARGET.ip), 6, 1.0, reasons.copy, "test")
    return alert(finding, Summary(os.urandom(12).hex(), stamp, stamp, 1, 1, 1, reasons, finding.rank), "open", stamp)
