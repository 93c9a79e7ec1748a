"""Learning a plant and noticing what is new in it, through `learn` and `replay`."""

import json

import pytest

from rimewatch.detect.baseline.baseline import MAX_DEVICES
from rimewatch.detect.baseline.inspector import Inspector
from rimewatch.detect.detector import Site
from rimewatch.detect.model.bundle import Bundle
from rimewatch.engine import Engine
from rimewatch.incidents.crowds import SINGLY
from rimewatch.store.baseline_file import read
from tests.detect.baseline import measure
from tests.detect.baseline.plant import (
    CAMERA,
    HMI,
    LAPTOP,
    MONITOR,
    PLC,
    STRANGER,
    Host,
    arrival,
    connection,
    datagrams,
    lookup,
    outside,
    probes,
    repeated,
    routine,
    stamped,
)
from tests.support.captures import frames

LATER = routine(3600, 10)
MINUTES = range(3610, 4200, 60)
C2 = outside("203.0.113.9")
DAY = 86400


def test_the_baseline_holds_services_peers_and_volume(learned):
    plc, camera = learned.device(PLC), learned.device(CAMERA)
    assert (plc["id"], plc["verdict"], plc["offers"]) == (PLC.mac, "steady", {"tcp/502": [HMI.mac]})
    assert "camera-maker.com" in camera["uses"]["tcp/443"]
    assert 2000 < camera["peak_bytes"] < 2200
    assert 3 <= camera["peak_peers"] <= 5


def test_rotating_cloud_addresses_and_time_servers_are_no_news(learned):
    assert learned.alerts(LATER) == []


NEWS = {
    "10.1.0.10 made its first connection outside the site: to 203.0.113.9 on TCP port 443 (HTTPS)": (
        connection(3700, PLC, C2, 443)
    ),
    "10.1.0.10 made its first connection outside the site: to 203.0.113.9 on TCP port 4444": (
        probes(3700, PLC, C2, [4444])
    ),
    "10.1.0.12 began to use TCP port 502 (Modbus), which it never had, at 10.1.0.10": connection(
        3700, CAMERA, PLC, 502
    ),
    "10.1.0.10 served 198.51.100.7 on TCP port 23 (Telnet), which nobody had used": (
        connection(3700, outside("198.51.100.7"), PLC, 23)
    ),
    "10.1.0.12 began to use UDP port 7000, which it never had, at 203.0.113.9": (
        repeated(MINUTES, datagrams, CAMERA, C2, 7000)
    ),
    "10.1.0.12 turned to a new server, 203.0.113.9 (example.co.uk), on TCP port 443 (HTTPS)": [
        *lookup(3605, CAMERA, "a.b.Example.co.uk", C2.address),
        *repeated(MINUTES, connection, CAMERA, C2, 443),
    ],
    "10.1.0.12 sent 202.1 kB in a minute, mostly to 203.0.113.9; it usually sends ": (
        connection(3710, CAMERA, C2, 443, sent=200_000)
    ),
    "10.1.0.12 turned to 3": [
        packet for host in range(30) for packet in repeated(MINUTES, datagrams, CAMERA, outside(f"99.{host}.1.1"), 123)
    ],
}


@pytest.mark.parametrize("reason", NEWS)
def test_a_broken_habit_opens_one_anomaly(learned, reason):
    (alert,) = learned.alerts(LATER + NEWS[reason])
    assert alert["rimewatch"]["family"] == "anomaly"
    assert 1000202 <= alert["alert"]["signature_id"] <= 1000205
    assert alert["rimewatch"]["reasons"][0]["text"].startswith(reason)


def test_a_new_device_on_a_modbus_port_is_reported_once(learned):
    visits = repeated([3700, 3700 + 2 * DAY], connection, STRANGER, PLC, 502)
    client = "10.1.0.10 has a new client, 10.1.0.99, on TCP port 502 (Modbus); it had 1 before"
    new = f"10.1.0.99, with MAC {STRANGER.mac} (Realtek Semiconductor Corp.), was not seen while the site was learned"
    assert learned.reasons(LATER + visits) == [new, client, client]


def test_the_same_anomaly_is_reported_at_most_daily(learned):
    now_and_then = repeated([3600, 4 * 3600, 20 * 3600, 40 * 3600], connection, PLC, C2, 80)
    assert len(learned.alerts(now_and_then)) == 2


def test_passing_ports_between_known_peers_are_no_news(bench):
    bench.learn(routine(0, 10) + connection(5, HMI, PLC, 21))
    passive = [packet for port in (2121, 30001, 50123) for packet in connection(3700, HMI, PLC, port)]
    assert bench.alerts(LATER + passive) == []
    assert len(bench.alerts(LATER + connection(3700, HMI, PLC, 22))) == 1


def test_devices_are_followed_when_they_swap_addresses(learned):
    plc, camera = Host(CAMERA.address, PLC.mac), Host(PLC.address, CAMERA.mac)
    swapped = routine(3600, 10, plc=plc, camera=camera, hmi=Host("10.1.0.77", HMI.mac))
    assert learned.alerts(swapped) == []
    (reason,) = learned.reasons(swapped + connection(3700, plc, outside("52.12.7.9"), 443))
    assert reason.startswith("10.1.0.12 made its first connection outside")


def test_hosts_behind_a_router_are_told_apart(bench):
    one, two = (outside(f"10.2.0.{last}") for last in (5, 6))
    polls = repeated(range(5, 600, 30), connection, one, PLC, 502) + repeated(
        range(6, 600, 30), connection, two, HMI, 80
    )
    bench.learn(routine(0, 10) + polls)
    assert (bench.device(one)["uses"], bench.device(two)["uses"]) == ({"tcp/502": [PLC.mac]}, {"tcp/80": [HMI.mac]})
    assert len(bench.alerts(LATER + connection(3700, two, PLC, 502))) == 1


def test_laptops_and_briefly_seen_devices_are_not_judged(bench):
    browsing = arrival(0, LAPTOP)
    for site in range(30):
        browsing += lookup(10 * site, LAPTOP, f"www.site{site}.org", f"80.{site}.0.1")
        browsing += connection(10 * site + 1, LAPTOP, outside(f"80.{site}.0.1"), 443)
    said = bench.learn(routine(0, 10) + browsing + connection(50, MONITOR, HMI, 22))
    assert (bench.device(LAPTOP)["verdict"], bench.device(MONITOR)["verdict"]) == ("varied", "too little seen")
    assert "1 too little seen" in said
    beacons = [packet for host in (LAPTOP, MONITOR) for packet in repeated(MINUTES, connection, host, C2, 4444)]
    assert bench.alerts(LATER + beacons) == []


def test_traffic_in_and_just_before_an_incident_is_not_learned(bench):
    attack = connection(1000, CAMERA, C2, 4444, sent=90_000) + probes(1200, CAMERA, PLC, range(1, 200))
    said = bench.learn(routine(0, 30) + attack + connection(1230, CAMERA, PLC, 502))
    camera = bench.device(CAMERA)
    assert set(camera["uses"]) == {"udp/53", "tcp/443", "udp/123"}
    assert camera["peak_bytes"] < 3000
    assert bench.device(PLC)["offers"] == {"tcp/502": [HMI.mac]}
    assert "rule 1" not in said  # it did not recur


def test_batch_size_changes_nothing(learned):
    packets = stamped(LATER + [packet for news in NEWS.values() for packet in news])

    def alerts(size):
        events = []
        engine = Engine(Site([Bundle(learned.model)], read(learned.baseline)), events.append)
        for start in range(0, len(packets), size):
            engine.feed(frames(packets[start : start + size]))
        engine.finish()
        return [(event["timestamp"], event["rimewatch"]["state"], event["rimewatch"]["reasons"]) for event in events]

    assert alerts(1) == alerts(37) == alerts(len(packets)) != []


def test_invented_sources_become_no_devices(bench):
    flood = [(time - measure.START + 100, frame) for time, frame in measure.invented_hosts(30_000)]
    bench.learn(routine(0, 10) + flood)
    assert len(json.loads(bench.baseline.read_text())["devices"]) == 4
    assert bench.alerts(LATER + [(time + 3600, frame) for time, frame in flood]) == []


def test_more_devices_than_fit_are_refused_and_said(bench):
    hosts = [Host(f"10.1.{1 + n // 200}.{1 + n % 200}", f"00:1b:00:01:{n >> 8:02x}:{n & 255:02x}") for n in range(2100)]
    said = bench.learn([packet for at, host in enumerate(hosts) for packet in connection(at / 9, host, PLC, 502)])
    assert len(json.loads(bench.baseline.read_text())["devices"]) == MAX_DEVICES
    assert "new devices will not be reported" in said


def test_python_sees_a_known_habit_once(learned, monkeypatch):
    seen = []
    monkeypatch.setattr(Inspector, "contact", lambda _, contact: not seen.append((contact.src, contact.dst)))
    learned.alerts(repeated(range(3600, 7200, 5), connection, HMI, PLC, 502))
    assert seen == [(HMI.address, PLC.address)]


def test_more_phones_than_are_kept_are_each_counted_once(learned):
    phones = [Host(f"10.1.{1 + n // 200}.{1 + n % 200}", f"da:00:00:01:{n >> 8:02x}:{n & 255:02x}") for n in range(600)]
    visits = [
        each
        for at, host in enumerate(phones * 2)
        for each in arrival(3600 + at, host) + connection(3600 + at, host, C2, 443)
    ]
    *_, closed = learned.events(visits)
    assert any(reason["text"].startswith("600 new devices") for reason in closed["rimewatch"]["reasons"])


def test_a_crowd_of_new_devices_is_capped_and_hides_no_change(learned):
    crowd = [Host(f"10.1.7.{last}", f"00:1b:00:07:00:{last:02x}") for last in range(1, 81)]
    visits = [packet for at, host in enumerate(crowd) for packet in connection(3600 + at, host, STRANGER, 80)]
    moved = Host("10.1.0.200", PLC.mac)
    reasons = learned.reasons(visits + arrival(3900, moved) + connection(3901, moved, C2, 443))
    assert SINGLY < len(reasons) <= SINGLY + 3 and reasons[-1].startswith("10.1.0.200 made its first connection")
