"""Which family of incident each class of a user's model raises, so that `DoS Hulk` is a flood and `PortScan` a scan."""

import re
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from rimewatch.detect.model.families import KNOWN, class_family
from rimewatch.errors import InputError
from rimewatch.incidents.finding import Family
from rimewatch.meter.flow.catalogue import CONTEXT

# The first that matches a label's words decides. They cover the CIC sets, RT-IoT2022, IoTID20 and UNSW-NB15.
_FAMILIES = {
    "": r"xss|sql injection",  # CSE-CIC-IDS2018 has a `Brute Force -XSS`
    "slow_dos": r"slow ?(loris|http ?test|http|read|post|headers?|dos|do s)",
    "brute_force": r"patator|brute ?force|hostbruteforceg?",
    "scan": r"(port|host|os)?scan(ning)?|nmap|recon(naissance)?|ping sweep",
    "flood": r"(d|dr)? ?do ?s|(syn|ack|udp|http)?flood(ing)?",
}
# CIC-DDoS2019 names floods by their protocol alone. Elsewhere such a label may mean anything.
_BARE_FLOODS = {"syn", "udp", "udp lag", "ldap", "mssql", "net bios", "portmap", "tftp"}
_ENOUGH_BARE = 3

# A model that sees one flow at a time cannot tell a probe from a refused connection, so their number has to.
_FLOWS_NEEDED = {
    "scan": (15, 60.0),  # different targets
    "flood": (100, 10.0),
    "slow_dos": (40, 60.0),
    "brute_force": (12, 300.0),
    "tunnel": (40, 60.0),
    "c2": (12, 600.0),
}


def assign_families(
    classes: Sequence[str], benign: str, chosen: Mapping[str, str], features: Collection[str]
) -> tuple[list[Family], dict[str, str]]:
    """The families, and the family of each class that has another name. `chosen` outranks the defaults."""
    words = {name: _words(name) for name in classes if name != benign}
    by_key = {squashed(name): name for name in words}
    bare = len(_BARE_FLOODS.intersection(words.values())) >= _ENOUGH_BARE
    named = {name: "flood" if bare and text in _BARE_FLOODS else _usual(text) or name for name, text in words.items()}
    for label, family in chosen.items():
        if (name := by_key.get(squashed(label))) is None:
            raise InputError(f"--map {label}={family}: no such attack class; there are {', '.join(words)}")
        if family.casefold() in ("benign", benign.casefold()):
            raise InputError(f"--map {label}={family}: name a class that is no attack with --benign")
        named[name] = next((known for known in KNOWN if squashed(known) == squashed(family)), family)
    families: dict[str, Family] = {}
    per_flow = not any(feature.name in features for feature in CONTEXT)
    for name, family in named.items():
        settings = class_family(family, classes.index(name))
        if per_flow and family in _FLOWS_NEEDED:
            evidence, window_s = _FLOWS_NEEDED[family]
            settings = replace(settings, evidence=evidence, window_s=window_s)
        families.setdefault(family, settings)
    return list(families.values()), {name: family for name, family in named.items() if name != family}


def read_mappings(arguments: Sequence[str]) -> dict[str, str]:
    """From the values of a repeated `--map CLASS=FAMILY`."""
    chosen = {}
    for argument in arguments:
        label, _, family = (part.strip() for part in argument.rpartition("="))
        if not label or not family:
            raise InputError(f"--map {argument}: write it as CLASS=FAMILY, such as 'DoS Hulk=flood'")
        chosen[label] = family
    return chosen


def squashed(name: str) -> str:
    """Without letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def _words(label: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).casefold()))


def _usual(words: str) -> str:
    return next((family for family, pattern in _FAMILIES.items() if re.search(rf"\b({pattern})\b", words)), "")
