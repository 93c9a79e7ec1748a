# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""The habits of programs that take orders from elsewhere, as they show in one message. Honest ones have each, too."""

from enum import IntFlag

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.rimewatch.meter.app.alphabets import from_base64, is_text, wraps_text
from cython.cimports.rimewatch.meter.app.remote_control import signs
from cython.cimports.rimewatch.meter.app.web.greeting import offers_protocols
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, find, first, holds, starts, u8, until

READ = cython.declare(cython.int, 384)  # bytes of a message
TLS_1_2 = cython.declare(cython.int, 0x0303)
BARS = cython.declare(cython.int, 4)


class Sign(IntFlag):
    DESCRIBES_HOST = signs.DESCRIBES_HOST
    POSTS_HOST = signs.POSTS_HOST
    NAMES_USER = signs.NAMES_USER
    BARRED = signs.BARRED
    WRAPPED = signs.WRAPPED
    COMPRESSED = signs.COMPRESSED
    COMMANDED = signs.COMMANDED
    FALSE_SERVICE = signs.FALSE_SERVICE
    PLAIN_ON_TLS_PORT = signs.PLAIN_ON_TLS_PORT
    RAW_ON_WEB_PORT = signs.RAW_ON_WEB_PORT
    POLLS_FOR_NOTHING = signs.POLLS_FOR_NOTHING
    POSTS_TO_NOTHING = signs.POSTS_TO_NOTHING
    MANY_HELLOS = signs.MANY_HELLOS
    ANTIQUE_TLS = signs.ANTIQUE_TLS
    SLOWS_DOWN = signs.SLOWS_DOWN
    POSTS_NAME = signs.POSTS_NAME
    BARE_HELLO = signs.BARE_HELLO
    FALSE_BROWSER = signs.FALSE_BROWSER
    ANTIQUE_BROWSER = signs.ANTIQUE_BROWSER
    ODD_PORT = signs.ODD_PORT
    NAMELESS = signs.NAMELESS
    DYNAMIC_NAME = signs.DYNAMIC_NAME


@cython.cfunc
@cython.exceptval(check=False)
def description(text: Span, sign: uint32_t) -> uint32_t:
    """`sign`, if the text gives a machine's system and something more about it."""
    if not holds(text, b"linux|windows|win 7|win 8|win 1|win7|win10|win xp|winxp|darwin|freebsd"):
        return 0
    user: cython.bint = holds(text, b'user|admin|root|"pid"|pid=')
    facts: cython.int = holds(text, b"amd64|x86|x64|686|-bit|armv|arm64|aarch64|mips")
    facts += holds(text, b"mhz|ghz|cpu") + holds(text, b"host|-pc|desktop-|computer")
    return (sign if user or facts else 0) | (signs.NAMES_USER if user and facts else 0)


@cython.cfunc
@cython.exceptval(check=False)
def is_telemetry(data: Span) -> cython.bint:
    """Logs and metrics name systems and users all day, and collectors listen on any port."""
    if u8(data, 0) == ord("<") or holds(data, b'"@timestamp":|"short_message":|"__realtime_timestamp":|cef:0|leef:'):
        return True  # syslog or XML, or a log's record
    line: Span = until(data, b"\n")
    name: Span = until(line, b" :")
    if not (holds(name, b".|_|,") and is_text(line)) or until(name, b'|"').size < name.size:
        return False
    value: Span = after(line, name.size + 1)
    if holds(name, b"="):  # InfluxDB's tags, and then its fields
        value = after(value, until(value, b"=").size + 1)
    return ord("0") <= u8(value, u8(value, 0) == ord("-")) <= ord("9")  # as Graphite and StatsD go on too


def signs_in_hello(hello: Span) -> uint32_t:
    """For a TLS hello that names no server."""
    if offers_protocols(hello):
        return 0
    return signs.BARE_HELLO | (signs.ANTIQUE_TLS if be16(hello, 9) < TLS_1_2 else 0)


def signs_in_headers(headers: Span) -> uint32_t:
    agent: Span = until(after(headers, find(headers, b"\nuser-agent: ")), b"\r\n")
    if not starts(agent, b"mozilla/") or holds(headers, b"\naccept-language:"):
        return 0
    found: uint32_t = signs.ANTIQUE_BROWSER if starts(agent, b"mozilla/4") or holds(agent, b"msie ") else 0
    return found if holds(headers, b"\naccept-encoding:") else found | signs.FALSE_BROWSER


def signs_in_body(body: Span, is_typed: cython.bint) -> uint32_t:
    """`is_typed`: a header says what kind of content it is."""
    body = first(body, 2 * READ)
    room = cython.declare(uint8_t[576])
    if not is_typed and wraps_text(body):
        return signs.WRAPPED | description(from_base64(body, room, cython.sizeof(room)), signs.POSTS_HOST)
    body = first(body, READ)
    if is_text(first(body, 32)):
        return description(body, signs.POSTS_HOST)
    narrow: Span = Span(bytes=cython.address(room[0]), size=0)  # without zeros, so that UTF-16 can be read
    at: cython.Py_ssize_t
    for at in range(body.size):
        room[narrow.size] = body.bytes[at]
        narrow.size += body.bytes[at] != 0
    return signs.POSTS_NAME if 3 * narrow.size < 2 * body.size and holds(narrow, b"desktop-|laptop-|-pc") else 0


def signs_in_message(data: Span) -> uint32_t:
    """For a protocol that no parser knows."""
    at: cython.Py_ssize_t
    for at in range(4, 20):  # a word and some lengths, and then zlib's header
        if be16(data, at) == 0x789C and is_text(first(data, 4)):
            return signs.COMPRESSED
    data = first(data, READ)
    found: uint32_t = description(data, signs.DESCRIBES_HOST)
    if not found or is_telemetry(data):
        return 0
    if holds(data, b" http/1.|http/1.1 |sip/2.0|rtsp/1.|user-agent:"):  # headers, which name the program's system
        return 0
    bars: cython.int = 0
    for at in range(data.size):
        bars += data.bytes[at] == ord("|")
    return found | (signs.BARRED if bars >= BARS else 0)


def is_command(data: Span) -> cython.bint:
    """A line that a person or a script would give to a shell."""
    if u8(data, data.size - 1) != ord("\n") or data.size > 512:
        return False
    size: cython.Py_ssize_t = starts(
        data,
        b"id|whoami|uname|ls|pwd|cat|cd|ps|hostname|ifconfig|ipconfig|netstat|dir|wget|curl|chmod|python3|python|"
        b"mkdir|sudo|tasklist|systeminfo|net user|powershell",
    )
    return size != 0 and u8(data, 0) >= ord("a") and u8(data, size) in (10, 13, ord(" "), ord(";"))
