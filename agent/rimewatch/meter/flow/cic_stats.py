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
    Detail,
    Record,
    Side,
    Spread,
)
from cython.cimports.rimewatch.meter.layout import Packet

IDLE_GAP = cython.declare(int64_t, 5 * SECOND)
BULK_PACKETS = cython.declare(cython.uint, 4)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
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
def write_times(spread: cython.pointer[Spread], out: cython.p_double) -> cython.void:
    out[0], out[1], out[2], out[3] = spread.mean, sqrt(variance(spread)), spread.most, spread.least


@cython.cfunc
@cython.exceptval(check=False)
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
def write_side(record: cython.pointer[Record], way: cython.int, out: cython.p_double) -> cython.void:
    """Each backward column stands a fixed number of places after its forward twin."""
    side: cython.pointer[Side] = record.detail.sides + way
    lengths: cython.pointer[Spread] = cython.address(side.lengths)
    out[5 + 4 * way], out[6 + 4 * way] = lengths.most, lengths.least
    out[7 + 4 * way], out[8 + 4 * way] = lengths.mean, sqrt(variance(lengths))
    out[19 + 5 * way] = side.gaps.total
    write_times(cython.address(side.gaps), out + 20 + 5 * way)
    out[29 + way], out[31 + way], out[33 + way] = side.pushes, side.urgents, side.resets
    out[35 + way] = side.header_bytes
    out[37 + way] = ratio(lengths.count, (record.last - record.start) / 1e6)
    out[54 + way] = ratio(lengths.total, lengths.count)
    out[56 + 3 * way] = ratio(side.bulk_bytes, side.bulks)
    out[57 + 3 * way] = ratio(side.bulk_packets, side.bulks)
    out[58 + 3 * way] = ratio(side.bulk_bytes, side.bulk_time / 1e6)
    out[62 + 2 * way], out[63 + 2 * way] = (
        ratio(lengths.count, record.detail.pauses),
        ratio(lengths.total, record.detail.pauses),
    )
    out[66 + way] = side.window
    out[68 + way] = side.data_packets
    out[70 + way] = side.least_header
    out[82 + way] = side.repeats


def write_counters(record: cython.pointer[Record], out: cython.p_double) -> cython.void:
    """Write the catalogue's CHEAP measurements."""
    out[0] = record.last - record.start
    out[1], out[2], out[3], out[4] = record.packets[0], record.packets[1], record.bytes[0], record.bytes[1]
    out[41] = (out[3] + out[4]) / (out[1] + out[2])


def write_detail(record: cython.pointer[Record], out: cython.p_double) -> cython.void:
    """Write the rest of the catalogue's MEASUREMENTS."""
    detail: cython.pointer[Detail] = record.detail
    forward: cython.pointer[Side] = detail.sides
    backward: cython.pointer[Side] = detail.sides + 1
    both: Spread = pooled(cython.address(forward.lengths), cython.address(backward.lengths))
    seconds: cython.double = (record.last - record.start) / 1e6
    write_side(record, 0, out)
    write_side(record, 1, out)
    out[13] = both.total / seconds if seconds else -1
    out[14] = both.count / seconds if seconds else -1
    write_times(cython.address(detail.gaps), out + 15)
    out[39], out[40] = both.least, both.most
    out[43] = variance(cython.address(both))
    out[42] = sqrt(out[43])
    i: cython.int
    for i in range(6):
        out[44 + i] = detail.flags[i]
    out[50], out[51] = detail.flags[7], detail.flags[6]  # CWR comes before ECE
    out[52] = ratio(backward.lengths.count, forward.lengths.count)
    out[53] = ratio(both.total, both.count)
    write_times(cython.address(detail.active), out + 72)
    write_times(cython.address(detail.idle), out + 76)
    icmp: cython.bint = record.proto in (ICMP, ICMP6)
    out[80] = record.icmp_code if icmp else -1
    out[81] = record.icmp_type if icmp else -1
    out[84] = forward.repeats + backward.repeats
    out[85] = record.last - record.connection_start if record.proto in (TCP, UDP) else 0
