# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type"
"""ICMP echoes: count those that carry something.

An honest ping holds a time and then filler, the same bytes as the last, or noise or random letters of one size, and it
comes back as it was sent.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcmp, memcpy
from cython.cimports.rimewatch.meter.app.alphabets import is_prose, is_random_letters, is_text, wraps_text
from cython.cimports.rimewatch.meter.app.link.echo import SAMPLE_BYTES, Content, Pinger
from cython.cimports.rimewatch.meter.app.names.lookups import TEN_MINUTES
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.protocol import ICMP, ICMP6, SECOND
from cython.cimports.rimewatch.meter.core.span import Span, after, digest, first
from cython.cimports.rimewatch.meter.core.table import Key, Table
from cython.cimports.rimewatch.meter.core.table_shares import tier_of_new
from cython.cimports.rimewatch.meter.core.window import add, total

from rimewatch.meter.layout import AppEvent

STAMP_BYTES = cython.declare(cython.int, 16)  # the time that ping puts first
COMPARED = cython.declare(cython.int, 32)  # bytes of a reply; large sites cut theirs short, though not below this
PADDED = cython.declare(cython.uint, 18)  # a small stack may echo the padding of the shortest Ethernet frame
CHANGED = cython.declare(cython.int, 16)  # bytes, which is more than a counter and a clock account for
BULKY = cython.declare(cython.uint, 256)  # a monitor that fills its pings with noise keeps them small
HASTE = cython.declare(int64_t, SECOND // 50)  # noise that comes faster is a flood's
PATIENCE = cython.declare(int64_t, 30 * SECOND)  # for a reply
MOTIF = cython.declare(cython.int, 16)  # bytes of a text, which if they come again show that it is repeated as filler
DOCUMENT = cython.declare(cython.int, 300)  # bytes of text in ten minutes: more than any monitor says about itself
REFRESH = cython.declare(int64_t, 60 * SECOND)


class TextInPings(AppEvent):
    """The sender's echo requests to one host have held this much readable text, none of it twice."""

    size: int


@cython.cfunc
@cython.exceptval(check=False)
def is_filler(body: Span) -> cython.bint:
    """Mostly one byte repeated, or bytes that count upwards."""
    steps: cython.int = 0
    i: cython.Py_ssize_t
    for i in range(1, body.size):
        steps += cython.cast(cython.uchar, body.bytes[i] - body.bytes[i - 1]) > 1
    return 4 * steps <= body.size


@cython.cfunc
@cython.exceptval(check=False)
def is_new(last: cython.pointer[Content], body: Span) -> cython.bint:
    changed: cython.int = 0
    i: cython.Py_ssize_t
    for i in range(min(body.size, last.size)):
        changed += body.bytes[i] != last.bytes[i]
    return changed >= CHANGED


@cython.cfunc
@cython.exceptval(check=False)
def readable_bytes(data: Span) -> cython.int:
    """How much of a payload is prose, as it is or in base64, before that ends or starts over."""
    text: Span = first(after(data, STAMP_BYTES), DOCUMENT)
    if not (is_prose(first(text, SAMPLE_BYTES)) or wraps_text(first(text, SAMPLE_BYTES))):
        return 0
    at: cython.Py_ssize_t
    for at in range(1, text.size):
        if not text.bytes[at] or (at + MOTIF <= text.size and not memcmp(text.bytes, text.bytes + at, MOTIF)):
            return at
    return data.size


@cython.cfunc
@cython.exceptval(check=False)
def says_more(last: cython.pointer[Content], body: Span, length: uint32_t, now: int64_t) -> cython.bint:
    """Whether this is other content than the last, and is text, bulky or of another size. It becomes the last."""
    says: cython.bint = is_new(last, body) and now - last.time >= HASTE
    if says and length == last.length:
        says = (length >= BULKY or is_text(body)) and not is_random_letters(body)
    memcpy(last.bytes, body.bytes, body.size)
    last.size, last.length, last.time = body.size, length, now
    return says


class Echoes:
    def __init__(self) -> None:
        self.pingers = Table(cython.sizeof(Pinger), 2**17)
        self.requests, self.seen, self.made = Cache(11), Cache(11), Cache(8)

    def take(self, message: cython.pointer[Message], replies: cython.bint) -> cython.int:
        """Returns the bytes of text that the sender has lately put in its requests, if this one adds to them."""
        packet = message.packet
        now: int64_t = packet.time
        key: Key = Key(
            a_hi=packet.src_hi, a_lo=packet.src_lo, b_hi=packet.dst_hi, b_lo=packet.dst_lo, ports=0, proto=0, segment=0
        )
        if replies:
            key.a_hi, key.a_lo, key.b_hi, key.b_lo = key.b_hi, key.b_lo, key.a_hi, key.a_lo
        key.segment = packet.segment
        pair: uint64_t = mix(mix(1, key.a_lo), key.b_lo)
        head: uint32_t = digest(0, first(message.data, COMPARED))
        exchange: uint64_t = mix(pair, packet.seq)  # an echo's identifier and number
        differs: cython.bint = False
        if replies:
            request: cython.pointer[CacheEntry] = self.requests.slot(exchange)
            if request.key == exchange and now - request.time < PATIENCE:
                padded: cython.bint = packet.length == PADDED and request.value >> 32 < PADDED
                if padded or not packet.length or cython.cast(uint32_t, request.value) == head:
                    return 0
                if self.seen.holds(mix(pair, head), now - PATIENCE):  # two requests had the same number
                    return 0
                differs = True
        else:
            self.requests.put(exchange, cython.cast(uint64_t, packet.length) << 32 | head, now)
            self.seen.put(mix(pair, head), 0, now)
        body: Span = first(after(message.data, STAMP_BYTES), SAMPLE_BYTES)
        if not differs and is_filler(body):
            return 0
        content: uint64_t = mix(mix(pair, replies), head if differs else digest(0, body))
        is_old: cython.bint = self.seen.holds(content, now - TEN_MINUTES)
        self.seen.put(content, 0, now)
        if is_old:
            return 0
        pinger: cython.pointer[Pinger] = self.pinger_of(cython.address(key))
        if not pinger:
            tier: cython.int = tier_of_new(self.made, cython.address(key), now)
            pinger = cython.cast(cython.pointer[Pinger], self.pingers.insert(cython.address(key), tier))
        text: cython.int = 0
        if not replies and (not pinger.latest[0].size or is_new(pinger.latest, body)):
            text = readable_bytes(message.data)
            add(cython.address(pinger.text_bytes_10m), TEN_MINUTES, now, text)
        if differs or says_more(pinger.latest + replies, body, packet.length, now):
            add(cython.address(pinger.carrying_10m), TEN_MINUTES, now, 1)
            self.pingers.establish(cython.address(pinger.slot))
        return cython.cast(cython.int, total(cython.address(pinger.text_bytes_10m), TEN_MINUTES, now)) if text else 0

    def pinger_of(self, key: cython.pointer[Key]) -> cython.pointer[Pinger]:
        pair: Key = key[0]
        pair.ports = pair.proto = 0
        return cython.cast(cython.pointer[Pinger], self.pingers.find(cython.address(pair)))


@cython.final
@cython.cclass
class Echo(Parser):
    protocols = (ICMP, ICMP6)
    emits = (TextInPings,)

    echoes = cython.declare(Echoes, visibility="readonly")
    repeats: Repeats

    def __init__(self) -> None:
        self.echoes, self.repeats = Echoes(), Repeats(8)

    def counters(self) -> dict[str, int]:
        return {"ping_texts_shed": self.repeats.shed}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        kind: cython.int = message.packet.icmp_type
        return kind in (0, 8) if message.packet.proto == ICMP else kind in (128, 129)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        packet = message.packet
        text: cython.int = self.echoes.take(message, packet.icmp_type in (0, 129))
        if (
            text >= DOCUMENT
            and self.wanted
            and self.repeats.is_news(packet, mix(packet.src_lo, packet.dst_lo), REFRESH)
        ):
            self.emit(message, TextInPings, (text,))
        return 0
