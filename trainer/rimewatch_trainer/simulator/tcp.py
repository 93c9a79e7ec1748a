"""One TCP conversation as a sensor on the path sees it. Each step returns the conversation, so steps chain."""

from collections.abc import Callable
from struct import pack
from typing import TYPE_CHECKING, Self

from rimewatch_trainer.simulator.wire import ACK, FIN, PSH, RST, SYN, TCP, Host, tcp_segment

if TYPE_CHECKING:
    from rimewatch_trainer.simulator.scene import Scene

CLIENT, SERVER = 0, 1
MSS = 1440
MSS_OPTION = pack("!BBH", 2, 4, MSS)
SYN_OPTIONS = MSS_OPTION + b"\x01\x03\x03\x07\x01\x01\x04\x02"
DELAYED_ACK = 0.04


class Tcp:
    def __init__(
        self, scene: "Scene", client: Host, server: Host, port: int, at: float, sport: int | None = None
    ) -> None:
        self.scene, self.dice, self.now = scene, scene.dice, at
        self.hosts, self.ports = (client, server), (sport or client.next_port(), port)
        self.seq = [self.dice.getrandbits(32), self.dice.getrandbits(32)]
        self.windows = [client.window, server.window]
        self.timestamps = client.timestamps and server.timestamps
        self.syn_options = SYN_OPTIONS
        self.speaker: int | None = None  # who sent last
        self.owes_ack: int | None = None
        self.quoted = b""  # the last packet, for an ICMP error to quote

    def segment(self, side: int, flags: int, data: bytes = b"") -> Self:
        """Send one segment: a round trip after the other side's last, or right behind this side's own."""
        src, dst = self.hosts[side], self.hosts[1 - side]
        if self.speaker is not None:
            self.now += (2e-5 if side == self.speaker else src.rtt) * (1 + 0.3 * self.dice.random())
        options = self.syn_options if flags & SYN else b""
        if self.timestamps and not flags & RST:
            clock = int(self.now * 1000) + 10**8
            options += pack("!HHII", 0x0101, 0x080A, clock, clock - 1 if flags & ACK else 0)
        ack, window = self.seq[1 - side] if flags & ACK else 0, 0 if flags & RST else self.windows[side]
        ports = self.ports[side], self.ports[1 - side]
        body = tcp_segment(src, dst, *ports, flags, self.seq[side], ack, window, options, data)
        self.quoted = self.scene.ip(src, dst, TCP, body, self.now)
        self.seq[side] += len(data) + bool(flags & (SYN | FIN))
        self.speaker = side
        self.owes_ack = 1 - side if data else None
        return self

    def raw(self, options: bytes = b"") -> Self:
        """Write segments as a packet tool does, without the options of an operating system."""
        self.syn_options, self.timestamps = options, False
        return self

    def open(self) -> Self:
        return self.segment(CLIENT, SYN).segment(SERVER, SYN | ACK).segment(CLIENT, ACK)

    def refused(self) -> Self:
        self.seq[SERVER] = 0
        return self.segment(CLIENT, SYN).segment(SERVER, RST | ACK)

    def unanswered(self, tries: int = 3) -> Self:
        self.segment(CLIENT, SYN)
        for retry in range(tries - 1):
            self.seq[CLIENT] -= 1
            self.wait(2**retry).segment(CLIENT, SYN)
        return self

    def send(self, side: int, data: bytes) -> Self:
        if self.owes_ack == side and self.scene.quick_acks:
            self.segment(side, ACK)
        for index, start in enumerate(range(0, len(data), MSS)):
            last = start + MSS >= len(data)
            self.segment(side, PSH | ACK if last else ACK, data[start : start + MSS])
            if index % 4 == 3 and not last:
                self.speaker = 1 - side  # the window is open, so nobody waits a round trip
                self.segment(1 - side, ACK)
                self.speaker = side
        return self

    def ask(self, data: bytes) -> Self:
        return self.send(CLIENT, data)

    def answer(self, data: bytes) -> Self:
        return self.send(SERVER, data)

    def exchange(self, request: bytes, response: bytes, think: float = 0.0) -> Self:
        return self.ask(request).wait(think).answer(response)

    def settle(self) -> Self:
        """Acknowledge data that no answer will."""
        return self if self.owes_ack is None else self.segment(self.owes_ack, ACK)

    def wait(self, seconds: float) -> Self:
        return self.until(self.now + seconds) if seconds else self

    def until(self, at: float) -> Self:
        if at - self.now > DELAYED_ACK:
            self.settle()
        if at > self.now:
            self.now, self.speaker = at, None
        return self

    def keepalive(self, side: int = CLIENT) -> Self:
        self.seq[side] -= 1
        self.segment(side, ACK)
        self.seq[side] += 1
        return self.segment(1 - side, ACK)

    def close(self, side: int = CLIENT) -> Self:
        return self.settle().segment(side, FIN | ACK).segment(1 - side, FIN | ACK).segment(side, ACK)

    def reset(self, side: int = CLIENT) -> Self:
        return self.segment(side, RST | ACK)

    def end(self) -> "Tcp":
        """Finish in the way that this scene's software does."""
        return self.scene.ending(self)


ENDINGS: tuple[Callable[[Tcp], Tcp], ...] = (
    Tcp.close,
    Tcp.close,
    Tcp.close,
    lambda talk: talk.close(SERVER),
    Tcp.reset,
)
