# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""A mining pool's protocols: Stratum in its Bitcoin, Ethereum and Monero forms, and getwork over HTTP."""

import cython
from cython.cimports.rimewatch.meter.app.parser import NEED_MORE, Message
from cython.cimports.rimewatch.meter.app.remote_control.session import ControlParser
from cython.cimports.rimewatch.meter.core.span import Span, after, find, first, holds, starts, u8

from rimewatch.meter.layout import AppEvent

SCRAP = cython.declare(cython.int, 100)  # a first segment as short as this may be the start of a call
LOOKS = cython.declare(cython.int, 128)  # segments, by which a miner has shown itself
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
def is_unfinished(data: Span) -> cython.bint:
    return u8(data, 0) == ord("{") and u8(data, data.size - 1) not in (ord("}"), ord("\n"))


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
    opens_with = {0: b"{p"}
    emits = (Mining,)
    framed = True

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        if not (self.wanted and message.from_client):
            return False
        if message.data.size <= SCRAP and is_unfinished(message.data):
            return True
        call: Span = call_in(message.data)
        return call.size != 0 and bool(deed(call))

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        waits: cython.bint = message.data.size == message.length < LONGEST and is_unfinished(message.data)
        return NEED_MORE if waits else message.length

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        if message.from_client:
            sign: str = deed(call_in(message.data))
            if sign:
                message.session.state[0] = True
                self.tell(message, Mining, sign)
        message.session.done = message.session.looks >= LOOKS and not message.session.state[0]
        return 0
