# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
# mypy: disable-error-code="valid-type, attr-defined, index"
"""Find the packet records in a buffer of pcap or pcapng bytes."""

from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.core.octets import Octets, be16, be32, be64, le16, le32, le64, u8
from cython.cimports.rimewatch.meter.core.rows import first_row
from cython.cimports.rimewatch.meter.layout import Frame

MAX_RECORD = 768 * 1024  # room for the largest offloaded frame, which is 512 KiB
MAX_INTERFACES = 4096  # in one pcapng section

SECOND = cython.declare(int64_t, 1_000_000)
LAST_SECOND = cython.declare(int64_t, 253_370_764_800)  # the start of the year 9999, where calendars end

PCAP_MICRO = cython.declare(int64_t, 0xA1B2C3D4)
PCAP_NANO = cython.declare(int64_t, 0xA1B23C4D)
PCAP_MODIFIED = cython.declare(int64_t, 0xA1B2CD34)
SECTION = cython.declare(int64_t, 0x0A0D0D0A)
BYTE_ORDER = cython.declare(int64_t, 0x1A2B3C4D)
INTERFACE = cython.declare(int64_t, 1)
OLD_PACKET = cython.declare(int64_t, 2)
SIMPLE_PACKET = cython.declare(int64_t, 3)
ENHANCED_PACKET = cython.declare(int64_t, 6)

Interface = cython.struct(link=int64_t, snap=int64_t, ticks=uint64_t, shift=int64_t)  # ticks a second; shift in seconds


class Damage(Exception):
    """The bytes at the walker's position are not a record."""


def walker_for(magic: bytes) -> "Walker | None":
    """The walker for a file that starts with these four bytes."""
    if int.from_bytes(magic) == SECTION:
        return PcapngWalker()
    return PcapWalker() if is_pcap(int.from_bytes(magic, "big")) or is_pcap(int.from_bytes(magic, "little")) else None


@cython.cfunc
@cython.exceptval(check=False)
def is_pcap(magic: int64_t) -> cython.bint:
    return magic in (PCAP_MICRO, PCAP_NANO, PCAP_MODIFIED)


@cython.cclass
class Walker(Octets):
    at = cython.declare(cython.Py_ssize_t, visibility="public")  # the next record; past the data while one is skipped
    blank = cython.declare(cython.bint, visibility="readonly")  # passed zeros, such as a power cut leaves in a file
    started = cython.declare(cython.bint, visibility="readonly")  # passed the file's header
    end: cython.Py_ssize_t
    limit: cython.Py_ssize_t
    big_endian: cython.bint
    count: cython.Py_ssize_t
    index: cython.pointer[Frame]

    def walk(self, data: Any, index: Any) -> int:
        """Fill `index` with the whole records from `at` on, and return how many there are."""
        self.data, self.index = data, cython.cast(cython.pointer[Frame], first_row(index, cython.sizeof(Frame)))
        room: cython.Py_ssize_t = len(index)
        self.end, self.limit, self.count = self.data.shape[0], MAX_RECORD, 0
        try:
            while self.count < room and self.step():
                pass
        except Damage:
            if not self.count:  # otherwise the next call meets it again, after the good records are delivered
                raise
        return self.count

    @cython.cfunc
    @cython.exceptval(-1)
    def step(self) -> cython.int:
        """Pass one record. Return false if it is not all there yet."""
        raise NotImplementedError

    @cython.cfunc
    @cython.final
    @cython.inline
    @cython.exceptval(-1)
    def u16(self, offset: cython.Py_ssize_t) -> int64_t:
        return be16(self, self.at + offset) if self.big_endian else le16(self, self.at + offset)

    @cython.cfunc
    @cython.final
    @cython.inline
    @cython.exceptval(-1)
    def u32(self, offset: cython.Py_ssize_t) -> int64_t:
        return be32(self, self.at + offset) if self.big_endian else le32(self, self.at + offset)

    @cython.cfunc
    @cython.final
    @cython.inline
    @cython.exceptval(-1)
    def add(self, stamp: int64_t, offset: int64_t, captured: int64_t, length: int64_t, link: int64_t) -> cython.int:
        frame: cython.pointer[Frame] = cython.address(self.index[self.count])
        frame.stamp, frame.offset, frame.link, frame.vlan = stamp, self.at + offset, link, 0
        frame.captured, frame.length = captured, max(length, captured)
        self.count += 1
        return 0

    @cython.cfunc
    @cython.final
    @cython.inline
    @cython.exceptval(-1)
    def pass_zeros(self, size: cython.int) -> cython.int:
        if le64(self, self.at) or le64(self, self.at + size - 8):
            return False
        self.at += size
        self.blank = True
        return True

    @cython.cfunc
    @cython.final
    @cython.inline
    @cython.exceptval(-1)
    def holds(self, size: int64_t) -> cython.int:
        if size > self.limit:
            raise Damage(f"a record claims {size:,} bytes, and the limit is {MAX_RECORD:,}")
        return self.at + size <= self.end


@cython.final
@cython.cclass
class PcapWalker(Walker):
    header: cython.Py_ssize_t  # bytes before each packet
    nanoseconds: cython.bint
    link: int64_t

    @cython.cfunc
    @cython.exceptval(-1)
    def step(self) -> cython.int:
        if not self.holds(16):
            return False
        if self.at_file_header():
            return self.file_header()
        if self.pass_zeros(16):
            return True
        captured: int64_t = self.u32(8)
        if not self.holds(self.header + captured):
            return False
        fraction: int64_t = self.u32(4) // 1000 if self.nanoseconds else self.u32(4)
        self.add(self.u32(0) * SECOND + fraction, self.header, captured, self.u32(12), self.link)
        self.at += self.header + captured
        return True

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1)
    def at_file_header(self) -> cython.int:
        """True at the start, and wherever `cat` has joined another file on: a magic number, then version 2.4."""
        return (
            not self.started
            or (is_pcap(le32(self, self.at)) and le32(self, self.at + 4) == 0x00040002)
            or (is_pcap(be32(self, self.at)) and be32(self, self.at + 4) == 0x00020004)
        )

    @cython.cfunc
    @cython.exceptval(-1)
    def file_header(self) -> cython.int:
        if not self.holds(24):
            return False
        self.big_endian = is_pcap(be32(self, self.at))
        self.nanoseconds = self.u32(0) == PCAP_NANO
        self.header = 24 if self.u32(0) == PCAP_MODIFIED else 16
        self.link = self.u32(20) & 0xFFFF  # the upper bits describe the frame check sequence
        self.at, self.started = self.at + 24, True
        return True


@cython.final
@cython.cclass
class PcapngWalker(Walker):
    interfaces: Interface[4096]
    known: cython.Py_ssize_t
    stamp: int64_t  # the latest, which stands in where a packet has none or an impossible one

    @cython.cfunc
    @cython.exceptval(-1)
    def step(self) -> cython.int:
        if not self.holds(12):
            return False
        if self.pass_zeros(12):
            return True
        kind: int64_t = self.u32(0)
        if kind == SECTION:
            self.section()
        size: int64_t = self.u32(4)
        if size < 12 or size % 4:
            raise Damage(f"a block claims {size:,} bytes")
        if kind in (ENHANCED_PACKET, OLD_PACKET, SIMPLE_PACKET, INTERFACE):
            if not self.holds(size):
                return False
            if size < (16 if kind == SIMPLE_PACKET else 20 if kind == INTERFACE else 32) or self.u32(size - 4) != size:
                raise Damage("a block's lengths disagree")
            if kind == INTERFACE:
                self.describe_interface(size)
            elif kind == SIMPLE_PACKET:
                self.simple_packet(size)
            else:
                self.packet(self.interface(self.u32(8) if kind == ENHANCED_PACKET else self.u16(8)), size)
        self.at += size
        return True

    @cython.cfunc
    @cython.exceptval(-1)
    def section(self) -> cython.int:
        self.big_endian = be32(self, self.at + 8) == BYTE_ORDER
        if self.u32(8) != BYTE_ORDER:
            raise Damage("a section has no byte-order mark")
        self.known, self.started = 0, True
        return 0

    @cython.cfunc
    @cython.exceptval(-1)
    def describe_interface(self, size: int64_t) -> cython.int:
        if self.known == MAX_INTERFACES:
            raise Damage(f"a section has more interfaces than the limit of {MAX_INTERFACES:,}")
        interface: Interface = Interface(link=self.u16(8), snap=self.u32(12), ticks=SECOND, shift=0)
        option: int64_t = 16
        while option + 8 <= size and self.u16(option):
            length: int64_t = self.u16(option + 2)
            if option + 8 + length > size:
                break
            value: cython.Py_ssize_t = self.at + option + 4
            if self.u16(option) == 9 and length == 1:  # if_tsresol
                interface.ticks = ticks_per_second(u8(self, value))
            elif self.u16(option) == 14 and length == 8:  # if_tsoffset
                interface.shift = be64(self, value) if self.big_endian else le64(self, value)
            option += 4 + (length + 3 & ~3)
        self.interfaces[self.known] = interface
        self.known += 1
        return 0

    @cython.cfunc
    def interface(self, number: int64_t) -> cython.pointer[Interface]:
        if number >= self.known:
            raise Damage(f"a packet names interface {number}, which the file does not describe")
        return cython.address(self.interfaces[number])

    @cython.cfunc
    @cython.exceptval(-1)
    def packet(self, interface: cython.pointer[Interface], size: int64_t) -> cython.int:
        captured: int64_t = self.u32(20)
        if captured > size - 32:
            raise Damage("a packet is longer than its block")
        ticks: uint64_t = cython.cast(uint64_t, self.u32(12)) << 32 | self.u32(16)
        seconds: uint64_t = ticks // interface.ticks + interface.shift
        if seconds < cython.cast(uint64_t, LAST_SECOND):
            self.stamp = seconds * SECOND + microseconds(ticks % interface.ticks, interface.ticks)
        return self.add(self.stamp, 28, captured, self.u32(24), interface.link)

    @cython.cfunc
    @cython.exceptval(-1)
    def simple_packet(self, size: int64_t) -> cython.int:
        interface: cython.pointer[Interface] = self.interface(0)
        length: int64_t = self.u32(8)
        return self.add(self.stamp, 12, min(length, size - 16, interface.snap or length), length, interface.link)


def ticks_per_second(resolution: int) -> int:
    base: Any = 2 if resolution & 0x80 else 10  # a Python int, which cannot overflow
    ticks = base ** (resolution & 0x7F)
    if ticks >> 64:
        raise Damage("an interface's clock resolution is impossible")
    return ticks


@cython.cfunc
@cython.exceptval(check=False)
def microseconds(ticks: uint64_t, per_second: uint64_t) -> int64_t:
    while per_second >> 44:  # or the product would overflow
        ticks, per_second = ticks >> 1, per_second >> 1
    return ticks * SECOND // per_second
