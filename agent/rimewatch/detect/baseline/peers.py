"""The two ends of a contact: who each is according to the directory, and under which habits it is judged."""

from array import array
from bisect import bisect_left
from zlib import crc32

import msgspec

from rimewatch.detect.baseline import habits
from rimewatch.detect.baseline.baseline import Baseline, Profile
from rimewatch.detect.baseline.prefilter import Focus
from rimewatch.domains import is_provider, owner
from rimewatch.meter.app.names.dns import Resolved
from rimewatch.meter.layout import SECOND, halves
from rimewatch.recent import Recent
from rimewatch.site.device import Device, is_link_local
from rimewatch.site.directory import Directory
from rimewatch.site.record import label_of, mac_text
from rimewatch.site.senders import Reach

MAX_RESOLVERS = 1024
MAX_STAND_INS = 4096
MAX_DOMAINS = 32_768
NAMING = 10 * SECOND  # a name counts for a contact that began this long before


class Peer(msgspec.Struct, gc=False):
    address: str
    name: str  # as habits list it: a device's id, a local address or an outside network
    outside: bool = False
    hostname: str = ""
    device: Device | None = None
    profile: Profile | None = None  # its own, or that of the device for which it stands in
    called: str | None = None  # the device's name at the time

    @property
    def domain(self) -> str | None:
        return owner(self.hostname) if self.hostname else None

    def among(self, peers: list[str]) -> bool:
        if not (peers and self.outside):
            return self.name in peers or self.address in peers
        if self.name in peers and not self._is_other_tenant(peers):
            return True
        if self.domain in peers or habits.host_network(self.address) in peers or self.address in peers:
            return True
        return any(peer[0] == "*" and f".{self.hostname}".endswith(peer[1:]) for peer in peers if peer)

    def _is_other_tenant(self, peers: list[str]) -> bool:
        """Tenants of a cloud share its networks, so those do not vouch for one whose neighbour is known by name."""
        if not self.hostname or any(f".{self.hostname}".endswith(f".{peer}") for peer in peers):
            return False
        cloud = (self.domain or "").partition(".")[2]
        return any(peer.partition(".")[2] == cloud for peer in filter(habits.is_domain, peers)) and is_provider(cloud)

    @property
    def exact(self) -> str:
        """What an alert shows, and accepting it stores."""
        return (self.domain or self.address) if self.outside else self.name

    def __str__(self) -> str:
        return label_of(self.address, self.domain or self.called)


def is_accepted(device: Profile, side: str, service: str, peer: Peer) -> bool:
    peers = device.accepted.get(f"{side} {service}", ())
    return bool(peers) and (peer.exact in peers or peer.address in peers or peer.name in peers)


def services_with(device: Profile, peer: Peer) -> set[str]:
    return {service for table in (device.uses, device.offers) for service, peers in table.items() if peer.among(peers)}


class Peers:
    """It also keeps checksums of the domains that were looked up while the site was learned."""

    def __init__(self, directory: Directory, focus: Focus) -> None:
        self.directory, self._focus = directory, focus
        self._answered: tuple[object, ...] = ()
        self.now = 0  # the directory is ahead by the rest of a step, so alerts ask how things stood at this time
        self._resolvers: Recent[tuple[int, int], None] = Recent(MAX_RESOLVERS)

    def adopt(self, baseline: Baseline) -> None:
        self._baseline, self.profiles = baseline, {profile.id: profile for profile in baseline.devices}
        # Whose habits hold for an address under another's MAC.
        self.stand_ins: Recent[tuple[str, str], str] = Recent(MAX_STAND_INS)
        self._domains = array("I", baseline.domains[: len(baseline.domains) // 4 * 4])  # in order
        self._focus.clear()
        for device in filter(None, map(self.directory.by_id, self.profiles)):
            self.watch(device)

    def watch(self, device: Device, address: str = "") -> None:
        """Have the prefilter pass on what may be news about a device, at this address or all of its own."""
        if profile := self.profiles.get(device.id):
            verdict = None if self._baseline.learning or profile.relearn_s else profile.verdict
            for each in (address,) if address in device.addresses else device.addresses or ("",):
                self._focus.add(each, device.mac or device.via, bool(device.mac) and not device.shared, verdict)

    def at(self, segment: int, address: str, mac: int, time: int, other: str) -> Peer:
        """One end of a contact with the address `other`."""
        device = self.directory.find(segment, address, mac, time)
        if device is None:
            return self.outside(address, time) if self.directory.is_outside(address, other) else Peer(address, address)
        profile = self.profile_of(device, segment, address)
        return Peer(address, profile.id if profile else device.id, False, "", device, profile, device.name_at(self.now))

    def profile_of(self, device: Device, segment: int, address: str) -> Profile | None:
        """Its own, or that of the device whose place it has taken."""
        profile = self.profiles.get(self.stand_ins.get((address, device.id), device.id))
        if profile is None and (holding := self.directory.identities.holding(segment, address)) and holding.former:
            before = holding.former[-1][1]
            if holding.device is device and self.replaces(device, before, address, holding.reach > Reach.VOUCHED):
                profile = self.profiles[before.id]
        return profile

    def outside(self, address: str, time: int) -> Peer:
        return Peer(address, habits.network_of(address), True, self.directory.hostnames.at(address, time + NAMING))

    def is_dialled(self, server: Peer) -> bool:
        """Whether it was reached by its address, whatever name the client then gave it."""
        return server.outside and (not server.domain or server.address in self.directory.hostnames.claimed)

    def replaces(self, device: Device, before: Device, address: str, by_lease: bool) -> bool:
        """Whether a new device has taken the place of one that keeps its address. Others lose theirs to DHCP."""
        profile = self.profiles.get(before.id)
        if not (profile and profile.verdict == "steady" and before.mac and device.mac) or device.id in self.profiles:
            return False
        if is_link_local(address) or (by_lease and (device.random_mac or before.address != address)):
            return False
        return habits.is_in_plant(profile) or before.critical or (habits.always_talks(profile) and not by_lease)

    def was_at(self, ids: list[str], address: str) -> bool:
        """Whether one of these devices has had the address."""
        return any(address in device.addresses for device in map(self.directory.by_id, ids) if device)

    def label(self, profile: Profile, address: str | None = None) -> str:
        device = self.directory.by_id(profile.id)
        return label_of(address or self.address_of(device), device.name_at(self.now)) if device else profile.id

    def address_of(self, device: Device) -> str:
        """The one that people would know it by, or else its MAC."""
        held = (each for segment in device.segments for each in self.directory.held_by(device, segment, self.now))
        return next(held, None) or device.address or mac_text(device.mac) or device.id

    def is_personal(self, id: str) -> bool:
        return habits.is_personal(self.directory.by_id(id))

    def is_steady(self, profile: Profile) -> bool:
        """A PC that was idle while it was learned may show what it is later. After a day of habits, we trust those."""
        is_sure = profile.last_s - profile.first_s >= habits.SURE_SPAN_S
        return profile.verdict == "steady" and (is_sure or not self.is_personal(profile.id))

    def is_a_persons(self, id: str) -> bool:
        """A PC or a phone that the site knows."""
        return id in self.profiles and (self.profiles[id].browses or self.is_personal(id))

    def is_visitor(self, id: str) -> bool:
        return habits.is_visitor(self.directory.by_id(id))

    def is_resolver(self, address: str) -> bool:
        return halves(address) in self._resolvers

    def resolved(self, answer: Resolved) -> None:
        """An answer's addresses come one after another, and only the first tells anything here."""
        if self._answered == (key := (answer.time, answer.name, answer.src_lo)):
            return
        self._answered = key
        if not answer.by_client:
            self._resolvers.put((answer.src_hi, answer.src_lo), None)
        if self._baseline.learning:
            self.learn_domain(owner(answer.name))

    def learn_domain(self, domain: str | None) -> None:
        if domain and len(self._domains) < MAX_DOMAINS and not self.is_known(domain):
            self._domains.insert(bisect_left(self._domains, checksum := crc32(domain.encode())), checksum)

    def is_known(self, domain: str) -> bool:
        place = bisect_left(self._domains, checksum := crc32(domain.encode()))
        return place < len(self._domains) and self._domains[place] == checksum

    def domains(self) -> bytes:
        return self._domains.tobytes()
