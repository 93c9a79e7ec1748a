"""Home: the state of the site in one sentence, and what needs a decision."""

from collections import Counter

from rimewatch.store import controllers, queries, traffic
from rimewatch.store.controllers import LastTold
from rimewatch.text import counted
from rimewatch.times import DAY
from rimewatch.views.console.site import SECOND, Data, Query, Site, change_row, decision_row, incident_row, volume_data

SHOWN = 5
MILDEST = 4  # a note asks for nothing


def page(site: Site, query: Query) -> Data:
    db, week_ago = site.db, site.now - 7 * DAY
    waiting = queries.count_incidents(db, queries.UNHANDLED)
    incidents = queries.incidents(db, queries.UNHANDLED, "worst", SHOWN)
    changes = [each for each in site.pending if not _is_unhandled(site, each.incident)]
    seen = Counter(each.seen for each in site.devices.briefly() if not each.retired)
    week = queries.count_incidents(db, queries.Filter(since=int(week_ago * SECOND)))
    stopped = [each for each in controllers.stopped(db) if not _is_unhandled(site, each.incident.id)]
    return {
        "state": _state(site, waiting, len(changes), seen.total(), stopped),
        "stopped": [_stopped_row(site, each) for each in stopped[:SHOWN]],
        "stopped_count": len(stopped),
        "unhandled": sum(waiting.values()),
        "incidents": [incident_row(site, each) for each in incidents],
        "pending": len(changes),
        "changes": [change_row(site, each) for each in changes[:SHOWN]],
        "in_force": list(map(decision_row, queries.in_force(db, int(site.now * SECOND))[:SHOWN])),
        "troubles": site.troubles,
        "learning": _learning(site),
        "devices": seen.total(),
        "named": _has_edited_devices(site) or any(each.critical for each in site.devices.briefly()),
        "seen": {how: seen[how] for how in ("both_ways", "one_way", "broadcasts")},
        "incidents_this_week": sum(week.values()),
        "reaches_phone": site.reaches_phone,
        "traffic": volume_data(traffic.volume(db, site.now - DAY, site.now)),
    }


def _state(site: Site, waiting: dict[int, int], changes: int, devices: int, stopped: list[LastTold]) -> Data:
    """`level` is urgent, attention, unknown or well."""
    notes = waiting.get(MILDEST, 0)
    incidents, serious = sum(waiting.values()) - notes, waiting.get(1, 0)
    watching = f"{'Watching' if site.running else 'The sensor knew'} {counted(devices, 'device')}."
    unplanned = [each for each in stopped if not each.incident.muted]
    if incidents:
        level = "urgent" if serious else "attention"
        if serious == incidents:
            sentence = f"{counted(incidents, 'serious incident')} {_need(incidents)} you."
        else:
            of_them = f", and {serious:,} {'is' if serious == 1 else 'are'} serious" if serious else ""
            sentence = f"{counted(incidents, 'incident')} {_need(incidents)} you{of_them}."
    elif unplanned:
        which = f"{len(unplanned):,} controllers are" if unplanned[1:] else f"{_controller(site, unplanned[0])} is"
        level, sentence = "attention", f"{which} still stopped."
    elif site.troubles:
        level, sentence = "attention", "No incident needs you, but the sensor does."
    elif changes:
        level, sentence = "attention", f"{counted(changes, 'change')} {_need(changes)} your answer."
    elif site.is_recording:
        level, sentence = "unknown", "Nothing in this recording needs you."
    elif not site.running:
        level, sentence = "unknown", "Nothing is waiting, but nothing is being watched."
    elif not devices:
        level, sentence, watching = "unknown", "Listening for the first devices.", "They usually show within a minute."
    else:
        level, sentence = "well", "Nothing needs you." if stopped else "All is well."
    detail = watching + (f" {counted(notes, 'note')} to read when you have time." if notes else "")
    return {"level": level, "sentence": sentence, "detail": detail}


def _controller(site: Site, stop: LastTold) -> str:
    device = stop.incident.dest_device
    return site.name(device) if device and device in site.devices else stop.incident.dest_ip


def _stopped_row(site: Site, stop: LastTold) -> Data:
    return {"name": _controller(site, stop), "at": stop.at, "incident": incident_row(site, stop.incident)}


def _is_unhandled(site: Site, incident: str | None) -> bool:
    """Then it stands for its changes, and for the stop that it tells of."""
    query = "SELECT 1 FROM incidents WHERE id = ? AND handled IS NULL AND muted IS NULL"
    return bool(site.db.execute(query, (incident,)).fetchone())


def _has_edited_devices(site: Site) -> bool:
    return bool(site.db.execute("SELECT 1 FROM decisions WHERE kind = 'device' AND undone_by IS NULL").fetchone())


def _need(count: int) -> str:
    return "needs" if count == 1 else "need"


def _learning(site: Site) -> Data | None:
    baseline = site.status.get("site", {}).get("baseline")
    if not baseline:
        return None
    return {
        "done": not baseline["learning"],
        "observed_s": baseline["observed_s"],
        "goal_s": baseline.get("goal_s"),
        "steady": baseline["steady"],
    }
