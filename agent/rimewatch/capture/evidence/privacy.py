# cython: language_level=3, wraparound=False, cdivision=True, auto_pickle=False
"""How much of a payload evidence may hold, so that it stores nobody's password.

Nothing is kept unless it is known to be harmless. A port alone does not show that for the industrial protocols, as
several of theirs lie in the range from which clients draw their own.
"""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.rimewatch.capture.evidence.privacy import Payload
from cython.cimports.rimewatch.meter.core.protocol import ARP, ICMP, ICMP6, TCP, UDP
from cython.cimports.rimewatch.meter.layout import Packet

LINK = cython.declare(cython.int, 257)  # a frame that is not IP; `dst_port` is its EtherType
QUOTED_TRANSPORT = cython.declare(cython.int, 8)  # ports and a sequence number, and no payload
OPC_UA_HEADERS = cython.declare(cython.int, 28)  # up to the type of the request; a session's activation has a password


def harmless_bytes(packet: cython.pointer[cython.const[Packet]], payload: Payload) -> int64_t:
    if packet.proto == ARP:
        return payload.size
    if packet.proto == LINK:
        return payload.size if packet.dst_port in (0x8892, 0x88B8, 0x88CC) else 0  # PROFINET, GOOSE and LLDP
    if packet.proto in (ICMP, ICMP6):
        return icmp(packet, payload) if packet.fragment != 2 else 0
    if packet.proto != TCP and packet.proto != UDP:
        return 0
    if names_or_leases(packet.proto, min(packet.src_port, packet.dst_port)):
        return payload.size
    return industrial(packet, payload) if packet.fragment != 2 else 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def u8(payload: Payload, at: int64_t) -> cython.int:
    """-1 past the end. Every read goes through here."""
    return payload.bytes[at] if at < payload.size else -1


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def be16(payload: Payload, at: int64_t) -> cython.int:
    return u8(payload, at) << 8 | u8(payload, at + 1) if at + 1 < payload.size else -1


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def on_port(packet: cython.pointer[cython.const[Packet]], port: cython.int) -> cython.bint:
    return packet.src_port == port or packet.dst_port == port


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def names_or_leases(proto: cython.int, port: cython.int) -> cython.bint:
    """DNS; or over UDP, DHCP, NetBIOS names, DHCPv6, mDNS and LLMNR."""
    return port == 53 or (proto == UDP and port in (67, 68, 137, 546, 547, 5353, 5355))


@cython.cfunc
@cython.exceptval(check=False)
def icmp(packet: cython.pointer[cython.const[Packet]], payload: Payload) -> int64_t:
    """An error quotes the packet that caused it, with whatever that carried."""
    if packet.proto == ICMP:
        quotes: cython.bint = packet.icmp_type in (3, 4, 5, 11, 12)
        return (u8(payload, 0) & 15) * 4 + QUOTED_TRANSPORT if quotes else payload.size
    if packet.icmp_type == 137:  # a redirect: its two addresses, without the options
        return 32
    return 40 + QUOTED_TRANSPORT if packet.icmp_type < 128 else payload.size


@cython.cfunc
@cython.exceptval(check=False)
def industrial(packet: cython.pointer[cython.const[Packet]], payload: Payload) -> int64_t:
    first: cython.int = be16(payload, 0)
    length: int64_t = packet.length
    if first == 0x0300 and be16(payload, 4) == 0x02F0 and u8(payload, 7) in (0x32, 0x72):
        return s7(payload)
    if first == 0x0564:  # DNP3, whose function 29 authenticates for a file
        return 13 if u8(payload, 12) == 29 else payload.size
    if packet.proto == UDP and first >> 8 == 0x81 and be16(payload, 2) == length:
        return bacnet(payload)
    if be16(payload, 2) == 0 and (be16(payload, 4) + 6 == length or on_port(packet, 502)):  # Modbus
        return payload.size
    if on_port(packet, 102):  # ISO transport, less the opening of an MMS association, which may have a password
        return 0 if first != 0x0300 else 7 if be16(payload, 4) == 0x02F0 and u8(payload, 7) == 0x0D else payload.size
    is_one_object: cython.bint = first == 0x6800 | length - 2 and u8(payload, 7) == 1 and u8(payload, 8) & 63 <= 10
    if on_port(packet, 2404) or is_one_object:  # IEC 60870-5-104
        return payload.size if first >> 8 == 0x68 and u8(payload, 1) + 2 <= length else 0
    carries_cip: cython.bint = first in (0x6F00, 0x7000) and u8(payload, 2) + 256 * u8(payload, 3) + 24 == length
    if on_port(packet, 44818) or carries_cip:  # EtherNet/IP: a command of one byte, and a status of 0
        return payload.size if first > 0 and first & 0xFF == 0 and be16(payload, 8) == be16(payload, 10) == 0 else 0
    if on_port(packet, 4840):
        return OPC_UA_HEADERS if first in (0x4D53, 0x4F50, 0x4845, 0x4143) and be16(payload, 6) == 0 else 0
    return mqtt(packet, payload) if on_port(packet, 1883) else 0


@cython.cfunc
@cython.exceptval(check=False)
def s7(payload: Payload) -> int64_t:
    """All but the data of the security functions, which is the PLC's password."""
    at: int64_t = 0
    while be16(payload, at) == 0x0300 and be16(payload, at + 2) >= 7:
        if be16(payload, at + 7) == 0x3207 and u8(payload, at + 22) & 15 == 5:
            return at + 25
        at += be16(payload, at + 2)
    return payload.size


@cython.cfunc
@cython.exceptval(check=False)
def bacnet(payload: Payload) -> int64_t:
    """All but the password that ends a request to reinitialise a device or to stop its communication."""
    at: int64_t = 10 if u8(payload, 1) == 4 else 4  # a forwarded message names its origin first
    control: cython.int = u8(payload, at + 1)
    at += 2
    if control & 0x20:  # the destination's network and address
        at += 3 + u8(payload, at + 2)
    if control & 0x08:  # the source's
        at += 3 + u8(payload, at + 2)
    at += (control & 0x20) != 0  # the hop count
    if control & 0x80 or u8(payload, at) >> 4 != 0:  # no confirmed request
        return payload.size
    at += 5 if u8(payload, at) & 0x08 else 3
    service: cython.int = u8(payload, at)
    if service not in (17, 20):
        return payload.size
    password_tag: cython.int = 2 if service == 17 else 1
    at += 1
    while 0 <= u8(payload, at) >> 4 < password_tag and u8(payload, at) & 7 <= 4:
        at += 1 + (u8(payload, at) & 7)
    return at


@cython.cfunc
@cython.exceptval(check=False)
def mqtt(packet: cython.pointer[cython.const[Packet]], payload: Payload) -> int64_t:
    """A whole SUBSCRIBE, or a PUBLISH up to the end of its topic."""
    body: int64_t = 3 if u8(payload, 1) & 0x80 else 2
    length: int64_t = u8(payload, 1) if body == 2 else (u8(payload, 1) & 0x7F) + 128 * u8(payload, 2)
    if body + length != packet.length:
        return 0
    if u8(payload, 0) >> 4 == 3 and 0 <= be16(payload, body) <= length - 2:
        return body + 2 + be16(payload, body)
    return payload.size if u8(payload, 0) == 0x82 else 0
