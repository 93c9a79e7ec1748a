"""Shorter versions of an event, for a destination with a size limit."""

import copy
from collections.abc import Iterator

from rimewatch.eve import Event

# Cuts, mildest first. Each is the set of fields that stay; a name with a dot is inside `alert` or `rimewatch`.
_LEAST = {"timestamp", "event_type", "alert.severity", "alert.signature_id"} | {
    f"rimewatch.{name}" for name in ("state", "news", "previous_severity", "sequence", "test", "truncated")
}
_WHO = _LEAST | {"src_ip", "rimewatch.family", "rimewatch.message"}
_WHAT = _WHO | {"dest_ip", "alert.signature"}
_WHICH = _WHAT | {"dest_port", "proto", "vlan", "rimewatch.tunnel", "rimewatch.incident", "rimewatch.summary"}
_NAMED = _WHICH | {"host", "in_iface", "rimewatch.src_name", "rimewatch.dest_name", "rimewatch.last_told"}
_HOW_MUCH = _NAMED | {f"rimewatch.{name}" for name in ("score", "flows", "sources", "targets", "src_mac")}
_USUAL = _HOW_MUCH | {"src_port", "community_id", "alert.category", "rimewatch.reasons", "rimewatch.src_vendor"}


def ever_shorter(event: Event) -> Iterator[Event]:
    """The event, then versions with fewer and fewer fields. Cutting bytes instead would leave a body unparsable."""
    yield event
    event = copy.deepcopy(event)
    ours = event["rimewatch"]
    ours["truncated"] = True
    reasons = ours.get("reasons", [])
    while len(reasons) > 1:
        reasons.pop()
        yield event
    commands = ours.get("commands", [])
    while len(commands) > 1:
        ours["commands_omitted"] = ours.get("commands_omitted", 0) + commands.pop(0)["times"]
        yield event
    for kept in (_USUAL, _HOW_MUCH, _NAMED, _WHICH, _WHAT):
        yield _only(event, kept)
    for length in (200, 100, 40):
        for part, name in (ours, "message"), (event.get("alert", {}), "signature"):
            if len(part.get(name, "")) > length:
                part[name] = part[name][:length] + "..."
        yield _only(event, _WHAT)
    yield _only(event, _WHO)
    yield _only(event, _LEAST)


def _only(event: Event, kept: set[str]) -> Event:
    return {
        name: {key: each for key, each in value.items() if f"{name}.{key}" in kept} if name not in kept else value
        for name, value in event.items()
        if name in kept or name in ("alert", "rimewatch")
    }
