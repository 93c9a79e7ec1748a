"""Questions to the traffic history. Moments are seconds since 1970, and a `device` is a lasting id.

Each count is kept once for every length in SPANS, so that any period is a few buckets however long it is.
"""

import json
import math
import re
import sqlite3
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from rimewatch.site.link_counts import ANY, Counts, End, LinkHour
from rimewatch.times import DAY, HOUR

SPANS = (1, 6, 24, 7 * 24, 28 * 24)  # hours. Each divides the next, and a bucket starts at a multiple of its span.
TOTAL = ""  # the service of a link that adds up all of one device's, or ...
SITE, BORDER = "site", "border"  # ... with one of these as its client, all traffic, or all with the outside
MOST_POINTS = 170  # of a chart
ROUNDING = 24  # a period is widened to whole buckets, by at most this fraction of its length at each end

_BUCKETS = """buckets AS MATERIALIZED (
    SELECT json_extract(value, '$[0]') AS span, json_extract(value, '$[1]') AS hour FROM json_each(:buckets))"""
_OF_DEVICE = """chosen AS MATERIALIZED (
    SELECT id FROM links WHERE (client = :end OR server = :end) AND service != ''
    AND first < :until AND (last_day + 1) * 86400 > :since)"""
_ALL_ROWS = "buckets b CROSS JOIN traffic t ON t.span = b.span AND t.hour = b.hour"
_CHOSEN_ROWS = "buckets b CROSS JOIN chosen c CROSS JOIN traffic t ON (t.span, t.hour, t.link) = (b.span, b.hour, c.id)"


class Link(NamedTuple):
    """What passed between two ends on one service in a period."""

    client: End
    server: End
    service: str
    counts: Counts
    first_ever: int
    is_new: bool  # it began in the period, and after the history's first day

    @property
    def changes(self) -> bool:
        """Whether the client wrote to the server, or gave it a command."""
        return bool(self.counts.writes or self.counts.commands)

    @property
    def is_outside(self) -> bool:
        return "outside" in (self.client.kind, self.server.kind)


class Point(NamedTuple):
    start: int
    sent: int  # for the whole site, to servers
    received: int


class Volume(NamedTuple):
    """Bytes over time. A step with no traffic has no point."""

    since: int
    until: int
    step_s: int
    points: list[Point]


def kept(db: sqlite3.Connection) -> tuple[int, int] | None:
    """The first and last moment of the history, or None if it is empty."""
    first, last = (
        db.execute(
            f"SELECT hour * 3600 + {column} FROM traffic WHERE span = 24 AND link = :site"
            f" AND hour = (SELECT {pick}(hour) FROM traffic WHERE span = 24)",
            {"site": _total(db, SITE)},
        ).fetchone()
        for column, pick in (("first", "min"), ("last", "max"))
    )
    return (first[0], last[0]) if first and last else None


def hourly_since(db: sqlite3.Connection) -> int:
    """From when single hours are kept. It is later than the history's start if the size cap has been reached."""
    return _oldest(db, 1) * HOUR


def links(
    db: sqlite3.Connection,
    since: float | None = None,
    until: float | None = None,
    device: str | End | None = None,
    limit: int = -1,
) -> list[Link]:
    """The links of the site or of one device, in this order: with commands, new, with writes, and the busiest."""
    if not (whole := kept(db)):
        return []
    buckets = _cover(db, whole, since, until)
    query = f"""
        WITH {_BUCKETS}, {_OF_DEVICE}, sums AS (
            SELECT link, min(t.hour * 3600 + t.first) AS began, max(t.hour * 3600 + t.last) AS ended,
                sum(connections) AS connections, sum(to_server) AS to_server, sum(to_client) AS to_client,
                sum(reads) AS reads, sum(writes) AS writes, sum(commands) AS commands
            FROM {_CHOSEN_ROWS if device else _ALL_ROWS} GROUP BY link)
        SELECT client, server, service, first, began, ended, connections, to_server, to_client, reads, writes, commands
        FROM sums CROSS JOIN links ON id = link WHERE service != ''
        ORDER BY commands > 0 DESC, first >= :new DESC, writes > 0 DESC, to_server + to_client DESC LIMIT :limit"""
    new_from = max((since or 0) // HOUR * HOUR, whole[0] + DAY)
    given = _given(buckets, device) | {"limit": limit, "new": new_from}
    return [
        Link(end_of(client), end_of(server), service, Counts(*counts), first, first >= new_from)
        for client, server, service, first, *counts in db.execute(query, given)
    ]


def hours(
    db: sqlite3.Connection, since: float | None = None, until: float | None = None, device: str | End | None = None
) -> Iterator[LinkHour]:
    """Each link in each hour that the period touches, the earliest hour first."""
    query = f"""
        WITH {_BUCKETS}, {_OF_DEVICE}
        SELECT client, server, service, iif(t.addresses = '', l.addresses, t.addresses), t.hour * 3600 + t.first,
            t.hour * 3600 + t.last, connections, to_server, to_client, reads, writes, commands
        FROM {_CHOSEN_ROWS if device else _ALL_ROWS} CROSS JOIN links l ON l.id = t.link WHERE service != ''"""
    low, high = (since or 0) // HOUR, math.inf if until is None else until / HOUR
    for day in days(db):  # one at a time, so that no reading holds the log back for long
        if buckets := [(1, hour) for hour in range(day, day + 24) if low <= hour < high]:
            for client, server, service, addresses, *counts in db.execute(query, _given(buckets, device)).fetchall():
                client_address, _, server_address = addresses.partition(" ")
                yield LinkHour(end_of(client), end_of(server), service, client_address, server_address, Counts(*counts))


def volume(
    db: sqlite3.Connection, since: float, until: float, device: str | None = None, *, outside: bool = False
) -> Volume:
    """The bytes of one device, of the whole site, or with `outside` those that the site sent out and took in."""
    fitting = (span for span in SPANS if (until - since) / HOUR / span <= MOST_POINTS)
    span = next((span for span in fitting if _reaches(db, span, since)), SPANS[-1])
    step = span * HOUR
    start, end = int(since // step) * step, -int(-until // step) * step
    link = _total(db, str(End("device", device)) if device else BORDER if outside else SITE)
    rows = db.execute(
        "SELECT hour * 3600, to_server, to_client FROM json_each(?) CROSS JOIN traffic"
        " ON span = ? AND hour = value AND link = ?",
        (json.dumps(list(range(start // HOUR, end // HOUR, span))), span, link),
    )
    return Volume(start, max(end, start + step), step, [Point(*row) for row in rows])


def around(db: sqlite3.Connection, device: str, moment: float, limit: int = 20) -> tuple[Volume, list[Link]]:
    """A device's bytes in the twelve hours before and after a moment, and its links in the hour of that moment."""
    return volume(db, moment - 12 * HOUR, moment + 12 * HOUR, device), links(db, moment, moment + 1, device, limit)


def find_stranger(db: sqlite3.Connection, typed: str) -> End | None:
    """The end that is no device, and goes by this domain or address."""
    for column, pattern in ("server", "% {}"), ("client", "{} %"):
        query = f"""SELECT {column} FROM links WHERE {column} NOT LIKE 'device %' AND service != ''
            AND (substr({column}, instr({column}, ' ') + 1) = ?1 OR addresses LIKE ?2) ORDER BY last_day DESC"""
        wanted = typed.strip().lower()
        if found := db.execute(query, (wanted, pattern.format(re.sub("[%_]", "?", wanted)))).fetchone():
            return end_of(found[0])
    return None


def days(db: sqlite3.Connection) -> list[int]:
    """The first hour of each day that has traffic, the earliest first."""
    return [
        hour
        for (hour,) in db.execute(
            """WITH RECURSIVE day(start) AS (
                SELECT min(hour) FROM traffic WHERE span = 24 UNION ALL
                SELECT (SELECT min(hour) FROM traffic WHERE span = 24 AND hour > start) FROM day WHERE start NOTNULL)
            SELECT start FROM day WHERE start NOTNULL"""
        )
    ]


@lru_cache(maxsize=4096)
def end_of(text: str) -> End:
    kind: Any
    kind, _, key = text.partition(" ")
    return End(kind, key or ANY)


def _total(db: sqlite3.Connection, client: str) -> int | None:
    row = db.execute("SELECT id FROM links WHERE client = ? AND server = '' AND service = ''", (client,)).fetchone()
    return row[0] if row else None


def _oldest(db: sqlite3.Connection, span: int) -> int:
    return db.execute("SELECT min(hour) FROM traffic WHERE span = ?", (span,)).fetchone()[0] or 0


def _reaches(db: sqlite3.Connection, span: int, moment: float) -> bool:
    """Whether buckets of this span are still kept for a moment. They are dropped a day at a time."""
    return span >= 24 or _oldest(db, span) // 24 <= max(moment // DAY, _oldest(db, 24) // 24)


def _cover(
    db: sqlite3.Connection, whole: tuple[int, int], since: float | None, until: float | None
) -> list[tuple[int, int]]:
    """The span and first hour of the fewest buckets that make up a period."""
    latest = whole[1] // HOUR * HOUR + HOUR
    since, until = max(since or 0, whole[0] // HOUR * HOUR), latest if until is None else min(until, latest)
    if since >= until:
        return []
    usable = [span for span in SPANS if _reaches(db, span, since)]
    grain = max(span for span in usable if span == usable[0] or span <= min((until - since) / HOUR / ROUNDING, 24))
    hour, end = int(since // HOUR // grain) * grain, -int(-until / HOUR // grain) * grain
    is_open = until == latest  # nothing lies beyond the end, so the last bucket may reach past it
    buckets = []
    while hour < end:
        span = max(span for span in usable if not hour % span and (is_open or hour + span <= end))
        buckets.append((span, hour))
        hour += span
    return buckets


def _given(buckets: list[tuple[int, int]], device: str | End | None) -> dict[str, Any]:
    since, until = (buckets[0][1] * HOUR, sum(buckets[-1]) * HOUR) if buckets else (0, 0)
    end = device if isinstance(device, End) else End("device", device or "")
    return {"buckets": json.dumps(buckets), "end": str(end), "since": since, "until": until}
