# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Kerberos (RFC 4120): the verdict on a request for a ticket-granting ticket."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.rimewatch.meter.app.logins.login import SURELY, hidden, refuse, shown
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.protocol import TCP, UDP
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, digest, part, u8

State = cython.struct(user=uint32_t, asked=uint8_t)

PORT = cython.declare(cython.int, 88)
AS_REQ = cython.declare(cython.int, 0x6A)
AS_REP = cython.declare(cython.int, 0x6B)
KRB_ERROR = cython.declare(cython.int, 0x7E)
KDC_ERR_C_PRINCIPAL_UNKNOWN = cython.declare(cython.int, 6)
KDC_ERR_CLIENT_REVOKED = cython.declare(cython.int, 18)  # locked out, or disabled
KDC_ERR_PREAUTH_FAILED = cython.declare(cython.int, 24)


@cython.cfunc
@cython.exceptval(check=False)
def content(element: Span) -> Span:
    """What the DER element at the start holds."""
    size: cython.int = u8(element, 1)
    if size == 0x81:
        return part(element, 3, u8(element, 2))
    return part(element, 4, be16(element, 2)) if size == 0x82 else part(element, 2, size if size < 0x80 else 0)


@cython.cfunc
@cython.exceptval(check=False)
def field(sequence: Span, number: cython.int) -> Span:
    """What stands under the context tag [number] in a SEQUENCE."""
    rest: Span = content(sequence)
    while rest.size and u8(rest, 0) != 0xA0 + number:
        inside: Span = content(rest)
        rest = after(rest, inside.bytes + inside.size - rest.bytes)
    return content(rest)


@cython.cfunc
@cython.exceptval(check=False)
def body_of(message: cython.pointer[Message]) -> Span:
    """Over TCP its length comes first, sometimes in a segment of its own."""
    return after(message.data, 4 if message.packet.proto == TCP and not u8(message.data, 0) else 0)


@cython.final
@cython.cclass
class Kerberos(Parser):
    protocols = (TCP, UDP)
    opens_with = {0: b""}
    usual_ports = (PORT,)

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.server_port == PORT and u8(body_of(message), 0) == AS_REQ

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        data: Span = body_of(message)
        if message.from_client:
            state.asked = u8(data, 0) == AS_REQ
            state.user = digest(0, field(field(content(data), 4), 1))  # req-body, cname
        elif state.asked and u8(data, 0) == AS_REP:
            message.counts.accepted = SURELY
        elif state.asked and u8(data, 0) == KRB_ERROR:
            code: cython.int = u8(content(field(content(data), 6)), 0)
            if code in (KDC_ERR_C_PRINCIPAL_UNKNOWN, KDC_ERR_CLIENT_REVOKED):  # whatever the password
                refuse(message, shown(state.user, 0), False)
            elif code == KDC_ERR_PREAUTH_FAILED:
                refuse(message, hidden(state.user), False)
        return 0
