# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""A mining pool's protocols: Stratum in its Bitcoin, Ethereum and Monero forms, and getwork over HTTP."""

import cython
from cython.cimports.rimewatch.meter.app.control import ControlParser
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.core.span import Span, after, find, first, holds, starts, u8

from rimewatch.meter.layout import AppEvent

LONGEST = cython.declare(cython.int, 600)  # of a call, this much is read


class Mining(AppEvent):
    sign: str  # what the miner did


@cython.cfunc
def call_in(data: Span) -> Span:
    """The JSON that a segment holds: all of it, or the body of a short POST."""
    if u8(data, 0) == ord("{"):
        return first(data, LONGEST)
    ends_call: cython.bint = u8(data, data.size - 1) == ord("}") or u8(data, data.size - 2) == ord("}")
    if ends_call and data.size <= LONGEST and starts(data, b"post /"):
        return after(data, find(data, b"\r\n\r\n"))
    return first(data, 0)


@cython.cfunc
def deed(call: Span) -> str:
    method: Span = after(call, find(call, b'"method"'))
    while u8(method, 0) in (ord(" "), ord(":")):
        method = after(method, 1)
    if starts(method, b'"mining.submit"|"eth_submitwork"|"eth_submithashrate"'):
        return "handed in work to"
    if starts(method, b'"mining.subscribe"|"mining.authorize"|"eth_submitlogin"|"eth_getwork"|"getwork"'):
        return "asked for work from"
    # Monero's methods have everyday names, so their parameters decide.
    if starts(method, b'"submit"') and holds(call, b'"job_id"') and holds(call, b'"nonce"'):
        return "handed in work to"
    if starts(method, b'"login"') and holds(after(method, 7), b'"login"') and holds(call, b'"agent"'):
        return "asked for work from" if holds(call, b'"pass"') else ""
    return ""


@cython.final
@cython.cclass
class Stratum(ControlParser):
    emits = (Mining,)

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        if not (self.wanted and message.from_client):
            return False
        call: Span = call_in(message.data)
        return call.size != 0 and bool(deed(call))

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        if message.from_client:
            sign: str = deed(call_in(message.data))
            if sign:
                self.tell(message, Mining, sign)
        return 0
