"""Fill in a detector's advice for one alert, with the commands that answer it."""

from collections.abc import Sequence
from typing import Literal

from rimewatch.eve import Event
from rimewatch.incidents.headline import NO_ADDRESS, party

SHORT_DIGITS = 8  # of an incident's ID, which the commands take
SIDES = ("inside: ", "outside: ")  # a step that opens with one is only for a source that is there
HARMLESS = "If it is harmless, {mute} silences just this."
ANSWERS = ("mute", "allow", "accept", "maintenance", "retire")
HANDLED = "Once it is dealt with: {ack}"


def worded_steps(steps: Sequence[str], alert: Event) -> list[str]:
    ours = alert["rimewatch"]
    if "summary" in ours:
        return ["`rimewatch incidents` lists each of the incidents that this stands for."]
    side = "outside: " if ours.get("src_outside") else "inside: "
    steps = [step.removeprefix(side) for step in steps if step.startswith(side) or not step.startswith(SIDES)]
    commands = {name: f"`sudo rimewatch {words}`" for name, words in _commands(alert).items()}
    has_answer = any(f"{{{name}}}" in step for step in steps for name in ANSWERS)
    target = "the hosts on its network" if alert["dest_ip"] == "255.255.255.255" else _host(alert, "dest")
    source = _host(alert, "src")
    fields = commands | {"source": source, "target": target, "mac": ours.get("src_mac") or f"the MAC of {source}"}
    return [step.format_map(fields) for step in (*steps, *[HARMLESS] * (not has_answer), HANDLED)]


def _commands(alert: Event) -> dict[str, str]:
    """Devices go by address or MAC. A name may come off the wire, and must never be pasted into a shell."""
    ours = alert["rimewatch"]
    incident, source = ours["incident"][:SHORT_DIGITS], alert["src_ip"]
    source = ours.get("src_mac") or source if source in NO_ADDRESS else source
    target = ours.get("dest_mac") or alert["dest_ip"] if alert["dest_ip"] in NO_ADDRESS else alert["dest_ip"]
    return {
        "ack": f"ack {incident}",
        "mute": f"mute {incident} --for 30d",
        "allow": f"mute {incident} --always",
        "accept": f"accept {incident}",
        "maintenance": f"maintenance {target} --by {source} --for 4h",
        "retire": f"device {source} --retire",
        "name": f"device {source} --name NAME",
        "device": f"device {source}",
    }


def _host(alert: Event, side: Literal["src", "dest"]) -> str:
    name, address = party(alert, side), alert[f"{side}_ip"]
    return name if name == address or address in NO_ADDRESS else f"{name} ({address})"
