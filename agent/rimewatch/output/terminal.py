"""Displays on standard output. Unlike sinks they get every alert at once, and show no other events."""

from datetime import datetime, timedelta
from typing import Protocol, TextIO

from rimewatch.eve import Event, moment_of, to_json
from rimewatch.output import readable
from rimewatch.text import columns, counted, local_time, printable


class Display(Protocol):
    def send(self, event: Event) -> None: ...

    def close(self) -> None: ...


class _Lines:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def send(self, event: Event) -> None:
        if event["event_type"] == "alert":
            self._stream.write(self._line(event) + "\n")
            self._stream.flush()

    def close(self) -> None:
        self._stream.flush()

    def _line(self, alert: Event) -> str:
        raise NotImplementedError


class JsonLines(_Lines):
    """Each alert as one EVE line, at once."""

    def _line(self, alert: Event) -> str:
        return to_json(alert)


class LiveLines(_Lines):
    """Each alert as one readable line, at once, in local time."""

    def _line(self, alert: Event) -> str:
        return f"{local_time(moment_of(alert).timestamp())} {readable.line(alert)}"


class IncidentTable:
    """When closed, a table with one row for each incident and its reasons beneath."""

    HEADINGS = ("Start", "Lasted", "Severity", "Family", "Source", "Target", "Flows", "Score")

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._incidents: dict[str, tuple[datetime, list[str], list[str]]] = {}  # start, cells and notes

    def send(self, event: Event) -> None:
        if event["event_type"] == "alert":
            self._incidents[event["rimewatch"]["incident"]] = _edge(event, "start"), _cells(event), _notes(event)

    def close(self) -> None:
        rows = [row[1:] for row in sorted(self._incidents.values(), key=lambda row: row[0])]
        if rows:
            lines = columns([self.HEADINGS, *(cells for cells, _ in rows)])
            for line, notes in zip(lines, [[], *(notes for _, notes in rows)], strict=True):
                print(line, file=self._stream)
                self._stream.writelines(f"    {note}\n" for note in notes)
        total = f"\n{counted(len(rows), 'incident')}." if rows else "No incidents."
        print(total, file=self._stream, flush=True)


def _edge(alert: Event, name: str) -> datetime:
    return datetime.fromisoformat(alert["rimewatch"].get(name, alert["timestamp"]))


def _cells(alert: Event) -> list[str]:
    ours, start, end = alert["rimewatch"], _edge(alert, "start"), _edge(alert, "end")
    return [
        local_time(start.timestamp()),
        str(timedelta(seconds=max(round((end - start).total_seconds()), 0))),
        readable.SEVERITY_NAMES[alert["alert"]["severity"]],
        ours["family"],
        readable.source(alert),
        "-" if alert["proto"] == "0" else f"{readable.target(alert)} {alert['proto']}",  # news of one device
        f"{ours['flows']:,}",
        f"{ours['score']:.2f}",
    ]


def _notes(alert: Event) -> list[str]:
    title = ", ".join([alert["alert"]["signature"], *readable.whereabouts(alert)])
    return [printable(note) for note in (title, *(f"- {reason}" for reason in readable.reasons(alert)))]
