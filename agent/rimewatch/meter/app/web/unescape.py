# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="valid-type, attr-defined"
"""Undo the encodings in which a field of a web request can hide what its receiver will read."""

import cython
from cython.cimports.libc.stdint import uint8_t
from cython.cimports.libc.string import memmove
from cython.cimports.rimewatch.meter.core.span import Span, after, find, lower, starts, u8

ROUNDS = cython.declare(cython.int, 3)  # an escape may itself be escaped
Escape = cython.struct(size=cython.int, letter=cython.int)


@cython.cfunc
@cython.exceptval(check=False)
def hexadecimal(text: Span, at: cython.int, digits: cython.int) -> cython.int:
    """-1 if they are no such digits."""
    value: cython.int = 0
    place: cython.int
    for place in range(at, at + digits):
        letter: cython.int = lower(u8(text, place))
        if ord("0") <= letter <= ord("9"):
            value = 16 * value + letter - ord("0")
        elif ord("a") <= letter <= ord("f"):
            value = 16 * value + letter - ord("a") + 10
        else:
            return -1
    return value


@cython.cfunc
@cython.exceptval(check=False)
def escape_at(text: Span) -> Escape:
    """The first letter as URLs, JSON, XML and lenient UTF-8 readers take it."""
    letter: cython.int = u8(text, 0)
    size: cython.int
    if letter == ord("%") or letter == ord("\\"):
        if lower(u8(text, 1)) == ord("u") and 0 <= hexadecimal(text, 2, 4) < 128:
            return Escape(size=6, letter=hexadecimal(text, 2, 4))
        if letter == ord("%") and hexadecimal(text, 1, 2) >= 0:
            return Escape(size=3, letter=hexadecimal(text, 1, 2))
        if letter == ord("\\") and u8(text, 1) in b'/"':
            return Escape(size=2, letter=u8(text, 1))
    elif letter == ord("&"):
        size = starts(text, b"&amp;|&apos;|&quot;|&lt;|&gt;")
        if size:
            letter = ord("<") if u8(text, 1) == ord("l") else ord(">") if u8(text, 1) == ord("g") else ord("&")
            return Escape(size=size, letter=letter if size < 6 else ord("'") if u8(text, 1) == ord("a") else ord('"'))
    elif letter & 0xFE == 0xC0 and text.size > 1:
        return Escape(size=2, letter=(letter & 1) << 6 | u8(text, 1) & 63)
    return Escape(size=1, letter=letter)


@cython.cfunc
@cython.exceptval(check=False)
def spelled_by(lookup: Span) -> Span:
    """The letters that a Log4j lookup such as `${lower:j}` or `${env:x:-j}` yields. Of others, all is returned."""
    if starts(lookup, b"jndi:"):
        return lookup
    at: cython.Py_ssize_t = starts(lookup, b"lower:|upper:") or find(lookup, b":-")
    if starts(lookup, b"date:'"):
        return Span(bytes=lookup.bytes + 6, size=max(0, lookup.size - 7))
    return after(lookup, at) if at > 0 else lookup


@cython.cfunc
@cython.exceptval(check=False)
def resolve(room: cython.pointer[uint8_t], size: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Write out lookups, and turn what shells and SQL take for a space into one."""
    text: Span = Span(bytes=room, size=size)
    opened = cython.declare(cython.Py_ssize_t[8])
    depth: cython.int = 0
    at: cython.Py_ssize_t = 0
    end: cython.Py_ssize_t = 0
    while at < size:
        letter: cython.int = room[at]
        blank: cython.Py_ssize_t = starts(after(text, at), b"${ifs}|$ifs$9|$ifs|/**/") if letter in b"$/" else 0
        at += blank or 1
        if blank or letter in b"+\t ":
            letter = ord(" ")
            if end and room[end - 1] == letter:
                continue
        if letter == ord("{") and end and room[end - 1] == ord("$") and depth < 8:
            opened[depth] = end - 1
            depth += 1
        elif letter == ord("}") and depth:
            depth -= 1
            lookup: Span = Span(bytes=room + opened[depth] + 2, size=end - opened[depth] - 2)
            letters: Span = spelled_by(lookup)
            if letters.size < lookup.size:
                memmove(room + opened[depth], letters.bytes, letters.size)
                end = opened[depth] + letters.size
                continue
        room[end] = ord("/") if letter == ord("\\") else letter
        end += 1
    return end


def unescaped(raw: Span, room: cython.pointer[uint8_t]) -> Span:
    """The field in lower case, written to `room`, which must be as large as `raw`."""
    text: Span = raw
    for _ in range(ROUNDS):
        at: cython.Py_ssize_t = 0
        size: cython.Py_ssize_t = 0
        while at < text.size:
            escape: Escape = escape_at(after(text, at))
            room[size] = lower(escape.letter)
            at += escape.size
            size += 1
        text = Span(bytes=room, size=size)
        if size == at:
            break
    return Span(bytes=room, size=resolve(room, text.size))
