"""Events in words, for terminals and for syslog's text format."""

from typing import Literal

from rimewatch.eve import Event
from rimewatch.incidents.headline import NO_ADDRESS
from rimewatch.text import counted, printable

SEVERITY_NAMES = {1: "high", 2: "medium", 3: "low", 4: "info"}


def host(alert: Event, side: Literal["src", "dest"], address: str | None = None) -> str:
    """One end's address, and its name if it has one."""
    name = alert["rimewatch"].get(f"{side}_name")
    return (address or alert.get(f"{side}_ip", "?")) + (f" ({name})" if name else "")


def source(alert: Event) -> str:
    return _side(host(alert, "src"), alert["rimewatch"].get("sources", 1))


def actor(alert: Event) -> str:
    """The source for a person: by its MAC if it has no address of its own."""
    if alert.get("src_ip") not in NO_ADDRESS:
        return host(alert, "src")
    return host(alert, "src", alert["rimewatch"].get("src_mac", "an unknown device"))


def target(alert: Event) -> str:
    address = alert.get("dest_ip", "?")
    if "dest_port" in alert:
        address = f"[{address}]:{alert['dest_port']}" if ":" in address else f"{address}:{alert['dest_port']}"
    return _side(host(alert, "dest", address), alert["rimewatch"].get("targets", 1))


def _side(typical: str, count: int) -> str:
    return f"{typical} (+{count - 1:,} more)" if count > 1 else typical


def whereabouts(alert: Event) -> list[str]:
    """What tells a host from another with the same address."""
    ours = alert["rimewatch"]
    known = {
        "VLAN": ".".join(map(str, alert.get("vlan", []))),
        "tunnel": ours.get("tunnel"),
        "MAC": ours.get("src_mac"),
        "made by": ours.get("src_vendor"),
    }
    return [f"{name} {value}" for name, value in known.items() if value not in (None, "")]


def reasons(alert: Event) -> list[str]:
    return [reason["text"] for reason in alert["rimewatch"].get("reasons", [])]


def line(event: Event) -> str:
    """One line without the time. Fields that were cut to fit a datagram are left out."""
    ours = event["rimewatch"]
    text = _alert_line(event) if "alert" in event else f"{event['event_type']}: {ours.get('message', '')}"
    return printable(f"TEST {text}" if ours.get("test") else text)


def _alert_line(alert: Event) -> str:
    ours = alert["rimewatch"]
    state = "summary" if "summary" in ours else ours.get("state", "")
    facts = [f"{source(alert)} -> {target(alert)} {alert.get('proto', '')}".rstrip(), *whereabouts(alert)]
    if "in_iface" in alert:
        facts.append(f"on {alert['in_iface']}")
    if "flows" in ours:
        facts.append(counted(ours["flows"], "flow"))
    if ours.get("score") is not None:
        facts.append(f"score {ours['score']:.2f}")
    if "incident" in ours:
        facts.append(f"incident {ours['incident']}")
    title = f"[{SEVERITY_NAMES[alert['alert']['severity']]}] {ours.get('family', 'alert')} {state}"
    return "; ".join([f"{title}: {alert['alert'].get('signature', '')}: {', '.join(facts)}", *reasons(alert)])
