# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type"
"""Gather the signs of remote control in what a client says to one server, and count how often it checks in.

Where a beacon goes excuses much, so this goes by what it does, on the LAN too. Only the first two messages of a
connection are read, unless they show a sign. `detect/remote_control` weighs the signs.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.remote_control import signs
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.app.web.greeting import BARE_TLS, OTHER, greeting_of, is_request
from cython.cimports.rimewatch.meter.core.cache import Cache, mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND, TCP, UDP
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, digest, find, first, holds, part, starts, until
from cython.cimports.rimewatch.meter.core.table import CROWD, Key, Table
from cython.cimports.rimewatch.meter.core.table_shares import tier_of_new
from cython.cimports.rimewatch.meter.flow.beacons import Contacts, oddness
from cython.cimports.rimewatch.meter.flow.check_ins import (
    AWAITS_BODY,
    AWAITS_MESSAGE,
    AWAITS_TYPED_BODY,
    PLAIN,
    UNREAD,
    WATCHED,
    Conversation,
)
from cython.cimports.rimewatch.meter.flow.connection import Connection
from cython.cimports.rimewatch.meter.flow.entries import HOUR
from cython.cimports.rimewatch.meter.flow.progress import REQUEST
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.layout import AppEvent

FEW, MANY = 5, 20  # check-ins; each is told of at once
FEW_CHECK_INS = cython.declare(uint32_t, FEW)
MANY_CHECK_INS = cython.declare(uint32_t, MANY)
PAUSE = cython.declare(int64_t, 7 * SECOND // 10)  # before a message that is a check-in of its own
REFRESH = cython.declare(int64_t, 600 * SECOND)
READ = cython.declare(cython.int, 1460)
HELLOS = cython.declare(uint32_t, 100)
EMPTY_ANSWERS = cython.declare(cython.int, 10)
MISSING_ANSWERS = cython.declare(cython.int, 4)
TLS_HANDSHAKE = cython.declare(cython.int, 0x1603)
CONDUCT = cython.declare(uint32_t, signs.BARE_HELLO - 1)  # the signs before that one. Manners alone are not told of.


class CheckingIn(AppEvent):
    """`src` is the client."""

    signs: int  # a `Sign`
    check_ins: int
    lasted_s: int
    windows: bool  # the client's packets have the TTL of Windows, where that is known


@cython.cfunc
@cython.exceptval(check=False)
def read_request(data: Span, awaits: cython.p_uchar) -> uint32_t:
    """The signs in an HTTP request. `awaits` is set if its body is still to come."""
    end: cython.Py_ssize_t = find(data, b"\r\n\r\n")
    awaits[0] = 0
    if end < 0:
        return 0
    headers: Span = first(data, end)
    found: uint32_t = signs.signs_in_headers(headers)
    if not starts(data, b"post"):
        return found
    kind: Span = after(headers, find(headers, b"\ncontent-type: "))
    is_typed: cython.bint = kind.size != 0 and not starts(kind, b"application/x-www-form")  # which is only a default
    if end < data.size:
        return found | signs.signs_in_body(after(data, end), is_typed)
    awaits[0] = AWAITS_TYPED_BODY if is_typed else AWAITS_BODY
    return found


@cython.cfunc
@cython.exceptval(check=False)
def follow_client(conversation: cython.pointer[Conversation], data: Span, now: int64_t) -> cython.void:
    if now - conversation.sent_at >= PAUSE or now - conversation.counted_at >= 10 * PAUSE:  # or it never pauses
        conversation.check_ins += 1
        conversation.counted_at = now
    conversation.sent_at = now
    if is_request(data):
        request: uint32_t = digest(0, until(data, b"\r\n"))
        if request != conversation.request:
            conversation.request, conversation.empty_answers = request, 0
        conversation.is_http, conversation.posted = True, starts(data, b"post") != 0
        conversation.signs |= read_request(data, cython.address(conversation.awaits))
    elif conversation.awaits:
        conversation.signs |= signs.signs_in_body(data, conversation.awaits == AWAITS_TYPED_BODY)
        conversation.awaits = 0


@cython.cfunc
@cython.exceptval(check=False)
def follow_server(conversation: cython.pointer[Conversation], data: Span) -> cython.void:
    if not conversation.is_http:
        conversation.signs |= signs.COMMANDED if signs.is_command(data) else 0
        return
    if starts(data, b"http/1."):
        conversation.is_ok = starts(after(data, 9), b"200") != 0
        is_missing: cython.bint = conversation.posted and starts(after(data, 9), b"404")
        conversation.missing_answers = min(conversation.missing_answers + 1, 0xFFFF) if is_missing else 0
    elif not (conversation.is_ok and starts(data, b"content-|server:|date:")):  # the rest of the headers
        return
    if conversation.is_ok and holds(first(data, 512), b"content-length: 0\r"):
        conversation.empty_answers, conversation.is_ok = min(conversation.empty_answers + 1, 0xFFFF), False
    if conversation.empty_answers >= EMPTY_ANSWERS:
        conversation.signs |= signs.POLLS_FOR_NOTHING
    if conversation.missing_answers >= MISSING_ANSWERS:
        conversation.signs |= signs.POSTS_TO_NOTHING


class CheckIns:
    def __init__(self, contacts: Contacts) -> None:
        self.contacts, self.made, self.repeats = contacts, Cache(8), Repeats(9)
        self.conversations = Table(cython.sizeof(Conversation), 2**18)

    def take(
        self,
        connection: cython.pointer[Connection],
        packet: cython.pointer[Packet],
        from_client: cython.bint,
        batch: Span,
    ) -> cython.int:
        """Data in a connection that is not PLAIN."""
        data: Span = first(part(batch, packet.offset, packet.captured), READ)
        conversation: cython.pointer[Conversation]
        if connection.identity.check_in == WATCHED:
            key: cython.pointer[Key] = cython.address(connection.links.key)
            conversation = cython.cast(cython.pointer[Conversation], self.conversations.find(key))
            if not conversation:
                connection.identity.check_in = PLAIN
                return 0
        else:
            found: uint32_t = self.first_signs(connection, packet, data) if from_client else 0
            if not found:
                return 0
            conversation = self.meet(connection, packet.time)
            conversation.signs |= found
            conversation.hellos += found & signs.BARE_HELLO != 0
            if conversation.hellos >= HELLOS:
                conversation.signs |= signs.MANY_HELLOS
        if not from_client:
            follow_server(conversation, data)
        elif packet.length > 1:  # one byte is TCP's own keep-alive
            follow_client(conversation, data, packet.time)
        return self.tell(conversation, connection, packet, from_client) if conversation.signs & CONDUCT else 0

    def note_slowing(self, connection: cython.pointer[Connection], now: int64_t) -> cython.void:
        port: cython.int = connection.links.key.ports
        if connection.progress.ends[1].has_data and oddness(port, BARE_TLS, Span(bytes=cython.NULL, size=0)) in (0, 1):
            conversation: cython.pointer[Conversation] = self.meet(connection, now)
            conversation.signs |= signs.SLOWS_DOWN | odd_port(port)

    def first_signs(
        self, connection: cython.pointer[Connection], packet: cython.pointer[Packet], data: Span
    ) -> uint32_t:
        """Read one of a client's first two messages, and say in `identity.check_in` whether to read another."""
        stage: cython.int = connection.identity.check_in
        connection.identity.check_in = PLAIN
        if stage in (AWAITS_BODY, AWAITS_TYPED_BODY):
            found: uint32_t = signs.signs_in_body(data, stage == AWAITS_TYPED_BODY)
            is_usual: cython.bint = not found or oddness(packet.dst_port, BARE_TLS, data) < 0
            return 0 if is_usual else found | odd_port(packet.dst_port)
        port: cython.int = packet.dst_port
        if packet.proto != TCP and (packet.proto != UDP or port < 1024 or connection.links.to_group):
            return 0
        if packet.proto == TCP and is_request(data):
            awaits: cython.uchar = 0
            found = read_request(data, cython.address(awaits)) | (signs.PLAIN_ON_TLS_PORT if port == 443 else 0)
            connection.identity.check_in = awaits or PLAIN
            return found | odd_port(port) if found and oddness(port, BARE_TLS, data) >= 0 else 0
        if packet.proto == TCP and be16(data, 0) == TLS_HANDSHAKE:
            is_bare: cython.bint = oddness(port, BARE_TLS, data) >= 0 and greeting_of(data) == BARE_TLS
            found = signs.signs_in_hello(data) if is_bare else 0
            return found | odd_port(port) if found else 0
        if connection.progress.opening != REQUEST or not data.size:  # it may be the middle of anything
            return 0
        odd: cython.int = oddness(port, OTHER, data)
        if odd == 2 and stage == UNREAD:
            return signs.FALSE_SERVICE
        if connection.session.parser or (odd < 0 and port not in (80, 443)):
            return 0
        found = signs.signs_in_message(data)
        if found:
            return found | (signs.RAW_ON_WEB_PORT if odd < 0 else signs.ODD_PORT)
        connection.identity.check_in = AWAITS_MESSAGE if stage == UNREAD and packet.proto == TCP else PLAIN
        return 0

    def meet(self, connection: cython.pointer[Connection], now: int64_t) -> cython.pointer[Conversation]:
        key: cython.pointer[Key] = cython.address(connection.links.key)
        conversation: cython.pointer[Conversation]
        conversation = cython.cast(cython.pointer[Conversation], self.conversations.find(key))
        if conversation and now - conversation.sent_at > 2 * HOUR:
            self.conversations.remove(cython.address(conversation.slot))
            conversation = cython.NULL
        if not conversation:
            tier: cython.int = tier_of_new(self.made, key, now)
            conversation = cython.cast(cython.pointer[Conversation], self.conversations.insert(key, tier))
            conversation.began = conversation.sent_at = now
            conversation.signs = 0 if self.contacts.was_named(key, now) else signs.NAMELESS
            conversation.signs |= signs.DYNAMIC_NAME if self.contacts.lookups.visit(key, now) else 0
        elif conversation.check_ins >= (FEW_CHECK_INS if conversation.slot.tier == CROWD else 1):
            self.conversations.establish(cython.address(conversation.slot))
        connection.identity.check_in = WATCHED
        return conversation

    def tell(
        self,
        conversation: cython.pointer[Conversation],
        connection: cython.pointer[Connection],
        packet: cython.pointer[Packet],
        from_client: cython.bint,
    ) -> cython.int:
        """When there is a new sign or count, and otherwise now and then."""
        level: uint64_t = (conversation.check_ins >= FEW_CHECK_INS) + (conversation.check_ins >= MANY_CHECK_INS)
        if not from_client and not conversation.signs & signs.COMMANDED:
            return 0
        if not (level or conversation.signs & signs.COMMANDED):
            return 0
        self.conversations.establish(cython.address(conversation.slot))
        subject: uint64_t = mix(mix(1, conversation.slot.serial), level << 32 | conversation.signs)
        if not self.repeats.is_news(packet, subject, REFRESH):
            return 0
        key, identity = cython.address(connection.links.key), cython.address(connection.identity)
        ends = key.a_hi, key.a_lo, key.b_hi, key.b_lo, identity.src_mac, identity.dst_mac
        ports = packet.src_port if from_client else packet.dst_port, key.ports
        lasted_s = (packet.time - conversation.began) // SECOND
        facts = conversation.signs, conversation.check_ins, lasted_s, from_client and 64 < packet.ttl <= 128
        flow = packet.time, packet.stamp, packet.segment, *ends, packet.proto, *ports
        self.contacts.events.append(CheckingIn(*flow, *facts))
        return 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def odd_port(port: cython.int) -> uint32_t:
    return 0 if port in (80, 443, 8000, 8080, 8443) else signs.ODD_PORT
