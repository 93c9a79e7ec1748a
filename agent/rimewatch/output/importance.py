"""Which events are news, and which go first when a spool is full."""

from rimewatch.eve import Event

# The highest rank goes first. News ranks by its severity, from 1 to 4.
LOSSES, _WARNING, URGENT, _CLOSE, _UPDATE, _ROUTINE = 0, 2, 4, 10, 20, 30


def is_news(alert: Event) -> bool:
    """An incident is loud when it opens and when it has news. A summary stands for those that were held back."""
    ours = alert["rimewatch"]
    return ours.get("state") == "open" or not ours.keys().isdisjoint(("news", "previous_severity", "summary"))


def rank(event: Event) -> int:
    if "alert" not in event:
        return {"warning": _WARNING, "digest": _CLOSE}.get(event["event_type"], _ROUTINE)
    later = _CLOSE if event["rimewatch"]["state"] == "close" else _UPDATE
    return event["alert"]["severity"] + (0 if is_news(event) else later)
