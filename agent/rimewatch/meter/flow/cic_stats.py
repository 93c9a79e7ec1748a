# cython: language_level=3, cdivision=True
"""The statistics behind one CICFlowMeter row."""

import cython
from cython.cimports.libc.math import sqrt
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.meter.core.protocol import ACK, FIN, ICMP, ICMP6, PSH, RST, SECOND, TCP, UDP, URG
from cython.cimports.rimewatch.meter.flow.cic_stats import (
    BOTH_FINS,
    CLOSED,
    ONE_FIN,
    OPEN,
    REMEMBERED,
    Columns,
    Detail,
    Record,
    Side,
    SideColumns,
    Spread,
    Summary,
)
from cython.cimports.rimewatch.meter.layout import Packet

IDLE_GAP = cython.declare(int64_t, 5 * SECOND)
BULK_PACKETS = cython.declare(cython.uint, 4)


def note(spread: cython.pointer[Spread], value: cython.double) -> cython.void:
    if not spread.count or value < spread.least:
        spread.least = value
    spread.most = max(spread.most, value)
    spread.count += 1
    spread.total += value
    offset: cython.double = value - spread.mean
    spread.mean += offset / spread.count
    spread.squares += offset * (value - spread.mean)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def track_bulk(
    side: cython.pointer[Side], other: cython.pointer[Side], length: cython.uint, at: int64_t
) -> cython.void:
    interrupted: cython.bint = other.data_packets and other.last_data > side.run_start
    if not side.run_packets or interrupted or at - side.last_data > SECOND:
        side.run_start, side.run_packets, side.run_bytes = at, 0, 0
    side.run_packets += 1
    side.run_bytes += length
    if side.run_packets == BULK_PACKETS:
        side.bulks += 1
        side.bulk_packets += BULK_PACKETS
        side.bulk_bytes += side.run_bytes
        side.bulk_time += at - side.run_start
    elif side.run_packets > BULK_PACKETS:
        side.bulk_packets += 1
        side.bulk_bytes += length
        side.bulk_time += at - side.last_data
    side.last_data = at
    side.data_packets += 1


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def track_tcp(
    detail: cython.pointer[Detail], side: cython.pointer[Side], packet: cython.pointer[Packet]
) -> cython.void:
    flags: cython.uint = packet.flags
    i: cython.uint
    for i in range(8):
        detail.flags[i] += flags >> i & 1
    side.pushes += (flags & PSH) != 0
    side.urgents += (flags & URG) != 0
    side.resets += (flags & RST) != 0

    mark: cython.uint = ((packet.seq * 1000003 + packet.ack) * 1000003 + packet.length) * 1000003 + packet.window
    mark += not mark  # 0 is an empty place
    repeat: cython.bint = False
    for i in range(REMEMBERED):
        repeat |= side.recent[i] == mark
    side.repeats += repeat
    side.recent[cython.cast(cython.uint, side.lengths.count) % REMEMBERED] = mark


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def track_close(record: cython.pointer[Record], flags: cython.uint) -> cython.void:
    if flags & FIN:
        if record.state == OPEN:
            record.state = ONE_FIN
        elif record.state == ONE_FIN and record.fins[0] and record.fins[1]:
            record.state = BOTH_FINS
    elif flags & RST or (flags & ACK and record.state == BOTH_FINS):
        record.state = CLOSED


def begin_record(
    record: cython.pointer[Record],
    detail: cython.pointer[Detail],
    packet: cython.pointer[Packet],
    at: int64_t,
    backward: cython.bint,
) -> cython.void:
    """Prepare a zeroed record for its first packet, which must then be added."""
    record.start = record.last = record.connection_start = at
    record.proto, record.icmp_type, record.icmp_code = packet.proto, packet.icmp_type, packet.icmp_code
    record.detail = detail
    if detail:
        memset(detail, 0, cython.sizeof(Detail))
        detail.burst_start = at
        detail.sides[backward].window = packet.window
        detail.sides[backward].least_header = packet.header


def add_packet(
    record: cython.pointer[Record], packet: cython.pointer[Packet], at: int64_t, backward: cython.bint
) -> cython.void:
    at = max(at, record.last)
    if record.detail:
        add_detail(record.detail, packet, at, record.last, backward)
    record.fins[backward] |= packet.flags & FIN
    if record.packets[0] or record.packets[1]:  # the opening packet never changes the state
        track_close(record, packet.flags)
    record.last = at
    record.packets[backward] += 1
    record.bytes[backward] += packet.length


@cython.cfunc
@cython.exceptval(check=False)
def add_detail(
    detail: cython.pointer[Detail], packet: cython.pointer[Packet], at: int64_t, last: int64_t, backward: cython.bint
) -> cython.void:
    side: cython.pointer[Side] = detail.sides + backward
    other: cython.pointer[Side] = detail.sides + (1 - backward)
    if side.lengths.count or other.lengths.count:
        note(cython.address(detail.gaps), at - last)
        detail.pauses += at - last > SECOND
        if at - last > IDLE_GAP:
            note(cython.address(detail.idle), at - last)
            if last > detail.burst_start:
                note(cython.address(detail.active), last - detail.burst_start)
            detail.burst_start = at
    if side.lengths.count:
        note(cython.address(side.gaps), at - side.last)
    side.last = at
    note(cython.address(side.lengths), packet.length)
    side.header_bytes += packet.header
    if packet.length:
        track_bulk(side, other, packet.length, at)
    if packet.fragment == 2:  # it has no transport header
        return
    side.least_header = min(side.least_header, packet.header)
    if backward and not side.window:
        side.window = packet.window
    if packet.proto == TCP:
        track_tcp(detail, side, packet)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def ratio(top: cython.double, bottom: cython.double) -> cython.double:
    return top / bottom if bottom else 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def variance(spread: cython.pointer[Spread]) -> cython.double:
    return spread.squares / (spread.count - 1) if spread.count > 1 else 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def summarise(spread: cython.pointer[Spread]) -> Summary:
    return Summary(max=spread.most, min=spread.least, mean=spread.mean, std=sqrt(variance(spread)))


def pooled(one: cython.pointer[Spread], other: cython.pointer[Spread]) -> Spread:
    if not one.count or not other.count:
        return one[0] if one.count else other[0]
    count: cython.double = one.count + other.count
    apart: cython.double = one.mean - other.mean
    return Spread(
        count=count,
        total=one.total + other.total,
        mean=(one.total + other.total) / count,
        squares=one.squares + other.squares + apart * apart * one.count * other.count / count,
        least=min(one.least, other.least),
        most=max(one.most, other.most),
    )


@cython.cfunc
@cython.exceptval(check=False)
def write_side(
    record: cython.pointer[Record], side: cython.pointer[Side], out: cython.pointer[SideColumns]
) -> cython.void:
    lengths: cython.pointer[Spread] = cython.address(side.lengths)
    out.length = summarise(lengths)
    out.iat = summarise(cython.address(side.gaps))
    out.iat_total = side.gaps.total
    out.pushes, out.urgents, out.resets = side.pushes, side.urgents, side.resets
    out.header_bytes = side.header_bytes
    out.packet_rate = ratio(lengths.count, (record.last - record.start) / 1e6)
    out.segment_size = ratio(lengths.total, lengths.count)
    out.bulk_bytes = ratio(side.bulk_bytes, side.bulks)
    out.bulk_packets = ratio(side.bulk_packets, side.bulks)
    out.bulk_rate = ratio(side.bulk_bytes, side.bulk_time / 1e6)
    out.subflow_packets = ratio(lengths.count, record.detail.pauses)
    out.subflow_bytes = ratio(lengths.total, record.detail.pauses)
    out.window = side.window
    out.data_packets = side.data_packets
    out.least_header = side.least_header
    out.repeats = side.repeats


def write_counters(record: cython.pointer[Record], out: cython.pointer[Columns]) -> cython.void:
    """Write the catalogue's CHEAP measurements."""
    out.duration = record.last - record.start
    out.fwd.packets, out.bwd.packets = record.packets[0], record.packets[1]
    out.fwd.bytes, out.bwd.bytes = record.bytes[0], record.bytes[1]
    out.length.mean = (out.fwd.bytes + out.bwd.bytes) / (out.fwd.packets + out.bwd.packets)


def write_detail(record: cython.pointer[Record], out: cython.pointer[Columns]) -> cython.void:
    """Write the rest of the catalogue's MEASUREMENTS."""
    detail: cython.pointer[Detail] = record.detail
    forward: cython.pointer[Side] = detail.sides
    backward: cython.pointer[Side] = detail.sides + 1
    both: Spread = pooled(cython.address(forward.lengths), cython.address(backward.lengths))
    seconds: cython.double = (record.last - record.start) / 1e6
    write_side(record, forward, cython.address(out.fwd))
    write_side(record, backward, cython.address(out.bwd))
    out.byte_rate = both.total / seconds if seconds else -1
    out.packet_rate = both.count / seconds if seconds else -1
    out.iat = summarise(cython.address(detail.gaps))
    out.length.min, out.length.max = both.least, both.most
    out.length_variance = variance(cython.address(both))
    out.length.std = sqrt(out.length_variance)
    bits: cython.p_uint = detail.flags  # from the lowest bit of TCP's flag byte
    out.fin, out.syn, out.rst, out.psh = bits[0], bits[1], bits[2], bits[3]
    out.ack, out.urg, out.ece, out.cwr = bits[4], bits[5], bits[6], bits[7]
    out.down_up_ratio = ratio(backward.lengths.count, forward.lengths.count)
    out.packet_size = ratio(both.total, both.count)
    out.active = summarise(cython.address(detail.active))
    out.idle = summarise(cython.address(detail.idle))
    icmp: cython.bint = record.proto in (ICMP, ICMP6)
    out.icmp_code = record.icmp_code if icmp else -1
    out.icmp_type = record.icmp_type if icmp else -1
    out.repeats = forward.repeats + backward.repeats
    out.connection_time = record.last - record.connection_start if record.proto in (TCP, UDP) else 0
