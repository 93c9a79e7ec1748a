# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type"
"""ICMP echoes: count those that carry something.

An honest ping holds a time and then filler, the same bytes as the last, or a little noise of one size, and it
comes back as it was sent.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.rimewatch.meter.app.link.echo import SAMPLE_BYTES, Content, Pinger
from cython.cimports.rimewatch.meter.app.names.lookups import TEN_MINUTES
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.protocol import ICMP, ICMP6, SECOND
from cython.cimports.rimewatch.meter.core.shares import tier_of_new
from cython.cimports.rimewatch.meter.core.span import Span, after, digest, first
from cython.cimports.rimewatch.meter.core.table import Key, Table
from cython.cimports.rimewatch.meter.core.window import add

STAMP_BYTES = cython.declare(cython.int, 16)  # the time that ping puts first
COMPARED = cython.declare(cython.int, 32)  # bytes of a reply; large sites cut theirs short, though not below this
PADDED = cython.declare(cython.uint, 18)  # a small stack may echo the padding of the shortest Ethernet frame
CHANGED = cython.declare(cython.int, 16)  # bytes, which is more than a counter and a clock account for
BULKY = cython.declare(cython.uint, 256)  # a monitor that fills its pings with noise keeps them small
HASTE = cython.declare(int64_t, SECOND // 50)  # noise that comes faster is a flood's
PATIENCE = cython.declare(int64_t, 30 * SECOND)  # for a reply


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
def says_more(last: cython.pointer[Content], body: Span, length: uint32_t, now: int64_t) -> cython.bint:
    """Whether this is other content than the last, and is text, bulky or of another size. It becomes the last."""
    changed: cython.int = 0
    text: cython.bint = True
    i: cython.Py_ssize_t
    for i in range(body.size):
        letter: cython.int = body.bytes[i]
        changed += i < last.size and letter != last.bytes[i]
        text &= 32 <= letter < 127 or letter in (9, 10, 13)
    says: cython.bint = (
        changed >= CHANGED and (text or length >= BULKY or length != last.length) and now - last.time >= HASTE
    )
    memcpy(last.bytes, body.bytes, body.size)
    last.size, last.length, last.time = body.size, length, now
    return says


class Echoes:
    def __init__(self) -> None:
        self.pingers = Table(cython.sizeof(Pinger), 2**17)
        self.requests, self.seen, self.made = Cache(11), Cache(11), Cache(8)

    def take(self, message: cython.pointer[Message], replies: cython.bint) -> cython.void:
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
                    return
                if self.seen.holds(mix(pair, head), now - PATIENCE):  # two requests had the same number
                    return
                differs = True
        else:
            self.requests.put(exchange, cython.cast(uint64_t, packet.length) << 32 | head, now)
            self.seen.put(mix(pair, head), 0, now)
        body: Span = first(after(message.data, STAMP_BYTES), SAMPLE_BYTES)
        if not differs and is_filler(body):
            return
        content: uint64_t = mix(mix(pair, replies), head if differs else digest(0, body))
        is_old: cython.bint = self.seen.holds(content, now - TEN_MINUTES)
        self.seen.put(content, 0, now)
        if is_old:
            return
        pinger: cython.pointer[Pinger] = self.pinger_of(cython.address(key))
        if not pinger:
            tier: cython.int = tier_of_new(self.made, cython.address(key), now)
            pinger = cython.cast(cython.pointer[Pinger], self.pingers.insert(cython.address(key), tier))
        if differs or says_more(pinger.latest + replies, body, packet.length, now):
            add(cython.address(pinger.carrying_10m), TEN_MINUTES, now, 1)
            self.pingers.establish(cython.address(pinger.slot))

    def pinger_of(self, key: cython.pointer[Key]) -> cython.pointer[Pinger]:
        pair: Key = key[0]
        pair.ports = pair.proto = 0
        return cython.cast(cython.pointer[Pinger], self.pingers.find(cython.address(pair)))


@cython.final
@cython.cclass
class Echo(Parser):
    protocols = (ICMP, ICMP6)

    echoes = cython.declare(Echoes, visibility="readonly")

    def __init__(self) -> None:
        self.echoes = Echoes()

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        kind: cython.int = message.packet.icmp_type
        return kind in (0, 8) if message.packet.proto == ICMP else kind in (128, 129)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        self.echoes.take(message, message.packet.icmp_type in (0, 129))
        return 0
