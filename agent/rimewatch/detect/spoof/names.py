"""False answers to names: a host that answers the link's questions for everyone, and forged DNS."""

from collections.abc import Callable
from dataclasses import dataclass, field

from rimewatch.detect.spoof.families import FORGED_DNS, OWN_ANSWER, POISONING, finding
from rimewatch.detect.spoof.usual import Usual
from rimewatch.domains import owner
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.app.names.forgery import Conflict, InwardAnswer
from rimewatch.meter.app.names.local_names import LocalName
from rimewatch.meter.layout import SECOND, AppEvent, address, mac
from rimewatch.recent import Recent, note
from rimewatch.site.device import Device
from rimewatch.site.directory import Directory
from rimewatch.site.gateways import is_customary

HOUR = 3600 * SECOND
DAY = 24 * HOUR
MANY_NAMES = 4  # in an hour. A host has its own, and perhaps an alias or two.
MANY_BY_MDNS = 8  # where aliases are common
MANY_BY_LLMNR = 3  # which has no aliases, though a host may be renamed
BAIT = {"wpad", "isatap"}  # Windows asks for these by itself, and trusts whoever has them
MANY_DEFENDED = 16  # a home server may publish a name for each of its services, properly
MANY_DOMAINS = 6
WEAK_CONFLICTS = 3  # in ten minutes
NETBIOS_LETTERS = 15
PRIVATE_ENDINGS = ("lan", "home", "local", "localdomain", "internal", "corp", "arpa", "box", "test", "example", "hole")


@dataclass(slots=True)
class Answerer:
    own: dict[str, int] = field(default_factory=dict)  # announced without being asked
    answered: dict[str, int] = field(default_factory=dict)
    defended: dict[str, int] = field(default_factory=dict)
    by_llmnr: dict[str, int] = field(default_factory=dict)


class LocalNames:
    """Names count by the address that they lead to, so sleep proxies, reflectors and WINS servers have one each."""

    def __init__(self) -> None:
        self._answerers: Recent[tuple[int | str, str], Answerer] = Recent(512)

    def take(self, event: LocalName) -> Finding | None:
        answerer = self._answerers.fetch((event.src_mac or event.src_ip, event.address), Answerer)
        name = event.name[:NETBIOS_LETTERS]
        if not event.asked:
            if event.defended or event.protocol != "mDNS":
                note(answerer.own, name, event.time, DAY)
                for names in (answerer.answered, answerer.defended, answerer.by_llmnr):
                    names.pop(name, None)
            return None
        if name in answerer.own:
            return None
        many = MANY_DEFENDED if event.defended else MANY_BY_MDNS if event.protocol == "mDNS" else MANY_NAMES
        names = answerer.defended if event.defended else answerer.answered
        count = note(names, name, event.time, HOUR, MANY_DEFENDED)
        if count < many and event.protocol == "LLMNR":
            count = note(answerer.by_llmnr, name, event.time, HOUR, MANY_BY_LLMNR)
            many = MANY_BY_LLMNR - (not BAIT.isdisjoint(answerer.by_llmnr))
        if count < many:
            return None
        text = f"answered questions on the LAN for at least {count} names within an hour, each with {event.address}"
        latest = f"the latest was `{event.name}`, by {event.protocol}"
        return finding(POISONING, event, [Reason("names_answered", count, text), Reason("name", event.name, latest)])


class DnsAnswers:
    def __init__(self, devices: Directory, usual: Usual, spoofer: Callable[[int, int], Finding | None]) -> None:
        """`spoofer` is the ARP watch's word on a MAC at a time."""
        self._devices, self._usual, self._spoofer = devices, usual, spoofer
        self._conflicts: Recent[str, dict[int, int]] = Recent(256)
        # By server: the address, and the domains that led to it.
        self._domains: Recent[tuple[int, str], tuple[int, dict[str, int]]] = Recent(256)

    def conflict(self, event: Conflict) -> Finding | None:
        """Two public answers that came the same way are a resolver's, to a query that was doubled on its way there."""
        devices, segment = self._devices, event.segment
        if any(each >> 24 == 127 for each in event.addresses):  # a filter's way of saying no
            return None
        given = [_dotted(each) if each else None for each in event.addresses]
        inward = [each for each in given if each and not devices.is_outside(each)]
        senders = event.first_mac, event.src_mac
        plain = senders[0] != senders[1] or (len(inward) == 1 and all(given))
        if not plain and (not any(given) or (event.same_path and not inward)):
            return None
        if not (plain and event.query_seen):
            seen = self._conflicts.fetch(event.dest_ip, dict)
            if note(seen, event.time, event.time, HOUR // 6) < WEAK_CONFLICTS:
                return None
        answers = " and ".join(each or "no IPv4 address" for each in given)
        text = f"one query for {event.name} got two different answers in the name of {event.src_ip}: {answers}"
        reasons = [Reason("conflicting_answers", event.name, text)]
        if found := self._by_spoofer(event, senders, reasons):
            return found
        if forger := self._forger(event, senders):
            led_to = given[forger is devices.by_mac(event.src_mac)]
            candidates = *devices.held_by(forger, segment, event.time), *(each for each in inward if each == led_to)
            ends, is_ipv6 = (event.src_ip, event.dest_ip), ":" in event.dest_ip
            own = next((each for each in candidates if each not in ends and (":" in each) == is_ipv6), None)
            return finding(FORGED_DNS, event, reasons, forger.mac, src_ip=own or ("::" if is_ipv6 else "0.0.0.0"))
        # Nothing shows who sent it, so the host to look at is the one that it leads to.
        source = inward[0] if len(inward) == 1 else event.src_ip
        holder = devices.at(segment, source, event.time)
        came_from = " and ".join(filter(None, map(mac, dict.fromkeys(senders)))) or "one sender"
        where = f"one of them leads to {source}" if len(inward) == 1 else f"{source} may be innocent"
        reasons.append(Reason("senders", came_from, f"they came by {came_from}, and nothing shows who forged; {where}"))
        return finding(FORGED_DNS, event, reasons, holder.mac if holder else 0, src_ip=source, severity=3)

    def inward(self, event: InwardAnswer, appointed: bool) -> Finding | None:
        """A portal does this too, but it is the router, or the resolver that the site has `appointed`."""
        target = _dotted(event.address)
        if self._devices.is_outside(event.src_ip):
            text = f"answered in the name of {event.src_ip} that {event.name} is at {target}"
            if found := self._by_spoofer(event, (event.src_mac,), [Reason("name", event.name, text)]):
                return found
        key = event.src_mac, event.src_ip
        leads_to, domains = self._domains.get(key) or (event.address, {})
        domains = domains if leads_to == event.address else {}
        self._domains.put(key, (event.address, domains))
        count = note(domains, ".".join(event.name.split(".")[-2:]), event.time, HOUR)
        if appointed or not (count >= MANY_DOMAINS or _is_public_site(event)):
            return None
        holder = self._devices.at(event.segment, target, event.time)
        if target != event.src_ip and not (holder and holder.mac == event.src_mac):
            return None
        if is_customary(target) or (holder and holder.is_shared_at(event.time)):
            return None
        if count < MANY_DOMAINS:
            return self._ask_about(event, target)
        text = f"resolved names in {count} different domains to its own address, and none to any other"
        reasons = [Reason("domains_captured", count, text), Reason("name", event.name, f"the latest was {event.name}")]
        return finding(FORGED_DNS, event, reasons, src_ip=target)

    def _ask_about(self, event: InwardAnswer, resolver: str) -> Finding | None:
        if resolver in self._usual.of("resolvers"):
            return None
        self._usual.keep("resolvers", resolver)
        text = f"overrides {event.name} with its own address, and has resolved no name to a public one"
        return finding(OWN_ANSWER, event, [Reason("name", event.name, text)], src_ip=resolver)

    def _by_spoofer(self, event: AppEvent, senders: tuple[int, ...], reasons: list[Reason]) -> Finding | None:
        for sender in senders:
            if poisoning := self._spoofer(sender, event.time):
                known = Reason("arp_spoofer", str(mac(sender)), f"it came from {mac(sender)}, which is poisoning ARP")
                own = "::" if ":" in event.dest_ip else poisoning.src_ip
                return finding(FORGED_DNS, event, [*reasons, known], sender, src_ip=own, severity=1)
        return None

    def _forger(self, event: Conflict, senders: tuple[int, int]) -> Device | None:
        """The one sender that is neither the server nor a router.

        One that has poisoned ARP since before we listened seems to hold the server's address, but it has others too.
        """
        devices = set(filter(None, map(self._devices.by_mac, senders)))
        servers = {each for each in devices if [ip for ip in each.addresses if ":" not in ip] == [event.src_ip]}
        if len(servers) != 1:
            holder = self._devices.at(event.segment, event.src_ip, event.time)
            servers = {each for each in devices if each is holder or each.routes_at(event.time)}
        suspects = devices - servers
        return suspects.pop() if len(suspects) == 1 and senders[0] != senders[1] else None


def _is_public_site(answer: InwardAnswer) -> bool:
    """A whole public domain, from a hosts file. A domain controller's answers for its own may be cached."""
    name = answer.name.removeprefix("www.")
    return answer.overridden and "." in name and owner(name) == name and name.rpartition(".")[2] not in PRIVATE_ENDINGS


def _dotted(number: int) -> str:
    return address(0, 0xFFFF << 32 | number)
