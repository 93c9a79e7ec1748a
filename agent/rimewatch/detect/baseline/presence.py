"""Judges the directory's news: who has come, and who has taken another's address or name."""

from typing import Any

from rimewatch.detect.baseline import habits
from rimewatch.detect.baseline.baseline import Baseline
from rimewatch.detect.baseline.changes import Change, Kind
from rimewatch.detect.baseline.incident_overlap import Masks
from rimewatch.detect.baseline.learner import Learner
from rimewatch.detect.baseline.peers import Peers
from rimewatch.detect.baseline.reporter import Reporter, Sighting
from rimewatch.incidents.finding import Severity
from rimewatch.meter.layout import SECOND
from rimewatch.site.device import Arrival, Device, Succession, Takeover, Twin
from rimewatch.site.kinds import KINDS
from rimewatch.site.makers import are_siblings
from rimewatch.site.record import label_of, mac_text

ACQUAINTANCE = 25 * SECOND  # by then a newcomer has its address, and has said what it is called and what it is
DAILY_NEWCOMERS = 50  # get an incident each, and the rest one together
SHORT_ABSENCE_S = 600
MAX_LENDERS = 4
SWITCH_PORTS = 64


class Presence:
    def __init__(self, baseline: Baseline, peers: Peers, reporter: Reporter, masks: Masks, learner: Learner) -> None:
        self._baseline, self._peers, self._reporter = baseline, peers, reporter
        self._masks, self._learner, self._directory = masks, learner, peers.directory
        self._spoken_to: set[str] | None = None
        for change in reporter.log.changes:
            self._note_stand_in(change)
        for profile in baseline.devices:
            for key, macs in profile.accepted.items():
                for mac in macs if key.startswith("lends ") else ():
                    self._stand_in(key.removeprefix("lends "), mac, profile.id)

    def take(self, news: list[Any]) -> None:
        """What a newcomer has taken comes before its arrival, which then needs no word of its own."""
        for each in sorted(news, key=lambda each: type(each) is Arrival):
            match each:
                case Arrival() if self._directory.by_id(each.device.id) is each.device:
                    self.arrived(each.device, each.stamp, each.segment)
                case Takeover() if self._directory.by_id(each.now.id) is each.now:
                    self._taken_over(each)
                case Succession() if each.mac in each.device.macs:
                    self._succeeded(each)
                case Twin():
                    self._twinned(each)

    def arrived(self, device: Device, stamp: int, segment: int, why: str = "") -> None:
        baseline, reporter = self._baseline, self._reporter
        if baseline.learning:
            if mac_text(device.mac) not in self._masks.spoofers and not any(map(self._masks.accuses, device.addresses)):
                self._learner.admit(device)
            return
        if device.id in self._peers.profiles or baseline.full or (not why and self._was_noticed(device)):
            return

        def describe() -> tuple[str, Sighting]:
            text = f"{self._described(device)} {why or 'was not seen while the site was learned'}"
            return text, self._sighting(device, stamp, segment)

        if habits.is_visitor(device) and not why:
            reporter.tally("visitors", "new device", " with a random MAC, as phones use,", device.id, stamp, describe)
        elif not device.mac and not why:  # the first call to any server of another office or VLAN makes one
            reporter.tally("routed", "new host", " behind a router", device.id, stamp, describe)
        elif reporter.count_today("new_device", stamp) >= DAILY_NEWCOMERS:
            reporter.tally("crowd", "further new device", "", device.id, stamp, describe)
        else:
            text, seen = describe()
            reporter.report(Change(device=device.id, kind="new_device", text=text), seen, key=f"newcomer {device.id}")

    def _was_noticed(self, device: Device) -> bool:
        """It is part of another change, was called while the site was learned, or is a port of a known switch."""
        if self._spoken_to is None:
            self._spoken_to = {
                peer for each in self._baseline.devices for peers in each.uses.values() for peer in peers
            }
        mac = mac_text(device.mac)
        if any(each.peer == mac for each in self._reporter.of_kinds("replaced", "twin")):
            return True
        if not device.addresses and not device.names:
            nearby = (device.mac + offset for offset in range(-SWITCH_PORTS, SWITCH_PORTS))
            known = [each for each in map(self._directory.by_mac, nearby) if each and each.id in self._peers.profiles]
            return any(are_siblings(each.mac, device.mac, SWITCH_PORTS) for each in known)
        return not device.random_mac and not self._spoken_to.isdisjoint((device.id, *device.addresses))

    def _taken_over(self, news: Takeover) -> None:
        before, now, address = news.before, news.now, news.address
        holder, mac = self._peers.profiles.get(before.id), str(mac_text(now.mac))
        seen, named = Sighting(news.stamp, news.segment, address, now.mac), label_of(address, before.name)
        if mac in self._masks.spoofers:
            return
        if holder and news.how == "borrowed":
            lenders = holder.accepted.get(f"lends {address}", [])
            if mac not in lenders and self._baseline.learning and len(lenders) < MAX_LENDERS:
                holder.accepted[f"lends {address}"] = [*lenders, mac]
            elif mac not in lenders and not self._baseline.learning and holder.verdict == "steady":
                text = f"{named} belongs to {mac_text(before.mac)}, and is used by {_made(now)}, whose own is "
                is_grave = habits.is_in_plant(holder) or before.has_role("router")
                self._report("borrowed", before, now, text + (now.address or "another"), 2 if is_grave else 3, seen)
        elif self._baseline.learning:
            return
        elif holder and self._peers.replaces(now, before, address, news.how == "lease"):
            text = f"{named} now has MAC {_made(now)}; it had {mac_text(before.mac)}"
            self._report("replaced", before, now, text, 2 if habits.is_in_plant(holder) else 3, seen)
        elif news.silent_s < SHORT_ABSENCE_S and self._peers.stand_ins.get((address, before.id)) == now.id:
            text = f"{label_of(address, now.name)} is used both by {mac}, whose it is, and by {_made(before)}"
            self._report("replaced", now, before, text, 2, seen._replace(src_mac=before.mac))

    def _succeeded(self, news: Succession) -> None:
        """How loud this is goes by what the device may do, since whoever forged its name could do that too."""
        device, mac = news.device, str(mac_text(news.mac))
        profile = self._peers.profiles.get(device.id)
        is_guarded = device.critical or device.has_role("plc")
        if profile is None or not (is_guarded or (news.basis and "new_mac" not in profile.accepted)):
            return
        seen = self._sighting(device, news.stamp, news.segment)
        text = f"{self._label(device)} has changed its MAC from {mac_text(news.before)} to {mac}"
        text += f", going by its {news.basis}" if news.basis else ", which it had before"
        writes = any(key.startswith(f"writes {device.id} ") for key in self._baseline.sections.get("plant", ()))
        if self._baseline.learning:
            profile.accepted["new_mac"] = [mac]
        elif is_guarded or writes or habits.is_in_plant(profile):
            severity: Severity = 2 if is_guarded or writes else 3
            change = Change(device=device.id, kind="new_mac", text=text, severity=severity)
            self._reporter.report(change, seen)
        elif news.before in device.former_macs[:1]:  # one that goes on changing is known for it
            self._reporter.tally(
                "new_macs", "known device", " under a new MAC", device.id, seen.stamp, lambda: (text, seen)
            )

    def _twinned(self, news: Twin) -> None:
        device, twin = news.device, news.twin
        if self._baseline.learning or device.id not in self._peers.profiles:
            self.arrived(twin, news.stamp, news.segment)
        elif mac_text(twin.mac) not in self._masks.spoofers:
            text = (
                f"{self._described(twin)} goes by the name or address of {self._label(device)}, which still sends as "
            )
            seen = self._sighting(twin, news.stamp, news.segment)
            is_mild = device.is_pc or self._peers.profiles[device.id].browses  # on its Wi-Fi and its cable at once
            self._report("twin", device, twin, text + str(mac_text(device.mac)), 3 if is_mild else 2, seen)

    def _report(self, kind: Kind, known: Device, other: Device, text: str, severity: Severity, seen: Sighting) -> None:
        mac = str(mac_text(other.mac))
        change = Change(device=known.id, kind=kind, service=seen.src, peer=mac, severity=severity, text=text)
        self._reporter.report(change, seen, key=f"identity {known.id}")
        self._note_stand_in(change)

    def _note_stand_in(self, change: Change) -> None:
        """A replacement is held to the old device's habits. So is what looks like a move to a Wi-Fi extender."""
        if change.kind == "replaced" or (change.kind == "borrowed" and change.severity > 2):
            self._stand_in(change.service, change.peer, change.device)

    def _stand_in(self, address: str, mac: str, id: str) -> None:
        other = self._directory.by_mac(habits.mac_number(mac))
        self._peers.stand_ins.put((address, other.id if other else mac), id)

    def _sighting(self, device: Device, stamp: int, segment: int) -> Sighting:
        address = self._peers.address_of(device) if device.addresses else "0.0.0.0"
        return Sighting(stamp, segment, address, device.mac or device.via)

    def _label(self, device: Device) -> str:
        return label_of(self._peers.address_of(device), device.name_at(self._peers.now))

    def _described(self, device: Device) -> str:
        kind = KINDS.get(device.kind)
        facts = [f"with MAC {_made(device)}"] * bool(device.mac) + [f"of the kind “{kind}”"] * bool(kind)
        return f"{self._label(device)}, {' and '.join(facts)}," if facts else self._label(device)


def _made(device: Device) -> str:
    return label_of(str(mac_text(device.mac)), device.vendor)
