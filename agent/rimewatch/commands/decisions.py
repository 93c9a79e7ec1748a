"""List what has been decided, by whom, when and why."""

import argparse
import time
from collections.abc import Iterator

import msgspec

from rimewatch.daemon import offline, places
from rimewatch.eve import timestamp, to_json
from rimewatch.store import queries
from rimewatch.store.queries import Decision
from rimewatch.text import columns, local_time, say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object for each")
    parser.add_argument("--in-force", action="store_true", help="only the rules and windows that hold or lie ahead")
    places.add_option(parser)


def run(args: argparse.Namespace) -> None:
    now = time.time_ns() // 1000
    with offline.reading(places.find(args.state)) as db:
        journal = (queries.in_force(db, now) if args.in_force else queries.decisions(db))[::-1]
    say(map(_json, journal) if args.json else _table(journal, now))


def _json(decision: Decision) -> str:
    fields = msgspec.to_builtins(decision)
    moments = {"at": fields.pop("stamp"), "starts": decision.starts, "until": decision.until}
    return to_json(fields | {name: stamp and timestamp(stamp) for name, stamp in moments.items()})


def _table(journal: list[Decision], now: int) -> Iterator[str]:
    rows = [
        [
            str(each.id),
            local_time(each.stamp / 1e6, "%Y-%m-%d %H:%M"),
            each.by,
            "undone" if each.undone_by else "" if not each.until else "ended" if each.until <= now else "in force",
            each.summary + (f" ({each.note})" if each.note else ""),
        ]
        for each in journal
    ]
    yield from columns([["ID", "When", "By", "State", "Decision"], *rows]) if rows else ["No decisions."]
