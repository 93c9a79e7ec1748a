"""List the daemon's past and open incidents. With an ID, give all that is known of one."""

import argparse
import math
import time
from collections.abc import Iterator, Sequence

from rimewatch.daemon import lookup
from rimewatch.daemon.lookup import Record
from rimewatch.daemon.places import INCIDENTS_SOCKET_NAME, daemons_logs, runtime_beside
from rimewatch.eve import to_json
from rimewatch.output.readable import SEVERITY_NAMES
from rimewatch.text import columns, counted, local_time, say, size, span
from rimewatch.times import duration
from rimewatch.views import advice, wording

HEADINGS = ("ID", "Start", "Lasted", "State", "Severity", "Family", "Source", "Target")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("id", nargs="?", metavar="ID", help="an incident's ID, or the start of it")
    add("--since", type=duration, metavar="TIME", help="list only those of the last TIME, such as 2d or 90m")
    add("--json", action="store_true", help="print the latest alert of each as an EVE line")


def run(args: argparse.Namespace) -> None:
    logs = daemons_logs()
    socket = runtime_beside(logs) / INCIDENTS_SOCKET_NAME
    if args.id is not None:
        record = lookup.incident(logs, socket, args.id)
        return print(_json(record)) if args.json else say(_details(record))
    records, notes = lookup.incidents(logs, socket, since=time.time() - (args.since or math.inf))
    return say(map(_json, records) if args.json else [*_table(records), *notes])


def _json(record: Record) -> str:
    alert = record.alert
    known = {
        "status": record.state,
        "advice": advice.steps(alert),
        "filter": advice.wireshark_filter(alert),
        **({"evidence_path": str(record.evidence)} if record.evidence else {}),
    }
    return to_json(alert.event | {"rimewatch": alert.event["rimewatch"] | known})


def _table(records: Sequence[Record]) -> Iterator[str]:
    if not records:
        yield "No incidents."
        return
    yield from columns([HEADINGS, *map(_cells, records)])
    yield ""
    still_open = sum(record.state == "open" for record in records)
    yield f"{counted(len(records), 'incident')}, {still_open:,} open. `rimewatch incidents ID` tells more."


def _cells(record: Record) -> list[str]:
    alert = record.alert
    return [
        record.short_id,
        local_time(alert.start),
        span(alert.end - alert.start),
        record.state,
        SEVERITY_NAMES[alert.alert.severity],
        alert.rimewatch.family,
        wording.source(alert),
        wording.target(alert),
    ]


def _details(record: Record) -> Iterator[str]:
    alert = record.alert
    yield f"{alert.rimewatch.family}: {wording.source(alert)} -> {wording.target(alert)}".removesuffix(" -> ")
    yield f"Incident {alert.rimewatch.incident}, {record.state}"
    yield ", ".join(wording.facts(alert, name_sensor=True))
    yield from ("", "Why", *(f"  - {reason.text}" for reason in alert.rimewatch.reasons))
    yield from ("", "What to do", *(f"  {number}. {step}" for number, step in enumerate(advice.steps(alert), 1)))
    yield from ("", "Evidence")
    if record.evidence:
        yield f"  {record.evidence} ({size(record.evidence.stat().st_size)}), for Wireshark"
    elif record.state == "summary":
        yield "  A summary has none. Those of its incidents are in the log folder's `evidence`, named by their start."
    else:
        yield f"  {alert.rimewatch.evidence} has been deleted" if alert.rimewatch.evidence else "  None was kept"
    yield f"  Filter: {advice.wireshark_filter(alert)}"
