"""A device stays itself under a new MAC, with one mild note. A twin, or a change to a controller, is loud."""

import msgspec
import pytest

from rimewatch.detect.baseline.sections import MAX_BYTES
from rimewatch.detect.detector import Site
from rimewatch.detect.model.bundle import Bundle
from rimewatch.engine import Engine
from rimewatch.store.baseline_file import read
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
    outside,
    repeated,
    routine,
    stamped,
)
from tests.support import lan
from tests.support.captures import START, frames
from tests.support.needs import shared

HUB, NAS = Host("10.1.0.30", "02:42:0a:01:00:1e"), Host("10.1.0.31", "24:5e:be:31:ed:6b")
RANDOM = "8a:41:c2:d0:9e:17"
NOTE, NEW_MAC, TWIN, NEW, REPLACED = 1000210, 1000211, 1000212, 1000201, 1000206


def lease(time, host, name=None):
    theirs, ours = (bytes.fromhex(router.mac.replace(":", "")) for router in (lan.ROUTER, ROUTER))
    packets = lan.lease(time, lan.Host(host.mac, host.address), name)
    return [(at, frame.replace(theirs, ours)) for at, frame in packets]


def hub(start, seconds, host=HUB, name=None):
    joins = (lease(start, host, name) if name else []) + arrival(start + 1, host) + arrival(start + 1.5, host)
    return joins + repeated(range(start + 2, start + seconds, 20), connection, host, NAS, 445)


def told(alerts):
    return [(each["alert"]["signature_id"], each["alert"]["severity"]) for each in alerts]


@pytest.fixture
def home(bench):
    laptop = lease(0, LAPTOP, "desktop-7k2m9qa") + browsing(1, LAPTOP) + connection(9, LAPTOP, NAS, 445)
    bench.learn(routine(0, 10) + hub(0, 600, name="homehub") + laptop)
    return bench


def later(bench, packets):
    return told(bench.alerts(routine(3600, 10) + packets))


CHANGES = {
    "a container that keeps its address": hub(3600, 100) + hub(3720, 400, Host(HUB.address, RANDOM)),
    "a board that gets another lease": hub(3600, 100) + hub(3720, 400, Host("10.1.0.77", RANDOM), "homehub"),
    "a board that boots three times": [
        each
        for n in range(3)
        for each in hub(3600 + 150 * n, 100, Host(f"10.1.0.7{n}", f"{RANDOM[:-1]}{n}"), "homehub")
    ],
    "a docked laptop": hub(3700, 100, Host("10.1.0.78", STRANGER.mac), "desktop-7k2m9qa"),
    "a bond that fails over": repeated(range(3700, 3900, 20), arrival, Host(NAS.address, "24:5e:be:31:ed:6c")),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_new_mac_is_one_mild_note(home, change):
    assert later(home, CHANGES[change]) == [(NOTE, 4)]


def test_a_nameless_board_is_known_by_its_dhcp_identifier(bench):
    def boot(start, host, interface):
        option = "client_id", b"\xff" + bytes([interface] * 4) + b"\0\2machine-id"
        return lan.discover(start, lan.Host(host.mac, host.address), option) + hub(start, 500, host)

    bench.learn(routine(0, 10) + boot(0, HUB, 1))
    assert later(bench, boot(3600, Host("10.1.0.77", STRANGER.mac), 2)) == [(NOTE, 4)]


def test_the_device_is_still_held_to_its_habits(home):
    again = Host("10.1.0.77", RANDOM)
    alerts = home.alerts(hub(3600, 300, again, "homehub") + connection(3800, again, PLC, 502))
    assert alerts[-1]["rimewatch"]["reasons"][0]["text"].startswith("10.1.0.77 (homehub) began to use TCP port 502")


@pytest.mark.parametrize("address", [HUB.address, "10.1.0.77"])
@pytest.mark.parametrize("since_last_frame", [0.5, 9])
def test_a_twin_beside_the_live_original_is_loud(home, address, since_last_frame):
    twin = hub(3700, 200, Host(address, RANDOM), "homehub")
    original = hub(3600, 500) + arrival(3700 - since_last_frame, HUB)
    assert (TWIN, 2) in later(home, original + twin)


def test_a_laptop_on_its_wifi_and_its_dock_at_once_pages_nobody(home):
    docked = hub(3700, 300, Host("10.1.0.78", STRANGER.mac), "desktop-7k2m9qa")
    alerts = later(home, repeated(range(3600, 4000, 20), arrival, LAPTOP) + docked)
    assert (TWIN, 3) in alerts and min(severity for _, severity in alerts) == 3


@pytest.mark.parametrize(("address", "is_the_same"), [("10.1.0.78", True), ("10.1.7.78", False)])
def test_a_pc_of_the_same_name_and_maker_is_another_one_in_another_subnet(home, address, is_the_same):
    namesake = Host(address, LAPTOP.mac[:9] + "77:77:77")
    alerts = dict(later(home, lease(3700, namesake, "desktop-7k2m9qa") + arrival(3701, namesake)))
    assert (NOTE in alerts, NEW in alerts) == (is_the_same, not is_the_same)


def test_a_name_that_many_devices_have_proves_nothing(bench):
    bench.learn(routine(0, 10) + hub(0, 600, name="raspberrypi"))
    assert NOTE not in dict(later(bench, hub(3600, 200, Host("10.1.0.77", RANDOM), "raspberrypi")))


def test_a_controller_is_never_taken_to_be_a_new_mac(home):
    assert told(home.alerts(routine(3600, 10, plc=Host(PLC.address, RANDOM)))) == [(REPLACED, 2)]


def test_a_controllers_reader_under_a_new_mac_gets_an_incident_of_its_own_until_that_is_accepted(home):
    restarted = routine(3600, 10, hmi=Host(HMI.address, RANDOM))
    assert told(home.alerts(restarted)) == [(NEW_MAC, 3)]
    home.accept(HMI.address, "--from", home.capture(restarted, "restarted.pcap"))
    assert home.alerts(routine(3600, 10, hmi=Host(HMI.address, "8a:00:00:00:00:01"))) == []


def test_addresses_that_are_dealt_out_anew_are_no_news(home):
    camera, nas = Host(NAS.address, CAMERA.mac), Host(CAMERA.address, NAS.mac)
    dealt = lease(3600, camera) + lease(3601, nas)
    stale = repeated(range(3610, 4200, 20), connection, HUB, Host(NAS.address, CAMERA.mac), 445)
    assert home.alerts(dealt + routine(3602, 10, camera=camera) + stale) == []


def test_a_device_that_only_takes_a_lease_is_reported_within_a_minute_with_its_name_maker_and_kind(home):
    alerts, packets = [], stamped(lease(3700, STRANGER, "iphone"))
    engine = Engine(Site([Bundle(home.model)], read(home.baseline)), alerts.append)
    engine.feed(frames(packets))
    engine.advance((START + 3760) * 10**6)
    (reason,) = alerts[0]["rimewatch"]["reasons"]
    assert reason["text"].startswith("10.1.0.99 (iphone), with MAC 00:e0:4c:00:70:07 (Realtek")
    assert "of the kind “Phone or tablet”" in reason["text"]


def test_machines_that_are_switched_off_one_after_another_are_one_incident(bench):
    machines = [Host(f"10.1.0.{last}", f"00:1b:00:00:00:{last:02x}") for last in range(40, 46)]

    def polls(start, ends):
        pairs = zip(machines, ends, strict=True)
        return [each for host, end in pairs for each in repeated(range(start, end, 30), connection, HMI, host, 502)]

    bench.learn(polls(0, [900] * 6))
    events = bench.events(polls(3600, [3900, 4200, 4700, 6000, 6000, 6000]))
    assert [each["rimewatch"]["state"] for each in events].count("open") == 1
    stopped = {reason["text"].split()[0] for reason in events[-1]["rimewatch"]["reasons"]}
    assert stopped == {host.address for host in machines[:3]}


def test_one_beacon_is_one_incident_whichever_detectors_tell_of_it(bench):
    bench.model = "default"
    bench.learn(routine(0, 10))
    beacon = repeated(range(3610, 5400, 20), connection, PLC, outside("203.0.113.9"), 4444)
    events = bench.events(routine(3600, 30) + beacon)
    assert [each["rimewatch"]["state"] for each in events].count("open") == 1
    assert {each["alert"]["signature_id"] for each in events} == {1000202, 1000006}


def test_the_port_macs_of_learned_devices_are_no_new_devices(bench):
    earlier, then = (shared(f"corpus-c/benign/industrial/innoguy-sma{number}.pcapng.gz") for number in (1, 3))
    bench.run("learn", earlier, "-o", bench.baseline)
    alerts = bench.run("replay", then, "--json", "--baseline", bench.baseline)
    assert "was not seen" in alerts and "a8:74:1d:03:e" not in alerts


def test_what_is_learned_from_many_writers_can_be_loaded(bench):
    bench.run("learn", shared("load/many-writers.pcap.gz"), "-o", bench.baseline)
    writers = read(bench.baseline).sections["plant"]
    assert 0.9 * MAX_BYTES < sum(len(key) + len(msgspec.json.encode(writers[key])) for key in writers) <= MAX_BYTES
