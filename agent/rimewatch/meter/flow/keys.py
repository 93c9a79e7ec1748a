# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False
"""The key of the flow that a packet belongs to, or that it quotes."""

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.rimewatch.meter.core.octets import Octets, be32, be64, u8
from cython.cimports.rimewatch.meter.core.protocol import ICMP, TCP, UDP
from cython.cimports.rimewatch.meter.core.table import Key
from cython.cimports.rimewatch.meter.layout import Packet


def sort_ends(key: cython.pointer[Key]) -> cython.int:
    """Put the smaller end first, so that both directions share the key. Returns the place of the end that was first."""
    if key.a_hi != key.b_hi:
        swap: cython.bint = key.a_hi > key.b_hi
    else:
        swap = key.a_lo > key.b_lo if key.a_lo != key.b_lo else key.ports >> 16 > key.ports & 0xFFFF
    if swap:
        key.a_hi, key.a_lo, key.b_hi, key.b_lo = key.b_hi, key.b_lo, key.a_hi, key.a_lo
        key.ports = key.ports << 16 | key.ports >> 16
    return swap


def read_key(packet: cython.pointer[Packet], key: cython.pointer[Key]) -> cython.int:
    """Fill in the sorted key, and return the place of the sender's end in it."""
    key.a_hi, key.a_lo, key.b_hi, key.b_lo = packet.src_hi, packet.src_lo, packet.dst_hi, packet.dst_lo
    key.ports = cython.cast(cython.uint, packet.src_port) << 16 | packet.dst_port
    key.proto, key.segment = packet.proto, packet.segment
    return sort_ends(key)


def read_quoted_key(payload: Octets, packet: cython.pointer[Packet], key: cython.pointer[Key]) -> cython.bint:
    """Fill in the unsorted key of the packet that an ICMP error complains of, if enough of that is there."""
    at: cython.Py_ssize_t = packet.offset
    header: cython.uint = 20 if packet.proto == ICMP else 40
    if packet.captured < header:
        return False
    if packet.proto == ICMP:
        header, key.proto = (u8(payload, at) & 15) * 4, u8(payload, at + 9)
        mapped: uint64_t = packet.src_lo >> 32 << 32
        key.a_hi, key.a_lo = 0, mapped | be32(payload, at + 12)
        key.b_hi, key.b_lo = 0, mapped | be32(payload, at + 16)
    else:
        key.proto = u8(payload, at + 6)
        key.a_hi, key.a_lo = be64(payload, at + 8), be64(payload, at + 16)
        key.b_hi, key.b_lo = be64(payload, at + 24), be64(payload, at + 32)
    has_ports: cython.bint = key.proto in (TCP, UDP) and packet.captured >= header + 4
    key.ports = be32(payload, at + header) if has_ports else 0
    key.segment = packet.segment
    return True
