"""Which alerts go out one by one, and which only as a count. Times are seconds on any steady clock."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from rimewatch.eve import Event, to_json
from rimewatch.output.importance import URGENT, is_news
from rimewatch.output.settings import OutputSettings
from rimewatch.output.spool import Message, Spool
from rimewatch.recent import Recent
from rimewatch.text import counted

STORM_ID, BACKGROUND_ID = 1000901, 1000902
EXPLOIT_FROM_OUTSIDE = 1000701
SUMMARY_PREFIX = "summary-"  # of its `incident`
STORM_S, BACKGROUND_S = 60, 3600
MAX_SOURCES = 1024
MAX_ANNOUNCED = 4096
DRAFT_RANK = URGENT + 1  # a draft is not worth forcing to the card

# The share of the allowance that must be left for an alert to pass, so that what matters most runs out last.
_RESERVE = {1: 0.0, 2: 0.15, 3: 0.3, 4: 0.45}
_UPDATE_RESERVE = 0.6
_QUOTED = ("host", "in_iface", "src_ip", "dest_ip", "proto", "vlan")  # in a summary, from its first alert


@dataclass
class Tally:
    """The alerts that one summary stands for."""

    kind: str
    first: Event
    due: float
    severity: int
    last_timestamp: str = ""
    alerts: int = 0
    incidents: int = 0  # that opened or got worse
    draft: Message | None = None
    id: str = field(default_factory=lambda: SUMMARY_PREFIX + os.urandom(8).hex())
    sources: Counter[str] = field(default_factory=Counter)

    def add(self, alert: Event) -> None:
        self.last_timestamp = alert["timestamp"]
        self.alerts += 1
        self.incidents += is_news(alert)
        if alert["src_ip"] in self.sources or len(self.sources) < MAX_SOURCES:
            self.sources[alert["src_ip"]] += 1

    def summary(self, timestamp: str) -> Event:
        first, ours, background = self.first, self.first["rimewatch"], self.kind == "background"
        alerts, incidents = self.alerts, self.incidents
        top = [{"address": address, "alerts": count} for address, count in self.sources.most_common(5)]
        title = "Scans from outside the home networks" if background else f"Alert storm: {first['alert']['signature']}"
        sources = "at least " * (len(self.sources) == MAX_SOURCES) + counted(len(self.sources), "source")
        text = f"{counted(alerts, 'alert')} held back, with {counted(incidents, 'new incident')}, from {sources}"
        return {
            "timestamp": timestamp,
            "event_type": "alert",
            **{name: first[name] for name in _QUOTED if name in first},
            "alert": first["alert"]
            | {
                "signature_id": BACKGROUND_ID if background else STORM_ID,
                "signature": title,
                "severity": self.severity if incidents else 4,  # updates alone are no news
            },
            "rimewatch": {
                "family": ours["family"],
                "incident": self.id,
                "state": "close",  # nothing follows a summary
                "sources": len(self.sources),
                **{key: ours[key] for key in ("src_name", "dest_name") if key in ours},
                "reasons": [{"feature": "alerts", "value": float(alerts), "text": text}],
                "start": first["timestamp"],
                "end": self.last_timestamp,
                "summary": {"kind": self.kind, "alerts": alerts, "incidents": incidents, "top_sources": top},
            },
        }


class StormControl:
    """Each pending summary has a draft in `drafts`, which outlives the process."""

    def __init__(self, settings: OutputSettings, drafts: Spool | None = None) -> None:
        self._drafts = drafts
        self.counts = dict.fromkeys(("alerts", "passed", "summarised", "folded"), 0)
        self._allowance = float(settings.storm.burst)
        self._refilled: float | None = None
        self._tallies: dict[tuple[str, int, int], Tally] = {}
        self._announced: Recent[str, None] = Recent(MAX_ANNOUNCED)  # open incidents that the collectors know of
        self._last_opening: dict[int, float] = {}  # by signature
        self.reconfigure(settings)

    def reconfigure(self, settings: OutputSettings) -> None:
        self._limits = settings.storm
        # Listing only IPv4 networks says nothing about which IPv6 hosts are at home.
        self._home_is_ipv6 = {":" in network for network in settings.home_networks}

    def admit(self, alert: Event, now: float) -> bool:
        """True if the alert is to be sent. Otherwise it has been counted towards a summary."""
        self.counts["alerts"] += 1
        severity = alert["alert"]["severity"]
        if self._closes_announced(alert):  # or the collector would show it open for ever
            outcome = "passed"
        elif self._is_background(alert):
            outcome = "folded"
            self._tally(("background", 0, 3), alert, now + BACKGROUND_S)
        elif self._afford(alert, now):
            outcome = "passed"
            self._announce(alert, now)
        else:
            outcome = "summarised"
            self._tally(("storm", alert["alert"]["signature_id"], severity), alert, now + STORM_S)
        self.counts[outcome] += 1
        return outcome == "passed"

    def due(self, now: float) -> Iterator[Tally]:
        for key in [key for key, tally in self._tallies.items() if tally.due <= now]:
            yield (tally := self._tallies.pop(key))
            if self._drafts is not None and tally.draft:
                self._drafts.confirm([tally.draft])

    def left_behind(self) -> Iterator[Event]:
        """The latest draft of each summary that an earlier process never sent."""
        if self._drafts is not None:
            drafts = self._drafts.undelivered()
            summaries = (json.loads(draft.body) for draft in drafts)
            yield from {summary["rimewatch"]["incident"]: summary for summary in summaries}.values()
            self._drafts.confirm(drafts)

    def _tally(self, key: tuple[str, int, int], alert: Event, due: float) -> None:
        if key not in self._tallies:
            self._tallies[key] = Tally(key[0], alert, due, severity=key[2])
        tally = self._tallies[key]
        tally.add(alert)
        if self._drafts is not None and (is_news(alert) or not tally.draft):
            body = to_json(tally.summary(tally.last_timestamp)).encode()
            old, tally.draft = tally.draft, self._drafts.add(DRAFT_RANK, body)
            self._drafts.confirm([old] if old else [])

    def _is_background(self, alert: Event) -> bool:
        ours = alert["rimewatch"]
        is_stranger = ours.get("src_outside", False) and (":" in alert["src_ip"]) in self._home_is_ipv6
        is_knock = ours["family"] == "scan" or alert["alert"]["signature_id"] == EXPLOIT_FROM_OUTSIDE
        return is_stranger and is_knock and alert["proto"] != "ARP"

    def _afford(self, alert: Event, now: float) -> bool:
        earned = 0 if self._refilled is None else (now - self._refilled) * self._limits.per_minute / 60
        self._allowance, self._refilled = min(self._allowance + earned, self._limits.burst), now
        opening = is_news(alert)
        reserve = _RESERVE[alert["alert"]["severity"]] if opening else _UPDATE_RESERVE
        if self._allowance - 1 >= reserve * self._limits.burst:
            self._allowance -= 1
            return True
        # A storm of one kind must not hide the start of another.
        return opening and now - self._last_opening.get(alert["alert"]["signature_id"], -float("inf")) >= STORM_S

    def _announce(self, alert: Event, now: float) -> None:
        state = alert["rimewatch"]["state"]
        if is_news(alert):
            self._last_opening[alert["alert"]["signature_id"]] = now
        if state != "close":
            self._announced.put(alert["rimewatch"]["incident"], None)

    def _closes_announced(self, alert: Event) -> bool:
        ours = alert["rimewatch"]
        if ours["state"] != "close" or ours["incident"] not in self._announced:
            return False
        del self._announced[ours["incident"]]
        return True
