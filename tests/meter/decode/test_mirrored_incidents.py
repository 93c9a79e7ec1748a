"""However a mirror shows a scan, it is the same incident."""

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Dot1Q

from rimewatch.detect.model.bundle import Bundle
from rimewatch.engine import Engine
from tests.support.bundles import tiny_bundle
from tests.support.captures import at, frames
from tests.support.wrappings import RELAY, WRAPPINGS, ether


def scan():
    """(whether it is a probe, IP packet) for 40 closed ports."""
    for port in range(1, 41):
        yield True, IP(src="10.0.0.1", dst="10.0.0.2") / TCP(sport=5555, dport=port, flags="S")
        yield False, IP(src="10.0.0.2", dst="10.0.0.1") / TCP(sport=port, dport=5555, flags="RA")


def forwarded(ip):
    ip = ip.copy()
    ip.ttl -= 1
    return ether(RELAY) / Dot1Q(vlan=20) / ip


@pytest.fixture(scope="module")
def alerts(tmp_path_factory):
    bundle = Bundle(tiny_bundle(tmp_path_factory.mktemp("bundle")))

    def replay(show):
        """The alerts when each packet is shown as the frames that `show` makes of it."""
        events = []
        engine = Engine(bundle, events.append)
        shown = [at(n / 100 + k / 1e5, f) for n, packet in enumerate(scan()) for k, f in enumerate(show(*packet))]
        engine.feed(frames(shown))
        engine.finish()
        for event in events:
            del event["flow_id"], event["rimewatch"]["incident"], event["rimewatch"]["latency_us"]
        return events

    return replay


def tagged(ip, vlan=7):
    return ether() / Dot1Q(vlan=vlan) / ip


MIRRORS = {
    "doubled": lambda probe, ip: [tagged(ip)] * 2,
    "routed": lambda probe, ip: [tagged(ip), forwarded(ip)],
    "tagged one way": lambda probe, ip: [tagged(ip) if probe else ether() / ip],
}


@pytest.mark.parametrize("mirror", MIRRORS)
def test_a_mirror_changes_no_alert(alerts, mirror):
    plain = alerts(lambda probe, ip: [tagged(ip)])
    assert [event["rimewatch"]["state"] for event in plain].count("open") == 1
    assert alerts(MIRRORS[mirror]) == plain


def test_a_tunnel_adds_only_its_sender(alerts):
    events = alerts(lambda probe, ip: [WRAPPINGS["vlan in vxlan"][3](ip)])
    for event in events:
        assert (
            event["rimewatch"].pop("tunnel_sender") == event["rimewatch"]["reasons"].pop()["value_text"] == "172.16.2.1"
        )
    assert events == alerts(lambda probe, ip: [tagged(ip)])


def test_the_same_scan_in_two_vlans_is_two_incidents(alerts):
    events = alerts(lambda probe, ip: [tagged(ip, 7), tagged(ip, 8)])
    assert [event["vlan"] for event in events if event["rimewatch"]["state"] == "open"] == [[7], [8]]
