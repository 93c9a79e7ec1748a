# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type, valid-type, var-annotated"
"""Read the lines of a list as its publisher writes them: plain, hosts file, CSV or JSON. Each entry becomes a key.

A line's entry is its first field that is an address, a network, a domain or a URL.
"""

import ipaddress
from array import array

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.rimewatch.meter.app.indicators.lines import network_key
from cython.cimports.rimewatch.meter.app.names.suffixes import name_key
from cython.cimports.rimewatch.meter.core.span import Span, Words, after, copy, find, first, holds, starts, u8, until

WIDEST_IPV4 = cython.declare(cython.int, 8)  # anything wider is a range that is reserved, or a mistake
WIDEST_IPV6 = cython.declare(cython.int, 16)
MAPPED = cython.declare(uint64_t, 0xFFFF << 32)
SINKS = cython.declare(Words, b"0.0.0.0|127.0.0.1|255.255.255.255|::1|::|0")  # what a hosts file sends names to
JSON_KEYS = cython.declare(Words, b'"cidr"|"ip"|"ip_address"|"ioc"|"ioc_value"|"domain"|"url"|"indicator"')
SCHEMES = cython.declare(  # advisories disguise theirs, and JSON may escape them
    Words, b"http://|https://|ftp://|hxxp://|hxxps://|http:\\/\\/|https:\\/\\/|hxxp:\\/\\/|hxxps:\\/\\/"
)
LOCAL = cython.declare(Words, b"localdomain|localhost|local|lan|arpa|internal|home")
MAY_BE_LOCAL = cython.declare(cython.bint[32])  # by the first letter, in either case
for _word in cython.cast(bytes, LOCAL).split(b"|"):
    MAY_BE_LOCAL[_word[0] & 31] = True

IN_NAME = cython.declare(cython.bint[256])
for _letter in range(128):
    IN_NAME[_letter] = chr(_letter).isalnum() or chr(_letter) in "-_."

Number = cython.struct(value=uint64_t, end=cython.Py_ssize_t)  # `end` is 0 if there is none


@cython.cfunc
@cython.exceptval(check=False)
def number_at(text: Span, at: cython.Py_ssize_t) -> Number:
    value: uint64_t = 0
    end: cython.Py_ssize_t = at
    while end - at < 5 and ord("0") <= u8(text, end) <= ord("9"):
        value = 10 * value + u8(text, end) - ord("0")
        end += 1
    return Number(value=value, end=end if end > at else 0)


@cython.cfunc
@cython.exceptval(check=False)
def ipv4_at(text: Span, at: cython.Py_ssize_t) -> Number:
    address: uint64_t = 0
    place: cython.int
    for place in range(4):
        octet: Number = number_at(text, at)
        if not octet.end or octet.value > 255 or (place < 3 and u8(text, octet.end) != ord(".")):
            return Number(value=0, end=0)
        address, at = address << 8 | octet.value, octet.end + 1
    return Number(value=address, end=at - 1)


@cython.cfunc
@cython.exceptval(check=False)
def trimmed(text: Span) -> Span:
    """Without blanks, quotes or a byte order mark around it."""
    while text.size and (text.bytes[0] in b" \t\"'" or text.bytes[0] > 127):
        text = after(text, 1)
    while text.size and text.bytes[text.size - 1] in b" \t\"'":
        text.size -= 1
    return text


class Entries:
    def __init__(self) -> None:
        self.keys = array("Q")

    def read(self, lines: bytes) -> None:
        start: cython.p_uchar = lines
        text: Span = Span(bytes=start, size=len(lines))
        while text.size:
            size: cython.Py_ssize_t = 0
            while size < text.size and IN_NAME[text.bytes[size]]:
                size += 1
            if size < text.size and text.bytes[size] not in b"\r\n":
                size += until(after(text, size), b"\r\n").size
                self.take_line(first(text, size))
            elif size and not self.take_ipv4(first(text, size)):
                self.take_name(first(text, size))
            text = after(text, size + 1)
        self.keys.frombytes(cython.cast(cython.p_char, self.pending)[: 8 * self.waiting])
        self.waiting = 0

    def put(self, key: uint64_t) -> cython.int:
        self.pending[self.waiting] = key
        self.waiting += 1
        if self.waiting == 1024:
            self.keys.frombytes(cython.cast(cython.p_char, self.pending)[: 8 * 1024])
            self.waiting = 0
        return 1

    def take_line(self, line: Span) -> cython.int:
        line = after(line, starts(line, b"\xef\xbb\xbf"))
        sink: cython.Py_ssize_t = starts(trimmed(line), SINKS)
        if sink and u8(trimmed(line), sink) in b" \t":
            line = until(after(trimmed(line), sink + 1), b"#")
            while line.size:
                name: Span = until(line, b" \t")
                self.take_name(name)
                line = after(line, name.size + 1)
            return 0
        if u8(trimmed(line), 0) in b"#!" or (starts(line, b";") and u8(line, 1) == ord(" ")):
            return 0
        if holds(line, b'":'):
            return self.take_json(line)
        if u8(line, 0) == u8(line, 1) == ord("|"):  # Adblock's way to name a domain. With options, it means less.
            return self.take_name(until(after(line, 2), b"^")) if u8(line, line.size - 1) == ord("^") else 0
        while line.size:
            field: Span = until(line, b",;\t|")
            if self.take_field(trimmed(field)):
                break
            line = after(line, field.size + 1)
        return 0

    def take_json(self, line: Span) -> cython.int:
        while line.size:
            line = after(line, find(line, JSON_KEYS))
            if starts(line, b':"|: "| : "'):
                self.take_field(until(after(line, starts(line, b':"|: "| : "')), b'"'))
        return 0

    def take_field(self, field: Span) -> cython.int:
        """Returns whether the field is the line's entry. A remark may follow it."""
        if self.take_ipv4(field):
            return 1
        word: Span = until(field, b" #")
        scheme: cython.Py_ssize_t = starts(word, SCHEMES)
        if scheme:
            host: Span = until(after(word, scheme), b"/\\?")
            if self.take_ipv4(host):
                return 1
            if after(word, scheme + host.size).size > 1:  # one page of a host that may serve everyone
                self.links += 1
                return 1
            word = host
        if holds(after(word, until(word, b":").size + 1), b":"):
            return self.take_ipv6(word)
        remark: Span = trimmed(after(field, word.size))
        is_prose: cython.bint = not scheme and remark.size and u8(remark, 0) != ord("#")
        return 0 if is_prose else self.take_name(until(after(word, starts(word, b"*.|.")), b":"))

    def take_ipv4(self, text: Span) -> cython.int:
        """An address with or without a port, a network, or a range."""
        address: Number = ipv4_at(text, 0)
        if not address.end:
            return 0
        mark: cython.int = u8(text, address.end)
        dash: cython.Py_ssize_t = starts(after(text, address.end), b"-| - ")
        last: Number = ipv4_at(text, address.end + dash) if dash else address
        if dash and last.end and last.value >= address.value:
            ends = map(ipaddress.IPv4Address, (address.value, last.value))
            for network in ipaddress.summarize_address_range(*ends):
                self.put_ipv4(int(network.network_address), network.prefixlen)
            return 1
        if mark == ord("/") and number_at(text, address.end + 1).end:
            return self.put_ipv4(address.value, number_at(text, address.end + 1).value)
        return self.put_ipv4(address.value, 32) if address.end == text.size or mark in b" :#/" else 0

    def put_ipv4(self, address: uint64_t, length: cython.int) -> cython.int:
        if not WIDEST_IPV4 <= length <= 32:
            return 1
        block: cython.int = address >> (32 - min(length, 16)) << (16 - min(length, 16))
        at: cython.int
        for at in range(block, block + (1 << (16 - min(length, 16)))):
            self.lengths4[at] |= 1 << (32 - length)
        self.networks += 1
        return self.put(network_key(0, MAPPED | address, 96 + length))

    def take_ipv6(self, text: Span) -> cython.int:
        try:
            network = ipaddress.IPv6Network(copy(until(after(text, starts(text, b"[")), b"]")).decode(), strict=False)
        except ValueError:
            return 0
        if network.prefixlen < WIDEST_IPV6:
            return 1
        self.lengths6[network.prefixlen] = True
        self.networks += 1
        hi, lo = divmod(int(network.network_address), 2**64)
        return self.put(network_key(hi, lo, network.prefixlen))

    def take_name(self, text: Span) -> cython.int:
        text.size -= u8(text, text.size - 1) == ord(".")
        last_label: cython.Py_ssize_t = 0
        at: cython.Py_ssize_t
        for at in range(text.size):
            if not IN_NAME[text.bytes[at]]:
                return 0
            if text.bytes[at] == ord("."):
                last_label = at + 1
        if last_label < 2 or text.size - last_label < 2 or u8(text, last_label) <= ord("9") or text.size > 253:
            return 0
        top_level: Span = after(text, last_label)
        if MAY_BE_LOCAL[top_level.bytes[0] & 31] and starts(top_level, LOCAL) == top_level.size:
            return 1
        self.names += 1
        return self.put(name_key(text))
