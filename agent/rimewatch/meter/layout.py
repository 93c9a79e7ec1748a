"""The arrays that the stages of the packet path hand to each other. `layout.pxd` is their C side.

Times are microseconds. A `stamp` is wall time as captured; a `time` is the engine's clock, which never runs
backwards. An address is two 64-bit halves of an IPv6 address, with IPv4 as ::ffff:a.b.c.d. A MAC is 0 if unknown.
"""

from collections.abc import Callable
from enum import IntEnum
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from rimewatch.meter.core.address_text import address as address
from rimewatch.meter.core.address_text import halves as halves

Rows = NDArray[Any]

SECOND = 1_000_000
NEVER = 1 << 62  # a time that does not come
ARP = 256  # stands in `proto`, beyond the IP protocol numbers
LINK = 257  # a frame that is neither IP nor ARP. It has no addresses and no flow; `dst_port` is its EtherType, or 0.

_ENDPOINTS = [(name, "u8") for name in ("src_hi", "src_lo", "dst_hi", "dst_lo", "src_mac", "dst_mac")]

FRAME = np.dtype(
    [
        ("stamp", "i8"),
        ("offset", "u4"),  # where the frame starts in the batch's data
        ("captured", "u4"),
        ("length", "u4"),  # on the wire
        ("link", "u2"),  # pcap link type
        ("vlan", "u2"),  # the tag that the kernel stripped, or 0
    ],
    align=True,
)

PACKET = np.dtype(
    [
        ("stamp", "i8"),
        ("time", "i8"),  # filled in by the meter
        *_ENDPOINTS,  # for ARP, the sender's and target's protocol addresses, and the frame's MACs
        ("segment", "u4"),  # see `segment_fields`
        ("offset", "u4"),  # where the transport payload (for ARP, the ARP message) starts in the batch's data
        ("captured", "u4"),  # payload bytes that can be read there
        ("length", "u4"),  # payload bytes on the wire
        ("seq", "u4"),
        ("ack", "u4"),
        ("digest", "u4"),  # a fixed-key hash of the payload's first 64 captured bytes
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("proto", "u2"),
        ("header", "u2"),  # transport header bytes
        ("window", "u2"),
        ("harmless", "u2"),  # the payload's first bytes that evidence may keep: see `Parser.harmless`
        ("flags", "u1"),  # TCP's flag byte
        ("icmp_type", "u1"),  # for ARP, the operation
        ("icmp_code", "u1"),
        ("fragment", "u1"),  # 0 for a whole datagram, 1 for its first fragment, 2 for a later one
        ("ttl", "u1"),
        ("tunnelled", "u1"),  # it was taken out of another packet, whose sender could have invented it
    ],
    align=True,
)

# One look at one flow record. `src` is the side that acted, which is the client wherever that is known.
SAMPLE = np.dtype(
    [
        ("stamp", "i8"),
        ("time", "i8"),
        ("start", "i8"),  # stamp of the record's first packet
        *_ENDPOINTS,
        ("flow", "u8"),  # serial number, shared by a connection's continuation records
        ("src_bytes", "u8"),  # payload bytes and packets that each side has sent in this record
        ("dst_bytes", "u8"),
        ("src_packets", "u4"),
        ("dst_packets", "u4"),
        ("segment", "u4"),
        ("weight", "u4"),  # new flows that this sample stands for: its own, and those thinned away before it
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("proto", "u2"),
        ("icmp_type", "u1"),
        ("icmp_code", "u1"),
        ("opening", "u1"),  # an `Opening`
        ("talked", "u1"),  # the two sides held a real exchange
        ("first", "u1"),  # the connection's first snapshot or first finished record
        ("reversed", "u1"),  # CICFlowMeter's "forward" runs from `dst` to `src`
        ("sources", "u2"),  # hosts that opened flows to `dst` in 5 s, up to 65,535
        ("targets", "u2"),  # hosts that `src` tried in vain on this port in an hour
        ("verified", "u1"),  # `src` has shown that it receives at its address, so that is not forged
    ],
    align=True,
)


class Opening(IntEnum):
    """What a connection's first packet was."""

    REQUEST = 0  # a SYN, a datagram, an echo or ARP request
    STRAY = 1  # TCP without SYN or data: a probe, or a connection older than the sensor
    MIDSTREAM = 2  # TCP data of a connection older than the sensor
    REPLY = 3  # looks like an answer, but the question was not seen
    SOLICITED = 4  # answers something that its receiver has just sent, such as a multicast query


class Frames(NamedTuple):
    """What a source delivers: `FRAME` rows that point into `data`. Both are valid until the next batch."""

    data: Any  # any contiguous buffer of bytes
    index: Rows  # type: ignore[assignment]  # it hides tuple.index


class Samples(NamedTuple):
    """`SAMPLE` rows in order of time, and beside each the feature values that were asked for."""

    rows: Rows
    values: Rows


class AppEvent(msgspec.Struct, gc=False):
    """What a parser read in one message. Each kind is a subclass, beside its parser. `src` sent the packet."""

    time: int
    stamp: int
    segment: int
    src_hi: int
    src_lo: int
    dst_hi: int
    dst_lo: int
    src_mac: int
    dst_mac: int
    proto: int
    src_port: int
    dst_port: int

    @property
    def src_ip(self) -> str:
        return address(self.src_hi, self.src_lo)

    @property
    def dest_ip(self) -> str:
        return address(self.dst_hi, self.dst_lo)


E = TypeVar("E", bound=AppEvent)


class Answered(NamedTuple):
    """A target that answered a source."""

    hi: int
    lo: int
    proto: int
    port: int
    used: bool  # they went on to a real exchange
    named: bool  # DNS gave its address


class Step(msgspec.Struct, gc=False):
    """Everything that happened since the last step. The arrays are valid during the call only."""

    time: int
    stamp: int
    packets: Rows
    snapshots: Samples
    finished: Samples  # empty unless some detector wants finished records
    settled: Samples  # records as they stand on closing or falling idle, so some more than once; likewise
    events: list[AppEvent]  # in order of time; at least the kinds that were asked for
    last: bool = False  # the input has ended
    answered: Callable[..., list[Answered]] = lambda *_: []  # `Context.answered`, which may also be called later
    busiest_domain: Callable[..., str] = lambda *_: ""  # `Lookups.busiest_domain`, likewise
    kinds: frozenset[type] = frozenset()  # of `events`

    def __post_init__(self) -> None:
        if self.events:
            self.kinds = frozenset(map(type, self.events))

    def of(self, *kinds: type[E]) -> list[E]:
        """The events of exactly these kinds, in order of time."""
        if not (wanted := self.kinds.intersection(kinds)):
            return []
        return list(compress(self.events, map(wanted.__contains__, map(type, self.events))))  # type: ignore[arg-type]


def mac(value: int) -> str | None:
    return int(value).to_bytes(6).hex(":") if value else None


def segment_fields(segment: int) -> dict[str, Any]:
    """Name a segment: up to two VLAN IDs (the outer in bits 0-11), or with bit 31 set a tunnel's ID."""
    if segment >> 31:
        return {"tunnel": segment & 0x7FFFFFFF}
    return {"vlan": [tag for tag in (segment & 0xFFF, segment >> 12 & 0xFFF) if tag]} if segment else {}
