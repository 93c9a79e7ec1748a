"""Plain words for code names: families, severities, services, roles and the ends of a link."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from rimewatch.ports import TITLES
from rimewatch.site.kinds import KINDS
from rimewatch.site.link_counts import ANY, Counts, End
from rimewatch.text import counted

SEVERITIES = {1: "High", 2: "Medium", 3: "Low", 4: "Note"}
DESTINATIONS = {
    "notify": "Notifications",
    "mqtt": "MQTT broker",
    "local": "This machine's system log",
    "eve": "File of alerts",
    "stats": "File of statistics",
    "sample": "File of samples",
    "heartbeat": "Sign of life",
}
FAMILIES = {
    "anomaly": "Change of habits",
    "arp_spoof": "Address taken over",
    "brute_force": "Password guessing",
    "c2": "Signs of remote control",
    "exploit": "Break-in attempt",
    "flood": "Flood",
    "ics_command": "Command to a controller",
    "indicator": "Listed address",
    "malfunction": "Fault",
    "scan": "Scan",
    "slow_dos": "Server tied up",
    "spoof": "False server or answer",
    "tunnel": "Hidden data",
}
CHANGES = {
    "new_device": "New device",
    "uses": "Uses something new",
    "offers": "Has a new client or service",
    "volume": "Sends far more than usual",
    "fan_out": "Talks to far more hosts than usual",
    "replaced": "Replaced by another device",
    "borrowed": "Uses another device's address",
    "exposure": "Open to the outside",
    "visitors": "Visitors with random MACs",
    "silence": "Gone silent",
    "calls": "New regular contact with the outside",
    "section": "New industrial request",
    "new_mac": "Has a new MAC",
    "twin": "Has a twin",
    "crowd": "Many new devices",
    "new_macs": "Many new MACs",
}
_ACRONYMS = {"dhcp", "dns", "hmi", "ip", "mqtt", "nas", "ntp", "pc", "plc", "rtu", "scada", "tv", "ups", "voip"}
_SERVICES = {
    "icmp": "Ping and other ICMP",
    "igmp": "Multicast membership",
    "esp": "IPsec",
    ANY: "Outside, not itemised",
}
_PORTS = {  # besides those that alerts name
    **dict.fromkeys((67, 68, 546, 547), "DHCP"),
    **dict.fromkeys((137, 138, 139), "NetBIOS"),
    **dict.fromkeys((1900, 3702, 5353, 5355), "Discovery"),
    **dict.fromkeys((515, 631, 9100), "Printing"),
    514: "Syslog",
    8477: "Console",
} | TITLES


def family(name: str) -> str:
    """A user's own model may have any name for a class."""
    return FAMILIES.get(name) or word(name)


def kind(name: str | None) -> str:
    return KINDS.get(name) or word(name) if name else "Unknown kind"


def rule(text: str) -> str:
    """A rule, or a decision that makes one, with its family in words."""

    def worded(found: re.Match[str]) -> str:
        return f"{found[1]}“{found[3] or FAMILIES[found[2]].lower()}”"

    opening = r"(?:Undo decision \d+: )?(?:Mute |Silence |decision \d+: |)"
    return re.sub(rf"^({opening})({'|'.join(FAMILIES)})\b(?: \(([^)]*)\))?", worded, text)


def change(kind: str) -> str:
    return CHANGES.get(kind) or word(kind)


def severity(number: int) -> str:
    return SEVERITIES[number]


def word(name: str) -> str:
    """A role, kind or other code name: "DHCP server" for `dhcp_server`."""
    text = KINDS.get(name) or " ".join(part.upper() if part in _ACRONYMS else part for part in name.split("_"))
    return text[:1].upper() + text[1:]


def service(name: str) -> str:
    """For `tcp/502`, "Modbus (tcp/502)"."""
    protocol, _, port = name.partition("/")
    if protocol == "ip":
        return f"IP protocol {port}"
    if port in (ANY, "high"):
        return f"{'Many' if port == ANY else 'High'} {protocol.upper()} ports"
    if not port.isdecimal():
        return _SERVICES.get(name, name.upper())
    return f"{_PORTS[int(port)]} ({name})" if int(port) in _PORTS else f"{protocol.upper()} port {port}"


def requests(counts: Counts) -> str:
    """Such as "1 command, 3,600 reads", the weightiest first."""
    kinds = ("command", counts.commands), ("write", counts.writes), ("read", counts.reads)
    return ", ".join(counted(count, kind) for kind, count in kinds if count)


def device(described: Mapping[str, Any]) -> str:
    """From a line of `rimewatch devices --json`."""
    where = next(iter(described["addresses"]), described["mac"] or "no address")
    return f"{described['name']} ({where})" if described["name"] else where


def maker(described: Mapping[str, Any]) -> str:
    """What a device says of itself is surer than its MAC, which may be that of a network card."""
    return described.get("stated_maker") or described["vendor"] or ""


def nature(described: Mapping[str, Any]) -> str:
    """Its kind, its other roles and its maker."""
    what = map(word, filter(None, (described.get("kind"), *described["roles"])))
    return ", ".join(filter(None, (*dict.fromkeys(what), maker(described))))


def hosts(addresses: Iterable[str], devices: Mapping[str, Mapping[str, Any]]) -> str:
    """With the names of those that have one."""
    names = {address: each["name"] for each in devices.values() if each["name"] for address in each["addresses"]}
    return ", ".join(f"{names[address]} ({address})" if address in names else address for address in addresses)


def destination(name: str) -> str:
    """A sink's name, with what it is."""
    meaning = next((text for start, text in DESTINATIONS.items() if name.startswith(start)), "Log collector")
    return f"{meaning} ({name})"


def end(which: End, devices: Mapping[str, Mapping[str, Any]]) -> str:
    """One side of a link. `devices` has the lines of `rimewatch devices --json` by id."""
    if which.kind == "device":
        known = devices.get(which.key)
        return (known["name"] or next(iter(known["addresses"]), which.key)) if known else which.key
    if which.key == ANY:
        return "The outside" if which.kind == "outside" else "Many hosts"
    return f"All listeners ({which.key})" if which.kind == "group" else which.key
