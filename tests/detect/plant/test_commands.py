"""What the operator gets from the commands: the device list, the report and the evidence."""

import json

import pytest

from rimewatch.capture.files import read_frames
from rimewatch.cli import main
from tests.support import industrial as wire
from tests.support.captures import write_pcap
from tests.support.industrial import EXAMPLES, HMI, PLC, Line
from tests.support.kept import Kept
from tests.support.report import rows_of

ROW = [PLC, "", "6ES7 315-2EH14-0AB0", "3.2.6", "S7comm", HMI, HMI]


def session():
    return Line("S7comm").exchange(wire.s7_identity(), wire.s7_items(5, (1, 0)), wire.s7_stop()).packets


def controller_row(page):
    [row] = rows_of(page.read_text(), "Controllers and brokers")
    return row


def test_devices_and_the_report_show_a_controller(tmp_path, capsys):
    capture = str(write_pcap(tmp_path / "plant.pcap", session()))
    main(["devices", capture])
    listed = capsys.readouterr().out
    assert all(fact in listed for fact in ("protocols S7comm", "firmware 3.2.6", f"readers {HMI}", f"writers {HMI}"))
    main(["report", capture, "-o", str(tmp_path / "page.html")])
    assert controller_row(tmp_path / "page.html") == ROW


def test_a_report_on_logs_takes_the_controllers_from_the_daemons_state(tmp_path):
    with Kept(tmp_path) as sensor:
        events = sensor.hear(session())
    (tmp_path / "eve.json").write_text("".join(json.dumps(event) + "\n" for event in events))
    main(["report", str(tmp_path / "eve.json"), "-o", str(tmp_path / "page.html")])
    assert controller_row(tmp_path / "page.html") == ROW


def evidence_of(packets, folder):
    main(["replay", str(write_pcap(folder / "plant.pcap", packets)), "--evidence", str(folder / "kept")])
    return b"".join(bytes(each.data) for each in read_frames(sorted((folder / "kept").glob("*ics_command*"))))


def is_opaque(request):
    """Text frames look like a password, and the system service of a Beckhoff controller may carry one."""
    return request.startswith(b"5000") or b"\x10\x27" in request


@pytest.mark.parametrize("port", [None, 7001])
def test_the_evidence_holds_each_command_and_its_answer(tmp_path, port):
    commands = [each for each in EXAMPLES if each[2] in ("CONTROL", "PROGRAM")]
    lines = [Line(each[0], f"10.1.0.{100 + n}", port=port, now=n).exchange(each[1]) for n, each in enumerate(commands)]
    kept = evidence_of([packet for line in lines for packet in line.packets], tmp_path)
    if port:  # a vendor's Modbus function alone does not prove the protocol
        commands = [each for each in commands if not (each[0] == "Modbus" and each[1][0][7] == 90)]
    whole = [
        each for each in commands if each[3] in ("stop", "start", "reset", "restart") and not is_opaque(each[1][0])
    ]
    assert [each for each in whole if not all(message in kept for message in each[1][:1])] == []
    assert len(whole) > 10 and all(message[:10] in kept for each in commands for message in each[1] if message)


def test_the_evidence_holds_a_stop_among_more_polls_than_it_has_room_for(tmp_path):
    polls = [wire.s7_items(4, *[(1, 0)] * 60)] * 300
    kept = evidence_of(Line("S7comm").exchange(*polls, wire.s7_stop(), *polls).packets, tmp_path)
    assert wire.s7_stop()[0] in kept and kept.count(polls[0][0]) < 300


def test_the_evidence_holds_no_password_that_lay_behind_a_read(tmp_path):
    password = wire.cotp(b"\x32\x07\0\0\0\x09\0\x08\0\x0c\0\x01\x12\x04\x11\x45\x01\0\xff\x09\0\x08SeCrEt!!")
    line = Line("S7comm").send(0, wire.s7_items(4, (1, 0))[0] + password).exchange(wire.s7_stop())
    kept = evidence_of(line.packets, tmp_path)
    assert wire.s7_stop()[0] in kept and b"SeCrEt" not in kept
