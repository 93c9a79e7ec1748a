"""What real networks do after they were learned opens nothing, or at least pages nobody."""

import pytest

from tests.detect.baseline.plant import (
    CAMERA,
    HMI,
    LAPTOP,
    MONITOR,
    PLC,
    ROUTER,
    STRANGER,
    Host,
    Workbench,
    arrival,
    browsing,
    connection,
    heartbeats,
    lookup,
    outside,
    repeated,
    routine,
)

PRINTER, NAS, PHONE, EXTENDER = (Host(f"10.1.0.{last}", f"00:1b:00:00:{last:02x}:00") for last in (20, 21, 22, 23))
FAR = outside("203.0.113.9")
MINUTES = range(3610, 4800, 60)


def usual(start):
    every_minute = range(start + 5, start + 1260, 60)
    packets = routine(start, 21) + browsing(start, LAPTOP) + browsing(start, PHONE)
    packets += repeated(every_minute, connection, LAPTOP, NAS, 445) + repeated(every_minute, arrival, EXTENDER)
    packets += repeated(every_minute, connection, NAS, outside("89.1.1.1"), 22067)
    return packets + repeated(every_minute, connection, LAPTOP, PRINTER, 631) + repeated(every_minute, arrival, MONITOR)


@pytest.fixture(scope="module")
def site(tmp_path_factory, model):
    bench = Workbench(tmp_path_factory.mktemp("everyday"), model)
    bench.learn(usual(0))
    return bench


def named(client, name, port):
    return lookup(3605, client, name, FAR.address) + repeated(MINUTES, connection, client, FAR, port)


NO_NEWS = {
    "a phone prints": connection(3700, PHONE, PRINTER, 9100),
    "a phone opens the share that a laptop uses": connection(3700, PHONE, NAS, 445),
    "the owner opens the camera's page": connection(3700, LAPTOP, CAMERA, 80),
    "a large file is fetched": heartbeats(range(3700, 3750), LAPTOP, NAS, 445, 40, 1400),
    "the router looks for web pages": connection(3700, ROUTER, PRINTER, 80) + connection(3701, ROUTER, CAMERA, 80),
    "a device falls back on a public resolver": repeated(MINUTES, connection, CAMERA, outside("1.1.1.1"), 853),
    "a device tries dozens of relays once": [
        each for n in range(40) for each in connection(3700 + n / 2, NAS, outside(f"{90 + n}.1.1.1"), 22067)
    ],
    "a PC that was idle while it was learned is used": named(MONITOR, "updates.example.org", 80)[:20],
    "one damaged frame has the PLC's address": arrival(3700, Host(PLC.address, "00:80:f4:00:28:02")),
}


@pytest.mark.parametrize("kind", NO_NEWS)
def test_it_opens_nothing(site, kind):
    assert site.reasons(usual(3600) + NO_NEWS[kind]) == []


MILD = {
    "a printer looks for firmware": named(PRINTER, "fw.printer-maker.com", 443)[:20],
    "new firmware reports to a new domain": named(CAMERA, "stats.other-maker.com", 8883),
    "a new program on a PC polls its server": named(LAPTOP, "api.new-program.com", 443),
    "a messenger stays connected to a bare address": heartbeats(MINUTES, LAPTOP, FAR, 80),
    "a camera is set to record to the NAS": connection(3700, CAMERA, NAS, 445),
    "the owner logs in to the NAS": connection(3700, LAPTOP, NAS, 22),
    "a media server opens its port at the router": connection(3700, FAR, NAS, 32400),
    "a camera roams to a Wi-Fi extender": repeated(MINUTES, arrival, Host(CAMERA.address, EXTENDER.mac))
    + repeated(MINUTES, connection, Host(CAMERA.address, EXTENDER.mac), outside("52.1.7.9"), 443),
    "a VPN to another office comes up": [
        each for n in range(9) for each in connection(3700 + n, LAPTOP, outside(f"10.7.0.{n + 1}"), 443)
    ],
}


@pytest.mark.parametrize("kind", MILD)
def test_it_is_one_incident_that_pages_nobody(site, kind):
    events = site.events(usual(3600) + MILD[kind])
    assert len({each["rimewatch"]["incident"] for each in events}) == 1
    assert {each["alert"]["severity"] for each in events} == {3}


LOUD = {
    "a camera tries Telnet on a neighbour": connection(3700, CAMERA, PRINTER, 23),
    "an HMI goes outside, even by name": named(HMI, "support.vendor.com", 443)[:20],
    "a PC opens a controller's port": connection(3700, LAPTOP, PLC, 502),
    "the camera's video is fetched from outside": connection(3700, FAR, CAMERA, 554),
    "a device goes on searching for relays": [
        each for n in range(12) for each in connection(3700 + 40 * n, NAS, outside(f"{90 + n}.1.1.1"), 22067)
    ],
    "a device that always used names dials six networks": [
        each for n in range(6) for each in connection(3700 + n, CAMERA, outside(f"{90 + n}.1.1.1"), 80)
    ],
    "a PC keeps reconnecting to a bare address": repeated(MINUTES, connection, LAPTOP, FAR, 443),
}


@pytest.mark.parametrize("kind", LOUD)
def test_what_has_no_everyday_cause_still_pages(site, kind):
    assert min(each["alert"]["severity"] for each in site.events(usual(3600) + LOUD[kind])) == 2


def test_a_strangers_use_of_household_services_is_told_in_the_incident_of_its_arrival(site):
    visits = connection(3700, STRANGER, NAS, 445) + connection(4300, STRANGER, PRINTER, 631)
    events = [each["rimewatch"] for each in site.events(usual(3600) + arrival(3690, STRANGER) + visits)]
    assert len({each["incident"] for each in events}) == 1
    assert sum("has a new client, 10.1.0.99" in reason["text"] for reason in events[-1]["reasons"]) == 2
