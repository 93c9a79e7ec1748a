"""Capture filters, compiled by libpcap through scapy's bindings."""

import ctypes
import socket
import struct
from typing import Any

from rimewatch.capture.live.tap import SNAP_BYTES
from rimewatch.errors import InputError

SO_ATTACH_FILTER = 26
DLT_ETHERNET = 1
DLT_COOKED = 113
COOKED_BYTES = 16
INSTRUCTION = struct.Struct("HBBI")
ACCEPT_ALL = INSTRUCTION.pack(0x06, 0, 0, SNAP_BYTES)  # "return SNAP_BYTES": the result is how much to keep
UNKNOWN_NETMASK = 0xFFFFFFFF
LOADS = (0, 1)  # instruction classes: to the accumulator, and to the index register
FROM_PACKET = (0x20, 0x40, 0xA0)  # addressing modes: absolute, indexed, and an IP header's length
ANCILLARY = 0xFFFFF000  # offsets from here on are the kernel's own fields
COOKED_FIELDS = {0: ANCILLARY + 4, 14: ANCILLARY}  # the direction and the protocol


def compile_for_link(expression: str, link: int = DLT_ETHERNET) -> bytes:
    if not expression.strip():
        return ACCEPT_ALL
    return _compile(expression, _libpcap().pcap_open_dead(link, SNAP_BYTES))


def compile_for_cooked(expression: str) -> bytes:
    """For a socket without link headers. The kernel filters before the cooked header exists, so offsets must move."""
    program = b""
    for code, if_true, if_false, offset in INSTRUCTION.iter_unpack(compile_for_link(expression, DLT_COOKED)):
        if code & 0x07 in LOADS and code & 0xE0 in FROM_PACKET and offset < ANCILLARY:
            if offset < COOKED_BYTES and offset not in COOKED_FIELDS:
                raise InputError("bad value for `capture.filter`: this interface has no link header to filter on")
            offset = COOKED_FIELDS.get(offset, offset - COOKED_BYTES)
        program += INSTRUCTION.pack(code, if_true, if_false, offset)
    return program


def compile_for_interface(expression: str, name: str) -> bytes:
    """Only a live handle makes libpcap look for VLAN tags where the kernel has moved them."""
    if not expression.strip():
        return ACCEPT_ALL
    cause = ctypes.create_string_buffer(256)
    handle = _libpcap().pcap_open_live(name.encode(), SNAP_BYTES, 0, 1, cause)
    if not handle:
        raise OSError(cause.value.decode(errors="replace"))
    return _compile(expression, handle)


def attach(sock: socket.socket, program: bytes) -> None:
    """Replace the socket's filter in one step, so that no packet slips between the two."""
    code = ctypes.create_string_buffer(program)
    reference = struct.pack("HP", len(program) // INSTRUCTION.size, ctypes.addressof(code))
    sock.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, reference)


def _compile(expression: str, handle: Any) -> bytes:
    pcap = _libpcap()
    program = pcap.bpf_program()
    try:
        if pcap.pcap_compile(handle, ctypes.byref(program), expression.encode(), 1, UNKNOWN_NETMASK):
            cause = ctypes.string_at(pcap.pcap_geterr(handle)).decode(errors="replace")
            raise InputError(f"bad value for `capture.filter`: {cause}")
        return ctypes.string_at(program.bf_insns, program.bf_len * INSTRUCTION.size)
    finally:
        pcap.pcap_freecode(ctypes.byref(program))
        pcap.pcap_close(handle)


def _libpcap() -> Any:
    try:
        from scapy.libs import winpcapy
    except OSError:
        raise InputError("`capture.filter` needs libpcap: run `sudo apt install libpcap0.8`") from None
    return winpcapy
