"""For each incident: what to do about it, and how to find its packets."""

import math

from rimewatch.detect.detector import Advice
from rimewatch.detect.registry import advice_for
from rimewatch.report.story import Alert

MARGIN_S = 60  # an attack begins before its first evidence, and a minute's total is known only at its end


def _advice(alert: Alert) -> Advice:
    return advice_for(alert.rimewatch.family, alert.alert.signature_id)


def steps(alert: Alert) -> list[str]:
    target = "the hosts on its network" if alert.dest_ip == "255.255.255.255" else alert.dest_ip
    names = {"source": alert.src_ip, "target": target, "mac": alert.rimewatch.src_mac or "its MAC"}
    return [step.format_map(names) for step in _advice(alert).steps]


def wireshark_filter(alert: Alert) -> str:
    advice = _advice(alert)
    protocols = f"({advice.protocols})" if " " in advice.protocols else advice.protocols
    terms = [*filter(None, [protocols]), *_who(alert, advice), *(f"vlan.id == {tag}" for tag in alert.vlan)]
    terms += [f"frame.time_epoch >= {math.floor(alert.start) - MARGIN_S}"]
    if alert.rimewatch.state == "close" and not advice.goes_on:
        terms += [f"frame.time_epoch <= {math.ceil(alert.end) + MARGIN_S}"]
    return " && ".join(terms)


def _who(alert: Alert, advice: Advice) -> list[str]:
    details = alert.rimewatch
    if advice.packets == "mac":
        mac = details.src_mac
        sent = f"(eth.src == {mac} || arp.src.hw_mac == {mac})" if alert.proto == "ARP" else f"eth.src == {mac}"
        return [sent] if mac else []
    field = "ipv6.addr" if ":" in alert.src_ip else "ip.addr"
    source, target = f"{field} == {alert.src_ip}", f"{field} == {alert.dest_ip}"
    if advice.packets == "source" or alert.proto == "ARP":
        return [source if ":" in alert.src_ip else f"({source} || arp.src.proto_ipv4 == {alert.src_ip})"]
    if advice.packets == "target":
        return [target]
    ends = [source] * (details.sources <= 1) + [target] * (details.targets <= 1 or details.sources > 1)
    if advice.packets == "service" and alert.proto in ("TCP", "UDP") and alert.dest_port is not None:
        ends.append(f"{alert.proto.lower()}.port == {alert.dest_port}")
    return ends
