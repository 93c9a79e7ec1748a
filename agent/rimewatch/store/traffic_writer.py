"""Changes to the traffic history. Each runs inside a transaction of the store's writer."""

import json
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import astuple

from rimewatch.site.link_counts import ANY, OUTSIDE, End, HistorySettings, LinkHour
from rimewatch.store import database
from rimewatch.store.traffic import BORDER, SITE, SPANS, TOTAL, days
from rimewatch.times import DAY, HOUR

QUARTER_DAYS_KEPT = 8  # days. Periods that start earlier are long, and counted in whole days, or else in hours.

_ADD_UP = """ON CONFLICT (span, hour, link, addresses) DO UPDATE SET
    first = min(first, excluded.first), last = max(last, excluded.last),
    connections = connections + excluded.connections,
    to_server = to_server + excluded.to_server, to_client = to_client + excluded.to_client,
    reads = reads + excluded.reads, writes = writes + excluded.writes, commands = commands + excluded.commands"""
# A known link is written once a day.
_WIDEN = """ON CONFLICT (client, server, service) DO UPDATE
    SET first = min(first, excluded.first), last_day = max(last_day, excluded.last_day)
    WHERE excluded.first < first OR excluded.last_day > last_day"""

_COUNTS = "first, last, connections, to_server, to_client, reads, writes, commands"
# The totals that each row counts towards, with the bytes that each sent and received.
_SHARES = f"""
    SELECT '{SITE}' AS whose, first, last, to_server AS sent, to_client AS received FROM named
    UNION ALL SELECT client, first, last, to_server, to_client FROM named WHERE client GLOB 'device *'
    UNION ALL SELECT server, first, last, to_client, to_server FROM named WHERE server GLOB 'device *'
    UNION ALL SELECT '{BORDER}', first, last, to_server, to_client FROM named
        WHERE server GLOB 'outside *' AND client NOT GLOB 'outside *'
    UNION ALL SELECT '{BORDER}', first, last, to_client, to_server FROM named
        WHERE client GLOB 'outside *' AND server NOT GLOB 'outside *'"""
_ADD_NAMED = (
    f"""INSERT INTO named SELECT whose, '', '{TOTAL}', '', min(first), max(last), 0, sum(sent), sum(received), 0, 0, 0
        FROM ({_SHARES}) GROUP BY whose, first / {HOUR}""",
    f"""INSERT INTO links SELECT NULL, client, server, service, addresses, first, last / {DAY} FROM named WHERE true
        {_WIDEN}""",
    f"""INSERT INTO numbered SELECT id, iif(n.addresses = links.addresses, '', n.addresses), n.{_COUNTS}
        FROM named n CROSS JOIN links USING (client, server, service)
        ORDER BY n.first / {HOUR}, id""",  # the table's order, which fills its pages
    *(
        f"""INSERT INTO traffic SELECT {span}, first / {span * HOUR} * {span}, link, iif({span} = 1, addresses, ''),
            first % {span * HOUR}, last % {span * HOUR}, connections, to_server, to_client, reads, writes, commands
            FROM numbered WHERE true {_ADD_UP}"""
        for span in SPANS
    ),
    "DELETE FROM named",
    "DELETE FROM numbered",
)


_LINKS_OF = "SELECT id, client, server, service, addresses, first, last_day FROM links WHERE client = ?1 OR server = ?1"


class Move(NamedTuple):
    """A link, and the one that is to take its counts."""

    old: int
    client: str
    server: str
    service: str
    addresses: str
    first: int
    last_day: int


def add(db: sqlite3.Connection, rows: Iterable[LinkHour]) -> None:
    """The rows go through two temporary tables, so that a few statements do the work for all of them."""
    db.execute(f"CREATE TEMP TABLE IF NOT EXISTS named (client TEXT, server TEXT, service TEXT, addresses, {_COUNTS})")
    db.execute(f"CREATE TEMP TABLE IF NOT EXISTS numbered (link, addresses, {_COUNTS})")
    values = (
        (" ".join(client), " ".join(server), service, f"{client_address} {server_address}", *astuple(counts))
        for client, server, service, client_address, server_address, counts in rows
    )
    database.insert(db, "INSERT INTO named VALUES {}", values)
    for statement in _ADD_NAMED:
        db.execute(statement)


def merge(db: sqlite3.Connection, gone: str, kept: str) -> None:
    """Two devices have turned out to be one."""
    old, new = str(End("device", gone)), str(End("device", kept))
    moves = [
        Move(link, new if client == old else client, new if server == old else server, service, addresses, *times)
        for link, client, server, service, addresses, *times in db.execute(_LINKS_OF, (old,))
    ]
    _move(db, moves, keeps_addresses=True)


def forget_browsing(db: sqlite3.Connection, devices: Iterable[str]) -> None:
    """Devices have turned out to be PCs or phones: keep only the totals of what they did outside."""
    moves = []
    for own in (str(End("device", device)) for device in devices):
        for link, client, server, service, addresses, *times in db.execute(_LINKS_OF, (own,)):
            is_client = client == own
            if (server if is_client else client).startswith("outside ") and service != ANY:
                ends = [(own, addresses.split()[not is_client]), (str(OUTSIDE), ANY)][:: 1 if is_client else -1]
                moves.append(Move(link, ends[0][0], ends[1][0], ANY, f"{ends[0][1]} {ends[1][1]}", *times))
    _move(db, moves, keeps_addresses=False)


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


def _move(db: sqlite3.Connection, moves: list[Move], *, keeps_addresses: bool) -> None:
    """Add all of each link's counts to another's, and remove it."""
    if not moves:
        return
    db.execute(f"CREATE TEMP TABLE IF NOT EXISTS moves ({', '.join(Move._fields)})")
    db.execute(f"CREATE TEMP TABLE IF NOT EXISTS moved (span, hour, old, was, link, addresses, {_COUNTS})")
    database.insert(db, "INSERT INTO moves VALUES {}", moves)
    db.execute(f"INSERT INTO links SELECT NULL, {', '.join(Move._fields[1:])} FROM moves WHERE true {_WIDEN}")
    first_day, last_day = min(each.first for each in moves) // DAY, max(each.last_day for each in moves)
    lived = [hour for day in days(db) if first_day <= day // 24 <= last_day for hour in range(day, day + 24)]
    own = "iif(t.addresses = '', m.addresses, t.addresses)" if keeps_addresses else "m.addresses"
    for span in SPANS:
        db.execute(
            f"""WITH starts AS MATERIALIZED (SELECT value AS start FROM json_each(:starts)
                WHERE EXISTS (SELECT 1 FROM traffic WHERE span = :span AND hour = value))
            INSERT INTO moved SELECT span, hour, old, t.addresses, new.id,
                iif(span > 1 OR {own} = new.addresses, '', {own}), t.{_COUNTS}
            FROM moves m CROSS JOIN links new USING (client, server, service) CROSS JOIN starts CROSS JOIN traffic t
            WHERE start + :span > m.first / {HOUR} AND start / 24 <= m.last_day
                AND span = :span AND hour = start AND link = old""",
            {"span": span, "starts": json.dumps(sorted({hour // span * span for hour in lived}))},
        )
    db.execute("DELETE FROM traffic WHERE (span, hour, link, addresses) IN (SELECT span, hour, old, was FROM moved)")
    db.execute(f"INSERT INTO traffic SELECT span, hour, link, addresses, {_COUNTS} FROM moved WHERE true {_ADD_UP}")
    db.execute("DELETE FROM links WHERE id IN (SELECT old FROM moves)")
    db.execute("DELETE FROM moves")
    db.execute("DELETE FROM moved")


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
