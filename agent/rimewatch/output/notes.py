"""Events as notifications: the fact, where and when, the details and what to do; or a digest of many."""

from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple

from rimewatch.eve import Event, moment_of
from rimewatch.incidents.headline import NO_ADDRESS, headline
from rimewatch.output import readable
from rimewatch.output.inert import inert
from rimewatch.output.sink import Origin
from rimewatch.text import counted, local_time

MAX_REASONS = 3
MAX_COMMANDS = 6
MAX_LISTED = 8
TROUBLE_SEVERITY = 2
COMMAND = "command"  # the subject of notes on what a controller was told
STATES = {"run": "It was last told to run.", "stop": "It was last told to stop."}
FLEET_TITLES = {  # of the warnings from a fleet's console, and of their ends
    "site_silent": ("{site} has gone silent", "{site} is back"),
    "fleet_deaf": ("Rimewatch at {here} cannot hear its sites", "Rimewatch at {here} hears its sites again"),
}


class Note(NamedTuple):
    """Its text is inert. A service with a size limit gets the first of its lines."""

    title: str
    lines: list[str]
    severity: int
    subject: str  # notes on one subject share an allowance
    link: str | None = None
    clock: str = ""  # the time of day
    weight: int = 1  # the incidents or notices that it stands for
    is_alert: bool = False


def note(event: Event, origin: Origin) -> Note:
    moment = moment_of(event).timestamp()
    where = f"{origin.site}, {local_time(moment, '%a %d %b %Y %H:%M:%S %Z')}."
    made = (_of_alert if "alert" in event else _of_notice)(event, origin, where)
    return made._replace(clock=local_time(moment, "%H:%M:%S"))


def _of_notice(event: Event, origin: Origin, where: str) -> Note:
    ours = event["rimewatch"]
    kind, text = ours.get("kind"), inert(ours["message"])
    if event["event_type"] == "digest":
        lines = [*map(inert, ours["lines"]), where]
        return Note(f"{origin.site} this week: {text}", lines, 4, "digest", origin.link("/"))
    if kind == "maintenance":
        stopped = inert(", ".join(ours["left_stopped"]))
        title = f"{stopped} left stopped after maintenance" if stopped else "Maintenance has ended"
        severity = 1 if stopped else TROUBLE_SEVERITY if ours["active"] else 4
        return Note(title, [where, text], severity, f"maintenance {severity}", origin.link("/decisions"), is_alert=True)
    over = ours.get("active") is False or kind == "sink_recovered"
    if kind in FLEET_TITLES:
        title = FLEET_TITLES[kind][over].format(site=inert(ours.get("site", "")), here=origin.site)
        severity = 4 if over else TROUBLE_SEVERITY
        return Note(title, [text, where], severity, f"{kind} {over}", origin.link("/sites"), is_alert=True)
    state = "is back" if kind == "restarted" else "is over a trouble" if over else "has a trouble"
    lines = [text, where, "See: rimewatch status"]
    severity = 4 if over else TROUBLE_SEVERITY
    return Note(f"Rimewatch at {origin.site} {state}", lines, severity, f"{kind} {over}", origin.link("/sensor"))


def _of_alert(event: Event, origin: Origin, where: str) -> Note:
    from rimewatch.detect.registry import advice_steps  # late, so that the outputs load without the models' runtime

    event = event | {"rimewatch": _with_inert_names(event["rimewatch"])}
    ours, severity = event["rimewatch"], event["alert"]["severity"]
    summary, is_test = ours.get("summary"), "test" in ours
    rise = f", up from {readable.SEVERITY_NAMES[ours['previous_severity']]}" if "previous_severity" in ours else ""
    flow = readable.actor(event) if event["src_ip"] in NO_ADDRESS else readable.source(event)
    if event["dest_ip"] not in NO_ADDRESS:
        flow += f" -> {readable.target(event)} {event['proto']}"
    listed = _commands(ours)
    lines = [
        f"{where} Severity {readable.SEVERITY_NAMES[severity]}{rise}.",
        *(f"- {inert(reason)}" for reason in _reasons(ours)),
        *listed,
        ", ".join([flow, *readable.whereabouts(event)]) + f", seen on {event.get('in_iface')}" * ("in_iface" in event),
    ]
    if is_test:
        lines.append("This is a test, and needs no action.")
    else:
        lines += ["What to do:", *(f"- {step}" for step in advice_steps(event))]
        lines.append("See: rimewatch incidents" + ("" if summary else f" {ours['incident']}"))
    link = origin.link("/" if is_test else "/incidents" if summary else f"/incidents/{ours['incident']}")
    subject = COMMAND if "commands" in ours else f"{event['alert']['signature_id']} {severity}"
    count = summary["incidents"] if summary else 1
    return Note(headline(event), lines, severity, subject, link, weight=count, is_alert=True)


def _with_inert_names(ours: dict[str, Any]) -> dict[str, Any]:
    return ours | {key: inert(ours[key]) for key in ("src_name", "dest_name", "src_vendor", "headline") if key in ours}


def _reasons(ours: dict[str, Any]) -> list[str]:
    """Earlier commands are left to their own list."""
    reasons = ours.get("reasons", [])
    classes = {command["class"] for command in ours.get("commands", ())}
    return [each["text"] for each in reasons if each is reasons[0] or each["feature"] not in classes][:MAX_REASONS]


def _commands(ours: dict[str, Any]) -> list[str]:
    commands, state = ours.get("commands", []), [STATES[ours["last_told"]]] if "last_told" in ours else []
    if len(commands) < 2:
        return state
    lines = ["Commands so far:" if len(commands) <= MAX_COMMANDS else "The latest commands:"]
    for each in commands[-MAX_COMMANDS:]:
        clock = local_time(datetime.fromisoformat(each["at"]).timestamp(), "%H:%M:%S")
        times = f", {each['times']:,} times" * (each["times"] > 1)
        lines.append(f"- {clock} {inert(each['action'])} ({each['outcome']}{times})")
    return state + lines


def merged(notes: list[Note]) -> Note:
    """The worst in full, and a line each for others. Every subject gets a line before any gets a second."""
    if len(notes) == 1:
        return notes[0]
    seen = Counter[str]()
    turns: list[tuple[int, bool, int, int]] = []
    # Of commands the latest matter most, since they say how a controller was left.
    for place in sorted(range(len(notes)), key=lambda at: (notes[at].severity, -at * (notes[at].subject == COMMAND))):
        turns.append((seen[notes[place].subject], not notes[place].is_alert, notes[place].severity, place))
        seen[notes[place].subject] += 1
    first, *others = (turn[-1] for turn in sorted(turns))
    worst, listed = notes[first], [notes[place] for place in sorted(others[:MAX_LISTED])]
    also = ["Also:", *(f"- {each.clock} {each.title if each.is_alert else each.lines[0]}" for each in listed)]
    if unlisted := sum(notes[place].weight for place in others[MAX_LISTED:]):
        also.append(f"- and {unlisted:,} more")
    title = f"{worst.title} (+{sum(notes[place].weight for place in others):,} more)"
    lines = [*worst.lines[:2], *also, "", *worst.lines[2:]]
    return worst._replace(title=title, lines=lines, severity=min(each.severity for each in notes))


def stand_in(notes: list[Note], origin: Origin, *, with_titles: bool) -> Note:
    """For notes that a service refuses, perhaps for something that they quote."""
    whole = merged(notes)
    lines = ["The service refused the full text. See: rimewatch incidents"]
    if with_titles:
        return whole._replace(lines=[f"- {each.clock} {each.title}" for each in notes[-MAX_LISTED:]] + lines)
    title = f"Rimewatch at {origin.site}: {counted(sum(each.weight for each in notes), 'message')}"
    return whole._replace(title=title, lines=lines)


def body(note: Note, room: int) -> str:
    """As many whole lines as fit in so many bytes, and the link unless it would crowd out the first."""
    first, *rest = note.lines
    link = [note.link] if note.link and len(f"{first}\n{note.link}".encode()) <= room else []
    while rest and len("\n".join([first, *rest, *link]).encode()) > room:
        rest.pop()
    return "\n".join([first, *rest, *link]).encode()[:room].decode(errors="ignore")
