# cython: language_level=3, boundscheck=True, wraparound=False, cdivision=True
# mypy: disable-error-code="valid-type"
"""The names that DNS answers give to addresses, and those that DHCP clients give themselves."""

from socket import AF_INET6, inet_ntop
from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint64_t
from cython.cimports.rimewatch.meter.core.cache import Budget, Cache, CacheEntry, afford, mix
from cython.cimports.rimewatch.meter.core.payload import dhcp_option, dotted, number
from cython.cimports.rimewatch.meter.layout import Packet

PER_SECOND = cython.declare(int64_t, 500)  # names passed on
REFRESH = cython.declare(int64_t, 600_000_000)  # an unchanged answer is passed on this often
MAX_RECORDS = cython.declare(cython.int, 32)
MAX_LABELS = cython.declare(cython.int, 40)
A = cython.declare(uint64_t, 1)
AAAA = cython.declare(uint64_t, 28)
HOST_NAME = cython.declare(uint8_t, 12)
# Under these, as in co.uk or com.cn, it takes three labels to name an owner.
GENERIC = cython.declare(frozenset, frozenset({"ac", "co", "com", "edu", "gov", "ne", "net", "or", "org"}))


@cython.cfunc
def _plain(data: cython.const[uint8_t][::1], start: int64_t, size: int64_t) -> str:
    """Up to 63 bytes of outside text, in lower case, with `_` for all but letters, digits and hyphens."""
    text = cython.declare(cython.char[64])
    size = min(size, 63)
    i: int64_t
    for i in range(size):
        letter: uint8_t = data[start + i]
        letter += 32 * (65 <= letter <= 90)
        text[i] = letter if 97 <= letter <= 122 or 48 <= letter <= 57 or letter == 45 else 95
    return text[:size].decode("ascii")


@cython.cfunc
def _skip_name(data: cython.const[uint8_t][::1], at: int64_t, end: int64_t) -> int64_t:
    """Where the name at `at` ends; past `end` if it does not. Pointers need not be followed for that."""
    for _ in range(MAX_LABELS):
        if at >= end:
            break
        if not data[at] or data[at] >= 0xC0:
            return at + 1 + (data[at] != 0)
        at += 1 + data[at]
    return end + 1


@cython.cfunc
def _domain(data: cython.const[uint8_t][::1], at: int64_t) -> str:
    """The owner's part of a name that `_skip_name` has passed: example.com for mqtt.eu.example.com."""
    third: int64_t = 0
    second: int64_t = 0
    last: int64_t = 0
    while 0 < data[at] < 64:
        third, second, last = second, last, at
        at += 1 + data[at]
    if not second or data[at]:
        return ""
    owner: str = _plain(data, second + 1, data[second])
    if third and data[last] == 2 and owner in GENERIC:
        owner = f"{_plain(data, third + 1, data[third])}.{owner}"
    return f"{owner}.{_plain(data, last + 1, data[last])}"


@cython.final
@cython.cclass
class Names:
    """Fills `domains` (address: the domain that was asked for) and `hosts` (MAC: host name), oldest first."""

    passed: Cache
    budget: Budget
    limit: cython.Py_ssize_t
    domains = cython.declare(dict, visibility="readonly")
    hosts = cython.declare(dict, visibility="readonly")
    shed = cython.declare(int64_t, visibility="readonly")

    def __init__(self, limit: int = 6000) -> None:
        self.passed = Cache(12)
        self.limit = limit
        self.domains, self.hosts = {}, {}

    def read(self, data: Any, packets: Any) -> None:
        if not len(packets):
            return
        rows: cython.const[Packet][:] = packets
        view: cython.const[uint8_t][::1] = data
        packet: cython.pointer[cython.const[Packet]]
        i: cython.Py_ssize_t
        for i in range(rows.shape[0]):
            packet = cython.address(rows[i])
            if packet.src_port == 53 and packet.proto in (6, 17) and packet.captured > 14:
                prefix: int64_t = 2 * (packet.proto == 6)  # over TCP the length comes first
                self.answer(
                    view, packet.offset + prefix, cython.cast(int64_t, packet.offset) + packet.captured, packet.time
                )
            elif packet.src_port == 68 and packet.proto == 17:
                self.host(view, packet.offset, cython.cast(int64_t, packet.offset) + packet.captured, packet.time)

    @cython.cfunc
    def answer(self, data: cython.const[uint8_t][::1], start: int64_t, end: int64_t, time: int64_t) -> cython.int:
        if number(data, start + 2, 4) & 0xF80FFFFF != cython.cast(uint64_t, 1) << 31 | 1:  # no error, one question
            return 0
        at: int64_t = _skip_name(data, start + 12, end) + 4
        if at > end:
            return 0
        question: uint64_t = 0
        i: int64_t
        for i in range(start + 12, at - 4):
            question = question * 31 + data[i]
        domain: str | None = None
        for _ in range(min(cython.cast(int64_t, number(data, start + 6, 2)), MAX_RECORDS)):
            at = _skip_name(data, at, end) + 10
            if at > end:
                break
            kind: uint64_t = number(data, at - 10, 2)
            size: int64_t = number(data, at - 2, 2)
            is_address: cython.bint = (kind == A and size == 4) or (kind == AAAA and size == 16)
            if is_address and at + size <= end and self.is_news(data, at, size, question, time):
                domain = domain or _domain(data, start + 12)
                address = dotted(number(data, at, 4)) if size == 4 else inet_ntop(AF_INET6, bytes(data[at : at + 16]))
                self.remember(self.domains, address, domain, self.limit)
            at += size
        return 0

    @cython.cfunc
    def host(self, data: cython.const[uint8_t][::1], start: int64_t, end: int64_t, time: int64_t) -> cython.int:
        option: int64_t = dhcp_option(data, start, end, HOST_NAME)
        if option and self.is_news(data, start + 28, 6, data[option], time):
            name: str = _plain(data, option + 1, data[option]).rstrip("_")
            self.remember(self.hosts, number(data, start + 28, 6), name, self.limit // 8)
        return 0

    @cython.cfunc
    def is_news(
        self, data: cython.const[uint8_t][::1], at: int64_t, size: int64_t, name: uint64_t, time: int64_t
    ) -> cython.int:
        key: uint64_t = mix(size, number(data, at, min(size, 8)))
        key = mix(key, number(data, at + 8, 8) if size == 16 else 0)
        note: cython.pointer[CacheEntry] = self.passed.slot(key)
        if note.key == key and note.value == name and time - note.time < REFRESH:
            return False
        if not afford(cython.address(self.budget), time, PER_SECOND):
            self.shed += 1
            return False
        self.passed.put(key, name, time)
        return True

    @cython.cfunc
    def remember(self, table: dict, key: object, name: str, limit: cython.Py_ssize_t) -> cython.int:
        table.pop(key, None)
        if len(table) >= limit:
            for old in list(table)[: limit // 4 + 1]:
                del table[old]
        if name:
            table[key] = name
        return 0
