"""No outsider can make an alert name, or a firewall ban, somebody else."""

import pytest
from scapy.layers.inet import GRE, IP, TCP, UDP
from scapy.layers.l2 import Ether

from rimewatch.config import load_config
from rimewatch.sensor import Options, assemble
from tests.detect.plant import test_without_ip as without_ip
from tests.support import industrial as wire
from tests.support.captures import at, frames
from tests.support.schema import conforming
from tests.support.wrappings import HP, RELAY, TZSP, ether

STRANGER, SWITCH, GUESSER, SERVER = "203.0.113.9", "10.1.0.2", "198.51.100.9", "10.1.0.30"
TUNNELS = {
    "vxlan": lambda frame: UDP(sport=40000, dport=4789) / (b"\x08\0\0\0\0\0\x05\0" + frame),
    "gre": lambda frame: GRE(proto=0x6558) / frame,
    "tzsp": lambda frame: UDP(sport=40000, dport=37008) / (TZSP + frame),
    "hp": lambda frame: UDP(sport=40000, dport=7932) / (HP + frame),
}


@pytest.fixture
def alerts(tmp_path):
    def replay(packets, config=""):
        (tmp_path / "config.yaml").write_text(config)
        events = []
        engine = assemble(load_config(tmp_path / "config.yaml"), Options(), events.append)
        engine.feed(frames(packets))
        engine.finish()
        return [conforming(event) for event in events if event["event_type"] == "alert"]

    return replay


def wrapped(packets, sender, tunnel=TUNNELS["vxlan"], to="10.1.0.40"):
    return [(time, bytes(ether(RELAY) / IP(src=sender, dst=to) / tunnel(frame))) for time, frame in packets]


def stops(events):
    return {(e["src_ip"], e["rimewatch"].get("tunnel_sender")) for e in events if e["alert"]["signature_id"] == 1000401}


STOP = wire.Line("S7comm").exchange(wire.s7_stop()).packets


@pytest.mark.parametrize("name", TUNNELS)
def test_a_tunnel_is_believed_from_inside_or_from_a_listed_sender(alerts, name):
    assert not alerts(wrapped(STOP, STRANGER, TUNNELS[name]))
    assert stops(alerts(wrapped(STOP, SWITCH, TUNNELS[name]))) == {(wire.HMI, SWITCH)}
    listed = "capture: {tunnel_senders: [203.0.113.0/28]}"
    assert stops(alerts(wrapped(STOP, STRANGER, TUNNELS[name]), listed)) == {(wire.HMI, STRANGER)}


def test_a_strangers_tunnel_gains_nothing_by_being_mirrored_or_echoed(alerts):
    assert not alerts(wrapped(wrapped(STOP, STRANGER), SWITCH, TUNNELS["tzsp"]))
    assert not alerts(wrapped(STOP, SWITCH, lambda frame: UDP(sport=7, dport=37008) / (TZSP + frame), to=STRANGER))
    assert not alerts(wrapped(STOP, "0.0.0.0"))


def test_an_alert_between_macs_names_the_tunnels_sender_too(alerts):
    reset = without_ip.search(without_ip.ALL, address=9) + without_ip.setting(without_ip.RESET)
    assert stops(alerts(wrapped(reset, SWITCH, TUNNELS["gre"]))) == {("0.0.0.0", SWITCH)}
    assert not alerts(wrapped(reset, STRANGER, TUNNELS["gre"]))


def test_only_what_came_in_the_tunnel_names_it(alerts):
    direct = wire.Line("S7comm", client="10.1.0.51", now=1).exchange(wire.s7_stop()).packets
    assert stops(alerts(wrapped(STOP, SWITCH) + direct)) == {(wire.HMI, SWITCH), ("10.1.0.51", None)}


@pytest.mark.parametrize("name", ["vxlan", "gre"])
def test_a_busy_tunnel_to_another_site_is_no_flood(alerts, name):
    line = wire.Line("Modbus", "10.1.0.5", "10.2.0.9", port=445).exchange(*[(b"more", bytes(1200))] * 2)
    ask, data = wrapped(line.packets[:1], SWITCH, TUNNELS[name], STRANGER), line.packets[1:2]
    frame = wrapped(data, STRANGER, TUNNELS[name], SWITCH)[0][1]
    place = len(frame) - 1200 - 16  # of the inner sequence number
    download = [at(n / 3000, frame[:place] + (1200 * n).to_bytes(4) + frame[place + 4 :]) for n in range(9000)]
    assert [
        e["rimewatch"]["reasons"]
        for e in alerts(sorted(download + [at(n / 100 - 0.005, ask[0][1][:-4] + n.to_bytes(4)) for n in range(300)]))
    ] == []


def login(number, now, *, blind=False, answers=True, works=False):
    """A `blind` client must invent the server's sequence numbers."""
    ends = [(GUESSER, 40000 + number), (SERVER, 21)]
    turns = [(0, "S", b""), (1, "SA", b""), (0, "A", b""), (1, "PA", b"220 Ready\r\n"), (0, "PA", b"USER admin\r\n")]
    turns += [(1, "PA", b"331 Password\r\n"), (0, "PA", b"PASS pw%d\r\n" % number)]
    turns += [(1, "PA", b"230 Welcome\r\n" if works else b"530 Login incorrect\r\n"), (0, "FA", b"")]
    sequence = [1000, 70000]
    for step, (side, flags, data) in enumerate(turns):
        (source, sport), (target, dport) = ends[side], ends[1 - side]
        ack = sequence[1 - side] + 5000 * (blind and not side)
        segment = TCP(sport=sport, dport=dport, flags=flags, seq=sequence[side], ack=ack)
        if answers or not side:
            yield at(now + step / 100, bytes(Ether(src=RELAY, dst=RELAY) / IP(src=source, dst=target) / segment / data))
        sequence[side] += len(data) + ("S" in flags)


def guesses(**how):
    return [packet for number in range(40) for packet in login(number, number / 2, **how)]


def verdicts(events):
    return {e["rimewatch"].get("src_verified", False) for e in events if e["rimewatch"]["family"] == "brute_force"}


def test_a_real_guesser_is_verified(alerts):
    assert verdicts(alerts(guesses())) == {True}


FORGERIES = {
    "unanswered": lambda: guesses(blind=True, answers=False),
    "answered to the true holder": lambda: guesses(blind=True),
    "both sides written into a tunnel": lambda: wrapped(guesses(), SWITCH),
    "the true holder then logs in": lambda: [*guesses(blind=True), *login(99, 21, works=True)],
}


@pytest.mark.parametrize("name", FORGERIES)
def test_forged_guesses_are_not_verified(alerts, name):
    assert verdicts(alerts(FORGERIES[name]())) == {False}
