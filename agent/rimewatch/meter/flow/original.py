# cython: language_level=3, cdivision=True
"""A flow as the original CICFlowMeter of 2018 measured it, faults included, for models of the CIC datasets.

It is kept beside the meter's own record, and only while such a model runs.
docs/training/datasets.md lists the differences.
"""

import cython
from cython.cimports.libc.math import NAN, floor, sqrt
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.meter.core.protocol import ACK, FIN, PSH, RST, SYN, TCP, UDP, URG
from cython.cimports.rimewatch.meter.flow.cic_stats import (
    Columns,
    Detail,
    Record,
    SideColumns,
    Spread,
    add_packet,
    begin_record,
    note,
    pooled,
    write_counters,
    write_detail,
)
from cython.cimports.rimewatch.meter.flow.original import Original
from cython.cimports.rimewatch.meter.layout import Packet

SHORTEST_SEGMENT = cython.declare(cython.int, 26)  # an Ethernet frame's 60 bytes, less its own header and IPv4's
ECE = cython.declare(cython.int, 64)
CWR = cython.declare(cython.int, 128)


def add_to_original(
    row: cython.pointer[Original], packet: cython.pointer[Packet], at: int64_t, backward: cython.bint
) -> cython.void:
    """`row` must be zeros before a record's first packet."""
    if row.ended:
        return
    padded: cython.int = max(cython.cast(cython.int, packet.length), SHORTEST_SEGMENT - packet.header)
    if row.record.detail:
        row.ended = packet.flags & FIN
        row.later_data[0] += backward == row.flipped and packet.length > 0
        row.later_data[1] += backward == row.flipped and padded > 0
    else:
        row.flipped = backward and packet.flags & SYN != 0
        row.first_flags, row.first_length[0], row.first_length[1] = packet.flags, packet.length, padded
        begin_record(cython.address(row.record), cython.address(row.detail), packet, at, backward != row.flipped)
    backward = backward != row.flipped
    add_packet(cython.address(row.record), packet, at, backward)
    note(row.padded + backward, padded)
    if backward:
        row.last_window = packet.window


@cython.cfunc
@cython.exceptval(check=False)
def restate_side(side: cython.pointer[SideColumns], is_tcp: cython.bint) -> cython.void:
    side.subflow_packets, side.subflow_bytes = side.packets, side.bytes
    side.bulk_bytes = side.bulk_packets = side.bulk_rate = side.pushes = side.urgents = 0
    if not (is_tcp and side.packets):
        side.window = -1


def write_original(row: cython.pointer[Original], padded: cython.bint, out: cython.pointer[Columns]) -> cython.void:
    """The duration is NaN for a flow of which the tool wrote no row, or none that tells its protocol."""
    memset(out, 0, cython.sizeof(Columns))
    if not row or row.record.packets[0] + row.record.packets[1] < 2 or row.record.proto not in (TCP, UDP):
        out.duration = NAN
        return
    record: Record = row.record
    detail: Detail = row.detail
    record.detail = cython.address(detail)
    side: cython.int
    for side in range(2 if padded else 0):
        detail.sides[side].lengths = row.padded[side]
        record.bytes[side] = cython.cast(cython.ulonglong, row.padded[side].total)
    write_counters(cython.address(record), out)
    write_detail(cython.address(record), out)

    both: Spread = pooled(cython.address(detail.sides[0].lengths), cython.address(detail.sides[1].lengths))
    note(cython.address(both), row.first_length[padded])  # it was counted twice
    out.length.mean, out.packet_size = both.mean, both.total / (both.count - 1)
    out.length_variance = both.squares / (both.count - 1)
    out.length.std = sqrt(out.length_variance)
    out.down_up_ratio = floor(out.down_up_ratio)
    out.fwd.data_packets = row.later_data[padded]
    out.bwd.window = row.last_window
    restate_side(cython.address(out.fwd), record.proto == TCP)
    restate_side(cython.address(out.bwd), record.proto == TCP)

    # Only the first packet's flags were looked at, and they were written under each other's headings.
    flags: cython.int = row.first_flags if record.proto == TCP else 0
    out.fwd.pushes, out.fwd.urgents = flags & PSH != 0, flags & URG != 0
    out.fin, out.syn, out.rst, out.psh = flags & RST != 0, flags & PSH != 0, flags & ECE != 0, flags & SYN != 0
    out.ack, out.urg, out.cwr, out.ece = flags & ACK != 0, flags & FIN != 0, flags & URG != 0, flags & CWR != 0
