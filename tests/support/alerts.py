"""Alerts shaped like the engine's, and a `Router` from plain settings, for tests of the sinks."""

import json

import msgspec

from rimewatch import eve
from rimewatch.output.router import Router
from rimewatch.output.settings import OutputSettings
from tests.support.schema import conforming

START = 1_767_323_045_123_456  # 2026-01-02T03:04:05.123456Z
SIGNATURE_IDS = {"scan": 1000001, "flood": 1000002, "brute_force": 1000004}


def alert(number=1, state="open", family="scan", severity=2, src="10.0.0.5", dest="10.0.0.9", seconds=0, **ours):
    stamp = eve.timestamp(START + int(seconds * 1e6))
    return {
        "timestamp": stamp,
        "flow_id": 1234567890123456,
        "event_type": "alert",
        "src_ip": src,
        "src_port": 40000,
        "dest_ip": dest,
        "dest_port": 22,
        "proto": "TCP",
        "community_id": eve.community_id(src, dest, 6, 40000, 22),
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": SIGNATURE_IDS[family],
            "rev": 1,
            "signature": f"Rimewatch {family}",
            "category": "Detection of a Network Scan",
            "severity": severity,
        },
        "rimewatch": {
            "family": family,
            "incident": f"i{number}",
            "state": state,
            "score": 0.98,
            "flows": 1200,
            "sources": 1,
            "targets": 3,
            "reasons": [
                {"feature": "ports", "value": 1000.0, "text": "1,000 ports tried in 5 s"},
                {"feature": "unanswered", "value": 0.99, "text": "99% of its flows got no answer"},
            ],
            "src_mac": "02:00:00:00:00:05",
            "model": "default@0123abcd",
            "latency_us": 12.5,
            "start": eve.timestamp(START),
            "end": stamp,
            **ours,
        },
    }


def settings(*syslog, **others):
    return msgspec.convert({"syslog": list(syslog), **others}, OutputSettings)


def daemon_outputs(folder, *syslog, **others):
    return Router(settings(*syslog, **others), state_dir=folder / "state", logs_dir=folder / "logs")


def incidents(events):
    """The numbers of the alerts among these events, in order, without repeats."""
    return list(dict.fromkeys(int(event["rimewatch"]["incident"][1:]) for event in events if "alert" in event))


def read_events(path):
    return [conforming(json.loads(line)) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def health(outputs, name):
    return next(sink for sink in outputs.health() if sink["name"] == name)
