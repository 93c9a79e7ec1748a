"""The list of devices, and all about one."""

import heapq
from collections.abc import Callable
from typing import Any

from rimewatch.site.kinds import PERSONAL
from rimewatch.store import controllers, queries, traffic
from rimewatch.store.queries import Brief
from rimewatch.views import change_log, titles
from rimewatch.views.console.site import (
    PERIODS,
    SECOND,
    Data,
    NotFound,
    Query,
    Site,
    change_row,
    chosen,
    decision_row,
    incident_row,
    link_row,
    moment,
    paging,
    rows_of,
    volume_data,
)

SEARCHED = ("name", "mac", "vendor", "model", "zone", "owner")
MAX_LINKS = 40
MAX_INCIDENTS = 8
MAX_SUGGESTIONS = 100
MAX_PEERS = 8
MAX_LOG = 20


def _by_text(field: str) -> Callable[[Brief], Any]:
    return lambda device: (not getattr(device, field), (getattr(device, field) or "").casefold())


SORTS: dict[str, Callable[[Brief], Any]] = {
    "address": lambda device: queries.address_order(device.id, device.addresses),
    "last_seen": lambda device: device.last_stamp,
    **{field: _by_text(field) for field in ("name", "kind", "vendor", "zone", "owner", "seen", "first_seen")},
}


def listing(site: Site, query: Query) -> Data:
    order = chosen(query, "sort", [*SORTS, *(f"-{name}" for name in SORTS)])
    words, place = query.get("q", "").casefold().split(), SORTS[order.lstrip("-")]
    wanted = {field: query[field] for field in ("kind", "zone", "seen") if query.get(field)}
    found = [
        (place(device), device.id)
        for device in site.devices.briefly()
        if all(getattr(device, field) == value for field, value in wanted.items())
        and (not words or _has(device, words))
    ]
    found.sort(reverse=order.startswith("-"))
    page = paging(query, len(found))
    shown = [site.devices[id] for _, id in found[rows_of(page)]]
    return page | {"sort": order, "known": len(site.devices), "devices": shown, **_in_use(site)}


def _has(device: Brief, words: list[str]) -> bool:
    texts = [*(getattr(device, field) or "" for field in SEARCHED), *device.addresses, titles.kind(device.kind)]
    text = " ".join(texts).casefold()
    return all(word in text for word in words)


def _in_use(site: Site) -> Data:
    """For the filters, and to suggest while typing."""
    used = {(each.kind, each.zone, each.owner) for each in site.devices.briefly()}
    return {
        name: sorted({values[place] or "" for values in used} - {""})[:MAX_SUGGESTIONS]
        for place, name in enumerate(("kinds", "zones", "owners"))
    }


def page(site: Site, query: Query, id: str) -> Data:
    if id not in site.devices:
        raise NotFound("There is no such device. It may have turned out to be the same as another.")
    db, device, period = site.db, site.devices[id], chosen(query, "period", PERIODS)
    since, its = site.now - PERIODS[period], queries.Filter(device=id)
    links = traffic.links(db, since, None, id, MAX_LINKS + 1)
    return {
        "device": device,
        "name": site.name(id),
        "period": period,
        "traffic": volume_data(traffic.volume(db, since, site.now, id)),
        "links": [link_row(site, each) for each in links[:MAX_LINKS]],
        "more_links": len(links) > MAX_LINKS,
        "habits": _habits(site, id),
        "incident_count": sum(queries.count_incidents(db, its).values()),
        "incidents": [incident_row(site, each) for each in queries.incidents(db, its, "latest", MAX_INCIDENTS)],
        "changes": [change_row(site, each) for each in site.pending if each.device == id][:MAX_INCIDENTS],
        "in_force": [decision_row(each) for each in queries.in_force(db, int(site.now * SECOND)) if id in each.devices][
            :MAX_INCIDENTS
        ],
        "controller": _controller(site, device) if "plc" in device["roles"] else None,
        **_in_use(site),
    }


def _habits(site: Site, id: str) -> Data | None:
    if not (profile := queries.habits(site.db, id)):
        return None

    def listed(services: dict[str, list[str]]) -> list[Data]:
        return [
            {"service": titles.service(service), "peers": list(map(site.name, peers[:MAX_PEERS])), "count": len(peers)}
            for service, peers in services.items()
        ]

    return {
        "verdict": profile.get("verdict", "too little seen"),
        "uses": listed(profile.get("uses", {})),
        "offers": listed(profile.get("offers", {})),
    }


def _controller(site: Site, device: Data) -> Data:
    clients = {*device.get("readers", ()), *device.get("writers", ())}
    by_address: dict[str, str] = {}
    machines = []
    for each in site.devices.briefly():
        by_address |= dict.fromkeys(clients.intersection(each.addresses), each.id)
        if each.id != device["id"] and each.addresses:
            machines.append((each.kind not in PERSONAL, each.name or each.addresses[0]))

    def hosts(addresses: list[str]) -> list[Data]:
        ids = ((address, by_address.get(address)) for address in reversed(addresses))
        return [{"name": site.name(id) if id else address, "device": id} for address, id in ids]

    which = queries.Filter(family=change_log.FAMILY, device=device["id"])
    latest = queries.incidents(site.db, which, "latest", MAX_LOG)
    its = [each for each in latest if each.dest_device == device["id"]]
    log = change_log.recorded_changes(site.db, its, site.devices)[:MAX_LOG]
    last = next(controllers.last_told(site.db, device["id"]), None)
    return {
        "last_told": last and last.mode,
        "last_told_at": last and last.at,
        "runs_anyway": bool(last and last.runs_anyway),
        "log": [each._asdict() | {"moment": moment(each.moment)} for each in log],
        "machines": [name for _, name in heapq.nsmallest(MAX_SUGGESTIONS, machines)],
        "readers": hosts(device.get("readers", [])),
        "writers": hosts(device.get("writers", [])),
    }
