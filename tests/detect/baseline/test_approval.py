"""`rimewatch accept` on files, and what both commands refuse."""

import json
import random
import re
import shlex
from ipaddress import ip_network

import pytest

from tests.detect.baseline.plant import (
    CAMERA,
    HMI,
    MONITOR,
    PLC,
    STRANGER,
    Host,
    arrival,
    connection,
    in_process,
    outside,
    probes,
    repeated,
    routine,
)
from tests.support import industrial
from tests.support.captures import write_pcap

LATER = routine(3600, 10)
PORTS = range(1, 30)


def sweeps(start, source=MONITOR, target=PLC, ports=PORTS):
    return repeated(range(start + 5, start + 600, 60), probes, source, target, ports)


def scanners(alerts):
    return [(alert["rimewatch"]["family"], alert["src_ip"]) for alert in alerts]


def test_a_recurring_sweep_is_proposed_and_silent_only_once_accepted(bench):
    said = bench.learn(routine(0, 10) + sweeps(0))
    assert f"rule 1: scan from 10.1.0.14 to 10.1.0.10 on port {', '.join(map(str, PORTS))}\n" in said
    assert scanners(bench.alerts(LATER + sweeps(3600))) == [("scan", MONITOR.address)]
    bench.accept("--rule", 1, "--note", "our monitor")
    assert "Nothing is waiting" in bench.accept()
    assert bench.alerts(LATER + sweeps(3600)) == []
    newcomer = scanners(bench.alerts(LATER + sweeps(3600) + sweeps(3600, STRANGER)))
    assert newcomer == [("scan", STRANGER.address), ("anomaly", STRANGER.address)]
    assert scanners(bench.alerts(LATER + sweeps(3600, target=HMI))) == [("scan", MONITOR.address)]
    assert "Kept the accepted rules" in bench.learn(routine(0, 10) + arrival(0, MONITOR) + arrival(9, MONITOR))
    assert bench.alerts(LATER + sweeps(3600)) == []


@pytest.mark.parametrize("command", [industrial.s7_download(), industrial.s7_stop()], ids=["download", "stop"])
def test_no_rule_is_proposed_for_commands_that_change_a_controller(bench, command):
    line = industrial.Line("S7comm").exchange(*[command] * 4, pause=15)
    said = bench.run("learn", write_pcap(bench.folder / "work.pcap", line.packets), "-o", bench.baseline)
    assert [each["rule"]["family"] for each in json.loads(bench.baseline.read_text())["proposals"]] == ["ics_command"]
    assert "rule 1" not in said + bench.accept()
    assert "no rule 1 is proposed" in in_process("accept", "--baseline", bench.baseline, "--rule", 1)[2]


def test_no_rule_is_proposed_for_what_is_silenced_for_a_while(bench):
    (config := bench.folder / "config.yaml").write_text("site: {rules: [{family: scan, expires: 2099-01-01}]}")
    capture = bench.capture(routine(0, 10) + sweeps(0))
    assert "rule 1" not in bench.run("learn", capture, "-o", bench.baseline, "--config", config)


def test_an_accepted_rule_expires(bench):
    bench.learn(routine(0, 10) + sweeps(0))
    bench.accept("--rule", 1, "--expires", "2020-01-01")
    assert scanners(bench.alerts(LATER + sweeps(3600))) == [("scan", MONITOR.address)]


def test_an_accepted_change_is_quiet_at_both_ends_and_others_still_alert(learned):
    changed = LATER + connection(3700, CAMERA, PLC, 502) + connection(3800, CAMERA, outside("203.0.113.9"), 22)
    capture = learned.capture(changed, "changed.pcap")
    assert "began to use TCP port 502" in learned.accept("--from", capture)
    learned.accept(CAMERA.address, "--only", "tcp/502", "--from", capture)
    assert [alert["dest_port"] for alert in learned.alerts(changed)] == [22]


def test_a_printed_command_takes_in_its_own_change_after_others_were_accepted(learned):
    news = (
        connection(3700, HMI, CAMERA, 80)
        + connection(3750, PLC, CAMERA, 81)
        + connection(3800, outside("203.0.113.9"), PLC, 23)
    )
    capture = learned.capture(LATER + news, "changed.pcap")
    for number in re.findall(r"change (\d+), severity 3", learned.accept("--from", capture)):
        learned.accept("--from", capture, "--change", number)
    assert [alert["dest_port"] for alert in learned.alerts(LATER + news)] == [23]


def test_a_new_device_is_accepted_and_then_judged(learned):
    polling = LATER + repeated(range(3605, 4200, 30), connection, STRANGER, PLC, 502)
    assert "learned anew, steady" in learned.accept(STRANGER.address, "--from", learned.capture(polling, "new.pcap"))
    assert learned.alerts(polling) == []
    assert scanners(learned.alerts(polling + connection(3700, STRANGER, HMI, 22))) == [("anomaly", STRANGER.address)]


def test_one_device_is_relearned_and_the_rest_left_alone(learned):
    plc = learned.device(PLC)
    moved = repeated(range(3605, 4200, 30), connection, CAMERA, outside("203.0.113.9"), 8883)
    learned.accept("--relearn", CAMERA.mac.upper(), "--from", learned.capture(moved, "moved.pcap"))
    assert learned.device(CAMERA)["uses"] == {"tcp/8883": ["203.0.0.0/16"]}
    assert learned.device(PLC) == plc


def test_a_rule_leaves_out_the_hosts_that_the_scanner_only_talked_to(bench):
    swept = [
        Host(f"10.1.0.{last}", f"00:1b:00:00:00:{last:02x}") for last in range(2, 80) if last not in (10, 11, 12, 14)
    ]
    sweep = [packet for at in range(5, 600, 60) for host in swept for packet in probes(at, MONITOR, host, PORTS)]
    bench.learn(routine(0, 10) + sweep + repeated(range(6, 600, 20), connection, MONITOR, PLC, 22))
    (proposal,) = json.loads(bench.baseline.read_text())["proposals"]
    covered = {str(address) for text in proposal["rule"]["destination"] for address in ip_network(text)}
    assert covered >= {host.address for host in swept} and not covered & {HMI.address, CAMERA.address}
    bench.learn(routine(0, 10) + sweeps(0, target=HMI) + repeated(range(6, 600, 20), connection, MONITOR, PLC, 502))
    assert json.loads(bench.baseline.read_text())["proposals"][0]["rule"]["destination"] == [HMI.address]


def test_a_change_of_severity_1_is_accepted_only_by_itself_and_never_widened(learned):
    def visit(address):
        return connection(3800, outside(address), PLC, 502)

    changed = LATER + connection(3700, STRANGER, PLC, 502) + visit("203.0.113.9")
    capture = learned.capture(changed, "changed.pcap")
    said = learned.accept(PLC.address, "--from", capture).splitlines()
    assert said[0].startswith("Accept") and STRANGER.address in said[0] and "Not accepted" in said[1]
    assert "203." not in learned.baseline.read_text()
    (command,) = re.findall(r"severity 1: .*203.0.113.9.*\n +rimewatch (.*)", learned.accept("--from", capture))
    learned.run(*shlex.split(command))
    others = [packet for address in ("203.0.113.10", "198.51.100.1") for packet in visit(address)]
    alerts = learned.alerts(changed + others)
    assert [alert["src_ip"] for alert in alerts] == [STRANGER.address, "203.0.113.10", "198.51.100.1"]


def test_an_accepted_replacement_keeps_the_habits(learned):
    new = Host(PLC.address, "00:80:f4:99:99:99")
    later = routine(3600, 10, plc=new)
    learned.accept(PLC.address, "--from", learned.capture(later, "later.pcap"))
    assert learned.device(HMI)["uses"] == {"tcp/502": [PLC.mac]}  # the id stays
    assert learned.alerts(later) == []
    assert len(learned.alerts(later + connection(3700, new, outside("203.0.113.9"), 443))) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("accept --baseline {baseline} --rule 7", "no rule 7"),
        ("accept --baseline {baseline} 10.9.9.9", "no device is known as 10.9.9.9"),
        ("accept --baseline {baseline} 10.1.0.10", "has no change waiting"),
        ("accept --baseline {baseline} --note x", "--note goes with a decision"),
        ("accept --baseline {capture}", "traffic.pcap: damaged, or not a baseline"),
        ("replay {capture} --baseline {folder}/absent.json", "absent.json: No such file"),
        ("replay {capture} --baseline {folder}/newer.json", "newer.json: has format 99"),
        ("learn {capture} -o {folder}/newer.json", "newer.json: has format 99"),
        ("learn {capture} -o {capture}", "would be overwritten"),
        ("learn {folder}/empty.pcap -o {capture}", "exists and is not a baseline"),
        ("learn {folder}/empty.pcap -o {baseline}", "no IP or ARP traffic"),
        ("learn {capture} -o {folder}/no/such.json", "does not exist or is not writable"),
        ("learn -o {baseline}", "either capture files or -i"),
        ("learn -i lo --for soon -o {baseline}", "not a length of time"),
    ],
)
def test_bad_usage_is_refused_in_one_line_and_changes_nothing(learned, words, cause):
    (learned.folder / "newer.json").write_text('{"format": 99, "devices": {}}')
    learned.capture([], "empty.pcap")
    before = {path: path.read_bytes() for path in learned.folder.iterdir()}
    places = {"baseline": learned.baseline, "capture": learned.folder / "traffic.pcap", "folder": learned.folder}
    code, _, errors = in_process(*words.format_map(places).split(), "--model", learned.model)
    assert (code, errors.count("\n")) == (2, 1)
    assert cause in errors
    assert {path: path.read_bytes() for path in learned.folder.iterdir()} == before


@pytest.mark.parametrize(("starts", "proposed"), [(range(5, 400, 30), True), ([5], False)])
def test_a_sweep_too_fast_for_every_probe_to_be_scored_is_proposed_if_it_recurs(bench, starts, proposed):
    packets = routine(0, 10)
    for turn, start in enumerate(starts):
        ports = random.Random(turn).sample(range(1, 600), 599)
        packets += [(start + (at - start) / 50, frame) for at, frame in probes(start, MONITOR, PLC, ports)]
    assert ("rule 1: scan from 10.1.0.14" in bench.learn(packets)) == proposed
