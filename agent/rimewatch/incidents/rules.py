"""Silencing rules: what an operator has declared harmless."""

import datetime
import ipaddress
import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any

import msgspec

from rimewatch.errors import InputError
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.parties import ids
from rimewatch.meter.layout import SECOND
from rimewatch.site.directory import Directory

Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]
PORTED = (6, 17, 132)  # TCP, UDP and SCTP
MAC = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}", re.IGNORECASE)


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Hides the findings that match every field given. A field with a list matches any of its items."""

    family: str | tuple[str, ...] | None = None
    source: str | tuple[str, ...] | None = None  # addresses, networks or MACs
    destination: str | tuple[str, ...] | None = None  # likewise; a MAC only for protocols that run without IP
    port: Port | tuple[Port, ...] | None = None  # the destination's; 0 stands for ICMP, ARP and the like
    kind: str | tuple[str, ...] | None = msgspec.field(default=None, name="class")  # of an industrial command
    note: str = ""
    expires: Any = None  # the last day, or a moment; local time unless it names a zone

    def __post_init__(self) -> None:
        if not any(self.conditions().values()):
            raise ValueError("a rule needs a family, source, destination or port, or it would hide everything")
        Matcher(self)  # raises ValueError for a bad address or date

    def conditions(self) -> dict[str, tuple[Any, ...]]:
        given = {name: getattr(self, name) for name in ("family", "source", "destination", "port", "kind")}
        if empty := [name for name, value in given.items() if value in ("", ())]:
            key = empty[0].replace("kind", "class")
            raise ValueError(f"`{key}` is empty: give it a value, or leave it out to match any")
        return {name: _several(value) for name, value in given.items()}

    def __str__(self) -> str:
        words = {"family": "", "source": "from ", "destination": "to ", "port": "on port ", "kind": "of class "}
        parts = [words[name] + ", ".join(map(str, items)) for name, items in self.conditions().items() if items]
        return " ".join(parts if self.family else ["anything", *parts])


class DecidedRule(Rule, frozen=True):
    """One that `mute` or `maintenance` made. It names devices by their ids, so it follows them to new addresses."""

    senders: tuple[str, ...] = ()  # beside `source`
    receivers: tuple[str, ...] = ()  # beside `destination`
    signatures: tuple[int, ...] = ()
    starts: int = 0  # a stamp
    decision: int = 0

    def __str__(self) -> str:
        return f"decision {self.decision}: {self.note}"


def check_names(rules: Iterable[Rule], families: Iterable[str], classes: Iterable[str]) -> None:
    """Refuse a rule that a misspelt family or class would leave without effect."""
    fields = ("family", "family", families), ("kind", "class", classes)
    known = {(field, key): sorted(set(map(str.casefold, names))) for field, key, names in fields}
    for number, rule in enumerate(rules):
        for (field, key), names in known.items():
            for name in rule.conditions()[field]:
                if name.strip().casefold() not in names:
                    place = f"site.rules[{number}].{key}"
                    raise InputError(f"bad value for `{place}`: {name!r} is none of {', '.join(names)}")


def _several(value: Any) -> tuple[Any, ...]:
    return () if value is None else value if isinstance(value, tuple) else (value,)


def expiry_stamp(expires: Any) -> float:
    if expires is None:
        return math.inf
    text = str(expires).strip()
    try:
        moment = datetime.datetime.fromisoformat(text)
        whole_day = len(text) <= len("2030-01-31")
        return (moment.timestamp() + 86400 * whole_day) * SECOND
    except (ValueError, OverflowError):
        raise ValueError(f"expires: {text!r} is not a date like 2030-01-31 or 2030-01-31 18:00") from None


_address = lru_cache(maxsize=256)(ipaddress.ip_address)


def _macs_and_networks(given: Iterable[str]) -> tuple[set[str], list[ipaddress.IPv4Network | ipaddress.IPv6Network]]:
    texts = [text.strip() for text in given]
    macs = {text.lower().replace("-", ":") for text in texts if MAC.fullmatch(text)}
    return macs, [ipaddress.ip_network(text, strict=False) for text in texts if not MAC.fullmatch(text)]


class Matcher:
    def __init__(self, rule: Rule) -> None:
        given = rule.conditions()
        self.rule = rule
        self.families = {name.strip().casefold() for name in given["family"]}
        self.macs, self.sources = _macs_and_networks(given["source"])
        self.dest_macs, self.destinations = _macs_and_networks(given["destination"])
        self.ports = set(given["port"])
        self.kinds = {name.strip().casefold() for name in given["kind"]}
        self.until = expiry_stamp(rule.expires)
        self.starts = getattr(rule, "starts", 0)
        self.senders, self.receivers, self.signatures = (
            set(getattr(rule, name, ())) for name in ("senders", "receivers", "signatures")
        )

    def matches(self, finding: Finding, devices: Directory | None = None) -> bool:
        return (
            self.starts <= finding.stamp < self.until
            and (not self.signatures or finding.family.signature_id in self.signatures)
            and (not self.families or finding.family.name.casefold() in self.families)
            and (not self.kinds or finding.kind in self.kinds)
            and (not self.ports or port_of(finding) in self.ports)
            and self._matches_ends(finding, devices)
        )

    def _matches_ends(self, finding: Finding, devices: Directory | None) -> bool:
        source = finding.src_mac in self.macs or _among(finding.src_ip, self.sources)
        destination = finding.dest_mac in self.dest_macs or _among(finding.dest_ip, self.destinations)
        sender, receiver = ids(finding, devices) if devices and (self.senders or self.receivers) else (None, None)
        return (source or sender in self.senders or not (self.rule.source or self.senders)) and (
            destination or receiver in self.receivers or not (self.rule.destination or self.receivers)
        )


def port_of(finding: Finding) -> int:
    return finding.dest_port if finding.proto in PORTED else 0


def _among(address: str, networks: list[ipaddress.IPv4Network | ipaddress.IPv6Network]) -> bool:
    parsed = _address(address)
    return any(parsed in network for network in networks)


class Rules:
    """The rules in force, and how many findings each has hidden. Counts outlive a reload."""

    def __init__(self, devices: Directory | None = None) -> None:
        self._devices = devices
        self._origins: dict[str, list[Matcher]] = {"decisions": [], "site": []}
        self._matchers: list[Matcher] = []
        self._hidden: Counter[Rule] = Counter()

    def replace(self, rules: Iterable[Rule], origin: str = "site") -> None:
        self._origins[origin] = [Matcher(rule) for rule in dict.fromkeys(rules)]
        self._matchers = [matcher for matchers in self._origins.values() for matcher in matchers]
        self._hidden = Counter({matcher.rule: self._hidden[matcher.rule] for matcher in self._matchers})

    def matching(self, finding: Finding) -> Rule | None:
        return next((each.rule for each in self._matchers if each.matches(finding, self._devices)), None)

    def silence(self, finding: Finding) -> Rule | None:
        rule = self.matching(finding)
        if rule:
            self._hidden[rule] += 1
        return rule

    def status(self) -> list[dict[str, Any]]:
        return [
            {"rule": str(rule), "note": rule.note, "expires": rule.expires and str(rule.expires), "hidden": hidden}
            for rule, hidden in self._hidden.items()
        ]
