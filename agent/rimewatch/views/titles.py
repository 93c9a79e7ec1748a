"""Plain words for code names: families, severities, services, roles and the ends of a link."""

from collections.abc import Mapping
from typing import Any

from rimewatch.ports import TITLES
from rimewatch.site.link_counts import ANY, End

SEVERITIES = {1: "High", 2: "Medium", 3: "Low", 4: "Note"}
FAMILIES = {
    "anomaly": "Change of habits",
    "arp_spoof": "Address taken over",
    "brute_force": "Password guessing",
    "c2": "Remote control",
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
_ACRONYMS = {"dhcp", "dns", "hmi", "ip", "mqtt", "nas", "ntp", "pc", "plc", "rtu", "scada", "tv", "ups", "voip"}
_SERVICES = {"icmp": "Ping and other ICMP", "igmp": "Multicast membership", "esp": "IPsec", ANY: "All services"}


def family(name: str) -> str:
    """A user's own model may have any name for a class."""
    return FAMILIES.get(name) or word(name)


def severity(number: int) -> str:
    return SEVERITIES[number]


def word(name: str) -> str:
    """A role, kind or other code name: "DHCP server" for `dhcp_server`."""
    text = " ".join(part.upper() if part in _ACRONYMS else part for part in name.split("_"))
    return text[:1].upper() + text[1:]


def service(name: str) -> str:
    """ "Modbus (tcp/502)" for `tcp/502`."""
    protocol, _, port = name.partition("/")
    if protocol == "ip":
        return f"IP protocol {port}"
    if port in (ANY, "high"):
        return f"{'Many' if port == ANY else 'High'} {protocol.upper()} ports"
    if not port.isdecimal():
        return _SERVICES.get(name, name.upper())
    return f"{TITLES[int(port)]} ({name})" if int(port) in TITLES else f"{protocol.upper()} port {port}"


def end(which: End, devices: Mapping[str, Mapping[str, Any]]) -> str:
    """One side of a link. `devices` has the lines of `rimewatch devices --json` by id."""
    if which.kind == "device":
        known = devices.get(which.key)
        return (known["name"] or next(iter(known["addresses"]), which.key)) if known else which.key
    if which.key == ANY:
        return "The outside" if which.kind == "outside" else "Many hosts"
    return f"All listeners ({which.key})" if which.kind == "group" else which.key
