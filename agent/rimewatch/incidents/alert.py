"""Word an incident as a Suricata EVE alert."""

import math
from typing import NamedTuple

from rimewatch.eve import Event, community_id, timestamp
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.layout import ARP, LINK, segment_fields

PROTOCOLS = {1: "ICMP", 2: "IGMP", 6: "TCP", 17: "UDP", 47: "GRE", 50: "ESP", 58: "IPv6-ICMP", 132: "SCTP", ARP: "ARP"}
PROTOCOLS[LINK] = "Ethernet"


class Summary(NamedTuple):
    incident: str
    start: int
    end: int
    flows: int
    sources: int
    targets: int
    reasons: list[Reason]
    severity: int


def _typed(reason: Reason) -> dict[str, float | str]:
    """Indexers give a key the first type that they meet, and then reject any other."""
    value: dict[str, float | str] = {}
    if isinstance(reason.value, str):
        value["value_text"] = reason.value
    elif math.isfinite(reason.value):
        value["value"] = float(reason.value)
    return {"feature": reason.feature, **value, "text": reason.text}


def _carried(finding: Finding) -> list[Reason]:
    """Whoever sends a tunnel could have invented what is in it, so the operator is told who that is."""
    sender = finding.tunnel_sender
    return [Reason("tunnel_sender", sender, f"seen in a mirror stream or tunnel from {sender}")] if sender else []


def alert(typical: Finding, summary: Summary, state: str, stamp: int) -> Event:
    family, segment = typical.family, segment_fields(typical.segment)
    event: Event = {
        "timestamp": timestamp(stamp),
        "event_type": "alert",
        "flow_id": int(summary.incident, 16) >> 45,  # 51 bits, as in Suricata, so that JSON readers keep it exact
        "src_ip": typical.src_ip,
        "dest_ip": typical.dest_ip,
        "proto": PROTOCOLS.get(typical.proto, str(typical.proto)),
    }
    if typical.proto in (6, 17, 132):
        event |= {"src_port": typical.src_port, "dest_port": typical.dest_port}
    elif typical.proto in (1, 58):
        event |= {"icmp_type": typical.src_port, "icmp_code": typical.dest_port}
    if typical.proto < ARP:
        ends = typical.src_ip, typical.dest_ip, typical.proto, typical.src_port, typical.dest_port
        event["community_id"] = community_id(*ends)
    if "vlan" in segment:
        event["vlan"] = segment.pop("vlan")
    event["alert"] = {
        "action": "allowed",
        "gid": 1,
        "signature_id": family.signature_id,
        "rev": 1,
        "signature": family.signature,
        "category": family.category,
        "severity": summary.severity,
    }
    event["rimewatch"] = {
        "family": family.name,
        "incident": summary.incident,
        "state": state,
        "start": timestamp(summary.start),
        "end": timestamp(summary.end),
        "score": round(typical.score, 4),
        "flows": summary.flows,
        "sources": summary.sources,
        "targets": summary.targets,
        "reasons": [_typed(reason) for reason in (*summary.reasons, *_carried(typical))],
        **({"src_mac": typical.src_mac} if typical.src_mac else {}),
        **({"dest_mac": typical.dest_mac} if typical.dest_mac else {}),
        **({"src_verified": True} if typical.verified else {}),
        **({"class": typical.kind} if typical.kind else {}),
        **({"muted": True, "muted_by": typical.muted_by} if typical.muted_by else {}),
        **segment,
        **({"tunnel_sender": typical.tunnel_sender} if typical.tunnel_sender else {}),
        "model": typical.model,
        "latency_us": round(typical.latency_us, 2),
    }
    return event
