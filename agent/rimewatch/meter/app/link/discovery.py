# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""SSDP, and the discovery protocols of Cisco, MikroTik and Ubiquiti: devices that announce what they are."""

import cython
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.app.statements import header, is_unsaid, text_of
from cython.cimports.rimewatch.meter.core.protocol import LINK, UDP
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    after,
    be16,
    be32,
    digest,
    first,
    has,
    holds,
    label,
    part,
    starts,
    u8,
    until,
)

from rimewatch.meter.app.statements import Statement

SSDP = cython.declare(cython.int, 1900)
MIKROTIK = cython.declare(cython.int, 5678)
UBIQUITI = cython.declare(cython.int, 10001)
CDP_ROLES = {0x80: "telephone", 0x08: "switch", 0x01: "router"}  # by the bit among its capabilities


@cython.cfunc
@cython.exceptval(check=False)
def field(rest: Span, kind: cython.int, kind_bytes: cython.int, counted: cython.int) -> Span:
    """The first value of a kind, where each has its kind and a 16-bit length that includes `counted` bytes of those."""
    while has(rest, kind_bytes + 2, be16(rest, kind_bytes) - counted):
        value: Span = part(rest, kind_bytes + 2, be16(rest, kind_bytes) - counted)
        if (be16(rest, 0) if kind_bytes == 2 else u8(rest, 0)) == kind:
            return value
        rest = after(rest, kind_bytes + 2 + value.size)
    return first(rest, 0)


@cython.final
@cython.cclass
class Discovery(Parser):
    protocols = (UDP, LINK)
    opens_with = {0: b"\xaa"}
    usual_ports = (SSDP, MIKROTIK, UBIQUITI)
    emits = (Statement,)

    repeats: Repeats

    def __init__(self) -> None:
        self.repeats = Repeats(12)

    def counters(self) -> dict[str, int]:
        return {"discovery_messages_shed": self.repeats.shed}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        data: Span = message.data
        if message.packet.proto == LINK:  # SNAP with Cisco's code, and CDP's number
            return be32(data, 0) == cython.cast(cython.uint, 0xAAAA0300) and be32(data, 4) == 0x000C2000
        if message.packet.dst_port in (MIKROTIK, UBIQUITI):
            return message.packet.dst_mac >> 40 & 1
        return SSDP in (message.packet.src_port, message.packet.dst_port) and starts(data, b"notify |m-search |http/1.")

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        if not self.wanted:
            return 0
        data: Span = after(message.data, 12 if message.packet.proto == LINK else 4)
        if message.packet.proto == LINK:
            roles = " ".join([role for bit, role in CDP_ROLES.items() if be32(field(data, 4, 2, 4), 0) & bit])
            self.tell(message, "CDP", field(data, 1, 2, 4), field(data, 6, 2, 4), field(data, 5, 2, 4), roles)
        elif message.packet.dst_port == MIKROTIK:
            self.tell(message, "MNDP", field(data, 5, 2, 0), field(data, 12, 2, 0), field(data, 7, 2, 0), "")
        elif message.packet.dst_port == UBIQUITI:
            self.tell(message, "Ubiquiti", field(data, 11, 1, 0), field(data, 12, 1, 0), field(data, 3, 1, 0), "")
        else:
            self.read_ssdp(message)
        return 0

    @cython.cfunc
    def tell(
        self, message: cython.pointer[Message], source: str, name: Span, model: Span, version: Span, roles: str
    ) -> cython.int:
        if model.size and is_unsaid(self.repeats, message, digest(digest(digest(0, name), model), version)):
            text = f"{text_of(model)}; {roles}; {text_of(version)}"
            self.emit(message, Statement, (source, text, label(until(name, b".")).rstrip("_")))
        return 0

    @cython.cfunc
    def read_ssdp(self, message: cython.pointer[Message]) -> cython.int:
        """A search tells who searches. An announcement tells what is offered, unless it is only a part of a device."""
        data: Span = first(message.data, 1024)
        searches: cython.bint = starts(data, b"m-search") != 0
        offered: Span = first(data, 0) if searches else header(data, b"\nnt:|\nst:")
        software: Span = header(data, b"\nuser-agent:") if searches else header(data, b"\nserver:")
        if holds(offered, b"uuid:|:service:"):
            offered.size = 0
        if (offered.size or software.size) and is_unsaid(self.repeats, message, digest(digest(0, offered), software)):
            self.emit(message, Statement, ("SSDP", f"{text_of(offered)}; {text_of(software)}"))
        return 0
