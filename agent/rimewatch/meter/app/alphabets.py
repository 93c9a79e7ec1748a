# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Tell text from noise, and undo base64."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.rimewatch.meter.core.span import Span

SHORTEST = cython.declare(cython.int, 24)  # fewer bytes may look like anything by chance

DIGITS = cython.declare(uint8_t[256])  # one more than each base64 digit's value, in either of its alphabets
for _value, _digit in enumerate("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"):
    DIGITS[ord(_digit)] = _value + 1
DIGITS[ord("-")], DIGITS[ord("_")] = DIGITS[ord("+")], DIGITS[ord("/")]


def is_text(data: Span) -> cython.bint:
    i: cython.Py_ssize_t = 0
    while i < data.size and (32 <= data.bytes[i] < 127 or data.bytes[i] in (9, 10, 13)):
        i += 1
    return i == data.size


def is_prose(data: Span) -> cython.bint:
    """Words or records: mostly small letters and digits, with something to part them. Random text has too few."""
    plain: cython.int = 0
    breaks: cython.int = 0
    i: cython.Py_ssize_t
    for i in range(data.size):
        plain += ord("a") <= data.bytes[i] <= ord("z") or ord("0") <= data.bytes[i] <= ord("9")
        breaks += data.bytes[i] in (ord(" "), ord("\n"), ord(","), ord(":"))
    return data.size >= SHORTEST and breaks >= 2 and 4 * (plain + breaks) >= 3 * data.size and is_text(data)


def is_random_letters(data: Span) -> cython.bint:
    """Letters of both cases and digits that spell nothing, not even in base64. That is how icmplib fills a ping."""
    capitals: cython.int = 0
    small: cython.int = 0
    i: cython.Py_ssize_t
    for i in range(data.size):
        digit: cython.int = DIGITS[data.bytes[i]]
        if not 0 < digit <= 62:
            return False
        capitals += digit <= 26
        small += 26 < digit <= 52
    return capitals > 0 and small > 0 and not wraps_text(data)


def wraps_text(data: Span) -> cython.bint:
    """Whether it begins with text in base64."""
    room = cython.declare(uint8_t[48])
    inside: Span = from_base64(data, room, cython.sizeof(room))
    return inside.size >= SHORTEST and is_text(inside)


def from_base64(data: Span, room: cython.pointer[uint8_t], size: cython.Py_ssize_t) -> Span:
    """Decode into `room`, up to the first byte that is no digit of base64."""
    bits: uint32_t = 0
    filled: cython.Py_ssize_t = 0
    i: cython.Py_ssize_t
    for i in range(data.size):
        if not DIGITS[data.bytes[i]] or filled == size:
            break
        bits = bits << 6 | DIGITS[data.bytes[i]] - 1
        if i % 4:
            room[filled] = bits >> (6 - 2 * (i % 4))
            filled += 1
    return Span(bytes=room, size=filled)
