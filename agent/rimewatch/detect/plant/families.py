"""The kinds of `ics_command`. They share one name and key, so that one session with a controller is one incident."""

from rimewatch.detect.detector import Advice
from rimewatch.incidents.finding import Family, Severity

SESSION_GAP_S = 900  # an engineer thinks between commands


def _family(signature_id: int, signature: str, category: str, severity: Severity) -> Family:
    return Family(
        "ics_command", f"Rimewatch: {signature}", signature_id, category, severity, key="pair", quiet_s=SESSION_GAP_S
    )


FAMILIES = {  # by what a rule's `class` calls them
    "control": _family(1000401, "controller told to stop, start or reset", "Attempted Denial of Service", 1),
    "program": _family(1000402, "controller's program changed or copied", "Potentially Bad Traffic", 2),
    "write": _family(1000403, "unexpected write to a controller", "Potentially Bad Traffic", 2),
    "walk": _family(1000404, "controller probed", "Attempted Information Leak", 2),
    "operate": _family(1000405, "many outputs operated", "Attempted Denial of Service", 1),
    "read": _family(1000406, "unexpected wildcard subscription", "Attempted Information Leak", 2),
}
SETTINGS = _family(1000409, "controller's settings changed", "Potentially Bad Traffic", 2)  # of the class `program`
FORGED = _family(1000410, "second publisher of a relay's messages", "Attempted Denial of Service", 2)  # `operate`

# It has the name and key of the model's `scan`, so a scan that both see is one incident.
SEARCH = Family("scan", "Rimewatch: search for controllers", 1000407, "Detection of a Network Scan", 3, quiet_s=1800)
HAMMERED = Family(
    "flood", "Rimewatch: controller hammered with connections", 1000408, "Attempted Denial of Service", 2, "destination"
)

_ASK = "Ask whether somebody is working on {target} from {source}. If nobody is, disconnect {source}."
_PLANNED = "If it is planned work, {maintenance} records it and pages nobody."
_STEPS = {
    "control": ("Check that the process behind {target} is in a safe state, and whether it runs.", _ASK, _PLANNED),
    "program": (_ASK, "Compare the program in {target} with your master copy.", _PLANNED),
    "write": (
        "Check the values that the alert names on {target}.",
        _ASK,
        "outside: Block {source} at the firewall. If it is yours, list its network in `output.home_networks`.",
        "inside: If {source} has a new job, {accept} approves it.",
        _PLANNED,
    ),
    "walk": (_ASK, "Expect commands to follow: this is how a tool maps a controller.", _PLANNED),
    "operate": ("Check the state of the breakers and outputs behind {target}.", _ASK, _PLANNED),
    "read": (
        "Find out who is behind {source}: it can read every message that matches.",
        "Give the broker at {target} passwords and an access list.",
        "inside: If {source} is meant to, {accept} approves it.",
    ),
}
ADVICE = {FAMILIES[kind]: Advice(steps, packets="hosts") for kind, steps in _STEPS.items()}
ADVICE[SETTINGS] = Advice(
    (_ASK, "Compare the name, address and routes of {target} with your project.", _PLANNED), packets="hosts"
)
ADVICE[FORGED] = Advice(
    (
        "Check the state of the breakers and interlocks that obey the messages of {source}.",
        "Ask whether a test set is connected, or a relay was given another's configuration.",
        "If not, look in the switches for a port other than the relay's that has sent from the alert's MAC.",
        _PLANNED,
    ),
    packets="mac",
)
ADVICE[HAMMERED] = Advice(
    (
        "Stop the program on {source} that connects to {target}, or disconnect {source}.",
        "Check that {target} still answers its other clients. If the program is yours, make it wait between tries.",
    )
)
ADVICE[SEARCH] = Advice(
    ("Ask whether somebody is taking an inventory from {source}. If nobody is, disconnect it.",), packets="source"
)
