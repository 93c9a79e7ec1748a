# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="valid-type, attr-defined"
"""Cut a web request into the fields that a server reads one by one, and look for an attack in each."""

import cython
from cython.cimports.libc.stdint import uint8_t
from cython.cimports.rimewatch.meter.app.web.fields import Attack
from cython.cimports.rimewatch.meter.app.web.techniques import technique_in
from cython.cimports.rimewatch.meter.app.web.unescape import unescaped
from cython.cimports.rimewatch.meter.core.span import Span, Words, after, find, first, holds, part, starts, u8, until

PARTS = ("path", "query", "headers", "body")
PATH = cython.declare(cython.int, 0)
QUERY = cython.declare(cython.int, 1)
HEADERS = cython.declare(cython.int, 2)
BODY = cython.declare(cython.int, 3)

# Logs quote the attacks that others have sent.
LOG_COLLECTORS = cython.declare(
    Words, b"/_bulk|/_doc|/loki/api/|/v1/logs|/services/collector|/gelf|/insert/|/api/v2/write|/v1/alerts|/v1/traces"
)
FILE_HEADERS = cython.declare(Words, b"type: application/octet|type: image/|type: video/|\ncontent-encoding:")
MARKS = cython.declare(cython.bint[256])  # every technique needs one of these in its field, or two dots
for _mark in "%$;|&`'\"(\\+ \n\xc0\xc1":
    MARKS[ord(_mark)] = True
# The headers of browsers are long and full of `;` and `(`, so these alone are not worth unescaping.
HEADER_MARKS = cython.declare(cython.bint[256])
for _mark in "$%`|'{\\":
    HEADER_MARKS[ord(_mark)] = True
HEADER_WORDS = cython.declare(Words, b"..|/bin/|wget |curl |;cat |;id| union ")
OPENS_WORD = cython.declare(uint8_t[256])  # a bit for each of those that has this first letter ...
GOES_ON = cython.declare(uint8_t[256])  # ... or this second one
for _place, _word in enumerate(cython.cast(bytes, HEADER_WORDS).split(b"|")):
    for _spelling in _word, _word.upper():
        OPENS_WORD[_spelling[0]] |= 1 << _place
        GOES_ON[_spelling[1]] |= 1 << _place

Search = cython.struct(found=Attack, room=cython.pointer[uint8_t], has_login=cython.bint, unread_head=Span)


@cython.cfunc
@cython.exceptval(check=False)
def has_login(search: cython.pointer[Search]) -> cython.bint:
    """Few requests need this, and none needs it twice."""
    if search.unread_head.size:
        search.has_login = holds(search.unread_head, b"\nauthorization:|\ncookie:")
        search.unread_head.size = 0
    return search.has_login


@cython.cfunc
@cython.exceptval(check=False)
def is_plain(raw: Span) -> cython.bint:
    at: cython.Py_ssize_t
    for at in range(raw.size):
        if MARKS[raw.bytes[at]] or (raw.bytes[at] == ord(".") and u8(raw, at + 1) == ord(".")):
            return False
    return not starts(raw, b"/etc/|file:|php:|expect:|c:/")


@cython.cfunc
@cython.exceptval(check=False)
def is_plain_header(value: Span) -> cython.bint:
    at: cython.Py_ssize_t
    for at in range(value.size):
        letter: uint8_t = value.bytes[at]
        if HEADER_MARKS[letter]:
            return False
        if OPENS_WORD[letter] & GOES_ON[u8(value, at + 1)] and starts(after(value, at), HEADER_WORDS):
            return False
    return True


@cython.cfunc
@cython.exceptval(check=False)
def look(search: cython.pointer[Search], place: cython.int, name: Span, raw: Span) -> cython.void:
    is_command: cython.bint = (
        place != HEADERS and holds(after(name, max(0, name.size - 7)), b"cmd|command|exec") and not has_login(search)
    )
    if search.found.match.technique or (is_plain(raw) and not is_command):
        return
    search.found.value, search.found.part = unescaped(raw, search.room), place
    search.found.match = technique_in(search.found.value, place <= QUERY, is_command)


@cython.cfunc
@cython.exceptval(check=False)
def read_pairs(search: cython.pointer[Search], place: cython.int, text: Span) -> cython.void:
    """`name=value&...`. Worms do not escape what they send, so `&&` and `& ` are part of a value."""
    while text.size:
        size: cython.Py_ssize_t = until(text, b"&").size
        while size < text.size and u8(text, size + 1) in b"& +":
            size += 2 + until(after(text, size + 2), b"&").size
        pair: Span = first(text, size)
        name: Span = until(pair, b"=")
        if name.size < pair.size:
            look(search, place, name, after(pair, name.size + 1))
        if not is_plain(name):
            look(search, place, first(name, 0), pair)
        text = after(text, size + 1)


@cython.cfunc
@cython.exceptval(check=False)
def read_json(search: cython.pointer[Search], text: Span) -> cython.void:
    name: Span = first(text, 0)
    text = after(text, until(text, b'"').size + 1)
    while text.size:
        size: cython.Py_ssize_t = 0
        while size < text.size and text.bytes[size] != ord('"'):
            size += 1 + (text.bytes[size] == ord("\\"))
        value: Span = first(text, size)
        look(search, BODY, name, first(value, find(value, b"\\n") - 2) if holds(value, b"\\n") else value)
        text = after(text, size + 1)
        is_name: cython.bint = starts(text, b":| :") and not holds(until(text, b'"'), b"[")  # a list needs no shell
        name = value if is_name else first(text, 0)
        text = after(text, until(text, b'"').size + 1)


@cython.cfunc
@cython.exceptval(check=False)
def read_xml(search: cython.pointer[Search], text: Span) -> cython.void:
    while text.size:
        tag: Span = until(text, b">")
        if starts(tag, b"<![cdata["):
            look(search, BODY, first(tag, 0), after(tag, 9))
        elif holds(tag, b"<!entity"):
            look(search, BODY, first(tag, 0), after(tag, until(tag, b"\"'").size + 1))
        value: Span = until(after(text, tag.size + 1), b"<")
        look(search, BODY, until(tag, b" "), value)
        text = after(text, tag.size + 1 + value.size)


@cython.cfunc
@cython.exceptval(check=False)
def read_parts(search: cython.pointer[Search], text: Span) -> cython.void:
    """The first line of each part of a form, up to the first file. Of that, only the name is read."""
    while text.size:
        text = after(text, find(text, b'name="'))
        name: Span = until(text, b'"')
        filename: Span = after(until(text, b"\r"), find(until(text, b"\r"), b'filename="'))
        if filename.size:
            look(search, BODY, name, until(filename, b'"'))
            return
        text = after(text, find(text, b"\r\n\r\n"))
        look(search, BODY, name, until(text, b"\r"))


@cython.cfunc
@cython.exceptval(check=False)
def read_body(search: cython.pointer[Search], body: Span) -> cython.void:
    body = after(body, starts(body, b"\r\n|\n| "))
    if starts(body, b"{|["):
        read_json(search, body)
    elif starts(body, b"<?php|<?=|${|%{"):
        look(search, BODY, first(body, 0), body)
    elif starts(body, b"<"):
        read_xml(search, body)
    elif starts(body, b"--"):
        read_parts(search, body)
    elif holds(until(first(body, 64), b" \n"), b"="):
        read_pairs(search, BODY, body)


@cython.cfunc
@cython.exceptval(check=False)
def read_header(search: cython.pointer[Search], line: Span) -> cython.void:
    name: Span = until(line, b":")
    value: Span = after(line, name.size + 1 + (u8(line, name.size + 1) == ord(" ")))
    if starts(line, b"cookie:") and not starts(value, b"() {"):
        while value.size:
            cookie: Span = first(value, find(value, b"; ") - 2) if holds(value, b"; ") else value
            look(search, HEADERS, name, after(cookie, until(cookie, b"=").size + 1) if holds(cookie, b"=") else cookie)
            value = after(value, cookie.size + 2)
    elif starts(line, b"referer: http") and not holds(value, b"${"):  # that is another request's address
        return
    elif not is_plain_header(value):
        look(search, HEADERS, name, value)


def attack_in(request: Span, room: cython.pointer[uint8_t]) -> Attack:
    """The first attack in the start of a request. `room` must be as large as that."""
    search = cython.declare(Search)
    search.found.match.technique, search.room = 0, room
    line: Span = until(request, b"\r\n")
    end: cython.Py_ssize_t = find(request, b"\r\n\r\n|\n\n")
    head: Span = first(request, end) if end >= 0 else request
    search.has_login, search.unread_head = False, head
    target: Span = after(line, until(line, b" ").size + 1)
    target = first(target, target.size - 9) if starts(after(target, target.size - 9), b" http/1.| rtsp/1.") else target
    path: Span = until(target, b"?")
    look(cython.address(search), PATH, first(path, 0), path)
    read_pairs(cython.address(search), QUERY, after(target, path.size + 1))
    at: cython.Py_ssize_t = line.size
    while at < head.size:
        line = until(after(head, at), b"\r\n")
        at += line.size + 1
        if line.size:
            read_header(cython.address(search), line)
    if head.size < request.size and not holds(head, FILE_HEADERS) and not holds(path, LOG_COLLECTORS):
        read_body(cython.address(search), part(request, head.size, request.size))
    return search.found
