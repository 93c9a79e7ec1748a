"""Changes to the traffic history. Each runs inside a transaction of the store's writer."""

import json
import sqlite3
from collections.abc import Iterable, Iterator

from rimewatch.site.link_counts import ANY, OUTSIDE, Counts, End, HistorySettings, LinkHour
from rimewatch.store.traffic import BORDER, SITE, SPANS, TOTAL, days, end_of
from rimewatch.times import DAY, HOUR

QUARTER_DAYS_KEPT = 8  # days. Periods that start earlier are long, and counted in whole days, or else in hours.

_ADD_UP = """ON CONFLICT (span, hour, link, addresses) DO UPDATE SET
    first = min(first, excluded.first), last = max(last, excluded.last),
    connections = connections + excluded.connections,
    to_server = to_server + excluded.to_server, to_client = to_client + excluded.to_client,
    reads = reads + excluded.reads, writes = writes + excluded.writes, commands = commands + excluded.commands"""


def add(db: sqlite3.Connection, rows: Iterable[LinkHour]) -> None:
    hourly: list[tuple[int, str, Counts]] = []
    totals: dict[tuple[str, int], Counts] = {}
    for row in rows:
        counts, addresses = row.counts, f"{row.client_address} {row.server_address}"
        link, usual = _link(db, str(row.client), str(row.server), row.service, addresses, counts.first, counts.last)
        hourly.append((link, "" if addresses == usual else addresses, counts))
        for whose, sent, received in _shares(row):
            share = Counts(counts.first, counts.last, 0, sent, received)
            if (total := totals.setdefault((whose, counts.first // HOUR), share)) is not share:
                total.add(share)
    for (whose, _), total in totals.items():
        hourly.append((_link(db, whose, "", TOTAL, "", total.first, total.last)[0], "", total))
    hourly.sort(key=lambda row: (row[2].first // HOUR, row[0]))  # in the table's order, which fills its pages
    for span in SPANS:
        db.executemany(
            f"""INSERT INTO traffic VALUES ({span}, ?3 / {span * HOUR} * {span}, ?1, iif({span} = 1, ?2, ''),
                ?3 % {span * HOUR}, ?4 % {span * HOUR}, ?5, ?6, ?7, ?8, ?9, ?10) {_ADD_UP}""",
            [
                (link, where, c.first, c.last, c.connections, c.to_server, c.to_client, c.reads, c.writes, c.commands)
                for link, where, c in hourly
            ],
        )


def merge(db: sqlite3.Connection, gone: str, kept: str) -> None:
    """Two devices have turned out to be one."""
    old, new = str(End("device", gone)), str(End("device", kept))
    for link, client, server, service, addresses in _links_of(db, old):
        _move(db, link, new if client == old else client, new if server == old else server, service, addresses)


def forget_browsing(db: sqlite3.Connection, device: str) -> None:
    """A device has turned out to be a PC or a phone: keep only the totals of what it did outside."""
    own = str(End("device", device))
    for link, client, server, service, addresses in _links_of(db, own):
        is_client = client == own
        if end_of(server if is_client else client).kind == "outside" and service != ANY:
            ends = [(own, addresses.split()[not is_client]), (str(OUTSIDE), ANY)][:: 1 if is_client else -1]
            _move(db, link, ends[0][0], ends[1][0], ANY, f"{ends[0][1]} {ends[1][1]}", keeps_addresses=False)


def prune(db: sqlite3.Connection, settings: HistorySettings) -> None:
    """Keep to the age and the size. Only days with traffic count, so that a wrong clock erases nothing."""
    kept = days(db)
    if not settings.days:
        db.execute("DELETE FROM traffic")
        db.execute("DELETE FROM links")
        return
    if len(kept) > settings.days + 1:  # today has only begun
        kept = kept[-settings.days - 1 :]
        _drop(db, SPANS, kept[0])
    if len(kept) > QUARTER_DAYS_KEPT:
        _drop(db, [6], kept[-QUARTER_DAYS_KEPT])
    for spans in (SPANS[:2], SPANS):  # a day's sums outlast its hours
        for day in kept[1:-1]:
            if _bytes_used(db) <= settings.max_mb * 1e6:
                return
            _drop(db, spans, day)


def _shares(row: LinkHour) -> Iterator[tuple[str, int, int]]:
    """The totals that a row counts towards, with the bytes that each sent and received."""
    out, back = row.counts.to_server, row.counts.to_client
    yield SITE, out, back
    for own, other, sent, received in (row.client, row.server, out, back), (row.server, row.client, back, out):
        if own.kind == "device":
            yield str(own), sent, received
        if other.kind == "outside" != own.kind:
            yield BORDER, sent, received


def _link(
    db: sqlite3.Connection, client: str, server: str, service: str, addresses: str, first: int, last: int
) -> tuple[int, str]:
    """The id and usual addresses of a link, which is made if need be. A known one is written once a day."""
    found = db.execute(
        "SELECT id, addresses, first, last_day FROM links WHERE client = ? AND server = ? AND service = ?",
        (client, server, service),
    ).fetchone()
    if not found:
        values = client, server, service, addresses, first, last // DAY
        return db.execute("INSERT INTO links VALUES (NULL, ?, ?, ?, ?, ?, ?)", values).lastrowid or 0, addresses
    if first < found[2] or last // DAY > found[3]:
        db.execute(
            "UPDATE links SET first = min(first, ?), last_day = max(last_day, ?) WHERE id = ?",
            (first, last // DAY, found[0]),
        )
    return found[0], found[1]


def _links_of(db: sqlite3.Connection, end: str) -> list[tuple[int, str, str, str, str]]:
    query = "SELECT id, client, server, service, addresses FROM links WHERE client = ?1 OR server = ?1"
    return db.execute(query, (end,)).fetchall()


def _move(
    db: sqlite3.Connection,
    old: int,
    client: str,
    server: str,
    service: str,
    addresses: str,
    *,
    keeps_addresses: bool = True,
) -> None:
    """Add all of one link's counts to another's, and remove it."""
    first, last_day = db.execute("SELECT first, last_day FROM links WHERE id = ?", (old,)).fetchone()
    new, usual = _link(db, client, server, service, addresses, first, last_day * DAY)
    lived = [hour for day in days(db) if first // DAY <= day // 24 <= last_day for hour in range(day, day + 24)]
    own = "iif(addresses = '', :addresses, addresses)" if keeps_addresses else ":addresses"
    for span in SPANS:
        starts = json.dumps(sorted({hour // span * span for hour in lived}))
        given = {"span": span, "starts": starts, "old": old, "new": new, "addresses": addresses, "usual": usual}
        rows = "FROM traffic WHERE span = :span AND hour IN (SELECT value FROM json_each(:starts)) AND link = :old"
        db.execute(
            f"""INSERT INTO traffic SELECT span, hour, :new, iif(span > 1 OR {own} = :usual, '', {own}),
                first, last, connections, to_server, to_client, reads, writes, commands {rows} {_ADD_UP}""",
            given,
        )
        db.execute(f"DELETE {rows}", given)
    db.execute("DELETE FROM links WHERE id = ?", (old,))


def _drop(db: sqlite3.Connection, spans: Iterable[int], before: int) -> None:
    """Remove the buckets that start before an hour, and the links that then have none."""
    for span in spans:
        db.execute("DELETE FROM traffic WHERE span = ? AND hour < ?", (span, before))
        if span == 24:
            db.execute("DELETE FROM links WHERE last_day < ?", (before // 24,))


def _bytes_used(db: sqlite3.Connection) -> int:
    pages, free, size = (
        db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size
