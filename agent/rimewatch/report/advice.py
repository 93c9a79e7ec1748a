"""For each incident: what to do about it, and how to find its packets."""

import math

from rimewatch.report.story import Alert

MARGIN_S = 60  # an attack begins before its first evidence, and a minute's total is known only at its end

STEPS = {
    "scan": [
        "Find out what {source} is. A monitoring or inventory tool sweeps on a schedule; an infected device does too.",
        "If nobody runs such a tool there, take it off the network, reset it and change its passwords.",
        "If it is outside your network, check that the router forwards only the ports that you need.",
    ],
    "flood": [
        "Check that {target} still answers, and what depends on it.",
        "If the traffic comes from inside, find the sender's switch port and unplug it. Source addresses can be "
        "forged, so go by the MAC.",
        "If it comes from outside, drop it at the router or ask your provider to.",
    ],
    "slow_dos": [
        "Block {source}, then restart the service on {target} to free the connections that it holds.",
        "Limit connections per client, and shorten the service's request timeout.",
    ],
    "brute_force": [
        "Read the log of the service on {target} for a login from {source} that succeeded.",
        "If one did, treat {target} as taken over: isolate it and change its credentials.",
        "Otherwise block {source}, and make sure that no default password is in use.",
    ],
    "arp_spoof": [
        "Look up {mac} in the switch's or access point's table, and disconnect that device.",
        "Assume that it read or changed the traffic of {target}. Change passwords that were sent unencrypted.",
        "Some parental-control and security boxes work this way. If it is one of yours, add a rule for its MAC.",
    ],
    "anomaly": [
        "Ask whether someone updated, reconfigured or began to use the device named above.",
        "If so, `rimewatch accept` lists the change and the command that accepts it.",
        "If not, block the connection at the router and inspect the device: this is how remote control shows.",
    ],
    "new_device": [
        "Find out who connected it. The first half of its MAC names its maker.",
        "If it belongs here, `rimewatch accept` lists the command that has its habits learned.",
    ],
}
OTHERWISE = [
    "Look at the packets with the filter below, and check {source} and {target}.",
    "If the traffic is harmless, add a silencing rule for it.",
]


def _is_new_device(alert: Alert) -> bool:
    return any(reason.feature == "new_device" for reason in alert.rimewatch.reasons[:1])


def steps(alert: Alert) -> list[str]:
    kind = "new_device" if _is_new_device(alert) else alert.rimewatch.family
    target = "the hosts on its network" if alert.dest_ip == "255.255.255.255" else alert.dest_ip
    names = {"source": alert.src_ip, "target": target, "mac": alert.rimewatch.src_mac or "its MAC"}
    return [step.format_map(names) for step in STEPS.get(kind, OTHERWISE)]


def wireshark_filter(alert: Alert) -> str:
    terms = [*_who(alert), *(f"vlan.id == {tag}" for tag in alert.vlan)]
    terms += [f"frame.time_epoch >= {math.floor(alert.start) - MARGIN_S}"]
    if alert.rimewatch.state == "close" and alert.rimewatch.family != "anomaly":  # those are reported only once
        terms += [f"frame.time_epoch <= {math.ceil(alert.end) + MARGIN_S}"]
    return " && ".join(terms)


def _who(alert: Alert) -> list[str]:
    details = alert.rimewatch
    if details.family == "arp_spoof":
        spoofer = details.src_mac
        return ["arp", f"(eth.src == {spoofer} || arp.src.hw_mac == {spoofer})"] if spoofer else ["arp"]
    field = "ipv6.addr" if ":" in alert.src_ip else "ip.addr"
    source, target = f"{field} == {alert.src_ip}", f"{field} == {alert.dest_ip}"
    if details.family == "scan" or alert.proto == "ARP":
        return [source if ":" in alert.src_ip else f"({source} || arp.src.proto_ipv4 == {alert.src_ip})"]
    if details.family == "flood":
        return [target]
    ends = [source] * (details.sources <= 1) + [target] * (details.targets <= 1 or details.sources > 1)
    if details.family != "anomaly" and alert.proto in ("TCP", "UDP") and alert.dest_port is not None:
        ends.append(f"{alert.proto.lower()}.port == {alert.dest_port}")
    return ends
