"""Gives each incident a capture of its own.

The packet path only keeps frames in the history. At each alert the history is searched for the packets nearest to the
incident's first and latest findings, and between alerts it is swept now and then for what has followed.
"""

import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rimewatch.capture.evidence import pcapng
from rimewatch.capture.evidence.history import History
from rimewatch.capture.evidence.selection import Selection
from rimewatch.capture.evidence.settings import EvidenceSettings
from rimewatch.capture.evidence.store import Store, file_name
from rimewatch.capture.evidence.writer import File, Writer
from rimewatch.daemon.evidence_filter import selection_of, stamp_of
from rimewatch.eve import Event
from rimewatch.meter.layout import NEVER, SECOND, Frames, Rows

# Shares of an incident's cap. What they leave is for its later alerts, and the last of it for a rise in severity.
BEFORE_OPENING = 1 / 4
FOLLOWING = 1 / 4
FOLLOWING_CONTEXT = 1 / 16
BEFORE_UPDATE = 1 / 16
FOR_RISES = 1 / 8
CONTEXT = 1 / 4  # of each look back
BRIEF = 1 / 8  # the cap of an incident whose family has spent half of its allowance

PORTION_BYTES, PORTION_FRAMES = 1 << 20, 4096
SWEEP_EVERY = 5 * SECOND
MOST_FOLLOWED = 32  # at once; further incidents get only what led up to each alert
SLACK = 256  # bytes of a cap that are left for the headers of link types
TROUBLE_S = 600  # for which a loss is reported
CLOSING_S = 10  # for which a stop waits for the disk


@dataclass
class Case:
    """One open incident's file."""

    file: File
    cap: int
    severity: int
    selection: Selection
    links: list[int] = field(default_factory=list)  # the file's interfaces
    written: int = 0  # the serial of the last frame in the file
    swept: int = 0  # and of the last that was looked at
    following: tuple[float, float] = (0, 0)  # bytes that offending frames, and context, may still take between alerts


class Evidence:
    def __init__(self, folder: Path, settings: EvidenceSettings, *, rotates: bool, live: bool) -> None:
        self._store = Store(folder, settings.max_mb << 20, rotates=rotates)
        self._writer = Writer(self._store, background=rotates and live)
        self._history = History(settings.payloads)
        self._cases: dict[str, Case] = {}
        self._followed: dict[str, Case] = {}
        self._alerts: list[Event] = []  # whose packets may still be in the batch
        self._marks = [(0, 0), (0, 0)]  # where the rings stood at the last sweep
        self._swept_at = self._files = self._lost = 0
        self._error: str | None = None
        self._failed_at = 0.0
        self.configure(settings)

    def configure(self, settings: EvidenceSettings) -> None:
        self._cap, self._store.max_bytes = settings.incident_kb << 10, settings.max_mb << 20
        if settings.payloads != self._history.payloads:
            self._history, self._marks = History(settings.payloads), [(0, 0), (0, 0)]
            for case in self._cases.values():
                case.written = case.swept = 0

    def note(self, alert: Event) -> None:
        """Name the evidence in an alert. Its packets are written by the next `keep` or `advance`."""
        ours = alert["rimewatch"]
        if ours["state"] == "open":
            self._open(alert)
        if case := self._cases.get(ours["incident"]):
            ours["evidence"] = case.file.name
            self._alerts.append(alert)

    @staticmethod
    def portions(frames: Frames) -> list[Frames]:
        """A batch in parts that the rings can hold until they are next swept."""
        ends = np.maximum(frames.index["captured"], PORTION_BYTES // PORTION_FRAMES).cumsum()
        cuts = np.flatnonzero(np.diff(ends // PORTION_BYTES)) + 1
        return [Frames(frames.data, index) for index in np.split(frames.index, cuts)]

    def keep(self, frames: Frames, packets: Rows) -> None:
        if len(packets):
            self._history.keep(frames, packets)
        if self._alerts or self._followed:
            self.advance(int(packets["stamp"][-1]) if len(packets) else self._swept_at)

    def advance(self, stamp: int) -> None:
        if not (self._alerts or self._followed):
            return
        while self._alerts:
            self._take(self._alerts.pop(0))
        rings = self._history.spared, self._history.bulk
        churned = any(ring.churned(*mark) for ring, mark in zip(rings, self._marks, strict=True))
        if self._followed and (churned or abs(stamp - self._swept_at) >= SWEEP_EVERY):
            fresh = self._entries(fresh=True)
            for incident, case in list(self._followed.items()):
                self._follow(incident, case, fresh, NEVER)
            self._marks, self._swept_at = [(ring.count, ring.passed) for ring in rings], stamp

    def flush(self) -> None:
        """Wait for the disk. That is for a stop, and never for the capture loop."""
        self._writer.wait(CLOSING_S)

    def counters(self) -> dict[str, int]:
        """`lost` counts the incidents that got no file, or not all that was due."""
        self._lose(*self._writer.errors())
        return {"files": self._files, "lost": self._lost, "bytes": self._store.used}

    def trouble(self) -> str | None:
        self._lose(*self._writer.errors())
        return self._error if time.monotonic() - self._failed_at < TROUBLE_S else None

    def _open(self, alert: Event) -> None:
        ours = alert["rimewatch"]
        family = ours["family"] + "_muted" * ours.get("muted", False)  # so that they have an allowance of their own
        name = file_name(ours["start"], family, ours["incident"])
        allowance = self._store.allowance(name)
        cap = int(self._cap * (1 if allowance > self._store.max_bytes / 2 else BRIEF))
        header = pcapng.section(f"{alert['alert']['signature']}, incident {ours['incident']}")
        case = Case(File(name, family), cap - SLACK, alert["alert"]["severity"], selection_of(alert))
        if self._write(case, header):
            self._cases[ours["incident"]] = case
            self._files += 1

    def _take(self, alert: Event) -> None:
        ours, severity = alert["rimewatch"], alert["alert"]["severity"]
        case, until = self._cases[ours["incident"]], stamp_of(alert["timestamp"])
        if ours["incident"] in self._followed:
            self._follow(ours["incident"], case, self._entries(fresh=True), until)
        share, limit = BEFORE_UPDATE, case.cap * (1 - FOR_RISES)
        if ours["state"] == "open" or severity < case.severity:
            share, limit = BEFORE_OPENING, case.cap
        case.selection, case.severity = selection_of(alert), severity
        if (room := min(case.cap * share, limit - case.file.size)) > pcapng.PACKET_OVERHEAD:
            self._look_back(case, self._entries(fresh=False), room, alert, until)
        if ours["state"] == "open" and len(self._followed) < MOST_FOLLOWED // (2 if ours.get("muted") else 1):
            case.following = case.cap * FOLLOWING, case.cap * FOLLOWING_CONTEXT
            self._followed[ours["incident"]] = case
        elif ours["state"] == "close":
            del self._cases[ours["incident"]]
            self._followed.pop(ours["incident"], None)

    def _entries(self, *, fresh: bool) -> list[Rows]:
        rings = self._history.spared, self._history.bulk
        return [
            piece for ring, (count, _) in zip(rings, self._marks, strict=True) for piece in ring.since(count * fresh)
        ]

    def _find(self, case: Case, entries: list[Rows], after: int, until: int) -> Rows:
        if len(rows := case.selection.find(entries, after, until)):
            case.swept = max(case.swept, int(rows["serial"][-1]))
        return rows

    def _look_back(self, case: Case, entries: list[Rows], room: float, alert: Event, until: int) -> None:
        if not len(rows := self._find(case, entries, case.written, until)):
            return
        start, end = (stamp_of(alert["rimewatch"][edge]) for edge in ("start", "end"))
        chosen, offending, sizes = np.zeros(len(rows), bool), rows["offends"] == 1, _bytes(rows)
        # What was spared goes first where there is too much: in a busy conversation it shows the whole stretch of time.
        latest = np.argsort(abs(rows["stamp"] - end), kind="stable")
        earliest = np.lexsort((abs(rows["stamp"] - start), rows["in_bulk"]))
        for order, among, share in (
            (latest, offending, 1 / 2),
            (earliest, offending, 1 - CONTEXT),
            (latest, ~offending, 1),
        ):
            left = room * share - sizes[chosen].sum()
            chosen[_fitting(sizes, order[(among & ~chosen)[order]], min(left, room / 2))] = True
        self._append(case, rows.compress(chosen))

    def _follow(self, incident: str, case: Case, entries: list[Rows], until: int) -> None:
        if not len(rows := self._find(case, entries, case.swept, until)):
            return
        chosen, sizes, left = np.zeros(len(rows), bool), _bytes(rows), []
        room = case.cap * (1 - FOR_RISES) - case.file.size
        for offends, allowed in zip((1, 0), case.following, strict=True):
            (among,) = (rows["offends"] == offends).nonzero()
            chosen[places := _fitting(sizes, among, min(allowed, room))] = True
            spent = int(sizes[places].sum())
            room -= spent
            left.append(allowed - spent if len(places) == len(among) else 0)
        case.following = left[0], left[1]
        self._append(case, rows.compress(chosen))
        if not left[0]:
            del self._followed[incident]

    def _append(self, case: Case, rows: Rows) -> None:
        blocks, links, rings = [], list(case.links), (self._history.spared, self._history.bulk)
        columns = (rows[name].tolist() for name in ("stamp", "at", "kept", "length", "link", "vlan", "in_bulk"))
        for stamp, at, kept, length, link, vlan, in_bulk in zip(*columns, strict=True):
            frame = rings[in_bulk].frame(at, kept)
            if vlan and link == pcapng.LINK_ETHERNET:
                frame, length = pcapng.with_tag(frame, vlan), length + 4
            if link not in links:
                links.append(link)
                blocks.append(pcapng.interface(link))
            blocks.append(pcapng.packet(links.index(link), stamp, frame, length))
        if blocks and self._write(case, b"".join(blocks)):
            case.links, case.written = links, int(rows["serial"][-1])

    def _write(self, case: Case, data: bytes) -> bool:
        try:
            self._writer.append(case.file, data)
        except OSError as error:
            self._lose(error)
        else:
            if not case.file.has_failed:
                return True
        case.cap = 0
        return False

    def _lose(self, *errors: OSError) -> None:
        for error in errors:
            self._lost, self._failed_at = self._lost + 1, time.monotonic()
            self._error = f"{self._store.folder}: evidence is being lost: {error.strerror}"


def _bytes(rows: Rows) -> Rows:
    return rows["kept"].astype(np.int64) + pcapng.PACKET_OVERHEAD


def _fitting(sizes: Rows, places: Rows, room: float) -> Rows:
    """As many of the first places as fit."""
    return places[sizes[places].cumsum() <= room]
