"""The list of incidents, and all about one."""

import re
from pathlib import Path

from rimewatch import times
from rimewatch.errors import InputError
from rimewatch.eve import timestamp
from rimewatch.site.link_counts import End
from rimewatch.store import queries, traffic
from rimewatch.views import titles
from rimewatch.views.console.site import (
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
    paging,
    rows_of,
    volume_data,
)
from rimewatch.views.stories import stories

SHOWS = {
    "unhandled": queries.UNHANDLED,
    "handled": queries.Filter(handled=True),
    "muted": queries.Filter(muted=True),
    "all": queries.ALL,
}
BUTTONS = re.compile("`sudo rimewatch (ack|mute|accept|maintenance) ")  # advice that the page has a button for
ON_DEVICE_PAGE = {  # what stands for a command, by its option
    "": "Its page",
    " --name NAME": "choose Edit on its page.",
    " --retire": "ticking “Retired” under Edit on its page",
}
DEVICE_COMMAND = re.compile(rf"`sudo rimewatch device [^ `]+({'|'.join(ON_DEVICE_PAGE)})`")
MAX_STEPS = 60
MAX_RELATED = 5


def listing(site: Site, query: Query) -> Data:
    show, severity = chosen(query, "show", SHOWS), chosen(query, "severity", ["", "1", "2", "3", "4"])
    which = SHOWS[show]._replace(
        since=int(times.since(query["since"], site.now) * SECOND) if query.get("since") else None,
        severity=int(severity) if severity else None,
        family=query.get("family") or None,
        device=query.get("device") or None,
        text=query.get("q", "").strip() or None,
    )
    if which.text and not which.device and (named := _named(site, which.text)):
        which = which._replace(text=None, device=named)
    page = paging(query, sum(queries.count_incidents(site.db, which).values()))
    order = "worst" if show == "unhandled" else "latest"
    found = queries.incidents(site.db, which, order, page["size"], rows_of(page).start) if page["total"] else []
    told = stories(found) if show == "unhandled" else sorted(stories(found), key=lambda story: -story.end)
    return page | {
        "show": show,
        "device": site.name(query["device"]) if query.get("device") else None,
        "families": {name: titles.family(name) for name in queries.count_incidents(site.db, by="family")},
        "stories": [
            {
                "subject": site.name(story.device) if story.device and story.device in site.devices else story.subject,
                "device": story.device if story.device in site.devices else None,
                "severity": story.severity,
                "outline": story.outline,
                "incidents": [incident_row(site, each) for each in story.incidents],
            }
            for story in told
        ],
    }


def _named(site: Site, text: str) -> str | None:
    """The one device whose name starts so. Its earlier incidents may not hold that name."""
    found = [each.id for each in site.devices.briefly() if (each.name or "").casefold().startswith(text.casefold())]
    return found[0] if len(found) == 1 and len(text) > len(site.name(found[0])) / 2 else None


def find(site: Site, id: str) -> queries.Incident:
    try:
        return queries.incident(site.db, id)
    except InputError:
        raise NotFound("There is no such incident. It may be too old to be kept.") from None


def evidence_file(site: Site, id: str, folder: Path) -> Path | None:
    name = queries.alert(site.db, id)["rimewatch"].get("evidence")
    return folder / Path(name).name if name and (folder / Path(name).name).is_file() else None


def page(site: Site, query: Query, id: str, evidence: Path) -> Data:
    db, incident = site.db, find(site, id)
    alert = queries.alert(db, incident.id)
    ours, packets = alert["rimewatch"], evidence_file(site, incident.id, evidence)
    parties = [each for each in dict.fromkeys([incident.src_device, incident.dest_device]) if each in site.devices]
    related = queries.incidents(db, queries.Filter(device=parties[0]), "latest", MAX_RELATED + 1) if parties else []
    advice = [step for step in ours.get("advice", ()) if not BUTTONS.search(step)]
    has_page = incident.src_device in parties and any(map(DEVICE_COMMAND.search, advice))
    if has_page:
        advice = [DEVICE_COMMAND.sub(lambda found: ON_DEVICE_PAGE[found[1]], step) for step in advice]
    return incident_row(site, incident) | {
        "short_id": incident.short_id,
        "timeline": _timeline(site, incident, ours),
        "reasons": [site.renamed(reason["text"], incident) for reason in ours.get("reasons", ())],
        "advice": advice,
        "advice_device": site.end(End("device", incident.src_device or "")) if has_page else None,
        "last_told": ours.get("last_told"),
        "handled_by": ours.get("handled"),
        "devices": [site.devices[each] for each in parties if each],
        "changes": [change_row(site, each) for each in site.pending if each.incident == incident.id],
        "decisions": list(map(decision_row, queries.decisions(db, incident=incident.id, limit=MAX_STEPS)[::-1])),
        "related": [incident_row(site, each) for each in related if each.id != incident.id][:MAX_RELATED],
        "traffic": _traffic(site, parties[0], incident.start / SECOND) if parties and parties[0] else None,
        "evidence_bytes": packets.stat().st_size if packets else None,
        "filter": ours.get("filter", ""),
        "alert": alert,
    }


def _timeline(site: Site, incident: queries.Incident, ours: Data) -> list[Data]:
    """A controller's commands, or else what each alert said that the one before had not."""
    steps = [
        {"at": each["at"], "text": _command(incident, each), "severity": None} for each in ours.get("commands", ())
    ]
    if not steps:
        for update in queries.updates(site.db, incident.id):
            if update.state != "close" and (update.news or not steps or steps[-1]["text"] != update.text):
                stamp = update.stamp if steps else min(incident.start, update.stamp)
                steps.append(
                    {"at": timestamp(stamp), "text": site.renamed(update.text, incident), "severity": update.severity}
                )
    if len(steps) > MAX_STEPS:
        left_out = {"at": steps[1]["at"], "text": f"{len(steps) - MAX_STEPS + 1:,} more updates", "severity": None}
        steps[1 : 2 - MAX_STEPS] = [left_out]
    return steps


def _command(incident: queries.Incident, command: Data) -> str:
    outcomes = {"accepted": "It accepted.", "refused": "It refused.", "unanswered": "No answer was seen."}
    repeats = f", {command['times']:,} times" if command["times"] > 1 else ""
    return f"The controller was told to {command['action']}{repeats}. {outcomes[command['outcome']]}"


def _traffic(site: Site, device: str, start: float) -> Data:
    volume, links = traffic.around(site.db, device, start, limit=10)
    volume = volume._replace(until=min(volume.until, int(max(site.now, start) // volume.step_s + 1) * volume.step_s))
    return {"name": site.name(device), "volume": volume_data(volume), "links": [link_row(site, each) for each in links]}
