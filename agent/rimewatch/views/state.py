"""Fills a report from a sensor's store."""

import sqlite3

from rimewatch.meter.layout import SECOND
from rimewatch.store import queries, traffic
from rimewatch.views.alert import Alert
from rimewatch.views.change_log import FAMILY, recorded_changes
from rimewatch.views.report import MAX_INCIDENTS, Health, Report

STATISTICS_POINTS = 2000


def read_state(db: sqlite3.Connection, name: str, since: float | None) -> Report:
    report = Report([name], live=True, since=since)
    which = queries.Filter(since=round(since * SECOND) if since else None)
    for muted in False, True:
        room = MAX_INCIDENTS - len(report.recorded)
        report.recorded |= {each.id: each for each in queries.incidents(db, which._replace(muted=muted), "worst", room)}
    report.incidents = {id: Alert.of(queries.alert(db, id)) for id in report.recorded}
    report.incidents_dropped = sum(queries.count_incidents(db, which).values()) - len(report.recorded)
    read_site(db, report)
    report.changes = recorded_changes(db, queries.incidents(db, which._replace(family=FAMILY)), report.devices)
    if span := report.span():
        report.volume = traffic.volume(db, *span) if report.links else None
    if health := _health(db, since):
        report.health[""] = health
    return report


def read_site(db: sqlite3.Connection, report: Report) -> None:
    """Its devices, and who talked to whom."""
    report.devices = {device["id"]: device for device in queries.devices(db)}
    report.verdicts = {id: habits["verdict"] for id in report.devices if (habits := queries.habits(db, id))}
    report.links = traffic.links(db, report.since)


def _health(db: sqlite3.Connection, since: float | None) -> Health | None:
    periods, health = queries.statistics(db, round((since or 0) * SECOND), STATISTICS_POINTS), Health(thinned=True)
    for period in periods:
        time = period["stamp"] / SECOND
        health.cpu.add(time, period["cpu_percent"])
        health.drops.add(time, period["kernel_drops"])
        if latency := max((model["p99_us"] for model in period["models"].values()), default=0):
            health.latency.add(time, latency)
    if len(periods) < 2:  # as after a replay
        return None
    health.period_s = (periods[-1]["stamp"] - periods[0]["stamp"]) / SECOND / (len(periods) - 1)
    health.detectors = (queries.last_status(db) or {}).get("detectors", {})
    return health
