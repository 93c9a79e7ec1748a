# cython: language_level=3
"""A toy protocol: "TOY", a 16-bit length, and that much text."""

import cython
from cython.cimports.rimewatch.meter.app.parser import NEED_MORE, NO_MESSAGE, Message, Parser
from cython.cimports.rimewatch.meter.core.span import after, be16, copy, has, starts

from rimewatch.meter.layout import AppEvent


class Said(AppEvent):
    number: int
    text: bytes


@cython.cclass
class Toy(Parser):
    ports = (7007,)
    emits = (Said,)
    framed = True

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return starts(message.data, b"toy") != 0

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        if not has(message.data, 0, 5):
            return NEED_MORE
        return 5 + be16(message.data, 3) if starts(message.data, b"toy") else NO_MESSAGE

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        count = cython.cast(cython.p_int, message.state)
        count[0] += 1
        return self.emit(message, Said, (count[0], copy(after(message.data, 5))))
