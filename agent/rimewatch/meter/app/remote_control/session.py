# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""What the parsers of mining, IRC and shells share: they tell of a connection, and of nothing that it carries."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.core.cache import mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND

REFRESH = cython.declare(int64_t, 60 * SECOND)


class ControlParser(Parser):
    def __init__(self) -> None:
        self.repeats = Repeats(9)

    def counters(self) -> dict[str, int]:
        return {f"{type(self).__name__.lower()}_signs_shed": self.repeats.shed}

    def tell(self, message: cython.pointer[Message], kind: object, sign: str) -> cython.int:
        """Emit an event about the packet's sender, at most once a minute for the two hosts."""
        pair: uint64_t = mix(mix(1, message.packet.src_lo), message.packet.dst_lo)
        if self.repeats.is_news(message.packet, pair, REFRESH):
            self.emit(message, kind, (sign,))
        return 0
