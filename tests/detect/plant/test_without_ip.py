"""PROFINET and GOOSE, whose hosts may have nothing but MACs; and origins that others state."""

import pytest

from rimewatch.capture.files import read_frames
from rimewatch.cli import main
from rimewatch.config import load_config
from rimewatch.sensor import Options, assemble
from tests.support import industrial as wire
from tests.support import more_industrial as more
from tests.support.captures import frames, write_pcap
from tests.support.more_industrial import dcp, dcp_address, frame, goose
from tests.support.schema import conforming

TOOL, DRIVE, VALVE, RELAY, ROGUE = (f"02:00:00:00:00:0{number}" for number in range(1, 6))
EVERYONE, SUBSCRIBERS = "01:0e:cf:00:00:00", "01:0c:cd:01:00:01"
BY_NAME, BY_NEIGHBOUR, ALL = (0x0202, b"drive-1"), (0x0206, b"port-001.switch"), (0xFFFF, b"")


@pytest.fixture
def watch(tmp_path):
    def run(packets, config=""):
        """The engine, and the last alert of each incident."""
        (tmp_path / "config.yaml").write_text(config)
        events = []
        engine = assemble(load_config(tmp_path / "config.yaml"), Options(), events.append)
        engine.feed(frames(sorted(packets)))
        engine.finish()
        alerts = [conforming(each) for each in events if each["event_type"] == "alert"]
        return engine, list({each["rimewatch"]["incident"]: each for each in alerts}.values())

    return run


def search(how, name=b"drive-1", address=0, station=DRIVE):
    stated = (0x0201, b"\0\0G120"), (0x0202, b"\0\0" + name), dcp_address(address)
    return [
        frame(0, TOOL, EVERYONE, 0x8892, dcp(5, how)),
        frame(0.1, station, TOOL, 0x8892, dcp(5, *stated, is_answer=True)),
    ]


def setting(block, error=0, station=DRIVE):
    result = 0x0504, block[0].to_bytes(2) + bytes([error])
    return [
        frame(1, TOOL, station, 0x8892, dcp(4, block)),
        frame(1.1, station, TOOL, 0x8892, dcp(4, result, is_answer=True)),
    ]


RENAME, RESET = (0x0202, b"\0\1drive-1"), (0x0506, b"\0\4")
START_UPS = {
    "a controller finds a device by name": search(BY_NAME) + setting(dcp_address(9)),
    "and stores the address in it": search(BY_NAME) + setting(dcp_address(9, flags=1)),
    "the sensor hears no answers": [search(BY_NAME)[0], setting(dcp_address(9))[0]],
    "a spare part gets its name": search(BY_NEIGHBOUR, name=b"") + setting(RENAME),
    "a fast start": [frame(0, DRIVE, EVERYONE, 0x8892, dcp(6, (0x0202, b"\0\0drive-1"))), *setting(dcp_address(9))],
    "a tool makes it blink": search(ALL) + setting((0x0503, b"\0\0\1\0")),
}
CHANGES = {
    "take the address 10.1.0.9, and it accepted": (2, search(ALL) + setting(dcp_address(9))),
    "take the address 10.1.0.8, and it accepted": (2, search(BY_NAME, address=9) + setting(dcp_address(8, flags=1))),
    "take the name drive-1, and it refused": (2, search(BY_NAME, name=b"other") + setting(RENAME, error=6)),
    "take the name drive-1, and it accepted": (2, search(BY_NAME)[:1] + setting(RENAME)),
    "reset to its factory settings, and it accepted": (1, setting(RESET)),
}


@pytest.mark.parametrize("name", START_UPS)
def test_a_controller_may_set_up_its_devices(watch, name):
    assert watch(START_UPS[name])[1] == []


@pytest.mark.parametrize("ending", CHANGES)
def test_a_tool_that_changes_a_station_is_named_by_its_mac(watch, ending):
    severity, packets = CHANGES[ending]
    [alert] = watch(packets)[1]
    ours = alert["rimewatch"]
    assert (alert["alert"]["severity"], ours["src_mac"], ours["dest_mac"]) == (severity, TOOL, DRIVE)
    assert ours["reasons"][0]["text"].startswith(f"{TOOL} told ") and f"to {ending}" in ours["reasons"][0]["text"]


def test_each_station_has_an_incident_of_its_own_and_may_be_critical(watch):
    packets = setting(RENAME) + setting(RENAME, station=VALVE)
    alerts = watch(packets, f"devices: [{{mac: '{VALVE}', name: valve, critical: true}}]")[1]
    assert {(each["rimewatch"]["headline"], each["alert"]["severity"]) for each in alerts} == {
        (f"{DRIVE} told to take another name by {TOOL}", 2),
        (f"valve told to take another name by {TOOL}", 1),
    }


def test_a_controller_that_lists_all_stations_at_each_start_pages_once(watch):
    start = search(ALL) + setting(dcp_address(9))
    alerts = watch(start + [(time + 86400, data) for time, data in start])[1]
    assert [each["alert"]["severity"] for each in alerts] == [2, 3]


def test_a_rule_can_name_the_stations_mac(watch):
    alerts = watch(setting(RESET) + setting(RESET, station=VALVE), f"site: {{rules: [{{destination: '{VALVE}'}}]}}")[1]
    assert [each["rimewatch"]["dest_mac"] for each in alerts] == [DRIVE]


def test_a_station_states_its_name_address_and_model(watch):
    engine, _ = watch(search(ALL, address=9))
    [drive] = (each for each in engine.devices.describe() if each["mac"] == DRIVE)
    assert all(fact in str(drive) for fact in ("drive-1", "10.1.0.9", "G120", "PROFINET"))


def test_the_evidence_holds_a_reset_and_its_answer_among_cyclic_frames(tmp_path):
    cyclic = [frame(n / 2000, DRIVE, TOOL, 0x8892, b"\x80\0" + n.to_bytes(44)) for n in range(5000)]
    capture = write_pcap(tmp_path / "cell.pcap", sorted(cyclic + setting(RESET)))
    main(["replay", str(capture), "--evidence", str(tmp_path / "kept")])
    kept = b"".join(bytes(each.data) for each in read_frames(list((tmp_path / "kept").iterdir())))
    assert all(data in kept for _, data in setting(RESET))


def published(start, state, counts, value=0, sender=RELAY, every=1.0, **more):
    times = (start + n * every for n in range(len(counts)))
    return [
        frame(t, sender, SUBSCRIBERS, 0x88B8, goose(state, c, value, **more))
        for t, c in zip(times, counts, strict=True)
    ]


STEADY = published(0, 50, range(100, 130))
TRIP = published(0, 50, range(100, 110)) + published(9.5, 51, range(20), 1, every=0.004)
HONEST = {
    "a change of state": TRIP,
    "two networks, one slower": TRIP + [(time + 0.02, data) for time, data in TRIP],
    "a message overtaken": published(0, 50, range(9)) + published(8.5, 51, range(5), 1) + published(8.51, 50, [9]),
    "lost messages": STEADY[::3],
    "a restart": STEADY[:10] + published(10, 1, range(9), 1),
    "a count that wraps": published(0, 50, [*range(2**32 - 9, 2**32), *range(1, 9)]),
    "a replacement": STEADY[:10] + published(600, 1, range(9), sender=ROGUE),
    "a test set": STEADY + published(5.5, 1, range(9), 1, sender=ROGUE, simulated=True),
    "measurements without states": [each for n in range(40) for each in published(n, 1, [n], n % 3)],
}
FORGED = {  # the severity, and the MAC that is named
    "one message with the next state": (1, RELAY, STEADY + published(9.5, 51, [0], 1)),
    "just before a true one": (1, RELAY, STEADY + published(9.99, 9999, [0], 1)),
    "a flood of rising states": (1, RELAY, STEADY + [published(9.5 + n / 50, 51 + n, [0], 1)[0] for n in range(200)]),
    "an old trip replayed": (1, RELAY, STEADY + published(9.5, 20, range(3), 1, every=0.004)),
    "other values under the next count": (1, RELAY, STEADY + published(9.5, 50, [110], 1)),
    "a high count": (2, RELAY, STEADY + published(9.5, 50, [9999])),
    "from another MAC": (2, ROGUE, STEADY + published(9.5, 1, range(9), 1, sender=ROGUE)),
    "values change and nothing else": (3, RELAY, STEADY[:10] + published(10, 50, range(110, 120), 1)),
    "counters go back and stay": (3, RELAY, STEADY[:10] + published(10, 20, range(9), 1)),
}


@pytest.mark.parametrize("name", HONEST)
def test_what_relays_and_networks_do_to_goose_is_quiet(watch, name):
    assert watch(HONEST[name])[1] == []


@pytest.mark.parametrize("name", FORGED)
def test_a_second_publisher_shows(watch, name):
    severity, sender, packets = FORGED[name]
    assert [(each["alert"]["severity"], each["rimewatch"]["src_mac"]) for each in watch(packets)[1]] == [
        (severity, sender)
    ]


@pytest.mark.parametrize(("forwarder", "named"), [("10.1.0.2", "10.1.0.77"), ("203.0.113.9", "203.0.113.9")])
def test_the_origin_that_a_bbmd_states_is_believed_only_from_inside(watch, forwarder, named):
    restart = wire.bacnet(20, b"\x09\0")[0][4:]
    forwarded = b"\x81\x04" + (10 + len(restart)).to_bytes(2) + b"\x0a\x01\0\x4d\xba\xc0" + restart
    [alert] = watch(wire.Line("BACnet", forwarder).send(0, forwarded).packets)[1]
    assert alert["src_ip"] == named and forwarder in alert["rimewatch"]["reasons"][0]["text"]


def test_a_mitsubishi_tool_that_broadcasts_is_matched_with_its_controller(watch):
    tool = wire.Line("MELSOFT", server="255.255.255.255", port=5560, is_udp=True)
    controller = wire.Line("MELSOFT", "255.255.255.255", port=5560, is_udp=True, now=0.001)
    for asked, answer in more.POLLS["MELSOFT"], more.melsoft(0x1002, b"\1\0"):
        tool.send(0, asked)
        controller.send(1, answer)
    [alert] = watch(tool.packets + controller.packets)[1]
    assert alert["rimewatch"]["headline"] == f"{wire.PLC} stopped by {wire.HMI}"
