"""The pages of a fleet: a row for each site, and the incidents of them all in one list."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from rimewatch.fleet.sites import Fleet
from rimewatch.fleet.store import Filter, Incident, Site
from rimewatch.text import counted
from rimewatch.views import titles
from rimewatch.views.console.site import Data, Query, chosen, moment, paging, rows_of

SHOWS = {"unhandled": False, "handled": True, "all": None}
SEVERITIES = ("high", "medium", "low", "info")
# What makes a site need somebody, the worst first, with its colour. Notes ask for nothing.
NEEDS = {"silent": "sev1", "serious": "sev1", "incidents": "warn", "stopped": "warn", "troubles": "warn"}
SHARED = "two sensors publish under this name; give each a hostname of its own"


def frame(fleet: Fleet) -> Data:
    with fleet.lock:
        needs = Counter(_need(fleet, site) for site in fleet.known())
    worst = next(filter(needs.get, NEEDS), None)
    return {
        "needing": sum(needs[need] for need in NEEDS),
        "tone": NEEDS[worst] if worst else "",
        "broker": str(fleet.settings.address),
        "fault": fleet.fault,
    }


def sites(fleet: Fleet, sinks: Sequence[Mapping[str, Any]]) -> Data:
    """`sinks` are the destinations that hear of a silence."""
    with fleet.lock:
        rows = [_site_row(fleet, site) for site in fleet.known()]
        refused = dict(fleet.refused)
    rows.sort(key=lambda row: ([*NEEDS, None].index(row["need"]), row["name"].casefold()))
    return {
        "state": _state(rows, fleet.fault),
        "sites": rows,
        "broker": {"address": str(fleet.settings.address), "topic": fleet.settings.root_topic, "fault": fleet.fault},
        "silent_s": fleet.settings.silent_s,
        "sinks": list(sinks),
        "reaches_phone": any(sink["name"].startswith("notify") for sink in sinks),
        "refused": [{"cause": cause, "count": count} for cause, count in refused.items()],
        "last_refused": fleet.last_refused,
        "dropped": fleet.store.dropped,
    }


def incidents(fleet: Fleet, query: Query) -> Data:
    show, severity = chosen(query, "show", SHOWS), chosen(query, "severity", ["", "1", "2", "3", "4"])
    words = query.get("q", "").strip()
    which = Filter(SHOWS[show], query.get("site") or None, int(severity) if severity else None, words or None)
    with fleet.lock:
        page = paging(query, fleet.store.count(which))
        found = fleet.store.incidents(which, page["size"], rows_of(page).start) if page["total"] else []
        known = sorted(fleet.known(), key=lambda site: site.name.casefold())
        waiting = sum(sum(_unhandled(fleet, site)) for site in known if which.site in (None, site.key))
        is_whole_list = show == "unhandled" and not (severity or words)
        return page | {
            "show": show,
            "sites": [{"key": site.key, "name": site.name} for site in known],
            "incidents": [_incident_row(fleet.sites[each.site], each) for each in found],
            "unlisted": max(waiting - page["total"], 0) * is_whole_list,
        }


def _unhandled(fleet: Fleet, site: Site) -> tuple[int, ...]:
    """By the site's own count, if it gives one."""
    return site.report.unhandled if site.report else fleet.store.unhandled(site.key)


def _troubles(fleet: Fleet, site: Site) -> list[str]:
    return [SHARED] * fleet.is_shared(site, time.time()) + (site.report.troubles if site.report else [])


def _need(fleet: Fleet, site: Site) -> str | None:
    high, medium, low, _ = _unhandled(fleet, site)
    stopped = site.report and site.report.stopped
    facts = site.paged, high, medium + low, stopped, _troubles(fleet, site) or not site.online
    return next((need for need, fact in zip(NEEDS, facts, strict=True) if fact), None)


def _site_row(fleet: Fleet, site: Site) -> Data:
    fields = ("console", "version", "model", "shadow", "devices", "partly_seen")
    return {
        "key": site.key,
        "name": site.name,
        "state": "silent" if site.paged else "online" if site.online else "offline",
        "need": _need(fleet, site),
        "heard": moment(site.heard) if site.heard else None,
        "reports": site.report is not None,
        "unhandled": dict(zip(SEVERITIES, _unhandled(fleet, site), strict=True)),
        "stopped": site.report.stopped if site.report else [],
        "troubles": _troubles(fleet, site),
        **{field: getattr(site.report, field, None) for field in fields},
    }


def _incident_row(site: Site, incident: Incident) -> Data:
    console = site.report and site.report.console
    path = "/incidents" if incident.state == "summary" else f"/incidents/{incident.id}"
    return incident._asdict() | {
        "site_name": site.name,
        "start": moment(incident.start),
        "title": titles.family(incident.family),
        "handled": bool(incident.handled),
        "url": console and console + path,
    }


def _state(rows: list[Data], fault: str | None) -> Data:
    """`level` is urgent, attention, unknown or well, as on Home."""
    needs = Counter(row["need"] for row in rows)
    counts = (sum(row["unhandled"].values()) - row["unhandled"]["info"] for row in rows)
    incidents = sum(waiting := list(filter(None, counts)))
    troubled = sum(bool(row["troubles"]) or row["state"] == "offline" for row in rows if row["state"] != "silent")
    silent, stopped = needs["silent"], sum(len(row["stopped"]) for row in rows)
    places = counted(len(waiting), "site")
    sentences = (
        (silent, f"{counted(silent, 'site')} {'is' if silent == 1 else 'are'} silent."),
        (incidents, f"{counted(incidents, 'incident')} at {places} {'needs' if incidents == 1 else 'need'} you."),
        (stopped, f"{counted(stopped, 'controller')} {'is' if stopped == 1 else 'are'} still stopped."),
        (troubled, f"{counted(troubled, 'sensor')} {'has' if troubled == 1 else 'have'} a trouble."),
    )
    facts = [sentence for count, sentence in sentences if count]
    level = "urgent" if needs["silent"] or needs["serious"] else "attention"
    if fault and not facts:
        level, facts = "unknown", ["Nothing is known of the sites just now."]
    elif not facts:
        level, facts = ("well", ["All is well."]) if rows else ("unknown", ["Listening for the first sites."])
    watching = f"Watching {counted(len(rows), 'site')}." if rows else "They usually show within a minute."
    return {"level": level, "sentence": facts[0], "detail": " ".join([*facts[1:], watching])}
