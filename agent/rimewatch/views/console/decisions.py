"""Decisions: those that wait, those in force, and the journal."""

import time

import msgspec

from rimewatch.store import queries
from rimewatch.views.console.site import SECOND, Data, Query, Site, change_row, decision_row, paging, rows_of

SHOWN = 30


def page(site: Site, query: Query) -> Data:
    db = site.db
    changes, in_force = site.pending, queries.in_force(db, int(time.time() * SECOND))
    journal = paging(query, db.execute("SELECT count(*) FROM decisions").fetchone()[0], SHOWN)
    return journal | {
        "pending": len(changes),
        "changes": [change_row(site, each) for each in changes[:SHOWN]],
        "proposals": msgspec.to_builtins(queries.proposals(db)[:SHOWN]),
        "in_force_count": len(in_force),
        "in_force": list(map(decision_row, in_force[:SHOWN])),
        "rules": site.status.get("site", {}).get("rules", [])[:SHOWN],
        "journal": list(map(decision_row, queries.decisions(db, limit=SHOWN, offset=rows_of(journal).start))),
    }
