"""Which kept frames bear on an alert. It goes by what the alert's detector declares, so it fits any family."""

from datetime import datetime

from rimewatch.capture.evidence.history import fold
from rimewatch.capture.evidence.selection import Selection
from rimewatch.detect.registry import advice_for
from rimewatch.eve import Event
from rimewatch.incidents.alert import PROTOCOLS
from rimewatch.incidents.headline import NO_ADDRESS
from rimewatch.meter.layout import LINK, SECOND, halves

NOBODY = (*NO_ADDRESS, "255.255.255.255")
_NUMBERS = {name: number for number, name in PROTOCOLS.items()}


def stamp_of(timestamp: str) -> int:
    return round(datetime.fromisoformat(timestamp).timestamp() * SECOND)


def selection_of(alert: Event) -> Selection:
    ours = alert["rimewatch"]
    packets = advice_for(ours["family"], alert["alert"]["signature_id"]).packets
    source, target = (None if alert[end] in NOBODY else fold(*halves(alert[end])) for end in ("src_ip", "dest_ip"))
    mac, peer_mac = (
        fold(0, int(ours[key].replace(":", ""), 16)) if ours.get(key) else None for key in ("src_mac", "dest_mac")
    )
    if alert["proto"] == PROTOCOLS[LINK]:
        return Selection(source, mac, LINK, peer_mac=peer_mac)
    crowd = ours["sources"] > 1
    if (packets == "target" or crowd) and target is not None:
        source, target = target, None
    # Behind a router a host has the router's MAC, so that counts only where no address will do.
    mac = mac if packets == "mac" or source is None else None
    peer = target if packets in ("service", "hosts") and ours["targets"] <= 1 else None
    proto = _NUMBERS.get(alert["proto"], int(alert["proto"]) if alert["proto"].isdigit() else None)
    if source is None and crowd:  # many nameless senders, as in DHCP starvation
        mac = None
    return Selection(source, mac, proto, peer=peer, port=alert.get("dest_port"), roams=packets in ("source", "target"))
