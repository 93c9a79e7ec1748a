"""Packets in, steps out: the Python face of the flow table."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from rimewatch.meter.app.indicators.lists import Indicators
from rimewatch.meter.core.inside import Inside
from rimewatch.meter.flow.beacons import Beat
from rimewatch.meter.flow.catalogue import CONTEXT, METER_SETTINGS
from rimewatch.meter.flow.check_ins import CheckingIn
from rimewatch.meter.flow.flows import FlowTable
from rimewatch.meter.flow.samples import SampleWriter
from rimewatch.meter.flow.traffic import Counted, Traffic
from rimewatch.meter.layout import PACKET, SAMPLE, SECOND, Rows, Samples, Step

BATCH = 2048
LIFETIME_S = int(METER_SETTINGS["flow_timeout_s"])
LIVE_PAUSE = 10 * SECOND  # live capture moves the clock four times a second, and a reload takes less than this
NO_PACKETS = np.zeros(0, PACKET)


def _needs_context(features: Sequence[str], snapshots: bool) -> bool:
    return snapshots or any(feature.name in features for feature in CONTEXT)


class Meter:
    """Turns packets into snapshots of open flows, finished records, or both. `memory_mb` caps its tables."""

    def __init__(
        self,
        features: Sequence[str],
        *,
        snapshots: bool,
        finished: bool,
        memory_mb: float,
        inside: Inside | None = None,
        indicators: Indicators | None = None,
    ) -> None:
        inside, self._memory_mb = inside or Inside(), memory_mb
        self._table = FlowTable(memory_mb * 2**20, _needs_context(features, snapshots), inside)
        for parser in self._table.parsers.parsers:
            if hasattr(parser, "inside"):  # declared `public` by a parser that asks
                parser.inside = inside
            if indicators and hasattr(parser, "indicators"):
                parser.indicators = indicators
        self.select(features, snapshots=snapshots, finished=finished)

    def select(self, features: Sequence[str], *, snapshots: bool, finished: bool, settled: Sequence[str] = ()) -> None:
        """Change what later steps hold. Flows and context stay. Settled records have features of their own."""
        if _needs_context(features, snapshots) and not self._table.watches:
            raise ValueError("this meter was started without context")
        self._nothing = Samples(np.zeros(0, SAMPLE), np.zeros((0, len(features))))
        counts = self._table.parsers.accounts, self._table.covert
        self._table.snapshots = SampleWriter(features, BATCH, *counts, names_neighbours=True) if snapshots else None
        self._table.finished = SampleWriter(features, BATCH, *counts) if finished else None
        self._table.settled = SampleWriter(settled, BATCH, *counts) if settled else None

    def subscribe(self, kinds: Collection[type]) -> None:
        """Name the kinds of `AppEvent` that later steps hold."""
        self._table.parsers.subscribe(kinds)
        self._table.covert.contacts.tells = Beat in kinds
        self._table.covert.check_ins.wanted = CheckingIn in kinds

    def mark_harmless(self) -> None:
        """From now on, have the parsers say in each packet's `harmless` how much of it evidence may keep."""
        self._table.parsers.marks_harmless = True

    def count_traffic(self, wanted: bool) -> None:
        """Whether to add flows up into links, which somebody must then take."""
        if not wanted:
            self.take_traffic()
            self._table.traffic = None
        elif self._table.traffic is None:
            self._table.traffic = Traffic(0.04 * self._memory_mb * 2**20, self._table.parsers)

    def count_repeats(self, packets: Rows) -> None:
        if self._table.traffic:
            self._table.traffic.add_repeats(packets)

    def take_traffic(self) -> list[Counted]:
        self._table.book_all()
        return self._table.traffic.take() if self._table.traffic else []

    @property
    def traffic_waiting(self) -> int:
        return len(self._table.traffic.counted) if self._table.traffic else 0

    @property
    def traffic_folded(self) -> int:
        return self._table.traffic.folded if self._table.traffic else 0

    def expect_live_clock(self) -> None:
        """From now on a long pause between stamps is a step of the wall clock, in which no time has passed."""
        self._table.limit_pauses(LIVE_PAUSE)

    def feed(self, data: Any, packets: Rows) -> Iterator[Step]:
        while len(packets):
            taken = self._table.feed(data, packets)
            yield self._step(packets[:taken])
            packets = packets[taken:]

    def advance(self, stamp: int) -> Iterator[Step]:
        """Let time pass without packets."""
        while not self._table.run_until(self._table.clock(stamp)):
            yield self._step()
        yield self._step()

    def finish(self) -> Iterator[Step]:
        """Run the clock on, as on a quiet link, until every record has ended."""
        end = self._table.now + (LIFETIME_S + 1) * SECOND
        while not self._table.run_until(end):
            yield self._step()
        yield self._step(last=True)

    @property
    def evicted(self) -> int:
        return self._table.evicted

    def totals(self) -> dict[str, Any]:
        table = self._table
        return {
            "flows": table.records,
            "flows_evicted": table.evicted,
            "samples_shed": table.shed,
        }

    def counters(self) -> dict[str, Any]:
        table, context = self._table, self._table.context
        tables = {"flows": table.flows, "stubs": table.stubs, "logins": table.parsers.accounts.accounts} | {
            name: getattr(context, name)
            for name in ("sources", "destinations", "pairs", "sweeps", "channels", "askers", "visitors")
        }
        tables |= table.covert.tables()
        return self.totals() | {
            "parsers": table.parsers.counters()
            | {"beats_shed": table.covert.contacts.shed, "check_ins_shed": table.covert.check_ins.repeats.shed},
            "tables": {name: {"used": part.used, "capacity": part.capacity} for name, part in tables.items()},
        }

    def _step(self, packets: Rows = NO_PACKETS, last: bool = False) -> Step:
        table = self._table
        writers = table.snapshots, table.finished, table.settled
        snapshots, finished, settled = (Samples(*writer.take()) if writer else self._nothing for writer in writers)
        events, stamp = table.parsers.take(), table.now - table.offset
        questions = table.context.answered, table.covert.lookups.busiest_domain
        return Step(table.now, stamp, packets, snapshots, finished, settled, events, last, *questions)
