"""The kinds of `spoof` incident, and what to do about each."""

from typing import Any

from rimewatch.detect.detector import Advice
from rimewatch.incidents.finding import Family, Finding, Reason, Severity
from rimewatch.meter.layout import AppEvent, mac

HOUR_S = 3600.0
LOOK_UP = "Look up {mac} in the switch's or access point's table, and disconnect that device."
PASSWORDS = "Assume that it read what its victims sent. Change passwords that were sent unencrypted."
ADD_RULE = "If you put it there on purpose, {allow} silences it."


def _family(number: int, what: str, severity: Severity, quiet_s: float) -> Family:
    return Family("spoof", f"Rimewatch: {what}", 1000300 + number, "Potentially Bad Traffic", severity, quiet_s=quiet_s)


# A false server speaks only when it is asked, so its incident stays open through long pauses.
DHCP_SERVER = _family(1, "false DHCP server", 1, 12 * HOUR_S)
STARVATION = _family(2, "DHCP starvation", 2, 300)
ROUTER = _family(3, "false IPv6 router or resolver", 1, HOUR_S)
NEIGHBOUR = _family(4, "IPv6 neighbour spoofing", 1, 300)
POISONING = _family(5, "local name poisoning", 1, HOUR_S)
FORGED_DNS = _family(6, "forged DNS answers", 2, HOUR_S)
# These accuse nobody, and each is asked once.
TWO_SERVERS = _family(7, "two DHCP servers disagree", 3, HOUR_S)
NEW_ROUTER = _family(8, "new IPv6 router or resolver", 3, HOUR_S)
OWN_ANSWER = _family(9, "a resolver gives itself out as a public site", 3, HOUR_S)

HEADLINES = {
    DHCP_SERVER: "{source} is acting as a false DHCP server",
    ROUTER: "{source} is posing as an IPv6 router or resolver",
    NEIGHBOUR: "{source} is intercepting traffic by IPv6 neighbour spoofing",
    POISONING: "{source} is answering to other hosts' names",
    TWO_SERVERS: "{source} and another DHCP server disagree",
    NEW_ROUTER: "{source} has begun to advertise itself for IPv6",
}

ADVICE = {
    DHCP_SERVER: Advice(
        (
            LOOK_UP,
            "It is often a spare router or access point, plugged in with its own DHCP server still on.",
            "Then renew the leases of the devices that took one from it, or restart them.",
            ADD_RULE,
        ),
        packets="mac",
        protocols="dhcp",
    ),
    TWO_SERVERS: Advice(
        (
            "Check that you run both servers. If you do, nothing more is needed: you will not be asked again.",
            "If one is a spare router or access point, turn its DHCP server off. If you do not know it, disconnect it.",
        ),
        packets="mac",
        protocols="dhcp",
    ),
    NEW_ROUTER: Advice(
        (
            "Find out what {mac} is. A DNS filter or a new router does this, and so does a PC that shares its "
            "connection.",
            "If it is yours, nothing more is needed: you will not be asked again. Otherwise disconnect it.",
        ),
        packets="mac",
        protocols="icmpv6 || dhcpv6",
    ),
    OWN_ANSWER: Advice(
        (
            "If you run the name on {source} yourself, nothing more is needed: you will not be asked again.",
            "Otherwise find out why {target} asks it, and disconnect it.",
        ),
        packets="hosts",
        protocols="dns",
    ),
    STARVATION: Advice(
        (
            "Find the switch port or Wi-Fi client that has learned very many MACs, and disconnect it.",
            "Clear the invented leases on the DHCP server, and watch for a second server: that is the usual next step.",
        ),
        packets="source",
        protocols="dhcp",
    ),
    ROUTER: Advice(
        (
            LOOK_UP,
            "A PC that shares its connection does this too. Hosts prefer IPv6, even where you use none.",
            ADD_RULE,
        ),
        packets="mac",
        protocols="icmpv6 || dhcpv6",
    ),
    NEIGHBOUR: Advice((LOOK_UP, PASSWORDS), packets="mac", protocols="icmpv6"),
    POISONING: Advice(
        (
            LOOK_UP,
            "Windows logs in to whoever answers. Change the passwords of those who used the PCs that it answered.",
            "Turn off LLMNR and NetBIOS name resolution on PCs that do not need them.",
        ),
        packets="mac",
        protocols="llmnr || nbns || mdns",
    ),
    FORGED_DNS: Advice(
        ("Find out what {source} is, and disconnect it unless it is a filter or portal of yours.", PASSWORDS),
        packets="target",
        protocols="dns",
    ),
}


def finding(
    family: Family, event: AppEvent, reasons: list[Reason], sender: int | None = None, **changes: Any
) -> Finding:
    """About the sender of an event's packet, unless `sender` and `changes` say otherwise."""
    sender = event.src_mac if sender is None else sender
    fields: dict[str, Any] = {
        "time": event.time,
        "stamp": event.stamp,
        "src_ip": event.src_ip,
        "dest_ip": event.dest_ip,
        "src_port": event.src_port,
        "dest_port": event.dst_port,
    } | changes
    fields.setdefault("key", f"{family.signature_id} {sender or fields['src_ip']}")
    return Finding(
        family,
        proto=event.proto,
        score=1.0,
        reasons=lambda: reasons,
        model="spoof-watch",
        segment=event.segment,
        src_mac=mac(sender),
        reminds=False,
        headline=HEADLINES.get(family, ""),
        **fields,
    )
