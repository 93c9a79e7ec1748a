"""Weighs one ARP claim.

An address changing hands proves nothing, since DHCP, failover and proxies do that all day. They announce it to
everyone or answer when asked. A spoofer tells chosen hosts unasked, or keeps at it while the owner is still there.
"""

from collections.abc import Mapping
from ipaddress import IPv4Address

from rimewatch.detect.arp import thresholds
from rimewatch.detect.arp.history import (
    ANNOUNCE,
    ASK,
    LAPSE,
    NEVER,
    POLL,
    PUSH,
    PUSH_LAPSE,
    RECENT,
    SEEK,
    SHOUT,
    TENURE,
    Claimant,
    Sender,
)
from rimewatch.incidents.finding import Family, Finding, Reason
from rimewatch.meter.app.link.arp import Claim
from rimewatch.meter.layout import ARP, SECOND, mac
from rimewatch.site.directory import Directory
from rimewatch.site.makers import are_siblings

FAMILY = Family(
    name="arp_spoof",
    signature="Rimewatch: ARP spoofing",
    signature_id=1000101,
    category="Potentially Bad Traffic",
    severity=1,
    quiet_s=180.0,
)


class Case:
    """One unasked claim, with all that is known for and against it."""

    def __init__(
        self,
        claim: Claim,
        claimant: Claimant,
        claimants: dict[int, Claimant],
        sender: Sender,
        warm: bool,
        senders: Mapping[tuple[int, int], Sender],
        devices: Directory,
    ) -> None:
        self._devices = devices
        self.claim, self.claimant, self.sender, self.warm = claim, claimant, sender, warm
        pushes = claimant.streaks.get(PUSH) if claim.kind == SEEK else None
        self.streak = pushes or claimant.repeat(claim)
        self.others = [
            other for other in claimants.values() if other is not claimant and claim.time - other.seen < TENURE
        ]
        self.owner = next((other for other in reversed(self.others) if other.settled or other.used > NEVER), None)
        self.owner_as_sender = self.owner and senders.get((claim.segment, self.owner.mac))
        self.home = sender.home(claim)

    def is_spoofing(self) -> bool:
        kind, now = self.claim.kind, self.claim.time
        if self.claimant.leased or self._restores():
            return False
        if now - self.claimant.convicted < PUSH_LAPSE and self.claim.sender == self.claimant.culprit:
            return True
        if self._crosses():
            return kind == PUSH or self.streak.outlasts(thresholds.CROSSED_REQUESTS)
        if kind in (PUSH, SEEK):
            return self._pushes_too_hard()
        return self._insists()

    def _restores(self) -> bool:
        """Tools put the true binding back as they exit, often in the owner's name. That is not the owner's doing."""
        for other in self.others:
            if self.claim.time - other.convicted < RECENT:
                return other.since > self.claimant.since or self.claimant.convicted == NEVER
            if not other.settled and self.claim.time - other.pushed < PUSH_LAPSE:
                brief = self.claimant.rounds() <= other.rounds() + thresholds.RESTORE_ROUNDS
                return brief and self.claimant.convicted == NEVER
        return False

    def _crosses(self) -> bool:
        """It tells A that it is B, and B that it is A."""
        claim = self.claim
        if claim.kind not in (POLL, PUSH):
            return False
        crossed = self.sender.told.get((claim.target, claim.address), NEVER)
        proxy = len(self.sender.answers) >= thresholds.PROXY_ADDRESSES
        return claim.target != claim.address and claim.time - crossed < LAPSE and not proxy

    def _contested(self) -> bool:
        """The earlier owner went on using the address after this streak began."""
        owner = self.owner
        if owner is None or owner.since >= self.claimant.since:
            return False
        return owner.used > self.streak.began + thresholds.HANDOVER

    def _has_moved(self) -> bool:
        """The earlier owner held the address as a cluster's node does, announced or beside its own, and has let go."""
        owner = self.owner
        if owner is None or self._contested() or owner.announced > self.streak.began + thresholds.LETTING_GO:
            return False
        return owner.announced > NEVER or bool(self.owner_as_sender and self.owner_as_sender.home(self.claim))

    def _pushes_too_hard(self) -> bool:
        claim, claimant, outlasts = self.claim, self.claimant, self.streak.outlasts
        if claimant.settled:  # a failover or a keep-alive, unless it fights with the owner or never ends
            ousts = self.owner is not None and self.owner.since < claimant.since and self.home is not None
            fights = outlasts(thresholds.UNEXPLAINED) and self._contested()
            return ousts and (fights or outlasts(thresholds.PUSH_FAILOVER))
        if claim.sought or (self.owner and self.home):
            # A proxy's answer looks like this if its question was lost, so a host that answers must repeat it.
            proxy = len(self.sender.answers) > 1 or claimant.answered > NEVER
            warm = self.warm or claim.sought or self.owner is not None
            is_twice = outlasts(thresholds.REPEATED) or claim.kind == SEEK
            return outlasts(thresholds.UNEXPLAINED) or (warm and not proxy and is_twice)
        if self.owner:  # the ports of a load-balancing bond both push their one address
            bond = claim.time - self.owner.pushed <= RECENT or are_siblings(claim.mac, self.owner.mac, 255)
            return outlasts(thresholds.UNEXPLAINED) and not bond
        if claimant.answered > self.streak.began and not self.home:
            return False
        poses_as_many = len({address for address, _ in self.sender.told}) > 1
        if self.home or (poses_as_many and claim.heard):
            return outlasts(thresholds.POSING)
        return outlasts(thresholds.STRANGER) and self._would_hear_questions()

    def _would_hear_questions(self) -> bool:
        """Whether the host that is told is heard, and is no gateway: those poll their clients, who answer each time."""
        claim, told = self.claim, self._devices.by_mac(self.claim.dst_mac)
        is_heard = claim.heard or (told is not None and told.first_seen <= claim.stamp)
        return is_heard and not self._devices.gateways.standing(claim.segment, claim.dest_ip, claim.dst_mac, claim.time)

    def _insists(self) -> bool:
        """Requests and broadcasts are how addresses are normally used, so they must go on for longer."""
        claim, claimant, outlasts = self.claim, self.claimant, self.streak.outlasts
        ousts = self.owner is not None and self.owner.since < claimant.since
        if claim.kind in (ANNOUNCE, SHOUT) and self._has_moved():
            return False
        if claim.kind == SHOUT and not claimant.settled and (ousts or self.home):
            return outlasts(thresholds.CONTESTED_SHOUTS if self._contested() else thresholds.SHOUTS)
        if not ousts or not self.home:
            return False
        if claim.kind == POLL and not claimant.settled and claimant.answered == NEVER:
            return outlasts(thresholds.POLLS)
        if self._contested() and (claim.kind == ANNOUNCE or claimant.answered == NEVER):
            return outlasts(thresholds.CONTESTED)
        # Asking again and again for a host that answers, from an address that it does not otherwise use.
        needless = claim.kind == ASK and claim.heard and claim.user != claim.mac and claimant.answered == NEVER
        return (needless or claim.kind in (ANNOUNCE, SHOUT)) and outlasts(thresholds.FAILOVER)

    def finding(self) -> Finding:
        claim, spoofer = self.claim, mac(self.claim.sender)
        target = {POLL: claim.target, PUSH: claim.target, SEEK: self.streak.target}.get(claim.kind, 0)
        return Finding(
            family=FAMILY,
            time=claim.time,
            stamp=claim.stamp,
            src_ip=_text(self.home or claim.own),  # never the address claimed, which is its victim's
            dest_ip=_text(target or 0xFFFFFFFF),
            proto=ARP,
            score=1.0,
            reasons=self._reasons(target).copy,
            model="arp-watch",
            segment=claim.segment,
            src_mac=spoofer,
            key=spoofer,
            headline="{source} is intercepting traffic by ARP spoofing",
        )

    def _reasons(self, target: int) -> list[Reason]:
        claim, rounds, address = self.claim, self.streak.rounds, _text(self.claim.address)
        told = _text(target) if target else "everyone"
        how = "in its requests" if claim.kind in (ASK, POLL) else "unasked"
        times = f", {rounds} times in {(self.streak.last - self.streak.began) / SECOND:.0f} s" if rounds > 1 else ""
        text = f"{mac(claim.sender)} told {told}, {how}, that {address} is at {mac(claim.mac)}{times}"
        reasons = [Reason("claimed_address", address, text)]
        if self.owner:
            owner = str(mac(self.owner.mac))
            reasons.append(Reason("owner_mac", owner, f"{address} belongs to {owner}"))
        if self._crosses():
            reasons.append(
                Reason("between", told, f"it also told {address} that it is {told}, so it sits between them")
            )
        elif claim.sought:
            reasons.append(Reason("sought", address, f"it asked who has {address}, so the address is not its own"))
        if own := self.home or claim.own:
            reasons.append(Reason("own_address", _text(own), f"its own address is {_text(own)}"))
        return reasons[:3]


def _text(address: int) -> str:
    return str(IPv4Address(address))
