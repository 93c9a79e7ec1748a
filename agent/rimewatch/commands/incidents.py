"""List the daemon's past and open incidents. With an ID, give all that is known of one."""

import argparse
import functools
import gc
import json
import os
import re
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from rimewatch import times
from rimewatch.daemon import offline, places
from rimewatch.eve import Event
from rimewatch.output.readable import SEVERITY_NAMES
from rimewatch.store import queries
from rimewatch.store.queries import Filter, Incident
from rimewatch.text import columns, counted, local_time, say, size, span

HEADINGS = ("ID", "Start", "Lasted", "State", "Severity", "Family", "Source", "Target")

_span = functools.lru_cache(maxsize=4096)(span)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("id", nargs="?", metavar="ID", help="an incident's ID, or the start of it")
    add("--since", type=times.since, metavar="TIME", help="list only those since 2d ago, yesterday 14:00 or a date")
    add("--unhandled", action="store_true", help="leave out those that are handled or muted")
    add("--json", action="store_true", help="print the latest alert of each as an EVE line")
    places.add_option(parser)


def run(args: argparse.Namespace) -> None:
    where = places.find(args.state)
    evidence = where.logs / "evidence"
    which = (queries.UNHANDLED if args.unhandled else Filter())._replace(since=args.since and int(args.since * 1e6))
    with offline.reading(where) as db:
        db.execute(f"PRAGMA mmap_size = {1 << 28}")  # a long list visits most of the file's pages, in no order
        one = None if args.id is None else queries.incident(db, args.id)
        if args.json:
            kept = set(os.listdir(evidence)) if os.access(evidence, os.R_OK) else set()
            lines = queries.alert_lines(db, Filter(id=one.id) if one else which)
            sys.stdout.writelines(f"{_with_evidence(line, evidence, kept) if kept else line}\n" for line in lines)
        elif one:
            say(_details(db, one, evidence, args.state))
        else:
            gc.disable()  # rows make no garbage, and looking for it would be a fifth of a long list's time
            try:
                print("\n".join(_table(queries.incidents(db, which))))
            finally:
                gc.enable()


def _with_evidence(line: str, evidence: Path, kept: set[str]) -> str:
    name = line.partition('"evidence":"')[2].partition('"')[0]
    return queries.with_details(line, f'"evidence_path":{json.dumps(f"{evidence}/{name}")}') if name in kept else line


def _table(incidents: Sequence[Incident]) -> Iterator[str]:
    if not incidents:
        yield "No incidents."
        return
    yield from columns([HEADINGS, *map(_cells, incidents)])
    yield ""
    still_open = sum(each.state == "open" for each in incidents)
    yield f"{counted(len(incidents), 'incident')}, {still_open:,} open. `rimewatch incidents ID` tells more."


def _cells(each: Incident) -> tuple[str, ...]:
    _, start, end, _, severity, family, source, target = each[:8]
    times = local_time(start // 1_000_000), _span((end - start + 500_000) // 1_000_000)
    return each.short_id, *times, _state(each), SEVERITY_NAMES[severity], family, source, target


def _state(incident: Incident) -> str:
    return incident.state + (", handled" if incident.handled else ", muted" if incident.muted else "")


def _details(db: sqlite3.Connection, incident: Incident, evidence: Path, state: Path | None) -> Iterator[str]:
    from rimewatch.views.alert import Alert  # these load the detectors, which a list does without
    from rimewatch.views.wording import facts

    ours = (alert := queries.alert(db, incident.id))["rimewatch"]
    yield incident.headline
    yield f"{incident.family}: {incident.source} -> {incident.target}".removesuffix(" -> ")
    yield f"Incident {incident.id}, {_state(incident)}" + (f" by the rule: {incident.muted}" if incident.muted else "")
    yield ", ".join(facts(Alert.of(alert), name_sensor=True))
    yield from ("", "Why", *(f"  - {reason['text']}" for reason in ours.get("reasons", ())))
    if commands := ours.get("commands"):
        yield from ("", "Commands", *map(_command, commands))
    steps = [_for_state(step, state) for step in ours["advice"]] if state else ours["advice"]
    yield from ("", "What to do", *(f"  {number}. {step}" for number, step in enumerate(steps, 1)))
    if decisions := queries.decisions(db, incident=incident.id):
        yield from ("", "Decisions")
    for each in reversed(decisions):
        yield f"  {each.id}. {local_time(each.stamp / 1e6)}, {each.by}: {each.summary}" + f" ({each.note})" * bool(
            each.note
        )
    yield from ("", "Evidence")
    if os.path.isfile(path := evidence / Path(ours.get("evidence", "")).name):
        yield f"  {path} ({size(path.stat().st_size)}), for Wireshark"
    elif incident.state == "summary":
        yield "  A summary has none. Those of its incidents are in the log folder's `evidence`, named by their start."
    else:
        yield f"  {ours['evidence']} has been deleted" if "evidence" in ours else "  None was kept"
    yield f"  Filter: {ours['filter']}"


def _for_state(step: str, state: Path) -> str:
    """Advice is worded for the installed sensor, which its commands would change in place of this state."""
    from rimewatch.commands.deciding import pasteable

    return re.sub("`sudo rimewatch ([^`]+)`", lambda command: f"`{pasteable(command[1], state)}`", step)


def _command(command: Event) -> str:
    more = [command.get("outcome"), command.get("times", 1) > 1 and f"{command['times']:,} times"]
    return f"  {local_time(datetime.fromisoformat(command['at']).timestamp())}  " + ", ".join(
        filter(None, [command["action"], *more])
    )
