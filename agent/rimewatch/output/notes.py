"""Events as notifications: which device, what happened and what to do, or a digest of many."""

from collections import Counter
from typing import NamedTuple

from rimewatch.eve import Event, moment_of
from rimewatch.incidents.headline import headline
from rimewatch.output import readable
from rimewatch.text import counted, local_time, printable

MAX_REASONS = 3
MAX_LISTED = 8
TROUBLE_SEVERITY = 2


class Note(NamedTuple):
    title: str
    lines: list[str]
    severity: int
    subject: str  # notes on one subject share an allowance
    weight: int = 1  # the incidents or troubles that it stands for
    is_trouble: bool = False


def note(event: Event, hostname: str) -> Note:
    ours, when = event["rimewatch"], local_time(moment_of(event).timestamp())
    sensor = " on ".join(filter(None, (event.get("host", hostname), event.get("in_iface"))))
    if "alert" not in event:
        over = ours.get("active") is False or ours.get("kind") == "sink_recovered"
        title = f"Rimewatch on {sensor}" + " has a trouble" * (not over)
        lines = [ours["message"], f"At {when}. See: rimewatch status"]
        return Note(title, lines, 4 if over else TROUBLE_SEVERITY, f"{ours.get('kind')} {over}", is_trouble=True)
    severity, summary = event["alert"]["severity"], ours.get("summary")
    from rimewatch.detect.registry import advice_for  # late, so that the outputs load without the models' runtime

    advice = advice_for(ours["family"], event["alert"]["signature_id"])
    steps = advice.worded(readable.actor(event), readable.host(event, "dest"), ours.get("src_mac"))
    rise = f", up from {readable.SEVERITY_NAMES[ours['previous_severity']]}" if "previous_severity" in ours else ""
    flow = readable.actor(event) if event["src_ip"] in readable.NO_ADDRESS else readable.source(event)
    if event["dest_ip"] not in readable.NO_ADDRESS:
        flow += f" -> {readable.target(event)} {event['proto']}"
    lines = [
        ", ".join([flow, *readable.whereabouts(event)]),
        *(f"- {reason}" for reason in readable.reasons(event)[:MAX_REASONS]),
        "This is a test, and needs no action." if ours.get("test") else "What to do: " + " ".join(steps),
        f"Severity {readable.SEVERITY_NAMES[severity]}{rise}. Seen by {sensor} at {when}.",
    ]
    if not ours.get("test"):
        lines.append("See: rimewatch incidents" + ("" if summary else f" {ours['incident']}"))
    count = summary["incidents"] if summary else 1
    return Note(headline(event), lines, severity, f"{ours['family']} {severity}", count)


def message(notes: list[Note], hostname: str) -> tuple[str, str]:
    """The title and body of one notification for all these notes."""
    title, lines = notes[0][:2] if len(notes) == 1 else _digest(notes, hostname)
    return printable(title), "\n".join(map(printable, lines))


def _digest(notes: list[Note], hostname: str) -> tuple[str, list[str]]:
    """The worst in full, then a line each for others. Every subject gets a line before any gets a second."""
    seen = Counter[str]()
    turns: list[tuple[int, bool, int, int]] = []
    for each in notes:
        turns.append((seen[each.subject], each.is_trouble, each.severity, len(turns)))
        seen[each.subject] += 1
    worst, *others = (notes[turn[-1]] for turn in sorted(turns))
    lines = [worst.title, *worst.lines, "", "Also:"]
    lines += [f"- {each.lines[0] if each.is_trouble else each.title}" for each in others[:MAX_LISTED]]
    if unlisted := sum(each.weight for each in others[MAX_LISTED:]):
        lines.append(f"- and {unlisted:,} more")
    totals = {"incident": 0, "notice": 0}
    for each in notes:
        totals["notice" if each.is_trouble else "incident"] += each.weight
    return f"Rimewatch on {hostname}: {' and '.join(counted(n, noun) for noun, n in totals.items() if n)}", lines
