"""How the sensor itself fares."""

from rimewatch.eve import timestamp
from rimewatch.store import queries
from rimewatch.times import DAY, HOUR
from rimewatch.views import lineup
from rimewatch.views.console.site import SECOND, Data, Query, Site, chosen, moment

PERIODS = {"24h": DAY, "1h": HOUR, "7d": 7 * DAY}
POINTS = 120
MAX_MODELS = 6
FIGURES = (
    *("version", "model", "uptime_s", "packets", "kernel_drops", "per_second", "latency_us", "cpu_percent"),
    *("rss_mb", "peak_rss_mb", "interfaces", "sinks", "tables", "evidence"),
)


def page(site: Site, query: Query) -> Data:
    is_young = site.running and site.status["uptime_s"] < HOUR
    period = chosen(query, "period", ["1h" if is_young else "24h", *PERIODS])
    since = site.now - PERIODS[period]
    periods = queries.statistics(site.db, int(since * SECOND), POINTS)
    models = {name: figures for each in periods for name, figures in each["models"].items()}  # the latest of each
    return {
        "running": site.running,
        "troubles": site.troubles,
        "figures": {name: site.status.get(name) for name in FIGURES} if site.status else None,
        "reaches_phone": site.reaches_phone,
        "models": dict(list(models.items())[-MAX_MODELS:]),
        "lineup": _lineup(site),
        "period": period,
        "since": moment(since),
        "until": moment(site.now),
        "history": [each | {"stamp": timestamp(each["stamp"])} for each in periods],
    }


def _lineup(site: Site) -> Data | None:
    """The models that run now, and how one on trial differs from those that alert."""
    if not (running := site.running and site.status.get("lineup")):
        return None
    models = [
        each | {"drift_amount": each["drift"] and lineup.drift(each["drift"]).split()[0]} for each in running["models"]
    ]
    return running | {"models": models, "can_roll_back": bool(queries.lineup(site.db).earlier)}
