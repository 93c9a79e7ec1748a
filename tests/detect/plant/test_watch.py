from datetime import datetime

import pytest
from pymodbus.framer import FramerRTU

from rimewatch.config import load_config
from rimewatch.errors import InputError
from rimewatch.incidents.headline import headline
from rimewatch.output.importance import is_news
from rimewatch.sensor import Options, assemble
from rimewatch_trainer.simulator import Scene
from tests.support import industrial as wire
from tests.support import scenes
from tests.support.captures import frames
from tests.support.industrial import HMI, PLC, Line
from tests.support.schema import conforming

STRANGER = "203.0.113.9"


@pytest.fixture
def watch(tmp_path):
    """Gives the `ics_command` alerts for some lines of traffic. The engine is left in `watch.engine`."""

    def alerts(*lines, config="{}", batch=4096, family="ics_command"):
        (tmp_path / "config.yaml").write_text(config)
        events, packets = [], sorted(packet for line in lines for packet in line.packets)
        alerts.engine = engine = assemble(load_config(tmp_path / "config.yaml"), Options(), events.append)
        for start in range(0, len(packets), batch):
            engine.feed(frames(packets[start : start + batch]))
        engine.finish()
        return [conforming(event) and event for event in events if event["rimewatch"].get("family") == family]

    return alerts


def texts(alert):
    return [reason["text"] for reason in alert["rimewatch"]["reasons"]]


def states(alerts):
    return [(alert["rimewatch"]["state"], alert["alert"]["severity"]) for alert in alerts]


def polling(protocol="S7comm", **options):
    poll = wire.s7_items(4, (1, 0)) if protocol == "S7comm" else wire.modbus_read()
    return Line(protocol, **options).exchange(poll, poll, poll, pause=1)


def test_a_stop_names_both_ends_and_the_outcome(watch):
    names = f"devices: [{{address: {HMI}, name: eng-pc}}, {{address: {PLC}, name: press-plc}}]"
    alerts = watch(polling().exchange(wire.s7_stop()), config=names)
    assert states(alerts) == [("open", 1), ("close", 1)]
    assert texts(alerts[0]) == [f"eng-pc told press-plc ({PLC}) to stop, and it accepted [S7comm PLC Stop]"]
    assert (alerts[0]["src_ip"], alerts[0]["dest_ip"], alerts[0]["dest_port"]) == (HMI, PLC, 102)


def test_a_late_answer_corrects_the_alert(watch):
    request, refusal = wire.s7_stop(error=0xD241)
    opened, update, _ = watch(polling().send(0, request).wait(5).send(1, refusal))
    assert "no answer was seen" in texts(opened)[0]
    assert len(texts(update)) == 1 and "it refused" in texts(update)[0]


@pytest.mark.parametrize("batch", [1, 4096])
def test_a_session_is_one_incident_for_each_controller_and_lists_what_was_done(watch, batch):
    work = wire.s7_download(), wire.s7_download(b"0A00007"), wire.s7_stop(), wire.s7_service(b"P_PROGRAM")
    alerts = watch(polling().exchange(*work, pause=5), polling(server="10.1.0.22").exchange(work[0]), batch=batch)
    ours = [alert for alert in alerts if alert["dest_ip"] == PLC]
    assert len({alert["rimewatch"]["incident"] for alert in alerts}) == 2
    assert states(ours) == [("open", 2), ("update", 1), ("update", 1), ("close", 1)]
    done = {text.split(" to ")[1].split(",")[0] for text in texts(ours[-1])}
    assert done == {"take a new block OB1", "take a new block DB7", "stop", "start"}


def test_a_connection_is_still_read_after_its_flow_record_has_ended(watch):
    """The device acknowledges before it answers, and a record ends after two minutes."""
    line, (poll, values) = Line("S7comm"), wire.s7_items(4, (1, 0))
    line.sequence = [0x70000000, 0x90000000]
    for _ in range(30):
        line.send(0, poll).send(1, b"").send(1, values).send(0, b"").wait(7)
    assert "it accepted" in texts(watch(line.exchange(wire.s7_stop()))[0])[0]


def test_a_rule_hides_its_class_until_it_expires(watch):
    session = polling().exchange(wire.s7_download(), wire.s7_stop())
    rule = f"site: {{rules: [{{family: ics_command, source: {HMI}, class: %s, expires: %s}}]}}"
    assert not watch(session, config=rule % ("[Program, control]", "2099-01-01"))
    assert states(watch(session, config=rule % ("program", "2099-01-01"))) == [("open", 1), ("close", 1)]
    assert states(watch(session, config=rule % ("program", "2020-01-01")))[0] == ("open", 2)
    with pytest.raises(InputError, match=r"class.*'programme' is none of control, operate, program"):
        watch(session, config=rule % ("programme", "2099-01-01"))


@pytest.mark.parametrize(
    ("client", "server", "config", "alerts"),
    [
        (HMI, PLC, "{}", False),
        ("10.9.0.5", PLC, "{}", False),
        (STRANGER, PLC, "{}", True),
        (STRANGER, PLC, "output: {home_networks: [203.0.113.0/24]}", False),
        ("198.18.3.4", "198.18.60.1", "{}", False),
        (STRANGER, "198.18.60.1", "{}", True),
    ],
)
def test_without_a_baseline_only_a_write_from_outside_alerts(watch, client, server, config, alerts):
    found = watch(polling("Modbus", client=client, server=server).exchange(wire.modbus_write()), config=config)
    assert states(found) == [("open", 1), ("close", 1)] * alerts


@pytest.mark.parametrize(
    ("client", "broker", "exchange", "signature"),
    [
        (STRANGER, PLC, wire.mqtt_publish(b"hall/door/set", qos=0), 1000403),
        (STRANGER, PLC, wire.mqtt_subscribe(b"#"), 1000406),
        (STRANGER, PLC, wire.mqtt_subscribe(b"hall/temp"), None),
        (HMI, PLC, wire.mqtt_subscribe(b"#"), None),
        (STRANGER, "198.51.100.7", wire.mqtt_publish(b"hall/temp"), None),
    ],
)
def test_an_outside_client_of_our_broker(watch, client, broker, exchange, signature):
    found = watch(Line("MQTT", client, broker).exchange(exchange))
    assert [alert["alert"]["signature_id"] for alert in found] == ([signature] * 2 if signature else [])


@pytest.mark.parametrize(
    ("topic", "quoted"),
    [
        (b"channels/1234567890/publish/QW8E7R6T5Y4U3I2O", "channels/1234567890/publish/…3I2O"),
        (b"/4jggokgpepnvsb2uv4s40d59ov/lamp/cmd", "/…59ov/lamp/cmd"),
        (b"zigbee2mqtt/livingroomlights/set", "zigbee2mqtt/livingroomlights/set"),
    ],
)
def test_a_key_in_a_topic_is_not_quoted(watch, topic, quoted):
    found = watch(Line("MQTT", STRANGER).exchange(wire.mqtt_publish(topic, qos=0)))
    assert f"topic {quoted}" in found[0]["rimewatch"]["reasons"][0]["text"]
    assert (topic.decode() in str(found)) == (topic.decode() == quoted)


def refused_function(code):
    return wire.modbus(bytes([code, 0, 0]), bytes([code | 128, 1]))


WALKS = {
    "function codes": [refused_function(code) for code in range(44, 60)],
    "unit addresses": [wire.modbus_read(unit=unit, exception=11) for unit in range(2, 32)],
    "addresses": [wire.modbus_read(address, exception=2) for address in range(500, 550)],
}
COILS = [wire.modbus_write(coil, function=5) for coil in range(40)]


@pytest.mark.parametrize("things", WALKS)
@pytest.mark.parametrize("pause", [0, 45])
def test_a_walk_is_seen_among_polls_however_slow(watch, things, pause):
    line = polling("Modbus").exchange(*map(wire.modbus_read, range(60)))
    for probe in WALKS[things]:
        line.exchange(probe, wire.modbus_read(1), wire.modbus_read(2)).wait(pause)
    alerts = watch(line)
    assert [state for state, _ in states(alerts)].count("open") == 1
    assert f" different {things}" in texts(alerts[-1])[0] and f" {len(WALKS[things])} " in texts(alerts[-1])[0]


@pytest.mark.parametrize("things", ["unit addresses", "addresses"])
def test_a_poller_that_comes_round_again_does_not_walk(watch, things):
    assert not watch(polling("Modbus").exchange(*WALKS[things]).wait(300).exchange(*WALKS[things]))


def test_many_coils_alert_unless_an_hmi_sets_them(watch):
    assert "40 different outputs" in texts(watch(Line("Modbus").exchange(wire.modbus_read(), *COILS))[-1])[0]
    assert not watch(polling("Modbus").exchange(*COILS))
    assert not watch(Line("Modbus").exchange(*COILS * 2))


def test_a_long_walk_is_seen_though_the_tool_repeats_it(watch):
    walk = [wire.modbus_read(unit=unit, exception=11) for unit in range(2, 72)]
    assert "70 different unit addresses" in texts(watch(polling("Modbus").exchange(*walk * 2))[-1])[0]


def test_an_operator_gets_through_many_coils_in_a_shift(watch):
    assert not watch(Line("Modbus").exchange(*COILS, pause=90))


def test_a_walk_of_silent_stations_is_seen(watch):
    line = Line("DNP3").send(0, b"".join(wire.dnp3_frame(0xC9, station, 3) for station in range(100)))
    assert "100 different unit addresses" in texts(watch(line)[-1])[0]


def test_a_few_refusals_among_many_new_addresses_are_no_walk(watch):
    assert not watch(polling("Modbus").exchange(*(wire.modbus_read(n, exception=2 * (n % 3 == 0)) for n in range(150))))


@pytest.mark.parametrize(("points", "pause", "alerts"), [(12, 5, True), (7, 5, False), (12, 100, False)])
def test_many_breakers_within_minutes(watch, points, pause, alerts):
    lines = [Line("IEC 104", server=f"10.1.0.{30 + station}", now=station * pause) for station in range(3)]
    for point in range(points):
        lines[point % 3].exchange(wire.iec104(46, point, b"\x81"), wire.iec104(46, point), pause=1.5 * pause)
    found = watch(*lines)
    assert states(found) == [("open", 1), ("close", 1)] * alerts
    assert not alerts or "told 3 controllers to operate 12 different breakers" in texts(found[-1])[0]


@pytest.mark.parametrize("batch", [1, 4096])
def test_a_small_search_for_controllers_is_a_scan(watch, batch):
    opened, _ = watch(polling(), *wire.search("10.1.0.50", (30, 31, 32), now=5), family="scan", batch=batch)
    assert (opened["src_ip"], opened["alert"]["signature_id"]) == ("10.1.0.50", 1000407)
    assert texts(opened) == [
        "10.1.0.50 tried industrial ports (S7comm or IEC 61850, Modbus) on 3 hosts that refused them"
    ]


def test_a_master_whose_devices_restart_does_not_search(watch):
    assert not watch(polling(), *wire.search(HMI, range(30, 36), ["Modbus"], now=5), family="scan")
    before = [polling(name, server=f"10.1.0.{host}") for host in (30, 31, 32) for name in ("Modbus", "S7comm")]
    assert not watch(*before, *wire.search(HMI, (30, 31, 32), now=5), family="scan")


def test_the_directory_says_who_reads_and_writes_and_what_it_is(watch):
    writer = polling(client="10.1.0.11").exchange(wire.s7_items(5, (1, 0)), wire.s7_identity())
    refused = Line("S7comm", "10.1.0.12", now=9).exchange(wire.s7_items(5, (1, 0), result=3))
    watch(polling(now=5), writer, refused)
    plc = watch.engine.site.devices.at(0, PLC)
    assert "plc" in plc.roles
    assert plc.facts == {
        "protocols": ["S7comm"],
        "readers": ["10.1.0.11", HMI],
        "writers": ["10.1.0.11"],
        "model": "6ES7 315-2EH14-0AB0",
        "firmware": "3.2.6",
    }


def test_overload_is_a_trouble():
    burst = b"".join(wire.modbus_write(100 * area)[0] for area in range(64))
    engine = assemble(load_config(None), Options(), lambda event: None)
    engine.feed(frames([Line("Modbus", f"10.1.0.{100 + host}").send(0, burst).packets[0] for host in range(40)]))
    assert "Modbus" in engine.troubles()["plant", "overload"]
    engine.finish()
    assert ("plant", "overload") not in engine.troubles()


def news(alerts):
    return [headline(alert) for alert in alerts if is_news(alert)]


START = wire.s7_service(b"P_PROGRAM")
NAMES = f"devices: [{{address: {HMI}, name: laptop}}, {{address: {PLC}, name: Filler, critical: %s}}]"


@pytest.mark.parametrize("critical", ["true", "false"])
@pytest.mark.parametrize("pause", [0.1, 30])
def test_each_stop_after_a_start_is_news_and_a_mere_repeat_is_not(watch, critical, pause):
    work = wire.s7_download(), wire.s7_stop(), START, wire.s7_stop()
    alerts = watch(polling().exchange(*work, pause=pause).wait(5).exchange(wire.s7_stop()), config=NAMES % critical)
    done = "Program of Filler changed", "Filler stopped", "Filler started", "Filler stopped"
    assert news(alerts) == [f"{fact} by laptop" for fact in done]
    ours = alerts[-1]["rimewatch"]
    listed = [(each["action"], each["outcome"], each["times"]) for each in ours["commands"]]
    assert listed[1:] == [("stop", "accepted", 1), ("start", "accepted", 1), ("stop", "accepted", 2)]
    times = [datetime.fromisoformat(each["at"]).timestamp() for each in ours["commands"]]
    assert [later - times[0] for later in times] == pytest.approx([0, pause, 2 * pause, 3 * pause], abs=0.05)
    assert [alert["rimewatch"].get("last_told") for alert in alerts[:4]] == [None, "stop", "run", "stop"]


def test_a_stop_is_news_when_another_client_has_started_the_controller_under_a_rule(watch):
    engineer = Line("S7comm", "10.1.0.11", now=20).exchange(START)
    stops = polling().exchange(wire.s7_stop(), wire.s7_stop(), pause=60)
    assert len(news(watch(stops, engineer, config="site: {rules: [{source: 10.1.0.11}]}"))) == 2


def test_a_refused_stop_leaves_the_controller_running_and_its_success_is_news(watch):
    alerts = watch(polling().exchange(START, wire.s7_stop(error=0xD241), wire.s7_stop(), pause=5))
    assert news(alerts)[1:] == [f"{PLC} told to stop by {HMI}, and refused", f"{PLC} stopped by {HMI}"]
    assert [alert["rimewatch"]["last_told"] for alert in alerts] == ["run", "run", "stop", "stop"]


def test_a_search_is_seen_before_any_polling(watch):
    assert watch(*wire.search("10.1.0.50", (30, 31, 32)), family="scan")


def test_a_driver_that_drops_its_stale_blocks_pages_nobody(watch):
    good = [wire.modbus_read(address) for address in range(10)]
    assert not watch(Line("Modbus").exchange(*good, *WALKS["addresses"]).wait(5).exchange(*good))
    assert states(watch(polling("Modbus").exchange(*WALKS["addresses"])))[0] == ("open", 3)
    assert states(watch(Line("Modbus").exchange(*good, *WALKS["addresses"])))[0] == ("open", 2)


def rtu(unit, *pdus):
    bodies = [bytes([unit]) + pdu for pdu in pdus]
    return [body + FramerRTU.compute_CRC(body).to_bytes(2, "big") for body in bodies]


def test_rtu_frames_over_tcp_are_read_as_such(watch):
    polls = [rtu(unit, bytes([4, 0, 0, 0, count]), b"\x04\x04abcd") for unit in range(1, 41) for count in (2, 10)]
    assert not watch(Line("Modbus").exchange(*polls))
    write = rtu(7, b"\x10\0\0\0\x02\x04abcd", b"\x10\0\0\0\x02")
    [text, _] = texts(watch(Line("Modbus", STRANGER).exchange(*polls, write))[0])
    assert "write holding register 0 of unit 7, and it accepted" in text


def test_only_a_reset_of_the_process_is_a_command_to_a_station(watch):
    assert not watch(Line("IEC 104").exchange(wire.iec104(105, value=b"\x02")))
    assert states(watch(Line("IEC 104").exchange(wire.iec104(105))))[0] == ("open", 1)


def test_a_nightly_backup_pages_once(watch):
    upload = wire.s7(b"\x1d\0\0\0\0\0\0\0\x09_0800001A")
    nights = Line("S7comm").exchange(upload, upload, upload, pause=86400)
    assert [severity for state, severity in states(watch(nights)) if state == "open"] == [2, 3, 3]


def test_a_remote_sensor_that_reports_its_state_pages_nobody(watch):
    assert states(watch(Line("MQTT", STRANGER).exchange(wire.mqtt_publish(b"hall/temp"))))[0] == ("open", 3)


@pytest.mark.parametrize(("port", "rate", "floods"), [(502, 1000, True), (502, 100, False), (8080, 1000, False)])
def test_retries_that_hammer_a_controller_are_a_flood(port, rate, floods):
    scene = Scene(3)
    client, server = scene.host(), scene.host()
    scene.tcp(client, server, port, 0).open().exchange(*wire.modbus_read()[:: 1 if port == 502 else -1]).close()
    for at in scene.times(rate, 8):
        scene.tcp(client, server, port, 5 + at).refused()
    found = {(event["rimewatch"]["family"], event["alert"]["severity"]) for event in scenes.alerts(scene)}
    assert found - {("malfunction", 4)} == ({("flood", 2)} if floods else set())
