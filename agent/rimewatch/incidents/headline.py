"""An alert's fact in one line, for notifications, the report and the console: "Filler PLC stopped by laptop"."""

import re
from typing import Literal

from rimewatch.eve import Event
from rimewatch.text import counted, printable

NO_ADDRESS = ("0.0.0.0", "::")
COPY = "hand over"  # how the action begins that reads a program, and does not change it

# For findings that bring no wording of their own.
BY_SIGNATURE = {
    1000001: "{source} is scanning {targets}",
    1000002: "{target} is being flooded by {sources}",
    1000003: "{target} is being tied up with slow connections by {sources}",
    1000004: "{source} is guessing passwords on {targets}",
    1000005: "{source} is hiding data in {carrier}",
    1000006: "{source} may be under remote control",
    1000510: "{source} is mining cryptocurrency",
    1000511: "{source} is using IRC, as bots do",
    1000512: "{source} has handed a command shell to {target}",
    1000600: "A service on {target} is down, and {source} keeps trying it",
}


def party(alert: Event, side: Literal["src", "dest"]) -> str:
    """One end by its name, or else its address. One with neither goes by its MAC."""
    ours, address = alert["rimewatch"], alert.get(f"{side}_ip", NO_ADDRESS[0])
    unaddressed = ours.get(f"{side}_mac", "an unknown device" if side == "src" else "its network")
    return ours.get(f"{side}_name") or (unaddressed if address in NO_ADDRESS else address)


def worded(template: str, alert: Event) -> str:
    """Fill in {source} and {target}, or {sources} and {targets}, which count the others too."""
    ours, source, target = alert["rimewatch"], party(alert, "src"), party(alert, "dest")
    return template.format(
        source=source,
        target=target,
        sources=_with_others(source, ours.get("sources", 1)),
        targets=_with_others(target, ours.get("targets", 1)),
        carrier="pings" if "ICMP" in alert.get("proto", "") else "DNS look-ups",
    )


def headline(alert: Event) -> str:
    """What happened and who did it, short enough for a lock screen. It takes the alerts of any release."""
    ours = alert["rimewatch"]
    if template := BY_SIGNATURE.get(alert["alert"]["signature_id"]):
        general = worded(template, alert)
    else:
        what = re.sub("^Rimewatch:? ", "", alert["alert"]["signature"])
        general = f"{what[:1].upper()}{what[1:]}: {worded('{sources}', alert)}"
    crowd = ", one of many" * ("folded" in ours)
    return printable("TEST " * ("test" in ours) + ours.get("headline", general) + crowd)


def overall_headline(alert: Event) -> str:
    """For a list of incidents. A download ends with a start, which alone would sound harmless."""
    ours = alert["rimewatch"]
    is_reprogrammed = ours.get("class") == "control" and any(
        (each["class"], each["outcome"]) == ("program", "accepted") and not each["action"].startswith(COPY)
        for each in ours.get("commands", ())
    )
    return headline(alert) + ", with its program changed" * is_reprogrammed


def _with_others(name: str, count: int) -> str:
    return f"{name} and {counted(count - 1, 'other')}" if count > 1 else name
