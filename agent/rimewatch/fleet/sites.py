"""The picture of the fleet: each message's effect on it, and which sites have gone silent. It does no network I/O."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from rimewatch.errors import InputError
from rimewatch.eve import Event, notice
from rimewatch.fleet import messages
from rimewatch.fleet.messages import Alert, Message, Status, Unreadable, seconds
from rimewatch.fleet.store import STORING_S, Site, Store
from rimewatch.output.broker import FleetSettings
from rimewatch.output.site_report import IncidentList, ListedIncident, SiteReport
from rimewatch.text import local_time, printable, span
from rimewatch.times import HOUR

MAX_SITES = 250
MISSED_REPORTS = 3
NO_REPORTS_S = HOUR  # the patience with a site that sends no reports: four of its default heartbeats
SETTLE_S = 20  # after the broker is back, the sensors take up to five seconds to follow
SHARED_S = 600
SAVE_S = 600  # times of hearing are not worth more writes to a card


class Received(NamedTuple):
    topic: str
    payload: bytes
    retained: bool  # from the broker's memory, so no sign of life


class Fleet:
    """Hold `lock` to use it. Silence is counted only while the console can hear, and on a steady clock."""

    def __init__(self, store: Store, settings: FleetSettings) -> None:
        self.store, self.settings, self.lock = store, settings, threading.Lock()
        self.sites = store.sites()
        self.revision = 0  # rises when an open page is out of date
        self.fault: str | None = "not connected yet"  # why nothing can be heard
        self.refused = Counter[str]()  # messages, by the cause
        self.last_refused = ""  # the topic
        self._quiet_s = dict.fromkeys(self.sites, 0.0)
        self._deaf_s = self._listening_s = self._unsaved_s = 0.0
        self._changed: set[str] = set()  # sites
        self._returned: dict[str, float] = {}  # silent sites that have spoken, and for how long they had not

    def known(self) -> list[Site]:
        return [site for site in self.sites.values() if not site.forgotten]

    def is_shared(self, site: Site, now: float) -> bool:
        return 0 <= now - site.shared_at < SHARED_S

    def take(self, batch: Iterable[Received], now: float) -> None:
        """When this returns, the batch is on the disk."""
        with self.store.db:
            before = self.store.db.total_changes
            for received in batch:
                try:
                    self._take(received, now)
                except Unreadable as error:
                    self.refused[str(error)] += 1
                    self.last_refused = received.topic[: messages.MAX_TEXT]
            if self.store.db.total_changes != before:
                self.revision += 1
                self.store.trim(now)
            self._save()

    def forget(self, key: str) -> str:
        """Drop a site and its incidents until it speaks again. Returns its name."""
        if not (site := self.sites.get(key)) or site.forgotten:
            raise InputError("there is no such site")
        with self.store.db:
            self.store.remove(key)
            self.store.save([gone := Site(key, site.heard, forgotten=True)])
        self.sites[key] = gone
        self.revision += 1
        return site.name

    def warnings(self, elapsed_s: float) -> Iterator[Event]:
        """Let time pass. Each silence is told once when it begins and once when it ends, across restarts too."""
        self._unsaved_s += elapsed_s
        if self.fault:
            self._deaf_s, self._listening_s = self._deaf_s + elapsed_s, 0
        else:
            self._listening_s += elapsed_s
            self._quiet_s = {key: quiet_s + elapsed_s for key, quiet_s in self._quiet_s.items()}
        is_steady = self._listening_s >= min(SETTLE_S, self.settings.silent_s)
        self._deaf_s *= not is_steady  # so a connection that breaks again and again adds up
        if is_steady if self.store.paged else self.fault and self._deaf_s >= self.settings.silent_s:
            self.store.paged = not self.store.paged
            self._unsaved_s = SAVE_S
            broker = self.settings.address
            text = f"no site can be heard through {broker}: {self.fault}" if self.fault else f"{broker} works again"
            yield notice("warning", text, kind="fleet_deaf", active=self.store.paged)
        for site in self.known():
            if site.key in self._returned:
                warning = _comeback(site, self._returned.pop(site.key))
            elif is_steady and not site.paged and self._quiet_s[site.key] >= self._patience_s(site):
                warning = _silence(site)
            else:
                continue
            site.paged = warning["rimewatch"]["active"]
            self._changed.add(site.key)
            yield warning

    def save(self, *, everything: bool = False) -> None:
        """Call it after the warnings have been spooled."""
        with self.store.db:
            self._save()
            if everything or self._unsaved_s >= SAVE_S:
                self.store.save(self.sites.values())
                self.store.save_paged()
                self._unsaved_s = 0

    def _save(self) -> None:
        if self._changed:
            self.revision += 1
            self.store.save(self.sites[key] for key in self._changed & self.sites.keys())
            self._changed.clear()

    def _patience_s(self, site: Site) -> float:
        pause_s = MISSED_REPORTS * site.report.every_s if site.report else NO_REPORTS_S
        return max(self.settings.silent_s, pause_s * site.online)

    def _take(self, received: Received, now: float) -> None:
        """A site is known by its topic, which the broker's rules can guard, and never by what a message claims."""
        root = self.settings.root_topic + "/"
        key, _, below = received.topic.removeprefix(root).partition("/")
        if not (received.topic.startswith(root) and key and below in ("", *messages.STATE_TOPICS)):
            raise Unreadable("its topic is not that of a site")
        if len(key) > messages.MAX_NAME:
            raise Unreadable(f"the site's level of its topic is longer than {messages.MAX_NAME} characters")
        if (message := messages.read(below, received.payload)) is None:
            return
        is_alive = not received.retained and message != Status(online=False)
        site = self.sites.get(key) or self._add(key)
        if site.forgotten and not is_alive:
            return
        before = replace(site)
        self._apply(site, message, now, retained=received.retained)
        if is_alive:
            if site.paged:
                self._returned.setdefault(key, now - site.heard)
            site.heard, site.online, site.forgotten, self._quiet_s[key] = now, True, False, 0
        if _timeless(site) != _timeless(before):
            self._changed.add(key)

    def _add(self, key: str) -> Site:
        if len(self.sites) >= MAX_SITES:
            if not (gone := [site for site in self.sites.values() if site.forgotten]):
                raise Unreadable(f"this console has room for {MAX_SITES} sites")
            oldest = min(gone, key=lambda site: site.heard).key
            self.store.remove(oldest)
            del self.sites[oldest], self._quiet_s[oldest]
        self.sites[key], self._quiet_s[key] = Site(key), 0
        self._changed.add(key)
        return self.sites[key]

    def _apply(self, site: Site, message: Message, now: float, *, retained: bool) -> None:
        match message:
            case Status():
                if site.online and not message.online:  # a restart gets the whole of `silent_s`
                    self._quiet_s[site.key] = 0
                site.online = message.online
            case SiteReport():
                self._take_report(site, message, now, retained=retained)
            case IncidentList():
                self._take_list(site, message, now, retained=retained)
            case Alert():
                self._take_alert(site, message, now)

    def _take_alert(self, site: Site, alert: Alert, now: float) -> None:
        """A site that sends lists has in them the incidents that a storm's summary stands for."""
        incident, as_of, (_, listed_at, _) = alert.incident, seconds(alert.timestamp), site.listed
        if self._is_wanted(incident) and not (listed_at and incident.state == "summary"):
            self.store.add_alert(site.key, incident, as_of, now, is_news=alert.is_news)
            if as_of < listed_at - STORING_S:
                self._settle(site, now)

    def _is_wanted(self, incident: ListedIncident) -> bool:
        return self.settings.admits(incident.severity, incident.family)

    def _take_report(self, site: Site, report: SiteReport, now: float, *, retained: bool) -> None:
        if retained:
            if site.report and seconds(report.timestamp) <= seconds(site.report.timestamp):
                return
            site.heard = max(site.heard, min(seconds(report.timestamp), now))
        if site.report and site.report.run != report.run:
            site.shared_at = now if report.run == site.former_run else site.shared_at
            site.former_run = site.report.run
        site.report = report

    def _take_list(self, site: Site, listing: IncidentList, now: float, *, retained: bool) -> None:
        """A broker that was killed comes back with older messages than those that it has passed on."""
        as_of, (run, listed_at, _) = seconds(listing.timestamp), site.listed
        if not (retained and listing.run == run and as_of < listed_at):
            self.store.add_list(site.key, list(filter(self._is_wanted, listing.incidents)), as_of, now)
            site.listed = listing.run, as_of, listing.complete
            self._settle(site, now)

    def _settle(self, site: Site, now: float) -> None:
        """What a complete list leaves out has been dealt with."""
        _, listed_at, is_complete = site.listed
        if is_complete and not self.is_shared(site, now):
            self.store.settle(site.key, listed_at)


def _timeless(site: Site) -> Site:
    return replace(site, heard=0, report=site.report and replace(site.report, timestamp=""))


def _silence(site: Site) -> Event:
    since = f"since {local_time(site.heard)}" if site.heard else "yet"
    cause = "its sensor may hang" if site.online else "its sensor has stopped, or has lost its power or its network"
    text = f"nothing has been heard from {printable(site.name)} {since}: {cause}"
    return notice("warning", text, kind="site_silent", site=site.name, active=True)


def _comeback(site: Site, away_s: float) -> Event:
    after = f", after {span(away_s)}" if 0 < away_s < site.heard else ""
    text = f"{printable(site.name)} is heard again{after}"
    return notice("warning", text, kind="site_silent", site=site.name, active=False)
