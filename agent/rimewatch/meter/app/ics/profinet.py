# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""PROFINET's discovery and configuration protocol (DCP): who a station is, and who renames, readdresses or resets it.

An IO controller gives its devices their addresses at each start, and a spare part its name. It finds each by name, or
by its neighbour's, or hears its Hello. A person's tool lists all stations, or knows the MAC.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.app.ics.industrial import (
    ACCEPTED,
    REFUSED,
    Industrial,
    Item,
    new_item,
    words,
)
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.core.cache import Cache, mix
from cython.cimports.rimewatch.meter.core.protocol import LINK, SECOND
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    after,
    be16,
    be32,
    copy,
    digest,
    first,
    has,
    label,
    part,
    u8,
    until,
)
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.app.ics.requests import EVENTS, Effect, Function
from rimewatch.meter.app.link.lldp import Chassis
from rimewatch.meter.app.names.local_names import address_text

ETHERTYPE = cython.declare(cython.int, 0x8892)
HEADER_BYTES = cython.declare(cython.int, 12)
GET = cython.declare(cython.int, 3)  # services
SET = cython.declare(cython.int, 4)
IDENTIFY = cython.declare(cython.int, 5)
HELLO = cython.declare(cython.int, 6)
ADDRESS = cython.declare(cython.int, 0x0102)  # blocks, by option and suboption
FULL_ADDRESS = cython.declare(cython.int, 0x0103)
MODEL = cython.declare(cython.int, 0x0201)
NAME = cython.declare(cython.int, 0x0202)
ALIAS = cython.declare(cython.int, 0x0206)
RESULT = cython.declare(cython.int, 0x0504)
OLD_RESET = cython.declare(cython.int, 0x0505)
RESET = cython.declare(cython.int, 0x0506)
MOVE = cython.declare(cython.int, 0x10)  # a controller takes a device from an address that it has
START_UP = cython.declare(int64_t, 30 * SECOND)  # from finding a device to setting it up
# What is remembered of a station, in the bits below its address.
FOUND = cython.declare(cython.int, 1)  # as a controller finds it
NAMED = cython.declare(cython.int, 2)
HEARD = cython.declare(cython.int, 4)

FUNCTIONS = {
    GET: Function(Effect.READ, "DCP Get"),
    SET: Function(Effect.ROUTINE, "DCP Set"),
    MOVE: Function(Effect.WRITE, "DCP Set", "use another address"),
    ADDRESS: Function(Effect.PROGRAM, "DCP Set", "take the address {}", is_setting=True),
    NAME: Function(Effect.PROGRAM, "DCP Set", "take the name {}", is_setting=True),
    RESET: Function(Effect.CONTROL, "DCP Set", "reset to its factory settings"),
}


@cython.cfunc
@cython.exceptval(check=False)
def after_block(blocks: Span) -> Span:
    return after(blocks, 4 + (be16(blocks, 2) + 1 & ~1))


@cython.cfunc
@cython.exceptval(check=False)
def value_of(blocks: Span, kind: cython.int) -> Span:
    """Without the two bytes of flags that it begins with."""
    while blocks.size and be16(blocks, 0) != kind:
        blocks = after_block(blocks)
    return part(blocks, 6, be16(blocks, 2) - 2)


@cython.cfunc
@cython.exceptval(check=False)
def station_key(packet: cython.pointer[Packet], station: uint64_t, asker: uint64_t) -> uint64_t:
    return mix(mix(mix(1, packet.segment << 1), station), asker) | 1


@cython.final
@cython.cclass
class Profinet(Industrial):
    title = "PROFINET"
    protocols = (LINK,)
    emits = (*EVENTS, Chassis)
    functions = FUNCTIONS

    stations: Cache  # what each has told each asker; under no station, what the asker last searched by

    def __init__(self) -> None:
        super().__init__()
        self.stations = Cache(12)

    def place(self, code: int, space: int, name: str) -> str:
        return address_text(space.to_bytes(4)) if code == ADDRESS else name or "(none)"

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.packet.dst_port == ETHERTYPE and 0xFEFC <= be16(message.data, 0) <= 0xFEFF

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        """Addresses, names and orders. A maker's own blocks may hold anything."""
        blocks: Span = part(message.data, HEADER_BYTES, be16(message.data, 10))
        rest: Span = blocks
        while u8(rest, 0) in (1, 2, 5, 6) or be16(rest, 0) == 0xFFFF:
            rest = after_block(rest)
        return HEADER_BYTES + blocks.size - rest.size

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        if not self.wanted:
            return 0
        packet: cython.pointer[Packet] = message.packet
        service: cython.int = u8(message.data, 2)
        is_answer: cython.bint = u8(message.data, 3) & 1
        tag: uint64_t = be32(message.data, 4)
        blocks: Span = part(message.data, HEADER_BYTES, be16(message.data, 10))
        item: Item = new_item(service, 0, tag)
        if not is_answer:
            self.count(service)
        if service == HELLO or (service == IDENTIFY and is_answer):
            self.read_station(message, blocks, 0 if service == HELLO else packet.dst_mac)
        elif service == IDENTIFY:
            self.stations.put(station_key(packet, 0, packet.src_mac), be16(blocks, 0), packet.time)
        elif is_answer:
            while blocks.size and not (be16(blocks, 0) == RESULT and u8(blocks, 6)):
                blocks = after_block(blocks)
            self.answer(message, tag, REFUSED if blocks.size or u8(message.data, 3) != 1 else ACCEPTED)
        elif service == GET:
            self.request(message, cython.address(item))
        while service == SET and not is_answer and has(blocks, 0, 6):
            self.read_setting(message, blocks, tag)
            blocks = after_block(blocks)
        return 0

    @cython.cfunc
    def read_station(self, message: cython.pointer[Message], blocks: Span, asker: uint64_t) -> cython.int:
        packet: cython.pointer[Packet] = message.packet
        name: Span = value_of(blocks, NAME)
        address: Span = first(value_of(blocks, ADDRESS), 4)
        was_sought: cython.bint = not asker or self.recall(packet, 0, asker) in (NAME, ALIAS)
        known: uint64_t = cython.cast(uint64_t, be32(address, 0)) << 8 | FOUND * was_sought | NAMED * (name.size > 0)
        self.stations.put(station_key(packet, packet.src_mac, asker), known | HEARD, packet.time)
        if self.is_news(message, digest(0, blocks), 600):
            held = address_text(copy(address)) if be32(address, 0) else ""
            self.emit(message, Chassis, (packet.src_mac, label(until(name, b".")), held, 0))
            self.identify(message, "", words(value_of(blocks, MODEL)), "", True)
        return 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def recall(self, packet: cython.pointer[Packet], station: uint64_t, asker: uint64_t) -> uint64_t:
        key: uint64_t = station_key(packet, station, asker)
        return self.stations.slot(key).value if self.stations.holds(key, packet.time - START_UP) else 0

    @cython.cfunc
    def read_setting(self, message: cython.pointer[Message], block: Span, tag: uint64_t) -> cython.int:
        packet: cython.pointer[Packet] = message.packet
        kind: cython.int = be16(block, 0)
        value: Span = part(block, 6, be16(block, 2) - 2)
        is_permanent: cython.bint = be16(block, 4) & 1
        known: uint64_t = self.recall(packet, packet.dst_mac, packet.src_mac)
        known = known or self.recall(packet, packet.dst_mac, 0)  # it said Hello
        if not known:  # the sensor may see no answers. A tool too asks for a name, before it gives it away for good.
            sought_by: uint64_t = self.recall(packet, 0, packet.src_mac)
            known = FOUND * (sought_by == ALIAS or (sought_by == NAME and kind != NAME and not is_permanent))
        item: Item = new_item(SET, 0, tag)
        if kind in (ADDRESS, FULL_ADDRESS):
            item.space = be32(value, 0)
            moves: cython.bint = known >> 8 not in (0, item.space)
            item.code = ADDRESS if not known & FOUND or (moves and is_permanent) else MOVE if moves else SET
        elif kind == NAME and known & (FOUND | NAMED) != FOUND:
            item.code, item.name = NAME, value
        elif kind in (OLD_RESET, RESET):
            item.code = RESET
        return self.request(message, cython.address(item)) if item.code != SET else 0
