"""A persistent, regular contact that the site never had is `c2`. What devices and PCs ordinarily do is not."""

import itertools
import random

import pytest

from tests.detect.baseline.plant import (
    CAMERA,
    LAPTOP,
    PLC,
    Host,
    Workbench,
    arrival,
    connection,
    datagrams,
    heartbeats,
    lookup,
    outside,
    probes,
    repeated,
    routine,
)
from tests.support import lan

C2, CHAT, BROKER = outside("203.0.113.9"), outside("31.13.1.1"), outside("34.1.1.1")
MINUTES = range(3610, 4800, 60)


def gaps(period, jitter):
    chance = random.Random(1)
    steps = (period * chance.uniform(1 - jitter, 1 + jitter) for _ in itertools.count())
    return list(itertools.takewhile(lambda time: time < 4830, itertools.accumulate(steps, initial=3610)))


def visit(time, host, name, address):
    return lookup(time - 0.1, host, name, address) + connection(time, host, outside(address), 443)


def broker(start):
    return heartbeats(range(start + 2, start + 1260, 30), CAMERA, BROKER, 8883)


@pytest.fixture(scope="module")
def site(tmp_path_factory, model):
    bench = Workbench(tmp_path_factory.mktemp("calls"), model)
    pages = [each for n in range(30) for each in visit(20 * n + 1, LAPTOP, f"www.site{n}.org", f"80.{n}.0.1")]
    chat = lookup(4, LAPTOP, "edge.chat.net", CHAT.address) + heartbeats(range(5, 1200, 45), LAPTOP, CHAT, 5222)
    nameless = repeated(range(7, 1200, 90), connection, LAPTOP, outside("91.7.1.1"), 8443)
    bench.learn(routine(0, 21) + arrival(0, LAPTOP) + pages + chat + nameless + broker(0))
    return bench


def called(bench, packets):
    alerts = [each for each in bench.events(routine(3600, 21) + packets) if each["rimewatch"]["family"] == "c2"]
    return list({each["rimewatch"]["incident"]: (each["src_ip"], each["dest_ip"]) for each in alerts}.values())


BEACONS = {
    "connections": lambda host: repeated(gaps(60, 0.5), connection, host, C2, 443),
    "fast": lambda host: repeated(gaps(3, 0.9), connection, host, C2, 80),
    "slow": lambda host: repeated(gaps(280, 0.1), connection, host, C2, 443),
    "heartbeats": lambda host: heartbeats(gaps(150, 0.2), host, C2, 443),
    "datagrams": lambda host: repeated(gaps(30, 0.2), datagrams, host, C2, 7000),
    "unanswered": lambda host: repeated(gaps(100, 0), probes, host, C2, [4444]),
    "named": lambda host: lookup(3609, host, "a.new.top", C2.address) + repeated(MINUTES, connection, host, C2, 443),
    "on the port of a known keep-alive": lambda host: heartbeats(MINUTES, host, C2, 8883),
}


@pytest.mark.parametrize("host", [CAMERA, LAPTOP], ids=["camera", "pc"])
@pytest.mark.parametrize("kind", BEACONS)
def test_a_new_regular_contact_is_c2(site, host, kind):
    assert called(site, broker(3600) + BEACONS[kind](host)) == [(host.address, C2.address)]


def test_a_name_is_followed_from_address_to_address(site):
    addresses = random.Random(3).choices([f"{host}.7.7.7" for host in range(90, 102)], k=len(MINUTES))
    calls = [
        each for at, address in zip(MINUTES, addresses, strict=True) for each in visit(at, LAPTOP, "a.top", address)
    ]
    assert [source for source, _ in called(site, broker(3600) + calls)] == [LAPTOP.address]


def test_a_named_beacon_is_caught_in_a_plant_that_never_looked_a_name_up(bench):
    steps = repeated(range(5, 600, 30), connection, LAPTOP, PLC, 502)
    bench.learn(lan.discover(0, lan.Host(LAPTOP.mac, LAPTOP.address), ("hostname", "desktop-7k2m9qa")) + steps)
    assert bench.device(LAPTOP)["verdict"] == "varied"
    assert (LAPTOP.address, C2.address) in called(bench, BEACONS["named"](LAPTOP))


ORDINARY = {
    "a keep-alive under a known name, at a new address": (
        lookup(3609, LAPTOP, "other.chat.net", C2.address) + heartbeats(MINUTES, LAPTOP, C2, 5222)
    ),
    "a new chat program": lookup(3609, LAPTOP, "chat.new.com", C2.address) + heartbeats(MINUTES, LAPTOP, C2, 443),
    "a new mail account": lookup(3609, LAPTOP, "imap.new.com", C2.address)
    + repeated(MINUTES, connection, LAPTOP, C2, 993),
    "a game": [each for time in range(3610, 4800, 2) for each in datagrams(time, LAPTOP, C2, 27015, own=50000)],
    "a known nameless contact": repeated(MINUTES, connection, LAPTOP, outside("91.7.2.2"), 8443),
    "a new page that stays open": [
        *lookup(3609, LAPTOP, "www.news.example.com", C2.address),
        *repeated(MINUTES, connection, LAPTOP, C2, 443),
        *(each for n in range(3) for each in visit(3610.5, LAPTOP, f"ads{n}.net", f"81.{n}.0.1")),
    ],
    "a connection older than the sensor": heartbeats(MINUTES, LAPTOP, C2, 443)[2:],
    "visits at whim": repeated([3610, 3630, 3900, 3920, 3945, 4400, 4420, 4440, 4800], connection, LAPTOP, C2, 443),
    "ten minutes": repeated(range(3610, 4210, 30), connection, LAPTOP, C2, 4444),
    "a stream": heartbeats([3610 + n / 3 for n in range(3500)], LAPTOP, C2, 1935, 1400, 1400),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_what_pcs_ordinarily_do_is_not(site, kind):
    assert called(site, broker(3600) + ORDINARY[kind]) == []


@pytest.mark.parametrize("port", [53, 123])
def test_a_beacon_on_the_port_of_dns_or_ntp_is_c2_and_a_new_server_of_those_is_not(site, port):
    assert called(site, repeated(MINUTES, datagrams, CAMERA, C2, port, bytes(90))) == [(CAMERA.address, C2.address)]
    times = repeated(MINUTES, datagrams, CAMERA, C2, 123, bytes(48), bytes(48))
    names = repeated(MINUTES, lookup, CAMERA, "time.camera-maker.com", "52.0.0.9", C2)
    assert called(site, times if port == 123 else names) == []


def test_a_beacon_over_ipv6_beside_the_known_contact_is_no_move(site):
    own, far = Host("2001:db8:1::c", CAMERA.mac), outside("2a01:4f8::5")
    assert called(site, broker(3600) + heartbeats(MINUTES, own, far, 8883)) == [(own.address, far.address)]


def test_a_service_that_has_moved_is_no_news(site):
    assert site.alerts(routine(3600, 21) + heartbeats(range(3602, 4860, 30), CAMERA, C2, 8883)) == []


OCCASIONS = {
    "an update": lookup(3700, CAMERA, "fw.new.com", C2.address)
    + repeated((3701, 3730, 3790), connection, CAMERA, C2, 80),
    "a rare look at a new server": repeated((3700, 4700, 4750), connection, CAMERA, C2, 443),
    "a clip": connection(3710, CAMERA, outside("52.12.7.9"), 443, sent=200_000),
    "a way through NAT": [each for n in range(9) for each in datagrams(3700, CAMERA, outside(f"99.{n}.1.1"), 10001)],
    "a player's description": connection(3700, CAMERA, LAPTOP, 49152),
}


@pytest.mark.parametrize("kind", OCCASIONS)
def test_what_a_cloud_device_does_now_and_then_is_no_news(site, kind):
    assert site.alerts(routine(3600, 21) + OCCASIONS[kind]) == []


def test_an_upload_to_its_own_cloud_is_news_when_it_goes_on(site):
    uploads = repeated(MINUTES, connection, CAMERA, outside("52.1.7.9"), 443, 50_000)
    assert [each["alert"]["signature_id"] for each in site.alerts(routine(3600, 21) + uploads)] == [1000204]


def test_c2_stays_open_is_counted_and_can_be_accepted(site, bench):
    bench.baseline.write_bytes(site.baseline.read_bytes())
    times = range(3610, 6000, 60)
    packets = repeated(times, connection, LAPTOP, C2, 4444)
    events = [event["rimewatch"] for event in bench.events(packets)]
    assert [each["state"] for each in events if each["state"] != "update"] == ["open", "close"]
    assert events[0]["reasons"][0]["text"].startswith(
        "10.1.0.13 connected to 203.0.113.9 on TCP port 4444 about every 60 seconds for 14 minutes; no device"
    )
    assert events[-1]["flows"] == len(times)
    bench.accept(LAPTOP.address, "--from", bench.capture(packets, "seen.pcap"))
    assert bench.alerts(packets) == []
    assert len(bench.alerts(repeated(times, connection, LAPTOP, outside("203.0.113.10"), 4444))) == 1


def test_the_file_holds_no_browsing_history(site):
    assert "site7" not in site.baseline.read_text() and "chat.net" not in site.baseline.read_text()
