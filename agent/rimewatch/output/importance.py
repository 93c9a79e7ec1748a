"""Which events are news, and which go first when a spool is full."""

from rimewatch.eve import Event

MAX_FOLLOWED = 4096

# The highest rank goes first. News ranks by its severity, from 1 to 4.
LOSSES, _WARNING, URGENT, _CLOSE, _UPDATE, _ROUTINE = 0, 2, 4, 10, 20, 30


def is_news(alert: Event) -> bool:
    """An incident is loud when it opens and when it gets worse. A summary stands for those that were held back."""
    ours = alert["rimewatch"]
    return ours.get("state") == "open" or "previous_severity" in ours or "summary" in ours


def rank(event: Event) -> int:
    if "alert" not in event:
        return _WARNING if event["event_type"] == "warning" else _ROUTINE
    later = _CLOSE if event["rimewatch"]["state"] == "close" else _UPDATE
    return event["alert"]["severity"] + (0 if is_news(event) else later)


class Rises:
    """Follows the severity of each open incident."""

    def __init__(self) -> None:
        self._worst: dict[str, int] = {}

    def marked(self, alert: Event) -> Event:
        """The alert, with `previous_severity` if its incident has never been so severe."""
        ours, severity = alert["rimewatch"], alert["alert"]["severity"]
        worst = self._worst.pop(ours["incident"], severity)
        if ours["state"] != "close":
            self._worst[ours["incident"]] = min(worst, severity)
        if len(self._worst) > MAX_FOLLOWED:
            del self._worst[next(iter(self._worst))]
        return alert | {"rimewatch": ours | {"previous_severity": worst}} if severity < worst else alert
