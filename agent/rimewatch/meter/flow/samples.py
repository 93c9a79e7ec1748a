# cython: language_level=3, cdivision=True, wraparound=False
# mypy: disable-error-code="attr-defined, has-type"
"""Collect looks at flows as a batch of `SAMPLE` rows and feature values."""

from collections.abc import Sequence
from functools import reduce
from operator import getitem
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.meter.app.logins.accounts import RETRYING, Accounts
from cython.cimports.rimewatch.meter.core.table import Key
from cython.cimports.rimewatch.meter.flow.cic_stats import write_counters, write_detail
from cython.cimports.rimewatch.meter.flow.covert import Covert
from cython.cimports.rimewatch.meter.flow.features import write_context, write_logins
from cython.cimports.rimewatch.meter.flow.flows import Flow
from cython.cimports.rimewatch.meter.flow.original import Original, write_original
from cython.cimports.rimewatch.meter.flow.values import Values
from cython.cimports.rimewatch.meter.layout import Sample

from rimewatch.meter.flow.catalogue import CHEAP, CONTEXT, COUNTINGS, FEATURES, MEASUREMENTS
from rimewatch.meter.layout import SAMPLE, Rows

PROBE_PACKETS = cython.declare(cython.uint, 16)

assert SAMPLE.itemsize == cython.sizeof(Sample)


def _places() -> dict[str, int]:
    """Where each feature stands among the doubles of `Values`: number them, and read the struct back by name."""
    numbered = cython.declare(Values)
    count: cython.int = cython.sizeof(Values) // cython.sizeof(cython.double)
    i: cython.int
    for i in range(count):
        cython.cast(cython.p_double, cython.address(numbered))[i] = i
    fields: Any = cython.cast(object, numbered)
    places = {name: int(reduce(getitem, (it.field or name).split("."), fields)) for name, it in FEATURES.items()}
    assert sorted(places.values()) == list(range(count)), "each field of Values needs one entry in the catalogue"
    return places | {
        f"{counting}:{it.name}": count * number + places[it.name]
        for number, counting in enumerate(COUNTINGS, 1)
        for it in MEASUREMENTS
    }


PLACES = _places()


class SampleWriter:
    def __init__(
        self, features: Sequence[str], capacity: int, accounts: Accounts, covert: Covert, names_neighbours: bool = False
    ) -> None:
        """With `names_neighbours`, a neighbour solicitation's destination is the host sought, not a group."""
        self.accounts, self.covert, self.names_neighbours = accounts, covert, names_neighbours
        columns = [PLACES[name] for name in features]
        self.columns = np.array(columns, np.intp)
        self.wants_detail = not (set(features) - CHEAP).isdisjoint([feature.name for feature in MEASUREMENTS])
        self.wants_original = any(name not in FEATURES for name in features)
        self.wants_detail |= self.wants_original
        self.wants_context = not set(features).isdisjoint([feature.name for feature in CONTEXT])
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
        row.verified = self.accounts.is_verified(
            cython.address(flow.connection.session), flow.connection.links.key, now
        )

        if self.names_neighbours and self.covert.contacts.tells:  # these are the snapshots
            self.covert.contacts.look(row)

        countings = cython.declare(Values[3])  # the meter's own, and then each of COUNTINGS
        values: cython.pointer[Values] = countings
        if self.wants_original:
            original = cython.cast(cython.pointer[Original], flow.record.detail.original)
            write_original(original, False, cython.address(countings[1].cic))
            write_original(original, True, cython.address(countings[2].cic))
        memset(values, 0, cython.sizeof(Values))
        values.src_port = row.dst_port if row.reversed else row.src_port
        values.dst_port = row.src_port if row.reversed else row.dst_port
        values.protocol = row.proto
        write_counters(cython.address(flow.record), cython.address(values.cic))
        if self.wants_detail:
            write_detail(cython.address(flow.record), cython.address(values.cic))
        if self.wants_context:
            probe: cython.bint = flow.connection.links.probes and not row.talked and row.src_packets <= PROBE_PACKETS
            write_context(cython.address(flow.connection), now, probe, values)
            session = cython.address(flow.connection.session)
            if session.tries if session.logs_in == RETRYING else session.logs_in:
                write_logins(self.accounts, flow.connection.links.key, now, values)
            self.covert.write(cython.address(flow.connection), now, values)
            row.sources = cython.cast(cython.ushort, min(values.dst_sources_5s, 0xFFFF))
            row.targets = cython.cast(cython.ushort, min(values.sweep_dead_hosts_1h, 0xFFFF))
        every = cython.cast(cython.p_double, values)
        i: cython.Py_ssize_t
        for i in range(self.columns.shape[0]):
            self.values[self.count, i] = every[self.columns[i]]
        self.count += 1
