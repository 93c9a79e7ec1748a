"""Whatever one host did first, and whether or not that is silenced, its next attack is told.

The pairs are drawn from a fixed seed. ALL_PAIRS=1 tries every one, as `make check-pairs` does.
"""

import itertools
import os
import random
import re
from datetime import UTC, datetime
from typing import NamedTuple

import pytest

from rimewatch.detect.detector import Site
from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch.engine import Engine
from rimewatch.eve import moment_of
from rimewatch.incidents.rules import Rule
from rimewatch.output.settings import OutputSettings
from rimewatch.output.sinks.notify import Notify, NotifySettings
from rimewatch.output.storm import StormControl
from rimewatch_trainer.simulator import names
from rimewatch_trainer.simulator import plain_attacks as attacks
from rimewatch_trainer.simulator.logins import SERVICES
from rimewatch_trainer.simulator.tunnels import scrambled
from rimewatch_trainer.simulator.wire import SYN
from tests.support import industrial
from tests.support.captures import START
from tests.support.scenes import batches

PATIENCE_S = 10  # after an attack's last packet
DRAWN = 24


class Attack(NamedTuple):
    family: str
    shots: int
    rate: float
    shoot: object
    says: str  # matches its protocol, port and first reason


def command(exchange):
    return lambda s, _, at: s.tcp(s.attacker, s.victim, 102, at).open().exchange(*exchange).close()


def dns_tunnel(scene, _, at):
    names.ask(
        scene, scene.attacker, f"{scrambled(scene.dice, 90)}.t.sync.example", names.TXT, b"\2ok", at, scene.victim
    )


def ping_tunnel(scene, number, at):
    for src, dst, kind in (scene.attacker, scene.victim, 8), (scene.victim, scene.attacker, 0):
        scene.icmp(
            src,
            dst,
            kind,
            0,
            number.to_bytes(4) + scene.dice.noise(scene.dice.randint(60, 900)),
            at + 0.01 / (1 + kind),
        )


def break_in(scene, number, at):
    login = SERVICES["ftp"](scene, scene.victim)
    login.port, login.penalty = 21, 0
    login.session(scene.attacker, at, [("root", f"try{at}")], succeeds=number == 29)


ATTACKS = {
    "port scan": Attack("scan", 300, 300, attacks.raw(SYN, lambda n: n + 2000), "^TCP"),
    "UDP scan": Attack("scan", 400, 200, attacks.datagram(lambda n: n + 2000, b""), "^UDP"),
    "SYN flood": Attack("flood", 2500, 1000, attacks.raw(SYN), "^TCP"),
    "ping flood": Attack("flood", 2500, 1000, attacks.ATTACKS["ping flood"][-1], "^ICMP"),
    "slow headers": Attack("slow_dos", 150, 5, attacks.trickle, "^TCP"),
    "SSH guessing": Attack("brute_force", 30, 1, attacks.guess("ssh"), "^TCP 22 "),
    "Telnet guessing": Attack("brute_force", 30, 1, attacks.guess("telnet"), "^TCP 23 "),
    "break-in": Attack("brute_force", 30, 1, break_in, "logged in"),
    "DNS tunnel": Attack("tunnel", 100, 2, dns_tunnel, "^UDP 53 "),
    "ping tunnel": Attack("tunnel", 60, 2, ping_tunnel, "^ICMP"),
    "download": Attack("ics_command", 1, 1, command(industrial.s7_download()), "take a new block"),
    "stop": Attack("ics_command", 1, 1, command(industrial.s7_stop()), "to stop, and it accepted"),
}
SILENCES = ("no rule", "a narrow rule", "a rule that expires")


def is_sound(first, second, same_victim, silence):
    """The same attack on the same victim is no second one, and a rule must not cover the second."""
    if silence == "a narrow rule" and same_victim:
        return ATTACKS[first].family != ATTACKS[second].family
    return first != second or not same_victim or silence == "a rule that expires"


PAIRS = [each for each in itertools.product(ATTACKS, ATTACKS, (True, False), SILENCES) if is_sound(*each)]
if not os.environ.get("ALL_PAIRS"):  # half of them within one family, where an incident can swallow the second
    akin = [each for each in PAIRS if ATTACKS[each[0]].family == ATTACKS[each[1]].family]
    overlapping = ("ping tunnel", "ping flood", True, "no rule")  # on one flow, where one verdict can hide the other
    PAIRS = sorted(
        {overlapping, *random.Random(20).sample(akin, DRAWN // 2), *random.Random(20).sample(PAIRS, DRAWN // 2)}
    )


def play(scene, attack, start):
    for number in range(attack.shots):
        attack.shoot(scene, number, start + number / attack.rate)
    return scene.recorded()[-1][0]


def told(scene, rules):
    """What a phone that takes every severity is sent."""
    events, site = [], Site([Bundle(default_bundle())])
    engine = Engine(site, events.append)
    site.rules.replace(rules)
    for batch in batches(scene):
        engine.feed(batch)
    engine.finish()
    storm, phone = StormControl(OutputSettings()), Notify(NotifySettings("json://127.0.0.1", lowest_severity=4), "pi")
    return [event for event in events if storm.admit(event, moment_of(event).timestamp()) and phone.wants(event)]


@pytest.mark.parametrize(("first", "second", "same_victim", "silence"), PAIRS)
def test_the_second_attack_is_told(first, second, same_victim, silence):
    scene, dice = attacks.Stage(), random.Random(f"{first} {second} {same_victim} {silence}")
    source, first_victim = scene.attacker.address, scene.victim.address
    start = play(scene, ATTACKS[first], 0) + dice.choice((12, 40, 100))
    scene.victim = scene.victim if same_victim else scene.host(902)
    end = play(scene, ATTACKS[second], start)
    rules = {
        "no rule": [],
        "a narrow rule": [Rule(ATTACKS[first].family, source, first_victim)],
        "a rule that expires": [Rule(source=source, expires=str(datetime.fromtimestamp(START + start - 1, UTC)))],
    }
    heard = [
        f"{event['proto']} {event.get('dest_port')} {event['rimewatch']['reasons'][0]['text']}"
        for event in told(scene, rules[silence])
        if (event["rimewatch"]["family"], event["src_ip"]) == (ATTACKS[second].family, source)
        and event["dest_ip"] == scene.victim.address
        and start - 1 <= moment_of(event).timestamp() - START <= end + PATIENCE_S
    ]
    assert any(re.search(ATTACKS[second].says, text) for text in heard), heard
