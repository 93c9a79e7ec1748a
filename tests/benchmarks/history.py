"""Measure the traffic history: its size and the time of its queries after 90 simulated days."""

import argparse
import contextlib
import time
from pathlib import Path

from rimewatch.site.link_counts import HistorySettings
from rimewatch.store import database, traffic, traffic_writer
from rimewatch.times import DAY, HOUR
from tests.support.history import MONDAY, busy_site, side

DAYS = 90
END = MONDAY + 11 * HOUR


def fill(folder, devices, hourly_days, end=END):
    """Hour by hour through the real writer. Days before the last `hourly_days` get one hour each, to save time."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(database.connect(folder / database.FILE_NAME)) as db:
        for rows in busy_site(devices, DAYS, end, hourly_days):
            with db:
                db.execute("BEGIN")
                traffic_writer.add(db, rows)
                traffic_writer.prune(db, HistorySettings())
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def queries(db):
    hub, plain = side(1)[0].key, side(7)[0].key
    for days in 1, 7, 30, 90:
        since = END - days * DAY
        yield f"the site's bytes, {days} d", lambda since=since: traffic.volume(db, since, END).points
        yield f"the site's first 4,000 links, {days} d", lambda since=since: traffic.links(db, since, limit=4000)
        yield f"all the site's links, {days} d", lambda since=since: traffic.links(db, since)
        yield f"the gateway's bytes, {days} d", lambda since=since: traffic.volume(db, since, END, hub).points
        yield f"the gateway's links, {days} d", lambda since=since: traffic.links(db, since, device=hub)
    yield "the site's links in one hour", lambda: traffic.links(db, END - DAY, END - DAY + 1)
    yield "the gateway around a moment", lambda: traffic.around(db, hub, END - DAY)[1]
    yield "every hour of one device", lambda: list(traffic.hours(db, device=plain))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="filled if it does not exist")
    parser.add_argument("--devices", type=int, default=200)
    parser.add_argument("--hourly-days", type=int, default=DAYS)
    args = parser.parse_args()
    if not args.folder.exists():
        fill(args.folder, args.devices, args.hourly_days)
    with database.reading(args.folder) as db:
        megabytes = (args.folder / database.FILE_NAME).stat().st_size / 1e6
        days = (END - traffic.hourly_since(db)) / DAY
        print(f"{args.devices} devices: {megabytes:.0f} MB, with hours for {days:.0f} days")
        slowest = 0
        for name, ask in queries(db):
            began = time.process_time()
            count, seconds = len(ask()), time.process_time() - began
            slowest = max(slowest, seconds)
            print(f"  {name}: {count:,} rows in {1000 * seconds:.0f} ms of CPU")
    raise SystemExit(megabytes >= 200 or slowest >= 1)
