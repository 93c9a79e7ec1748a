"""Judges each contact with something listed by what came of it, and names the host that wanted it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from rimewatch.detect.detector import Advice, Detector, Site
from rimewatch.detect.events import finding_of
from rimewatch.detect.indicators.files import ListFiles
from rimewatch.errors import InputError
from rimewatch.incidents.finding import Family, Finding, Reason, Severity
from rimewatch.meter.app.indicators.contacts import Listed, Outcome
from rimewatch.meter.layout import NEVER, SECOND, Step, address
from rimewatch.recent import Recent

WAIT = 3 * SECOND  # for an answer, before a contact counts as unanswered
RELAYS = 65 * SECOND  # a resolver passes a question on within this time, thinning of repeats included
TCP, DNS, NTP = 6, 53, 123

CONTACT = Family(
    "indicator", "Rimewatch: contact with a listed host", 1000710, "Potentially Bad Traffic", 2, quiet_s=7200
)
VISIT = Family(
    "indicator",
    "Rimewatch: a listed host was let in",
    1000711,
    "Potentially Bad Traffic",
    2,
    "destination",
    quiet_s=7200,
)
WORDS: dict[int, tuple[Severity, str, str]] = {  # severity, reason and headline
    Outcome.ASKED: (3, "looked up {}. No answer was seen", "{source} looked up a listed name"),
    Outcome.BLOCKED: (4, "looked up {}. The look-up was blocked, or failed", "{source} tried to look up a listed name"),
    Outcome.RESOLVED: (2, "looked up {}, and was given an answer", "{source} looked up a listed name"),
    Outcome.CALLED: (3, "called {}. No answer was seen", "{source} tried to reach a listed address"),
    Outcome.TALKED: (2, "called {}, and was answered", "{source} talked to the listed address {target}"),
    Outcome.SERVED: (2, "answered {}", "{target} answered the listed address {sources}"),
    Outcome.NAMED: (2, "connected to {}", "{source} connected to a listed site"),
}


def _entry(event: Listed) -> str:
    if event.name:
        return event.name[event.entry :]
    if event.entry == 128:
        return event.dest_ip
    hi, lo = divmod((event.dst_hi << 64 | event.dst_lo) >> 128 - event.entry << 128 - event.entry, 1 << 64)
    return f"{address(hi, lo)}/{event.entry if ':' in event.dest_ip else event.entry - 96}"


class IndicatorWatch(Detector):
    name = section = "indicators"
    families = {
        CONTACT: Advice(
            (
                "Ask the list's publisher why it is listed. Addresses change hands, and sites share servers.",
                "If it stands for malware, take {source} off the network, reset it, and change the passwords it held.",
            ),
            packets="hosts",
        ),
        VISIT: Advice(
            ("{target} can be reached from the internet. Close that port at the router, unless it must be open.",),
            packets="hosts",
        ),
    }
    gauged = {"entries": "Addresses, networks and domains on the lists in use"}
    events = (Listed,)
    wakes_at = NEVER

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._files: ListFiles | None = None
        self._unanswered: Recent[tuple[str, str], Finding] = Recent(1024)  # the oldest first
        self._asked: Recent[tuple[str, str], int] = Recent(1024)  # when a resolver was last asked for an entry

    def configure(self, settings: Any) -> None:
        configured = [settings] if isinstance(settings, str) else settings if isinstance(settings, list) else []
        paths = list(dict.fromkeys([*self.site.indicator_files, *map(Path, configured)]))
        if paths == (self._files.paths if self._files else []):
            return
        files = ListFiles(self.site.indicators, paths)
        for path, fault in files.faults.items():  # a daemon goes on without a list that its timer has yet to fetch
            if path in self.site.indicator_files or not self.site.live:
                raise InputError(fault.rpartition(", so ")[0])
        self.close()
        self._files = files
        files.start()

    def observe(self, step: Step) -> Iterator[Finding]:
        for event in step.of(Listed) if self._files else ():
            yield from self._give_up(event.time)
            if self.site.devices.is_outside(event.src_ip) or self._is_relayed(event):
                continue
            finding, key = self._finding(event), (event.src_ip, _entry(event))
            if event.outcome not in (Outcome.ASKED, Outcome.CALLED):
                self._unanswered.pop(key, None)
                yield finding
            elif key not in self._unanswered:
                finding.time += WAIT
                self._unanswered.put(key, finding)
        yield from self._give_up(step.time)
        self.wakes_at = 0 if self._unanswered else NEVER

    def counters(self) -> dict[str, int]:
        return {"entries": sum(map(len, self.site.indicators.lists))} if self._files else {}

    def troubles(self) -> dict[str, str]:
        return {"lists": "; ".join(faults.values())} if self._files and (faults := self._files.faults) else {}

    def close(self) -> None:
        if self._files:
            self._files.close()

    def _give_up(self, time: int) -> Iterator[Finding]:
        while self._unanswered and next(iter(self._unanswered.values())).time <= time:
            yield self._unanswered.popitem(last=False)[1]

    def _is_relayed(self, event: Listed) -> bool:
        """Whether a resolver is asking for a client that has been heard."""
        if event.outcome > Outcome.RESOLVED:
            return False
        self._asked.put((event.dest_ip, _entry(event)), event.time)
        asker = self.site.devices.at(event.segment, event.src_ip, event.time)
        times = [self._asked.get((ip, _entry(event))) for ip in (event.src_ip, *(asker.addresses if asker else ()))]
        return any(time is not None and event.time - time <= RELAYS for time in times)

    def _finding(self, event: Listed) -> Finding:
        severity, text, headline = WORDS[event.outcome]
        used, entry = event.name or event.dest_ip, _entry(event)
        text = text.format(f"{used}, which {event.source} lists" + f" as {entry}" * (entry != used))
        if excuse := self._excuse(event):
            severity, text = max(severity, 3), f"{text}. {excuse}"
        reason = Reason("listed", entry, f"{event.src_ip} {text}")
        more = {"severity": severity, "headline": headline, "lasting": (reason,), "succeeded": severity <= 2}
        finding = finding_of(event, CONTACT, reason, "indicator-watch", act=entry if event.name else "call", **more)
        if event.outcome != Outcome.SERVED:
            return finding
        ends = {"src_ip": event.dest_ip, "dest_ip": event.src_ip, "src_port": event.dst_port}
        return replace(finding, family=VISIT, dest_port=event.src_port, src_mac=None, **ends)  # type: ignore[arg-type]

    def _excuse(self, event: Listed) -> str:
        """Why the contact may not be what it seems."""
        devices = self.site.devices
        if event.outcome == Outcome.SERVED:
            return "" if event.proto == TCP else "That address may be forged"
        if event.outcome == Outcome.NAMED:
            return "" if devices.is_outside(event.dest_ip) else "A proxy or filter of the site took the request"
        if event.dst_port == NTP:
            return "Time servers are drawn from a pool of volunteers"
        host = devices.at(event.segment, event.src_ip, event.time)
        if event.dst_port == DNS and host and (host.has_role("dns_server") or host.has_role("router")):
            return "It is a resolver, so look in its log for the client that asked"
        return ""
