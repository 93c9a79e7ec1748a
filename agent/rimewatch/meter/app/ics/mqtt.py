# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""MQTT 3 and 5: the verdict on a CONNECT, and what a client publishes and subscribes to."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.rimewatch.meter.app.ics.industrial import ACCEPTED, REFUSED, Industrial, Item, new_item
from cython.cimports.rimewatch.meter.app.logins.login import refuse, shown
from cython.cimports.rimewatch.meter.app.parser import NEED_MORE, NO_MESSAGE, Message
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, digest, first, has, holds, part, u8, until

from rimewatch.meter.app.ics.requests import Effect, Function

State = cython.struct(credentials=uint32_t, connected=uint8_t)

PORT = cython.declare(cython.int, 1883)
CONNECT = cython.declare(cython.int, 1)
CONNACK = cython.declare(cython.int, 2)
PUBLISH = cython.declare(cython.int, 3)
PUBACK = cython.declare(cython.int, 4)
PUBREC = cython.declare(cython.int, 5)
PUBREL = cython.declare(cython.int, 6)
SUBSCRIBE = cython.declare(cython.int, 8)
SUBACK = cython.declare(cython.int, 9)
UNSUBSCRIBE = cython.declare(cython.int, 10)
COMMAND = cython.declare(cython.int, 0x10)  # added to PUBLISH where the topic is named like a command's
WILDCARD = cython.declare(cython.int, 0x10)  # added to SUBSCRIBE
WILL_FLAG = cython.declare(cython.int, 0x04)
PASSWORD_FLAG = cython.declare(cython.int, 0x40)
USER_FLAG = cython.declare(cython.int, 0x80)
FAILURE = cython.declare(cython.int, 0x80)  # reason codes from here up

FUNCTIONS = {
    PUBLISH: Function(Effect.PUBLISH, "PUBLISH", "publish to {}"),
    PUBLISH + COMMAND: Function(Effect.WRITE, "PUBLISH", "publish to {}"),
    SUBSCRIBE: Function(Effect.READ, "SUBSCRIBE"),
    SUBSCRIBE + WILDCARD: Function(Effect.SUBSCRIBE, "SUBSCRIBE", "send it every message that matches {}"),
}


@cython.cfunc
@cython.exceptval(check=False)
def after_varint(data: Span) -> Span:
    while u8(data, 0) & 128:
        data = after(data, 1)
    return after(data, 1)


@cython.cfunc
@cython.exceptval(check=False)
def after_properties(data: Span) -> Span:
    size: cython.int = u8(data, 0)
    return after(after_varint(data), size if size < 128 else (size & 127) + (u8(data, 1) << 7))


@cython.cfunc
@cython.exceptval(check=False)
def after_string(data: Span) -> Span:
    return after(data, 2 + be16(data, 0))


@cython.cfunc
def credentials_in(connect: Span) -> uint32_t:
    """The user and password come last, after a client identifier and a will that may change at each attempt."""
    header: Span = after_string(connect)
    has_properties: cython.bint = u8(header, 0) == 5
    rest: Span = after(header, 4)
    rest = after_string(after_properties(rest) if has_properties else rest)
    if u8(header, 1) & WILL_FLAG:
        rest = after_string(after_string(after_properties(rest) if has_properties else rest))
    end: Span = after_string(rest) if u8(header, 1) & USER_FLAG else rest
    end = after_string(end) if u8(header, 1) & PASSWORD_FLAG else end
    return shown(0, digest(0, first(rest, rest.size - end.size)))


@cython.cfunc
@cython.exceptval(check=False)
def count_filters(filters: Span) -> cython.int:
    """0 unless they fill the space exactly."""
    count: cython.int = 0
    while be16(filters, 0) and has(filters, 2, be16(filters, 0) + 1):
        count, filters = count + 1, after(after_string(filters), 1)
    return 0 if filters.size else count


@cython.cfunc
@cython.exceptval(check=False)
def aim(item: cython.pointer[Item], topic: Span) -> cython.void:
    """A topic's area is its first level, which a leading slash does not end."""
    item.name, item.stem = topic, 2 + until(after(topic, 1), b"/").size


@cython.cfunc
@cython.exceptval(check=False)
def is_to_broker(message: cython.pointer[Message]) -> cython.bint:
    """In a connection older than the sensor, a broker that speaks first may have been taken for the client."""
    is_turned: cython.bint = message.server_port != PORT and PORT in (message.packet.src_port, message.packet.dst_port)
    return message.from_client != is_turned


@cython.final
@cython.cclass
class Mqtt(Industrial):
    opens_with = {0: b"\x10"}
    title = "MQTT"
    ports = (PORT,)
    functions = FUNCTIONS

    def place(self, code: int, space: int, name: str) -> str:
        if name.endswith("/"):
            return f"{'command ' * space}topics under {name}"
        return f"topic {name}"

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        connects: cython.bint = u8(message.data, 0) == CONNECT << 4
        if is_to_broker(message) != message.from_client:
            return NEED_MORE < self.measure(message) <= message.length
        return message.server_port == PORT or (connects and holds(first(message.data, 64), b"\x04mqtt|\x06mqisdp"))

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        """Not the topic, in which some services want their key; but a subscription to everything."""
        body: Span = after_varint(after(message.data, 1))
        kind: cython.int = u8(message.data, 0) >> 4
        if message.data.size != message.length:
            return 0
        is_short: cython.bint = body.size <= (7 if kind == SUBSCRIBE else 4) and kind not in (CONNECT, PUBLISH)
        return message.length - (0 if is_short else body.size)

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        """Strict, since a false length in the middle of a payload would hide up to 256 MB of what follows."""
        data: Span = message.data
        kind: cython.int = u8(data, 0) >> 4
        if data.size and kind != PUBLISH and u8(data, 0) & 15 != 2 * (kind in (PUBREL, SUBSCRIBE, UNSUBSCRIBE)):
            return NO_MESSAGE
        size: cython.Py_ssize_t = 0
        at: cython.int = 1
        while at == 1 or u8(data, at - 1) & 128:
            if at > (4 if kind == PUBLISH else 2):
                return NO_MESSAGE
            if not has(data, at, 1):
                return NEED_MORE
            size, at = size | (u8(data, at) & 127) << 7 * (at - 1), at + 1
        if kind != PUBLISH:
            return at + size if kind else NO_MESSAGE
        if size < 3 or u8(data, 0) & 6 == 6:
            return NO_MESSAGE
        if not has(data, at, 3):
            return NEED_MORE
        topic: cython.int = be16(data, at)
        return at + size if topic <= min(size - 2, 1024) and (not topic or u8(data, at + 2) >= 32) else NO_MESSAGE

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        kind: cython.int = u8(message.data, 0) >> 4
        body: Span = after_varint(after(message.data, 1))
        self.follow_login(message, kind, body)
        to_broker: cython.bint = is_to_broker(message)
        if to_broker and kind in (CONNECT, PUBLISH, SUBSCRIBE):  # scaled up if the segment was captured short
            message.counts.requests += max(1, message.packet.length // max(message.packet.captured, message.length))
        if not self.wanted:
            return 0
        if not to_broker:
            return self.read_answer(message, kind, body)
        if kind == PUBLISH:
            return self.read_publication(message, body)
        return self.read_subscription(message, body) if kind == SUBSCRIBE else 0

    @cython.cfunc
    def follow_login(self, message: cython.pointer[Message], kind: cython.int, body: Span) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        if state.connected:
            return 0
        if message.from_client and kind == CONNECT:
            state.credentials = credentials_in(body)
        elif not message.from_client and kind == CONNACK:
            if u8(body, 1) in (4, 5, 0x86, 0x87):  # bad credentials and not authorised, in versions 3 and 5
                refuse(message, state.credentials, False)
            else:
                message.counts.accepted = state.connected = True
                message.counts.credentials = state.credentials
        elif not message.from_client or not state.credentials:  # a client need not wait for the verdict
            state.connected = True
        return 0

    @cython.cfunc
    def read_publication(self, message: cython.pointer[Message], body: Span) -> cython.int:
        self.count(PUBLISH)
        item: Item = new_item(PUBLISH, 0, be16(after_string(body), 0) << 16)
        aim(cython.address(item), part(body, 2, be16(body, 0)))
        if not item.name.size:  # an alias, for a topic that it has published to by name
            return 0
        if holds(item.name, b"/set|cmd|cmnd|command|control"):
            item.code, item.space = PUBLISH + COMMAND, 1
        item.unconfirmed = not u8(message.data, 0) & 6
        return self.request(message, cython.address(item))

    @cython.cfunc
    def read_subscription(self, message: cython.pointer[Message], body: Span) -> cython.int:
        """The connection may be older than the sensor, so the layout tells the version. Filters count from the last."""
        self.count(SUBSCRIBE)
        filters: Span = after(body, 2)
        if not count_filters(filters):
            filters = after_properties(filters)
        left: cython.int = count_filters(filters)
        while left:
            left -= 1
            item: Item = new_item(SUBSCRIBE, 0, be16(body, 0) << 16 | left)
            aim(cython.address(item), part(filters, 2, be16(filters, 0)))
            item.code += WILDCARD * (until(item.name, b"#+").size < item.name.size)
            self.request(message, cython.address(item))
            filters = after(after_string(filters), 1)
        return 0

    @cython.cfunc
    def read_answer(self, message: cython.pointer[Message], kind: cython.int, body: Span) -> cython.int:
        number: cython.int
        if kind in (PUBACK, PUBREC):
            self.answer(message, be16(body, 0) << 16, REFUSED if u8(body, 2) >= FAILURE else ACCEPTED)
        elif kind == SUBACK:
            for number in range(body.size - 2):
                code: cython.int = u8(body, body.size - 1 - number)
                self.answer(message, be16(body, 0) << 16 | number, REFUSED if code >= FAILURE else ACCEPTED)
        return 0
