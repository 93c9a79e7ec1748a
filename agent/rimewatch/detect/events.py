"""Turn what a parser read into a finding."""

from typing import Any

from rimewatch.incidents.finding import Family, Finding, Reason
from rimewatch.meter.layout import AppEvent, mac


def finding_of(event: AppEvent, family: Family, reason: Reason, watch: str, **more: Any) -> Finding:
    """A certain one, about the sender of the event's packet."""
    return Finding(
        family=family,
        time=event.time,
        stamp=event.stamp,
        src_ip=event.src_ip,
        dest_ip=event.dest_ip,
        proto=event.proto,
        score=1.0,
        reasons=[reason].copy,
        model=watch,
        src_port=event.src_port,
        dest_port=event.dst_port,
        segment=event.segment,
        src_mac=mac(event.src_mac),
        **more,
    )
