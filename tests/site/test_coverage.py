"""What the sensor sees, with the default settings on a made-up clock. tests/daemon/test_placement.py is live."""

import functools
import struct

import pytest
from scapy.layers.inet import TCP, UDP

from rimewatch.config import Config
from rimewatch.sensor import Options, assemble
from tests.support.captures import START, frames
from tests.support.lan import HMI, LAPTOP, PLC, ROUTER, arp, connection, host, link_frame, packet, stamped, watch

SENSOR = host(99)
CLOUD = ROUTER.forwarding("198.18.0.1")


@functools.cache
def polling(start, end, client=HMI, server=PLC, port=502, period=4):
    """One connection, older than the sensor."""
    traffic = []
    for time in range(start, end, period):
        asked, told = 1000 + 12 * time // period, 5000 + 20 * time // period
        request = TCP(sport=40000, dport=port, flags="PA", seq=asked, ack=told) / bytes(12)
        reply = TCP(sport=port, dport=40000, flags="PA", seq=told, ack=asked + 12) / bytes(20)
        traffic += packet(time, client, server, request) + packet(time + 0.01, server, client, reply)
    return traffic


@functools.cache
def chatter(end):
    return [frame for time in range(0, end, 50) for each in (HMI, PLC, LAPTOP, ROUTER) for frame in arp(time, each)]


@pytest.fixture
def live(monkeypatch):
    """Gives the engine, and each second at which its troubles changed."""
    monkeypatch.setattr("rimewatch.site.coverage.own_addresses", lambda: [SENSOR.ip])

    def run(traffic, end):
        engine, waiting, changes = assemble(Config(), Options(), live=True), stamped(traffic + chatter(end)), {}
        for second in range(0, end, 2):
            if due := [entry for entry in waiting if second <= entry[0] - START < second + 2]:
                engine.feed(frames(due))
            engine.advance((START + second + 2) * 1_000_000)
            kinds = [kind for name, kind in engine.troubles() if name == "coverage"]
            if kinds != next(reversed(changes.values()), []):
                changes[second] = kinds
        return engine.devices, changes

    return run


def seen(devices, *hosts):
    return [devices.at(0, each.ip).seen for each in hosts]


def test_each_device_has_its_seen():
    half = polling(0, 40, LAPTOP, host(30))[::2]
    devices = watch(chatter(40) + polling(0, 40) + half).devices
    assert seen(devices, HMI, PLC, LAPTOP, ROUTER) == ["both_ways", "both_ways", "one_way", "broadcasts"]
    assert devices.coverage.hears_unicast(PLC.ip, devices.at(0, PLC.ip).latest()[0])
    assert not devices.coverage.hears_unicast(PLC.ip, 0) and not devices.coverage.hears_unicast(LAPTOP.ip, 1 << 60)
    assert not devices.coverage.troubles() and not devices.coverage.is_blind


def test_no_mirror_is_told_in_two_minutes_though_the_sensor_is_looked_after(live):
    upkeep = polling(0, 200, LAPTOP, SENSOR, 22) + connection(30, SENSOR, ROUTER, 53)
    devices, changes = live(upkeep, 200)
    assert list(changes.values()) == [["no_mirror"]] and min(changes) < 120
    assert devices.coverage.is_blind and seen(devices, LAPTOP) == ["broadcasts"]


@pytest.mark.parametrize("side", [0, 1], ids=["requests", "replies"])
@pytest.mark.parametrize("period", [2, 30])
def test_one_direction_of_polling_is_told_in_two_minutes(live, side, period):
    devices, changes = live(polling(0, 300, period=period)[side::2], 300)
    assert list(changes.values()) == [["one_way"]] and min(changes) < 120
    assert devices.coverage.is_blind and seen(devices, HMI, PLC) == ["one_way", "one_way"]


@pytest.mark.parametrize(("kept", "trouble"), [(slice(0), "no_mirror"), (slice(0, None, 2), "one_way")])
def test_a_mirror_that_breaks_under_an_old_connection_and_is_mended(live, kept, trouble):
    devices, changes = live(polling(0, 100) + polling(100, 300)[kept] + polling(300, 400), 400)
    (began, kinds), (ended, _) = changes.items()
    assert kinds == [trouble] and 100 < began < 220 and 300 <= ended < 380
    assert not devices.coverage.is_blind and seen(devices, HMI, PLC) == ["both_ways", "both_ways"]


def test_one_direction_of_datagrams_is_told(live):
    asking = [
        frame for time in range(0, 200, 4) for frame in packet(time, HMI, PLC, UDP(sport=9600, dport=9600) / b"?")
    ]
    assert list(live(asking, 200)[1].values()) == [["one_way"]]


def retransmissions(start):
    request = TCP(sport=40000, dport=502, flags="PA", seq=1000 + 3 * start, ack=5000 + 5 * start) / bytes(12)
    return [frame for tries in range(10) for frame in packet(start + 0.2 * (2**tries - 1), HMI, PLC, request)]


def test_a_host_that_has_left_is_not_taken_for_one_that_is_half_seen():
    late = [(time + 70, frame) for time, frame in retransmissions(40)]
    assert seen(watch(chatter(40) + polling(0, 40) + late).devices, HMI, PLC) == ["both_ways", "both_ways"]


def profinet(end):
    ends = [(HMI.mac, PLC.mac), (PLC.mac, HMI.mac)]
    cyclic = struct.pack(">H", 0x8000) + bytes(44)
    return [
        frame for time in range(0, end, 3) for one, to in ends for frame in link_frame(time, one, 0x8892, cyclic, to)
    ]


@pytest.mark.parametrize(
    "traffic",
    [
        lambda: polling(0, 400, LAPTOP, CLOUD, 443, 20),
        lambda: connection(20, LAPTOP, SENSOR, 443),
        lambda: connection(20, HMI, PLC, 502) + connection(320, HMI, PLC, 502),
        lambda: polling(0, 100) + retransmissions(100) + polling(0, 400, LAPTOP, CLOUD, 443, 60),
        lambda: profinet(400),
    ],
    ids=["gateway", "one machine", "polled every five minutes", "a PLC dies", "no IP"],
)
def test_a_sensor_that_is_well_placed_has_no_trouble(live, traffic):
    devices, changes = live(traffic(), 400)
    assert changes == {} and not devices.coverage.is_blind
