# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""LLDP, by which switches and PROFINET devices tell their neighbours who they are."""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.rimewatch.meter.app.link.harmless import harmless_lldp
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.app.statements import text_of
from cython.cimports.rimewatch.meter.core.protocol import LINK, SECOND
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    after,
    be16,
    be32,
    be48,
    copy,
    digest,
    first,
    has,
    label,
    part,
    until,
)

from rimewatch.meter.app.names.local_names import address_text
from rimewatch.meter.app.statements import Statement
from rimewatch.meter.layout import AppEvent

ETHERTYPE = cython.declare(cython.int, 0x88CC)
REFRESH = cython.declare(int64_t, 600 * SECOND)
CHASSIS_ID = cython.declare(cython.int, 1)
SYSTEM_NAME = cython.declare(cython.int, 5)
DESCRIPTION = cython.declare(cython.int, 6)
CAPABILITIES = cython.declare(cython.int, 7)
MANAGEMENT_ADDRESS = cython.declare(cython.int, 8)
ORGANISATION = cython.declare(cython.int, 127)
MAC_SUBTYPE = cython.declare(cython.int, 4)
LOCAL_SUBTYPE = cython.declare(cython.int, 7)
PROFINET_CHASSIS_MAC = cython.declare(cython.uint, 0x000ECF05)
IPV4_ADDRESS = cython.declare(cython.int, 0x0501)  # its length with the family, and the family
ROLES = {4: "bridge", 8: "wlan", 16: "router", 32: "telephone"}  # by the bit among the capabilities


class Chassis(AppEvent):
    mac: int  # of the whole device, which may have many ports; 0 if it is not given
    name: str
    address: str  # for management; empty if it has none
    capabilities: int  # those in use, as bits


@cython.cfunc
@cython.exceptval(check=False)
def value_of(data: Span, kind: cython.int, prefix: cython.uint, prefix_bytes: cython.int) -> Span:
    """What follows the prefix in the first whole field of this kind that begins with it."""
    while be16(data, 0) >> 9 and has(data, 2, be16(data, 0) & 511):
        value: Span = part(data, 2, be16(data, 0) & 511)
        found: cython.uint = be32(value, 0) if prefix_bytes == 4 else be16(value, 0) >> 8 * (2 - prefix_bytes)
        if be16(data, 0) >> 9 == kind and found == prefix:
            return after(value, prefix_bytes)
        data = after(data, 2 + value.size)
    return first(data, 0)


@cython.final
@cython.cclass
class Lldp(Parser):
    protocols = (LINK,)
    emits = (Chassis, Statement)

    repeats: Repeats

    def __init__(self) -> None:
        self.repeats = Repeats()

    def counters(self) -> dict[str, int]:
        return {"lldp_frames_shed": self.repeats.shed}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.packet.dst_port == ETHERTYPE and be16(message.data, 0) >> 9 == CHASSIS_ID

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        return harmless_lldp(message.data)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        data: Span = message.data
        name: Span = value_of(data, SYSTEM_NAME, 0, 0)
        station: Span = value_of(data, CHASSIS_ID, LOCAL_SUBTYPE, 1)
        if station.size and (not name.size or value_of(data, ORGANISATION, PROFINET_CHASSIS_MAC, 4).size):
            name = station if until(station, b" ").size == station.size else name  # or it is the type and serial number
        address: Span = first(value_of(data, MANAGEMENT_ADDRESS, IPV4_ADDRESS, 2), 4)
        if self.wanted and self.repeats.is_news(message.packet, digest(digest(0, name), address), REFRESH):
            mac = be48(value_of(data, CHASSIS_ID, MAC_SUBTYPE, 1), 0)
            mac = mac or be48(value_of(data, ORGANISATION, PROFINET_CHASSIS_MAC, 4), 0)
            managed_at = address_text(copy(address)) if be32(address, 0) else ""
            enabled = be16(value_of(data, CAPABILITIES, 0, 0), 2)
            self.emit(message, Chassis, (mac, label(until(name, b".")).rstrip("_"), managed_at, enabled))
            roles = " ".join([role for bit, role in ROLES.items() if enabled & bit])
            self.emit(message, Statement, ("LLDP", f"{text_of(value_of(data, DESCRIPTION, 0, 0))}; {roles}"))
        return 0
