"""The kinds of incident that a baseline opens, and what to do about each."""

from rimewatch.detect.detector import Advice
from rimewatch.incidents.finding import Family

FAMILIES = {
    kind: Family(
        name="anomaly",
        signature=f"Rimewatch anomaly: {title}",
        signature_id=1000201 + number,
        category="Misc activity" if kind == "new_device" else "Potentially Bad Traffic",
        severity=3 if kind == "new_device" else 2,
        quiet_s=300.0,
    )
    for number, (kind, title) in enumerate(
        {
            "new_device": "new device",
            "uses": "new server or service used",
            "offers": "new client or service offered",
            "volume": "unusual upload",
            "fan_out": "unusual number of peers",
        }.items()
    )
}

CHANGED = (
    "Ask whether someone updated, reconfigured or began to use the device named above.",
    "If so, `rimewatch accept` lists the change and the command that accepts it.",
    "If not, block the connection at the router and inspect the device: this is how remote control shows.",
)
NEW = (
    "Find out who connected it. The first half of its MAC names its maker.",
    "If it belongs here, `rimewatch accept` lists the command that has its habits learned.",
)
ADVICE = {
    family: Advice(NEW if kind == "new_device" else CHANGED, packets="hosts", goes_on=True)
    for kind, family in FAMILIES.items()
}
