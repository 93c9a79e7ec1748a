# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type"
"""Notices that the target of an exploit looks up or calls the host that the exploit named.

Anyone can name a host that the target uses anyway, so every host's recent contacts are remembered, and prove nothing.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint64_t
from cython.cimports.rimewatch.meter.app.names.suffixes import (
    NAME_BYTES,
    Suffix,
    asked_name,
    dns_message,
    name_key,
    top_level,
    widen,
)
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.protocol import ACK, ICMP, SECOND, SYN, TCP, UDP
from cython.cimports.rimewatch.meter.core.span import Span, after, copy
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.layout import AppEvent, address, halves

WAIT = cython.declare(int64_t, 60 * SECOND)
HABIT = cython.declare(int64_t, 8 * 86400 * 10**6)
USED = cython.declare(uint64_t, 0)
EXPECTED = cython.declare(uint64_t, 1)


class Callback(AppEvent):
    host: str  # as `Exploit.host` gave it
    looked_up: bool


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def contact(hi: uint64_t, lo: uint64_t, peer: uint64_t) -> uint64_t:
    return mix(mix(mix(1, hi), lo), peer)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def endpoint(address: uint64_t, port: cython.int) -> uint64_t:
    return address << 16 | port


class Callbacks:
    def __init__(self) -> None:
        self.contacts = Cache(14)

    def expect(self, request: cython.pointer[Packet], host: str, port: cython.int) -> cython.int:
        """`host` is a name in lower case, or an IPv4 address. Only an address has a `port`, which is 0 for any."""
        name: bytes = host.encode()
        text: cython.p_uchar = name
        is_address: cython.bint = text[len(name) - 1] <= ord("9")
        peer: uint64_t = endpoint(halves(host)[1], port) if is_address else name_key(Span(bytes=text, size=len(name)))
        key: uint64_t = contact(request.dst_hi, request.dst_lo, peer)
        if not self.contacts.holds(key, request.time - HABIT) or self.contacts.slot(key).value == EXPECTED:
            self.contacts.put(key, EXPECTED, request.time)
        return 0

    def see(self, parser: Parser, packet: cython.pointer[Packet], payload: Span) -> cython.int:
        """Take any packet. Those that begin a connection, a look-up, a TFTP transfer or a ping are contacts."""
        if not (
            (packet.proto == TCP and packet.flags & (SYN | ACK) == SYN)
            or (packet.proto == UDP and packet.dst_port in (53, 69))
            or (packet.proto == ICMP and packet.icmp_type == 8)
        ):
            return 0
        message = cython.declare(Message)
        message.packet = packet
        host_key: uint64_t = contact(packet.src_hi, packet.src_lo, endpoint(packet.dst_lo, 0))
        port_key: uint64_t = contact(packet.src_hi, packet.src_lo, endpoint(packet.dst_lo, packet.dst_port))
        if self.was_expected(host_key, packet.time) | self.was_expected(port_key, packet.time):
            parser.emit(cython.address(message), Callback, (address(packet.dst_hi, packet.dst_lo), False))
        room = cython.declare(uint8_t[NAME_BYTES])
        name: Span = asked_name(dns_message(packet, payload), room)
        domain: Suffix = top_level(name)
        while widen(name, cython.address(domain)):
            # A resolver will pass the question on.
            self.contacts.put(contact(packet.dst_hi, packet.dst_lo, domain.key), USED, packet.time)
            if self.was_expected(contact(packet.src_hi, packet.src_lo, domain.key), packet.time):
                host = copy(after(name, domain.start)).decode("ascii", "replace").lower()
                parser.emit(cython.address(message), Callback, (host, True))
        return 0

    def was_expected(self, key: uint64_t, now: int64_t) -> cython.bint:
        entry: cython.pointer[CacheEntry] = self.contacts.slot(key)
        expected: cython.bint = entry.key == key and entry.value == EXPECTED and now - entry.time <= WAIT
        entry.key, entry.value, entry.time = key, USED, now
        return expected
