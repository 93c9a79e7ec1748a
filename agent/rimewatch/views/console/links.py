"""The map: who talks to whom. Those who ask are in one column and those who answer in another, each by group."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rimewatch import times
from rimewatch.site.link_counts import End
from rimewatch.store import traffic
from rimewatch.views import titles
from rimewatch.views.console.site import PERIODS, Data, Query, Site, chosen, link_row, moment, paging, rows_of

MAX_LINKS = 1500  # read from the history
MAX_ROWS = 26  # of a column, before its largest groups are drawn as one row each
MAX_GROUPS = 16
MAX_LINES = 300
TABLE_ROWS = 20
GRAINS = {"24h": 6 * times.HOUR, "7d": times.DAY, "30d": times.DAY, "90d": 7 * times.DAY}
HOUSEKEEPING = {f"udp/{port}" for port in (53, 67, 68, 123, 137, 546, 547, 1900, 5353)}  # every device does these
OUTSIDE, ELSEWHERE, OTHERS = "Outside", "Others", "Other groups"
EMPHASES = ("new", "write", "outside", "plain")  # a line that stands for several links takes the first that fits
ONLY = ("main", "all", "new", "write", "outside")


class Node(NamedTuple):
    group: str
    end: End | None  # None stands for all of the group that has no row of its own


def page(site: Site, query: Query) -> Data:
    placed = {each.id: (each.zone, each.kind) for each in site.devices.briefly()}
    has_zones = any(zone for zone, _ in placed.values())
    by, period, only = (
        chosen(query, "by", ["zone", "kind"] if has_zones else ["kind", "zone"]),
        chosen(query, "period", PERIODS),
        chosen(query, "only", ONLY),
    )
    since, until = site.now - PERIODS[period], site.now
    since -= since % GRAINS[period]  # fewer of the history's buckets make it up
    if at := query.get("at", "").strip():
        since, until = times.period(at, site.now)
        if since == until:
            since -= since % times.HOUR
            until = since + times.HOUR
    device, opened = query.get("device") or None, query.get("group") or None
    read = traffic.links(site.db, since, until if at else None, device, MAX_LINKS)  # an open end takes fewer buckets
    links = [each for each in read if _is_shown(each, only)]
    groups = _groups(placed, links, by)
    if opened:
        links = [each for each in links if opened in (groups[each.client], groups[each.server])]
    links.sort(key=lambda link: EMPHASES.index(_emphasis(link)))
    table = paging(query, len(links), TABLE_ROWS)
    return table | {
        "by": by,
        "period": None if at else period,
        "only": only,
        "since": moment(since),
        "until": moment(until),
        "device": site.name(device) if device else None,
        "group": opened,
        "partial": len(read) == MAX_LINKS,
        "links": [link_row(site, each) for each in links[rows_of(table)]],
        "drawing": _drawing(site, links, groups, opened),
    }


def _is_shown(link: traffic.Link, only: str) -> bool:
    if only == "main":
        return link.is_outside or not (link.service in HOUSEKEEPING or link.server.kind == "group")
    return {"new": link.is_new, "write": link.changes, "outside": link.is_outside}.get(only, True)


def _emphasis(link: traffic.Link) -> str:
    return "new" if link.is_new else "write" if link.changes else "outside" if link.is_outside else "plain"


def _groups(
    placed: Mapping[str, tuple[str | None, str | None]], links: Sequence[traffic.Link], by: str
) -> dict[End, str]:
    """`placed` has each device's zone and kind."""

    def group(end: End) -> str:
        if end.kind != "device":
            return OUTSIDE if end.kind == "outside" else ELSEWHERE
        zone, kind = placed.get(end.key, (None, None))
        return (zone or "No zone") if by == "zone" else titles.kind(kind)

    groups = {end: group(end) for end in {end for link in links for end in link[:2]}}
    largest = {name for name, _ in Counter(sorted(groups.values())).most_common(MAX_GROUPS)} | {OUTSIDE}
    return {end: name if name in largest else OTHERS for end, name in groups.items()}


def _drawing(site: Site, links: Sequence[traffic.Link], groups: dict[End, str], opened: str | None) -> Data:
    """Each column's rows from the top, and the lines between them by row number."""
    left = _nodes([link.client for link in links], groups, opened)
    right = _nodes([link.server for link in links], groups, opened)
    (clients, client_rows), (servers, server_rows) = _column(site, left), _column(site, right)
    lines: dict[tuple[int, int], Data] = {}
    for link in links:  # the most striking first
        ends = client_rows[left[link.client]], server_rows[right[link.server]]
        if ends in lines or len(lines) < MAX_LINES:
            line = lines.setdefault(ends, {"from": ends[0], "to": ends[1], "emphasis": _emphasis(link), "bytes": 0})
            line["bytes"] += link.counts.bytes
    return {"clients": clients, "servers": servers, "lines": list(lines.values())[::-1]}


def _nodes(ends: Sequence[End], groups: dict[End, str], opened: str | None) -> dict[End, Node]:
    """Where each end is drawn. In a crowd, the first members of an opened group have rows of their own."""
    members = list(dict.fromkeys(ends))
    its = [end for end in members if groups[end] == opened]
    apart = set(its[:MAX_ROWS]) if its and len(members) > MAX_ROWS else _fitting(members, groups)
    return {end: Node(groups[end], end if end in apart else None) for end in members}


def _fitting(members: Sequence[End], groups: dict[End, str]) -> set[End]:
    """The members of as many groups as there is room for, from the smallest, so that one crowd hides no other name."""
    sizes = Counter(groups[end] for end in members)
    room, whole = MAX_ROWS - len(sizes), set()
    for name, size in sorted(sizes.items(), key=lambda group: group[::-1]):
        if (room := room - (size - 1)) >= 0:
            whole.add(name)
    return {end for end in members if groups[end] in whole}


def _column(site: Site, nodes: dict[End, Node]) -> tuple[list[Data], dict[Node, int]]:
    sizes = Counter(nodes.values())
    ends = {node: site.end(node.end) for node in sizes if node.end}

    def place(node: Node) -> tuple[bool, bool, str, bool, str]:
        name = ends[node]["name"].casefold() if node.end else ""
        return node.group == OUTSIDE, node.group in (ELSEWHERE, OTHERS), node.group, not node.end, name

    rows: list[Data] = []
    numbers = {}
    for node in sorted(sizes, key=place):
        is_first = not rows or rows[-1]["group"] != node.group
        if is_first and node.end:
            rows.append({"row": "heading", "group": node.group, "name": node.group})
        numbers[node] = len(rows)
        if node.end:
            rows.append({"row": "host", "group": node.group, **ends[node]})
        else:
            name = f"{node.group} ({sizes[node]:,})" if is_first else f"{sizes[node]:,} more"
            rows.append({"row": "group" if is_first else "rest", "group": node.group, "name": name})
    return rows, numbers
