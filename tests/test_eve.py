import json

import numpy as np
import pytest
from scapy.all import ICMP, IP, SCTP, TCP, UDP, Ether, ICMPv6DestUnreach, ICMPv6EchoReply, IPv6, wrpcap

from rimewatch.eve import community_id, timestamp, to_json
from tests.support.needs import need_tools
from tests.support.netns import run


def test_timestamps_are_exact_and_never_fail():
    assert timestamp(np.int64(1_767_323_045_000_001)) == "2026-01-02T03:04:05.000001+0000"
    assert timestamp(-5) == "1970-01-01T00:00:00.000000+0000"
    assert timestamp(2**63) == "9999-12-31T23:59:59.999999+0000"


@pytest.mark.parametrize(
    ("flow", "published"),
    [
        (("128.232.110.120", "66.35.250.204", 6, 34855, 80), "1:LQU9qZlK+B5F3KDmev6m5PMibrg="),
        (("8.8.8.8", "192.168.1.52", 17, 53, 54585), "1:d/FP5EW3wiY1vCndhwleRRKHowQ="),
    ],
)
def test_published_community_ids(flow, published):
    assert community_id(*flow) == published


def test_community_ids_match_wiresharks(tmp_path):
    need_tools("tshark")
    v4, v6 = IP(src="10.0.0.9", dst="10.0.0.1"), IPv6(src="fd00::9", dst="fd00::1")
    cases = [
        (v6 / TCP(sport=5, dport=80), 6, 5, 80),
        (v4 / UDP(sport=9, dport=7), 17, 9, 7),
        (v4 / SCTP(sport=9, dport=7), 132, 9, 7),
        (v4 / ICMP(type=8), 1, 8, 0),
        (v4 / ICMP(type=0), 1, 0, 0),
        (v4 / ICMP(type=3, code=1), 1, 3, 1),
        (v6 / ICMPv6EchoReply(), 58, 129, 0),
        (v6 / ICMPv6DestUnreach(code=4) / v6 / UDP(), 58, 1, 4),
        (IP(src="10.0.0.9", dst="10.0.0.1", proto=46) / bytes(8), 46, 0, 0),
    ]
    wrpcap(str(tmp_path / "flows.pcap"), [Ether(src="2:0:0:0:0:1", dst="2:0:0:0:0:2") / case[0] for case in cases])
    shown = run("tshark", "-nr", tmp_path / "flows.pcap", "--enable-protocol=communityid", "-Tfields", "-ecommunityid")
    outermost = [line.split(",")[0] for line in shown.stdout.split()]
    assert outermost == [community_id(packet.src, packet.dst, *rest) for packet, *rest in cases]


def test_json_is_one_line_of_ascii_with_only_finite_numbers():
    line = to_json({"name": "caf\xe9\n\u2028", "values": [float("nan"), np.float32("inf"), np.int64(3)]})
    assert line.isascii() and line.isprintable()
    assert json.loads(line) == {"name": "caf\xe9\n\u2028", "values": [None, None, 3]}
