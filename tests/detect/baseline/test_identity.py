"""One entry for a device, an address under another MAC, random MACs, and devices that go silent."""

import json

import pytest

from tests.detect.baseline.grafts import tagged
from tests.detect.baseline.plant import (
    CAMERA,
    HMI,
    LAPTOP,
    PLC,
    ROUTER,
    STRANGER,
    Host,
    arrival,
    browsing,
    connection,
    heartbeats,
    outside,
    probes,
    repeated,
    routine,
)

LATER = routine(3600, 10)


def told(alerts):
    return [(each["alert"]["signature_id"], each["src_ip"], each["alert"]["severity"]) for each in alerts]


def without(host, packets, since):
    return [(time, frame) for time, frame in packets if time < since or frame[6:12].hex(":") != host.mac]


@pytest.mark.parametrize(("first", "then"), [(tagged, tagged), (tagged, list), (list, tagged)])
def test_a_mirror_that_tags_one_direction_makes_no_second_device(bench, first, then):
    visit = outside("198.51.100.7"), CAMERA, 8000
    bench.learn(first(routine(0, 10) + repeated(range(9, 600, 60), connection, *visit)))
    assert len(json.loads(bench.baseline.read_text())["devices"]) == 4
    assert bench.alerts(then(connection(3590, *visit) + LATER)) == []


@pytest.mark.parametrize(("role", "host", "severity"), [("plc", PLC, 2), ("hmi", HMI, 2)])
def test_a_new_mac_at_a_known_address_is_news_about_that_address(learned, role, host, severity):
    (alert,) = learned.alerts(routine(3600, 15, **{role: Host(host.address, STRANGER.mac)}))
    assert told([alert]) == [(1000206, host.address, severity)]
    assert STRANGER.mac in (text := alert["rimewatch"]["reasons"][0]["text"]) and host.mac in text


def test_a_client_that_waits_before_it_speaks_to_the_replacement_is_not_blamed(learned):
    new = Host(PLC.address, STRANGER.mac)
    polls = heartbeats(range(3610, 3900, 10), HMI, new, 502)
    polls = [(time - 2 * (place < 2), frame) for place, (time, frame) in enumerate(polls)]
    assert told(learned.alerts(arrival(3600, new) + polls)) == [(1000206, PLC.address, 2)]


def test_a_device_is_followed_onto_an_ipv6_prefix_that_was_never_announced(learned):
    own, far = Host("2001:db8:1::10", PLC.mac), outside("2a01:4f8::5")
    (alert,) = learned.alerts(LATER + connection(3700, own, far, 443))
    assert told([alert]) == [(1000202, own.address, 2)]


@pytest.mark.parametrize("hmi_is_on", [True, False])
def test_a_known_machine_that_uses_the_hmis_address_is_grave(bench, hmi_is_on):
    bench.learn(routine(0, 10) + browsing(0, LAPTOP))
    posing = repeated(range(3700, 3900, 20), connection, Host(HMI.address, LAPTOP.mac), PLC, 502)
    alerts = bench.alerts((LATER if hmi_is_on else []) + browsing(3600, LAPTOP) + posing)
    assert (1000207, HMI.address, 2) in told(alerts)


def test_a_laptops_address_may_go_to_another(bench):
    other = Host("10.1.0.14", "f0:18:98:00:50:06")
    bench.learn(routine(0, 10) + browsing(0, LAPTOP) + browsing(0, other))
    assert bench.alerts(LATER + browsing(3600, Host(LAPTOP.address, other.mac))) == []


def test_random_macs_are_one_incident_a_day_and_leave_room_for_a_rogue_box(learned):
    def phones(day):
        hosts = [Host(f"10.1.{day}.{100 + n}", f"da:00:00:00:{day:02x}:{n:02x}") for n in range(70)]
        return [packet for n, host in enumerate(hosts) for packet in browsing(86400 * day + 60 * n, host, 2)]

    events = learned.events(phones(1) + browsing(86400 + 5000, STRANGER, 2) + phones(2))
    opened = [
        event for event in events if event["rimewatch"]["state"] == "open" and event["alert"]["signature_id"] < 1000600
    ]
    assert [(each[0], each[2]) for each in told(opened)] == [(1000209, 4), (1000201, 3), (1000209, 4)]
    closed = [event["rimewatch"] for event in events if event["rimewatch"]["state"] == "close"]
    assert sum(reason["text"].startswith("70 new devices") for each in closed for reason in each["reasons"]) == 2


def test_a_device_that_always_talks_and_stops_is_one_malfunction(bench):
    bench.learn(routine(-600, 65))
    (alert,) = bench.alerts(without(CAMERA, routine(3600, 45), 3900))
    assert (alert["rimewatch"]["family"], alert["src_ip"]) == ("malfunction", CAMERA.address)


def test_a_lone_cloud_devices_silence_may_be_the_links(bench):
    def alone(start, minutes):
        asked = repeated(range(start, start + 60 * minutes, 30), arrival, ROUTER)
        return asked + without(PLC, without(HMI, routine(start, minutes), start), start)

    bench.learn(alone(-600, 65))
    assert bench.alerts(without(CAMERA, alone(3600, 45), 3900)) == []


def test_a_restart_of_a_device_and_a_gap_in_the_capture_are_no_silence(learned):
    assert learned.alerts(without(PLC, routine(3600, 8), 3700) + routine(4080, 10) + routine(9000, 15)) == []


def test_a_server_whose_only_client_has_stopped_is_not_blamed(bench):
    def others(start, minutes):
        sensors = [Host(f"10.1.0.{last}", f"00:1b:00:00:00:{last:02x}") for last in (20, 21, 22)]
        return [each for host in sensors for each in repeated(range(start, start + 60 * minutes, 30), arrival, host)]

    bench.learn(routine(-600, 65) + others(-600, 65))
    alerts = bench.alerts(without(PLC, without(HMI, routine(3600, 20), 3700), 3700) + others(3600, 20))
    assert [alert["src_ip"] for alert in alerts] == [HMI.address]


def test_a_device_that_was_off_for_a_while_when_learned_may_be_again(bench):
    bench.learn(without(HMI, routine(0, 25), 600) + routine(1500, 10))
    assert bench.alerts(without(HMI, routine(3600, 30), 3900)) == []


def test_a_host_that_was_only_glimpsed_or_spoken_to_is_not_new(bench):
    bench.learn(routine(0, 10) + probes(9, HMI, LAPTOP, [631]) + arrival(20, STRANGER))
    assert bench.alerts(LATER + browsing(3600, LAPTOP, 3) + browsing(3600, STRANGER, 3)) == []
