import random

import pytest

from rimewatch.meter.app.ics.requests import EVENTS, Answer, Effect, Identity, Overload, Request
from tests.detect.plant.against_tshark import agreement, ours, theirs
from tests.support import industrial as wire
from tests.support import more_industrial as more
from tests.support.captures import write_pcap
from tests.support.industrial import EXAMPLES, IDENTITIES, Line
from tests.support.needs import need_tools, shared
from tests.support.scenes import app_events

EACH = pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: f"{example[0]}: {example[3]}")
STREAMS = {example[0]: example for example in reversed(EXAMPLES) if example[2] == "CONTROL" and example[0] != "BACnet"}
POLLS = {
    "Modbus": wire.modbus_read(),
    "S7comm": wire.s7_items(4, (1, 0)),
    "EtherNet/IP": wire.enip(wire.READ_TAG),
    "DNP3": wire.dnp3(1, b"\x3c\x01\x06"),
    "IEC 104": wire.iec104(100, value=b"\x14"),
    "BACnet": wire.bacnet(12, wire.bacnet_object(0, 1) + b"\x19\x55"),
    "MQTT": wire.mqtt_subscribe(b"hall/temp"),
}
POLLS |= more.POLLS
STREAMS["MQTT"] = next(example for example in EXAMPLES if example[0] == "MQTT")
MQTT_CONNECT = wire.mqtt(0x10, b"\0\x04MQTT\x04\x02\0\x3c\0\0"), b"\x20\x02\0\0"


def said(line):
    """The class, action and outcome of all but reads."""
    events = app_events(line.packets, Request, Answer)
    answers = {event.key: event for event in events if isinstance(event, Answer)}

    def outcome(request):
        answer = answers.get(request.key)
        return answer.accepted if answer and answer.time >= request.time else None

    return [
        (each.function.effect.name, (each.function.action or "write {}").format(each.target), outcome(each))
        for each in events
        if isinstance(each, Request) and each.function.effect > Effect.READ
    ]


@EACH
def test_a_request_has_its_class_target_and_outcome(example):
    assert said(Line(example[0]).exchange(example[1])) == [example[2:]]


@EACH
def test_it_is_read_on_any_port(example):
    line = Line(example[0], port=7001).exchange((POLLS | {"MQTT": MQTT_CONNECT})[example[0]], example[1])
    assert said(line) == [example[2:]]


@pytest.mark.parametrize("protocol", STREAMS)
def test_a_command_is_read_wherever_tcp_cuts_it(protocol):
    _, (request, _), effect, action, _ = STREAMS[protocol]
    stream = POLLS[protocol][0] + request + POLLS[protocol][0]
    for size in (1, 5, 17, len(stream)):
        line = Line(protocol).exchange(*[POLLS[protocol]] * (protocol == "SLMP"))  # it has no port to be known by
        for start in range(0, len(stream), size):
            line.send(0, stream[start : start + size])
        assert said(line) == [(effect, action, None)], size


@pytest.mark.parametrize("protocol", STREAMS)
def test_a_capture_may_begin_inside_an_answer(protocol):
    line = Line(protocol).send(1, b"\xee" * 9).send(1, POLLS[protocol][1]).exchange(STREAMS[protocol][1])
    assert said(line) == [STREAMS[protocol][2:]]


@pytest.mark.parametrize("protocol", STREAMS)
@pytest.mark.parametrize("order", [(1, 0, 2), (0, 2, 1), (2, 0, 1), (2, 0, 0, 1, 1)])
def test_a_command_is_read_once_though_its_segments_overtake_each_other(protocol, order):
    _, (request, _), effect, action, _ = STREAMS[protocol]
    line = Line(protocol).exchange(POLLS[protocol])
    start, pieces = line.sequence[0], [(0, 3), (3, 9), (9, None)]
    for begin, end in (pieces[number] for number in order):
        line.sequence[0] = start + begin
        line.send(0, request[begin:end])
    assert [each[:2] for each in said(line)] == [(effect, action)]


@pytest.mark.parametrize("protocol", ["Modbus", "DNP3", "IEC 104"])
def test_a_first_command_in_small_pieces_is_read_on_any_port(protocol):
    _, (request, _), effect, action, _ = STREAMS[protocol]
    line = Line(protocol, port=7001).exchange(*((request[at : at + 7], None) for at in range(0, len(request), 7)))
    assert said(line) == [(effect, action, None)]


def test_on_its_own_port_a_protocol_is_recognised_however_late():
    line = Line("Modbus").exchange(*[(b"\xee" * 9, None)] * 8, (b"SSH-2.0-x\r\n", None), wire.modbus_write())
    assert said(line) == [("WRITE", "write holding register 40", True)]


def test_a_command_is_read_across_its_own_transport_fragments():
    pdu = wire.s7_stop()[0][7:]
    s7 = Line("S7comm").send(0, wire.cotp(b"", False) + wire.cotp(pdu[:4], False)).send(0, wire.cotp(pdu[4:]))
    dnp3 = (
        Line("DNP3").send(0, wire.dnp3_frame(0xC4, 4, 3, b"\x40\xc3")).send(0, wire.dnp3_frame(0xC4, 4, 3, b"\x81\x12"))
    )
    assert said(s7) == said(dnp3) == [("CONTROL", "stop", None)]


def test_every_item_of_a_write_is_read():
    assert [action for _, action, _ in said(Line("S7comm").exchange(wire.s7_items(5, (1, 0), (2, 8))))] == [
        "write DB1 byte 0",
        "write DB2 byte 8",
    ]
    assert said(Line("BACnet").exchange(wire.bacnet(16, wire.TWO_WRITES))) == [
        ("WRITE", "write analog-output 3", True),
        ("WRITE", "write analog-value 3", True),
    ]
    across = Line("Modbus").exchange(wire.modbus(b"\x10\0\x63\0\x02\x04" + bytes(4)))
    assert [each.area for each in app_events(across.packets, Request)] == [
        "holding register 0-99",
        "holding register 100-199",
    ]


def test_a_topics_area_is_its_first_level_and_commands_stand_apart():
    topics = b"hall/temp", b"hall/light", b"hall/light/set", b"/yard/gate", b"alive"
    assert [
        each.area for each in app_events(Line("MQTT").exchange(*map(wire.mqtt_publish, topics)).packets, Request)
    ] == [
        "topics under hall/",
        "command topics under hall/",
        "topics under /yard/",
        "topic alive",
    ]


def test_what_a_broker_passes_on_is_no_publication_of_its_own():
    line = Line("MQTT").send(1, wire.mqtt_publish(b"hall/door/set")[0]).exchange(wire.mqtt_publish(b"hall/temp"))
    assert said(line) == [("PUBLISH", "publish to topic hall/temp", True)]


def test_the_answer_to_a_later_poll_is_not_taken_for_a_commands():
    line = Line("S7comm").send(0, wire.s7_stop()[0]).exchange(wire.s7_items(4, (1, 0)))
    events = app_events(line.packets, Request, Answer)
    assert [type(event) for event in events] == [Request, Request, Answer]
    line = Line("S7comm").exchange(POLLS["S7comm"]).send(0, wire.s7_stop()[0]).exchange(POLLS["S7comm"])
    assert [type(event) for event in app_events(line.packets, Request, Answer)] == [Request, Answer, Request]


def test_every_value_of_an_opc_ua_write_is_read():
    values = more.ua_written(b"A", b"\x01\x15\x03" + more.ua_text(b"en") * 2), more.ua_written(b"B"), more.ua_written(9)
    assert [action for _, action, _ in said(Line("OPC UA").exchange(more.opcua(673, *values)))] == [
        "write node A",
        "write node B",
        "write namespace 2 node 9",
    ]


@pytest.mark.parametrize(
    ("protocol", "exchange", "port", "expected"),
    [
        ("FINS", more.fins(0x0402, over_tcp=False), None, ("CONTROL", "stop", True)),
        ("SLMP", more.slmp(0x1002, b"\1\0"), None, ("CONTROL", "stop", True)),
        ("MELSOFT", more.melsoft(0x1006, b"\1\0"), 5006, ("CONTROL", "reset", True)),
        ("ADS", more.ads_route(result=0x704), 48899, ("PROGRAM", "add a route", False)),
    ],
)
def test_a_command_is_read_in_a_datagram(protocol, exchange, port, expected):
    assert said(Line(protocol, port=port, is_udp=True).exchange(exchange)) == [expected]


def test_speech_that_begins_like_fins_is_no_stop():
    rtp = b"\x80\0\x02\x01" + bytes(6) + b"\x04\x02" + b"\xff" * 160
    assert not said(Line("FINS", port=16384, is_udp=True).exchange(*[(rtp, rtp)] * 5))


def test_pccc_is_read_on_a_connection_to_a_dh_plus_bridge():
    exchange = wire.enip((wire.TO_DH_PLUS, wire.FROM_DH_PLUS), connected=True)
    assert said(Line("EtherNet/IP").exchange(exchange)) == [("CONTROL", "start", False)]


def test_going_online_and_setting_up_reports_change_nothing():
    subscribe = wire.s7_plus(0x4CA, b"\0\0\x03\x95\0\4" + bytes(6) + b"\xa1\x7f\xff\xc0\x01")
    list_blocks = wire.s7_plus(0x4BB, b"\0\0\0\3\0\1\0\1\0\2\x81\x69\x93\x59")
    assert not said(Line("S7comm").exchange(subscribe, list_blocks, wire.s7_plus(0x4D4, b"\0\0\x03\x95\0")))
    assert not said(Line("MMS").exchange(more.mms_write(b"LLN0$BR$events01$RptEna", b"LLN0$RP$values01$GI")))
    assert not said(Line("ADS").exchange(more.ads(9, b"\x03\xf0" + bytes(14) + b"MAIN.x"), more.ads_write(0xF006)))
    assert not said(Line("OPC UA").exchange(more.opcua(712, b"\1\0\xde\x0a\1\0\x23\x0f" + bytes(4)), more.opcua(826)))


def test_routine_requests_are_no_writes():
    start_up = [wire.dnp3(21, b"\x3c\x02\x06"), wire.dnp3(2, b"\x50\x01\0\x07\x07\0"), wire.dnp3(23)]
    start_up += [wire.dnp3(2, b"\x32\x01\x07\x01" + bytes(6)), POLLS["DNP3"], wire.dnp3(20, b"\x3c\x02\x06")]
    assert not said(Line("DNP3").exchange(*start_up))
    assert not said(Line("IEC 104").exchange(POLLS["IEC 104"], wire.iec104(103, value=bytes(7))))
    assert not said(Line("EtherNet/IP").exchange(*(wire.enip(wire.cip(n, b"\x20\xb2\x24\0")) for n in range(6, 10))))


@pytest.mark.parametrize(("protocol", "exchange", "stated"), IDENTITIES, ids=[each[0] for each in IDENTITIES])
def test_a_device_states_what_it_is(protocol, exchange, stated):
    (identity,) = app_events(Line(protocol).exchange(exchange, exchange).packets, Identity)
    assert (identity.src_ip, identity.maker, identity.model, identity.firmware) == (wire.PLC, *stated)


@pytest.mark.parametrize("protocol", POLLS)
def test_polling_gives_python_nothing_after_the_first(protocol):
    assert len(app_events(Line(protocol).exchange(*[POLLS[protocol]] * 40, pause=1).packets, *EVENTS)) == 2


@pytest.mark.parametrize("protocol", POLLS)
def test_noise_on_the_port_is_no_command(protocol):
    chance, line = random.Random(1), Line(protocol)
    for number in range(150):
        line.send(number % 2, chance.randbytes(chance.randint(1, 60)))
    assert not said(line)


def test_a_storm_of_writes_does_not_hide_a_stop():
    line = Line("S7comm")
    for first in range(0, 9000, 300):
        line.send(0, b"".join(wire.s7_items(5, (db, 0))[0] for db in range(first, first + 300)))
    found = said(line.exchange(wire.s7_stop()))
    assert 64 < len(found) < 3000 and found[-1] == ("CONTROL", "stop", True)


def test_what_a_crowd_pushes_out_is_reported():
    burst = b"".join(wire.modbus_write(100 * area)[0] for area in range(64))
    packets = [packet for host in range(40) for packet in Line("Modbus", f"10.1.0.{100 + host}").send(0, burst).packets]
    assert [event.protocol for event in app_events(packets, Overload)] == ["Modbus"]


def test_tshark_reads_our_examples_as_we_do(tmp_path):
    need_tools("tshark")
    known = [each for each in EXAMPLES if each[0] != "MMS"]  # tshark reads that only after its association
    lines = [Line(each[0], f"10.1.0.{100 + n}", now=n).exchange(each[1]) for n, each in enumerate(known)]
    path = write_pcap(tmp_path / "all.pcap", [packet for line in lines for packet in line.packets])
    assert ours(path) == theirs(path) and len(ours(path)) > 20


@pytest.mark.parametrize("name", ["iti-plant-mb2", "iti-iec-8d7c7db0-9804-012b-b2a6-00"])
def test_tshark_counts_a_real_plant_as_we_do(name):
    need_tools("tshark")
    path = shared(f"corpus/benign/industrial/{name}.pcap.gz")
    assert agreement(ours(path), theirs(path)) >= 0.99
