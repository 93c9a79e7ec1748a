# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""DHCP: the addresses that servers grant, and the names that clients give themselves."""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.cache import Budget, Cache, afford, mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND, UDP
from cython.cimports.rimewatch.meter.core.span import Span, after, be32, be48, digest, first, has, label, part, u8

from rimewatch.meter.layout import AppEvent

PER_SECOND = cython.declare(int64_t, 200)  # events of each kind
ROUND = cython.declare(int64_t, SECOND // 2)  # repeats of a lease are passed on this far apart
REFRESH = cython.declare(int64_t, 600 * SECOND)  # and those of a name this far
MAGIC_COOKIE = cython.declare(uint32_t, 0x63825363)
HOST_NAME = cython.declare(cython.int, 12)
MESSAGE_TYPE = cython.declare(cython.int, 53)
DHCPACK = cython.declare(cython.int, 5)


class Lease(AppEvent):
    mac: int
    address: int  # IPv4


class HostName(AppEvent):
    mac: int
    name: str


@cython.cfunc
@cython.exceptval(check=False)
def option(data: Span, code: cython.int) -> Span:
    """The value of a whole option, or nothing."""
    rest: Span = after(data, 240 if be32(data, 236) == MAGIC_COOKIE else -1)
    while has(rest, 0, 2) and u8(rest, 0) != 255:
        if u8(rest, 0) == code and has(rest, 2, u8(rest, 1)):
            return part(rest, 2, u8(rest, 1))
        rest = after(rest, 2 + u8(rest, 1) if u8(rest, 0) else 1)
    return first(rest, 0)


@cython.final
@cython.cclass
class Dhcp(Parser):
    protocols = (UDP,)
    emits = (Lease, HostName)

    passed: Cache
    budgets: Budget[2]
    shed: int64_t

    def __init__(self) -> None:
        self.passed = Cache(11)

    def counters(self) -> dict[str, int]:
        return {"dhcp_events_shed": self.shed}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.packet.src_port in (67, 68)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        data: Span = message.data
        client: uint64_t = be48(data, 28)
        if not self.wanted or u8(data, 2) != 6:  # the length of a MAC
            return 0
        if message.packet.src_port == 68:
            name: Span = option(data, HOST_NAME)
            if name.size and self.is_news(message, 0, mix(client, digest(0, name)), REFRESH):
                self.emit(message, HostName, (client, label(name).rstrip("_")))
        elif u8(option(data, MESSAGE_TYPE), 0) == DHCPACK:
            address: uint32_t = be32(data, 16)
            if address and self.is_news(message, 1, mix(client, address), ROUND):
                self.emit(message, Lease, (client, address))
        return 0

    @cython.cfunc
    def is_news(
        self, message: cython.pointer[Message], kind: cython.int, subject: uint64_t, pause: int64_t
    ) -> cython.bint:
        key: uint64_t = mix(mix(subject, kind), message.packet.segment)
        now: int64_t = message.packet.time
        if self.passed.holds(key, now - pause + 1):
            return False
        if not afford(cython.address(self.budgets[kind]), now, PER_SECOND):
            self.shed += 1
            return False
        self.passed.put(key, 0, now)
        return True
