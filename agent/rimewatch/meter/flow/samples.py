# cython: language_level=3, cdivision=True, wraparound=False
# mypy: disable-error-code="attr-defined, has-type"
"""Collect looks at flows as a batch of `SAMPLE` rows and feature values."""

from collections.abc import Sequence

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t
from cython.cimports.rimewatch.meter.core.table import Key
from cython.cimports.rimewatch.meter.flow.cic_stats import RECORD_COLUMNS, write_counters, write_detail
from cython.cimports.rimewatch.meter.flow.connection import CONNECTION_COLUMNS, USEFUL_COLUMN, write_connection
from cython.cimports.rimewatch.meter.flow.context import CONTEXT_COLUMNS, SOURCES_COLUMN, TARGETS_COLUMN, write_context
from cython.cimports.rimewatch.meter.flow.flows import Flow
from cython.cimports.rimewatch.meter.layout import Sample

from rimewatch.meter.flow.catalogue import CHEAP, FEATURES, MEASUREMENTS
from rimewatch.meter.layout import SAMPLE, Rows

PROBE_PACKETS = cython.declare(cython.uint, 16)
RECORD_AT = cython.declare(cython.int, 3)
CONNECTION_AT = cython.declare(cython.int, RECORD_AT + RECORD_COLUMNS)
CONTEXT_AT = cython.declare(cython.int, CONNECTION_AT + CONNECTION_COLUMNS)

assert len(FEATURES) == CONTEXT_AT + CONTEXT_COLUMNS <= 160
assert SAMPLE.itemsize == cython.sizeof(Sample)


class SampleWriter:
    def __init__(self, features: Sequence[str], capacity: int, names_neighbours: bool = False) -> None:
        """With `names_neighbours`, a neighbour solicitation's destination is the host sought, not a group."""
        self.names_neighbours = names_neighbours
        columns = [list(FEATURES).index(name) for name in features]
        self.columns = np.array(columns, np.intp)
        self.wants_detail = not (set(features) - CHEAP).isdisjoint([feature.name for feature in MEASUREMENTS])
        self.wants_context = max(columns, default=0) >= CONNECTION_AT
        self.capacity = capacity
        self.row_array = np.zeros(capacity, SAMPLE)
        self.values = self.value_array = np.zeros((capacity, len(columns)))
        view: cython.uchar[::1] = self.row_array.view(np.uint8)
        self.rows = cython.cast(cython.pointer[Sample], cython.address(view[0]))

    def take(self) -> tuple[Rows, Rows]:
        """Empty the batch. The arrays are overwritten by the next one."""
        count, self.count = self.count, 0
        return self.row_array[:count], self.value_array[:count]

    def is_full(self) -> cython.bint:
        return self.count + 4 > self.capacity  # one packet or timer ends at most two records

    def write(
        self, flow: cython.pointer[Flow], now: int64_t, stamp: int64_t, weight: int64_t, first: cython.bint
    ) -> cython.void:
        if self.wants_detail and not flow.record.detail:  # it began under a model that needed none
            return
        key: cython.pointer[Key] = cython.address(flow.slot.key)
        identity = cython.address(flow.connection.identity)
        row: cython.pointer[Sample] = self.rows + self.count
        row.stamp, row.time, row.start = stamp, now, flow.stamp
        if identity.actor:
            row.src_hi, row.src_lo, row.dst_hi, row.dst_lo = key.b_hi, key.b_lo, key.a_hi, key.a_lo
            row.src_port, row.dst_port = key.ports & 0xFFFF, key.ports >> 16
        else:
            row.src_hi, row.src_lo, row.dst_hi, row.dst_lo = key.a_hi, key.a_lo, key.b_hi, key.b_lo
            row.src_port, row.dst_port = key.ports >> 16, key.ports & 0xFFFF
        if self.names_neighbours and identity.seeks_neighbour:
            row.dst_hi, row.dst_lo = flow.connection.links.key.b_hi, flow.connection.links.key.b_lo
        row.src_mac, row.dst_mac, row.flow = identity.src_mac, identity.dst_mac, identity.serial
        row.reversed = identity.actor != flow.forward
        row.src_bytes, row.dst_bytes = flow.record.bytes[row.reversed], flow.record.bytes[1 - row.reversed]
        row.src_packets, row.dst_packets = flow.record.packets[row.reversed], flow.record.packets[1 - row.reversed]
        row.segment, row.proto, row.weight, row.first = key.segment, key.proto, weight, first
        row.icmp_type, row.icmp_code = flow.record.icmp_type, flow.record.icmp_code
        row.opening, row.talked = flow.connection.progress.opening, flow.connection.progress.talked

        every = cython.declare(cython.double[160])
        every[row.reversed], every[1 - row.reversed], every[2] = row.src_port, row.dst_port, row.proto
        write_counters(cython.address(flow.record), every + RECORD_AT)
        if self.wants_detail:
            write_detail(cython.address(flow.record), every + RECORD_AT)
        if self.wants_context:
            probe: cython.bint = flow.connection.links.probes and not row.talked and row.src_packets <= PROBE_PACKETS
            write_connection(cython.address(flow.connection), probe, every + CONNECTION_AT)
            useful: cython.bint = every[CONNECTION_AT + USEFUL_COLUMN] > 0
            write_context(cython.address(flow.connection.links), now, probe, useful, every + CONTEXT_AT)
            row.sources = cython.cast(cython.ushort, min(every[CONTEXT_AT + SOURCES_COLUMN], 0xFFFF))
            row.targets = cython.cast(cython.ushort, min(every[CONTEXT_AT + TARGETS_COLUMN], 0xFFFF))
        i: cython.Py_ssize_t
        for i in range(self.columns.shape[0]):
            self.values[self.count, i] = every[self.columns[i]]
        self.count += 1
