"""The kinds of incident that a baseline opens, and what to do about each."""

from rimewatch.detect.detector import Advice
from rimewatch.incidents.finding import Family, Severity

QUIET_S = 3900.0  # so that an hourly beacon stays one incident


def _anomaly(number: int, title: str, severity: Severity = 3, quiet_s: float = QUIET_S) -> Family:
    category = "Misc activity" if title.startswith("new device") else "Potentially Bad Traffic"
    return Family("anomaly", f"Rimewatch anomaly: {title}", 1000200 + number, category, severity, quiet_s=quiet_s)


FAMILIES = {
    "new_device": _anomaly(1, "new device"),
    "uses": _anomaly(2, "new server or service used"),
    "offers": _anomaly(3, "new client or service offered"),
    "volume": _anomaly(4, "unusual upload"),
    "fan_out": _anomaly(5, "unusual number of peers"),
    "replaced": _anomaly(6, "known address under a new MAC"),
    "borrowed": _anomaly(7, "address used by another machine", 2),
    "exposure": _anomaly(8, "service open to the outside"),
    "visitors": _anomaly(9, "new devices with random MACs", 4, quiet_s=12 * 3600.0),
    "new_macs": _anomaly(10, "known devices under new MACs", 4, quiet_s=12 * 3600.0),
    "new_mac": _anomaly(11, "known device under a new MAC"),
    "twin": _anomaly(12, "two devices with one identity", 2),
    "crowd": _anomaly(13, "new devices in numbers", quiet_s=12 * 3600.0),
    "routed": _anomaly(14, "new hosts behind routers", quiet_s=12 * 3600.0),
    "calls": Family(
        "c2",
        "Rimewatch: new regular contact with the outside",
        1000520,
        "Malware Command and Control Activity Detected",
        2,
        quiet_s=QUIET_S,
    ),
    "silence": Family("malfunction", "Rimewatch: device gone silent", 1000621, "Misc activity", 3, quiet_s=QUIET_S),
}

HEADLINES = {
    "new_device": "New device: {source}",
    "uses": "{source} has begun to use {targets}",
    "offers": "{target} has a new client: {source}",
    "volume": "{source} sent far more than usual to {target}",
    "fan_out": "{source} turned to far more hosts than usual",
    "replaced": "Another device is at the address of {source}",
    "borrowed": "Another machine also uses the address of {source}",
    "exposure": "{target} can be reached from the internet",
    "visitors": "New with a random MAC: {sources}",
    "new_macs": "Under a new MAC: {sources}",
    "new_mac": "{source} has a new MAC",
    "twin": "Two devices claim to be {source}",
    "crowd": "Many more new devices: {sources}",
    "routed": "New behind a router: {sources}",
    "calls": "{source} has begun to call {targets} on a timer",
    "silence": "{sources} stopped sending",
}

CHANGED = Advice(
    (
        "Ask whether someone updated, reconfigured or began to use the device named above.",
        "If so, {accept} makes this one of its habits.",
        "If not, block the connection at the router and inspect the device: this is how remote control shows.",
    ),
    packets="hosts",
    goes_on=True,
)
OWN_STEPS = {
    "new_device": (
        "Find out who connected {source}.",
        "{device} shows what it is and whom it talks to.",
        "If it belongs here, {accept} has its habits learned. That gives it no right to write to a controller.",
        "To give it a name: {name}",
    ),
    "replaced": (
        "Ask whether the device at {source} was replaced.",
        "If so, {accept} gives the new one its name, habits and history.",
        "If not, look up {mac} in the switch's table and disconnect it: it poses as a device that others trust.",
    ),
    "borrowed": (
        "Look up {mac} in the switch's table. It has an address of its own, and also sends as {source}.",
        "If it is a Wi-Fi extender, or the two are a failover pair, {accept} allows that.",
        "If not, disconnect it, and assume that it read or changed that traffic.",
    ),
    "visitors": (
        "Phones and laptops take a new MAC for privacy. Check that their number fits the people who were there.",
        "If it does not, change the Wi-Fi password.",
    ),
    "new_macs": (
        "Containers, docks, and phones that guard their privacy change MACs. Each keeps its name and its habits here.",
        "If one of them should not have changed, look up its new MAC in the switch's or the access point's table.",
    ),
    "new_mac": (
        "Ask whether {source} was restarted or given another adapter. It is part of the plant, so is worth posing as.",
        "If it changes its MAC as a rule, {accept} allows that.",
        "If not, look up {mac} in the switch's table and disconnect it.",
    ),
    "twin": (
        "Look up {mac} in the switch's table. It goes by the name or the address of a device that is still there.",
        "If it is a second adapter of that device, {accept} makes the two one.",
        "If not, disconnect it.",
    ),
    "crowd": (
        "If the sensor or its mirror was moved, `sudo rimewatch accept --relearn-site` learns the site again.",
        "If nothing was moved, look for one switch port with many MACs: a program may be making them up.",
    ),
    "routed": (
        "Each is in another VLAN, another office or a VPN. Check that those which you do not know belong there.",
    ),
    "silence": (
        "Check the power, cable and switch of {source}, and that the mirror still covers it.",
        "If it may be switched off, {accept} stops watching for its silence.",
        "If it was taken out of service, {retire} records that.",
    ),
}
EXPOSED = (
    "Unless you meant it, remove the router's port forward to {target}, and reach it through a VPN.",
    "Unless you know {source}, assume that {target} was tampered with, and change its passwords.",
)
CALLED = (
    "Find the program on {source} that calls {target}, and ask whether it was just installed or updated.",
    "If it was, {accept} makes this one of its habits.",
    "If not, block {target} at the router, and take {source} off the network until it has been cleaned.",
)
ADVICE = (
    dict.fromkeys(FAMILIES.values(), CHANGED)
    | {FAMILIES[kind]: Advice(steps, packets="source", goes_on=True) for kind, steps in OWN_STEPS.items()}
    | {FAMILIES["exposure"]: Advice(EXPOSED, goes_on=True), FAMILIES["calls"]: Advice(CALLED, goes_on=True)}
)
