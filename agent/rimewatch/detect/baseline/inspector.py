"""Looks at each contact, minute and piece of news about a device, and has it learned or judged."""

from socket import inet_ntoa

from rimewatch.detect.baseline import addresses, habits
from rimewatch.detect.baseline.baseline import MAX_DEVICES, Baseline, Exposure, Profile
from rimewatch.detect.baseline.beacons import Calls
from rimewatch.detect.baseline.beat import Beat
from rimewatch.detect.baseline.changes import Change
from rimewatch.detect.baseline.contacts import Contact, ContactMeter
from rimewatch.detect.baseline.deviations import Deviations
from rimewatch.detect.baseline.incident_overlap import Masks
from rimewatch.detect.baseline.learner import Learner
from rimewatch.detect.baseline.peers import Peer, Peers, is_accepted, services_with
from rimewatch.detect.baseline.reporter import Reporter, Sighting
from rimewatch.detect.baseline.roster import Host, Roster, mac_number
from rimewatch.meter.app.link.dhcp import Lease
from rimewatch.site.device import Arrival, Device, Takeover

FIRST_DAY_S = 86400
MAX_EXPOSURES = 64
SHORT_ABSENCE_S = 600


class Inspector:
    def __init__(
        self,
        baseline: Baseline,
        roster: Roster,
        reporter: Reporter,
        masks: Masks,
        meter: ContactMeter,
        peers: Peers,
        calls: Calls,
    ) -> None:
        self.learner = Learner(baseline, roster)
        self.judges_early = False  # after a device's first day, its first contact with the outside is news
        self._baseline, self._roster, self._reporter = baseline, roster, reporter
        self._masks, self._meter, self._peers, self._calls = masks, meter, peers, calls
        self._deviations = Deviations(meter, calls)
        self._leases: dict[str, int] = {}  # address: MAC

    def leased(self, lease: Lease) -> None:
        self._leases[inet_ntoa(lease.address.to_bytes(4))] = lease.mac
        if len(self._leases) > MAX_DEVICES:
            del self._leases[next(iter(self._leases))]

    def contact(self, contact: Contact) -> None:
        involved = self._masks.involved
        suspect = contact.src in involved or contact.dst in involved
        if suspect:
            self._meter.postpone(contact)
        if suspect and self._baseline.learning and self._masks.taints(contact):
            return
        if suspect and self._masks.covers(contact, hostile=not self._baseline.learning):
            if self._baseline.learning and self._masks.recurs(contact.src):  # a monitor is one of the site's devices
                self._end(contact, contact.src, contact.src_mac, contact.proven)
            return
        client = self._end(contact, contact.src, contact.src_mac, contact.proven)
        if contact.group:
            return
        server = self._end(contact, contact.dst, contact.dst_mac, contact.talked)
        user, provider = client.profile, server.profile
        if user and server.outside and (user.browses or (user.verdict == "varied" and not self._learns(user))):
            self._meter.skip_outside(contact)
            return
        if self._baseline.learning or (user and user.relearn_s) or (provider and provider.relearn_s):
            if not (suspect and self._masks.taints(contact)):
                self._learn(contact, client, server)
        elif contact.opened:
            self._judge(contact, client, server)

    def beat(self, beat: Beat) -> bool:
        """Learn or judge a contact that lasts, and tell whether that is the end of the matter."""
        roster = self._roster
        device = roster.host(beat.segment, beat.src, beat.src_mac, False, beat.time).profile
        if not device or not roster.host(beat.segment, beat.dst, beat.dst_mac, False, beat.time).outside:
            return beat.regular
        if self._masks.covers(beat):
            return False
        if self._calls.learns(device):
            if self._masks.taints(beat) or self._is_first_outing(device):
                return False
            self._calls.learn(device, beat)
            return beat.regular
        if self._baseline.top_up_s and services_with(device, self._peers.outside(beat.dst)):
            self._calls.learn(device, beat)  # an older baseline has the peer, but not that the contact lasts
        if not beat.regular:
            return False
        known = roster.directory.by_id(device.id)
        if change := self._calls.judge(device, beat, bool(known and known.is_pc)):
            self._reporter.report(change, beat)
        return not change

    def minute(self, total: Contact) -> None:
        roster, masks = self._roster, self._masks
        device = roster.known(total.segment, total.src, total.src_mac)
        if not device and roster.is_router(total.src_mac) and (holder := roster.holder(total.segment, total.src)):
            device = None if holder.mac else holder  # or a router on a stick would have its packets counted twice
        if not device:
            return
        suspect = total.src in masks.involved or total.dst in masks.involved
        volume, peers = suspect and masks.explains_volume(total), suspect and masks.explains_peers(total)
        if self._learns(device):
            self.learner.minute(device, None if volume or peers or (suspect and masks.taints(total)) else total)
        elif device.verdict == "steady":
            outside = roster.directory.is_outside(total.dst)
            receiver = self._peer(Host(total.dst, None, outside))
            change = None if volume else self._deviations.volume(device, total, receiver)
            if change := change or (None if peers else self._deviations.fan_out(device, total, outside)):
                self._reporter.report(change, total)

    def news(self, news: Arrival | Takeover) -> None:
        is_known = news.address and self._roster.has_address(news.address)
        if isinstance(news, Takeover):
            if is_known:
                self._takeover(news)
            return
        # A device that only speaks ARP makes no contact. An older baseline knows none of those, so they are not new.
        device, address = news.device, news.address
        is_welcome = habits.has_random_mac(device.id) or self._reporter.has_room(news.stamp, _sort(device))
        if not is_known and (self._baseline.full or not is_welcome):
            return
        if address and self._roster.directory.by_id(device.id) is device and not self._roster.of(device):
            suspect = address in self._masks.involved or device.id in self._masks.spoofers
            has_news = device.mac or not self._meter.focus.strangers  # or else its contacts tell of it
            if has_news and (not suspect if self._baseline.learning else not self._baseline.top_up_s):
                seen = Sighting(news.stamp, news.segment, address, device.mac or device.via)
                host = self._roster.host(news.segment, address, seen.src_mac, bool(device.mac), news.time)
                self._place(host, seen, None)

    def _learns(self, device: Profile) -> bool:
        return self._baseline.learning or bool(device.relearn_s)

    def _end(self, contact: Contact, address: str, mac: int, proven: bool) -> Host:
        host = self._roster.host(contact.segment, address, mac, contact.near, contact.time)
        if host.device is None or not proven:
            return host
        seen = Sighting(
            contact.stamp, contact.segment, address, mac, contact.dst if address == contact.src else contact.src
        )
        return host._replace(profile=self._place(host, contact if address == contact.src else seen, contact))

    def _place(self, host: Host, seen: Contact | Sighting, contact: Contact | None) -> Profile | None:
        """The profile for an address and MAC that the baseline has not seen together. `seen` is from that host."""
        profile, device, address = host.profile, host.device, host.address
        if device is None or (profile and seen.src_mac not in (device.mac, *device.ports) and device.mac):
            return profile
        direct = device.mac == seen.src_mac and not self._baseline.learning
        if direct and (holder := addresses.displaced(self._roster, seen.segment, address, device)):
            if device.id in holder.accepted.get(f"lends {address}", ()):
                return holder
            leased = self._leases.get(address) == device.mac
            own = profile.address if profile else device.address if address not in device.addresses else None
            if own and not leased:
                change = addresses.borrowing(holder, address, device, own)
                if change and device.id not in self._masks.spoofers:
                    self._reporter.report(change, seen)
                return profile
            if not own and not (leased and device.random_mac):
                alone = Sighting(seen.stamp, seen.segment, address, seen.src_mac)
                self._reporter.report(addresses.replacement(holder, address, device), alone)
                return holder  # it is held to the habits of the one that it stands in for
        if profile is None:
            return self._meet(device, address, seen, contact) if address in device.addresses else None
        if address in device.addresses:
            self._roster.give(profile, address)
        return profile

    def _takeover(self, news: Takeover) -> None:
        holder, other = self._roster.of(news.before), self._roster.of(news.now)
        seen = Sighting(news.stamp, news.segment, news.address, news.now.mac)
        if news.now.id in self._masks.spoofers:
            return
        if news.how == "borrowed" and holder and self._baseline.learning:
            lenders = holder.accepted.setdefault(f"lends {news.address}", [])
            lenders += [news.now.id] * (news.now.id not in lenders and len(lenders) < 4)
        elif news.how == "borrowed" and holder and holder.verdict == "steady" and news.address in holder.addresses:
            if change := addresses.borrowing(holder, news.address, news.now, news.now.address or "another"):
                self._reporter.report(change, seen)
        elif other and self._reporter.logged((other.id, "replaced", news.address, news.before.id)):  # it is back
            change = addresses.replacement(other, news.address, news.before, both_live=True)
            if news.silent_s < SHORT_ABSENCE_S:
                self._reporter.report(change, seen._replace(src_mac=news.before.mac))

    def _meet(
        self, device: Device, address: str | None, seen: Contact | Sighting, contact: Contact | None
    ) -> Profile | None:
        """Take note of one of the site's devices that the baseline lacks."""
        baseline, roster, reporter = self._baseline, self._roster, self._reporter
        if baseline.learning:
            if not self.learner.make_room(device.id):
                return None
            self.learner.admit(profile := roster.create(device, seen.segment, address), contact)
            return profile
        if baseline.full:
            return None
        at_work = contact and habits.is_sensitive(habits.service_of(contact.proto, contact.dst_port))
        is_visitor = habits.has_random_mac(device.id) and not at_work
        is_new = not roster.was_glimpsed(device)
        if not reporter.welcome(seen.stamp, "glimpsed" if not is_new else "visitor" if is_visitor else _sort(device)):
            if is_new and is_visitor and not contact:  # past those that are kept, each is counted as it arrives
                reporter.visitor(device.id, device.label, seen)
            return None
        if oldest := reporter.remember(profile := roster.create(device, seen.segment, address)):
            roster.remove(oldest)
        if is_new and is_visitor:
            reporter.visitor(profile.id, profile.label, seen)
        elif is_new:
            hardware = f", with MAC {profile.mac}," if profile.mac else ""
            text = f"{profile.label}{hardware} was not seen while the site was learned"
            reporter.report(Change(device=profile.id, kind="new_device", text=text), seen)
        return profile

    def _peer(self, host: Host) -> Peer:
        if not host.outside:
            profile = host.profile or self._roster.holder(0, host.address)
            return Peer(host.address, profile.id if profile else host.address)
        return self._peers.outside(host.address)

    def _learn(self, contact: Contact, client: Host, server: Host) -> None:
        """If only one end is being learned, the other takes on the habit too."""
        if user := client.profile:
            if server.outside and self._is_first_outing(user):
                self._judge_use(contact, user, self._peer(server))
            else:
                self.learner.uses(user, contact, self._peer(server))
        if (provider := server.profile) and contact.talked:
            self.learner.offers(provider, contact, self._peer(client))
            if client.outside and contact.opened:
                self._note_exposure(provider, contact)

    def _is_first_outing(self, device: Profile) -> bool:
        if not (self.judges_early and self._baseline.learning and device.last_s - device.first_s >= FIRST_DAY_S):
            return False
        known = self._roster.directory.by_mac(mac_number(device.mac))
        accepted = any(key.startswith("uses") for key in device.accepted)
        return not (accepted or habits.goes_outside(device) or (known and known.is_pc))

    def _note_exposure(self, device: Profile, contact: Contact) -> None:
        service, exposures = habits.service_of(contact.proto, contact.dst_port), self._baseline.exposures
        if not (habits.is_sensitive(service) or service in habits.PRIVATE) or len(exposures) >= MAX_EXPOSURES:
            return
        if all((each.device, each.service) != (device.id, service) for each in exposures):
            title = habits.title_of(contact.proto, contact.dst_port)
            text = f"{device.label} answers the outside on {title}: {contact.src} used it while the site was learned"
            exposures.append(Exposure(device=device.id, service=service, text=text))
            change = Change(device=device.id, kind="exposure", service=service, severity=2, text=text)
            change.severity = 1 if habits.is_industrial(service) else 2
            self._reporter.report(change, contact)

    def _judge(self, contact: Contact, client: Host, server: Host) -> None:
        user, provider = client.profile, server.profile
        judges_user = user is not None and user.verdict == "steady"
        if not (judges_user or (provider and contact.talked)):
            return
        service = habits.service_of(contact.proto, contact.dst_port)
        if provider and provider.accepted and is_accepted(provider, "offers", service, self._peer(client)):
            return
        if user and user.accepted and is_accepted(user, "uses", service, self._peer(server)):
            return
        if user and judges_user and self._judge_use(contact, user, self._peer(server)):
            return
        if provider and contact.talked and (change := self._deviations.offers(provider, contact, self._peer(client))):
            self._report(change, contact)

    def _judge_use(self, contact: Contact, user: Profile, server: Peer) -> bool:
        if contact.opened and (change := self._deviations.uses(user, contact, server)):
            self._report(change, contact)
            return True
        return False

    def _report(self, change: Change, contact: Contact) -> None:
        if self._masks.covers(contact):
            self._reporter.note(change, contact)
        elif self._reporter.report(change, contact):
            self._meter.follow(contact)


def _sort(device: Device) -> str:
    return "direct" if device.mac else "routed"
