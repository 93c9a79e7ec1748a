# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""What a parser is. It sees bounds-checked bytes, adds to the context's counts, and emits typed events."""

from collections.abc import Collection

import cython
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.core.protocol import TCP
from cython.cimports.rimewatch.meter.core.span import Span
from cython.cimports.rimewatch.meter.layout import Packet


class Parser:
    """A TCP or UDP flow belongs to the first parser that recognises one of its first four payloads.

    Packets of any other protocol are offered one by one. Those that are not IP have no flow, and so no state.
    """

    protocols: tuple[int, ...] = (TCP,)
    ports: tuple[int, ...] = ()  # a flow on one of these is offered however late, as it may be older than the sensor
    # So that few parsers are asked about a message: for some of its first eight places, every byte that `recognise`
    # could accept there. Letters stand for both cases. It does not hold on `ports`, nor on `usual_ports`.
    opens_with: dict[int, bytes] = {}
    usual_ports: tuple[int, ...] = ()
    emits: tuple[type, ...] = ()  # subclasses of AppEvent
    framed = False  # TCP data is cut into messages by `measure`. Otherwise each segment is one.
    taps = False  # `tap` is called

    def subscribe(self, kinds: Collection[type], events: list) -> None:
        self.events = events
        self.wanted = any(kind in kinds for kind in self.emits)

    def counters(self) -> dict[str, int]:
        """What it had to leave out, by name."""
        return {}

    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return False

    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        """The whole length of the message that `message.data` begins with, or NEED_MORE, or NO_MESSAGE."""
        return message.length

    def parse(self, message: cython.pointer[Message]) -> cython.int:
        return 0

    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        """How many of the message's first bytes evidence may keep: those that are understood, and hold no secret.

        It is asked before `parse`, and also of a message whose rest has yet to come. It must change nothing.
        """
        return 0

    def infer(self, message: cython.pointer[Message]) -> cython.int:
        """The sensor does not see the server's side, but the client has acknowledged `message.length` bytes of it."""
        return 0

    def tap(self, packet: cython.pointer[Packet], payload: Span) -> cython.int:
        """See every packet, whichever parser has its flow."""
        return 0

    def emit(self, message: cython.pointer[Message], kind: object, fields: tuple) -> cython.int:
        """Give Python an event of this kind, from the packet's sender. Thin repeats first: each costs a microsecond."""
        packet: cython.pointer[Packet] = message.packet
        ends = packet.src_hi, packet.src_lo, packet.dst_hi, packet.dst_lo, packet.src_mac, packet.dst_mac
        transport = packet.proto, packet.src_port, packet.dst_port
        self.events.append(kind(packet.time, packet.stamp, packet.segment, *ends, *transport, *fields))  # type: ignore[operator]
        return 0
