"""Honest programs that look like attacks, each at a size that can be varied."""

from collections.abc import Callable
from typing import NamedTuple

from rimewatch_trainer.simulator import names, payloads
from rimewatch_trainer.simulator.logins import SERVICES
from rimewatch_trainer.simulator.plain_attacks import request


class Program(NamedTuple):
    play: Callable  # takes a stage, whose attacker is the program's host, and a size
    usual: int  # a size that must stay quiet
    most: int  # the largest worth trying
    unit: str


def row(scene, count):
    return [scene.host(10 + number) for number in range(count)]


def monitor(scene, checks):
    for minute in range(2):
        for number, (host, port) in enumerate(checks):
            scene.tcp(scene.attacker, host, port, 60 * minute + number / 100).open().close()


def monitor_hosts(scene, count):
    monitor(scene, [(host, 443) for host in row(scene, count)])


def monitor_ports(scene, count):
    monitor(scene, [(scene.victim, 8000 + number) for number in range(count)])


def peers(scene, count):
    for number in range(count):
        talk = scene.tcp(scene.attacker, scene.remote(), 4001, number / 2)
        _ = talk.unanswered(2) if number % 5 < 3 else talk.open().exchange(bytes(48), bytes(90)).close()


def game_servers(scene, count):
    for number in range(count):
        state = bytes(100) if number % 5 else None
        scene.udp_exchange(scene.attacker, scene.remote(), 27015, bytes(25), state, number / 80, 50000)


def mtr(scene, rounds):
    path = [scene.router, *(scene.remote() for _ in range(5))]
    for number, hop in enumerate(path * rounds):
        probe = scene.udp(scene.attacker, path[-1], 50000, 33000 + number, bytes(36), number / 6, number % 6 + 1)
        scene.error(hop, scene.attacker, "port" if hop is path[-1] else "ttl", probe, number / 6)


def discovery(scene, count):
    for number, host in enumerate(row(scene, count)):
        at = names.reverse(scene, scene.attacker, host, number / 200)
        scene.arp(scene.attacker, host, at + 2, answered=number % 2)
        if number % 2:
            scene.udp(scene.attacker, host, 50000, 9, b"", at + 2.1)


def behind_a_firewall(scene, count):
    for number in range(count):
        site = scene.remote()
        scene.tcp(scene.attacker, site, 443, names.resolve(scene, scene.attacker, site, number / 3)).unanswered(2)


def absent_machines(scene, count):
    for number, machine in enumerate(row(scene, count)):
        scene.tcp(scene.attacker, machine, 502, number / 50).unanswered()


def forwarder(scene, rate):
    for number in range(6 * rate):
        scene.udp_exchange(scene.attacker, scene.victim, 53, *payloads.dns(scene.dice), number / rate)


def bridge(scene, rate):
    scene.victim.rtt = scene.attacker.rtt = 1e-4
    talk = payloads.mqtt_open(scene.tcp(scene.attacker, scene.victim, 1883, 0))
    for number in range(6 * rate):
        talk.until(1 + number / rate).ask(payloads.mqtt_publish(f"hub/{number}/config", bytes(200))).settle()


def fetches(scene, rate):
    for number in range(6 * rate):
        request(scene, number, number / rate)


def gateway(scene, count):
    for number in range(count):
        payloads.mqtt_open(scene.tcp(scene.attacker, scene.victim, 1883, number / 40)).settle()


def held_open(*messages):
    """Connections from one address that each say the same, and get no answer for a minute and a half."""

    def hold(scene, count):
        for number in range(count):
            talk = scene.tcp(scene.attacker, scene.victim, 8080, number / 20).open()
            for message in messages:
                talk.ask(message).settle()
            talk.wait(90).close()

    return hold


def feeds(scene, count, opens=True):
    for number in range(count):
        talk = scene.tcp(scene.attacker, scene.victim, 514, number / 20)
        _ = talk.open() if opens else None
        for _ in range(9):
            talk.ask(b"<14>cell%d press: cycle done\n" % number).wait(10)


def missing(path, headers=""):
    def fetch(scene, count):
        talk = scene.tcp(scene.attacker, scene.victim, 80, 0).open()
        for number in range(count):
            wanted = payloads.http_request(scene.victim, path.format(number), headers)
            talk.wait(1).exchange(wanted, payloads.http_response(90, 404))

    return fetch


def cameras(scene, count, succeeds):
    for number, camera in enumerate(scene.hosts(count)):
        login = SERVICES["http_basic"](scene, camera)
        login.port = 80
        for at in range(0, 150, 30):
            login.session(scene.attacker, at + number / 10, [("viewer", f"secret{number}")], succeeds)


PROGRAMS = {
    "monitor of many hosts": Program(monitor_hosts, 120, 245, "hosts in a row"),
    "monitor of one server": Program(monitor_ports, 60, 1000, "open ports"),
    "peer-to-peer node, 40% answered": Program(peers, 600, 4000, "peers"),
    "game browser, 80% answered": Program(game_servers, 2000, 10000, "servers"),
    "mtr over UDP": Program(mtr, 100, 1000, "rounds"),
    "discovery of named hosts, half asleep": Program(discovery, 130, 245, "hosts"),
    "browser behind a firewall": Program(behind_a_firewall, 200, 2000, "sites"),
    "controller that is up before its machines": Program(absent_machines, 30, 245, "machines"),
    "DNS forwarder": Program(forwarder, 700, 10000, "answered queries a second"),
    "MQTT bridge starting up": Program(bridge, 400, 10000, "messages a second"),
    "HTTP client with a connection for each request": Program(fetches, 30, 1000, "requests a second"),
    "gateway with a connection for each device": Program(gateway, 300, 2000, "idle connections"),
    "proxy of long polls": Program(held_open(b"GET /events HTTP/1.1\r\nHost: a\r\n\r\n"), 200, 2000, "requests"),
    "proxy of long polls by POST": Program(
        held_open(b"POST /events HTTP/1.1\r\nContent-Length: 2\r\n\r\n", b"{}"), 200, 2000, "requests"
    ),
    "host of containers that log by TCP": Program(feeds, 200, 2000, "connections"),
    "the same, older than the sensor": Program(lambda s, n: feeds(s, n, False), 200, 2000, "connections"),
    "page whose scripts have moved": Program(missing("/{}.js"), 40, 1000, "missing files"),
    "player of a stream that has ended": Program(missing("/live/{}.ts?key=1"), 400, 1000, "missing segments"),
    "package manager with two indexes": Program(missing("/simple/p{}/", "User-Agent: pip/25\r\n"), 400, 1000, "misses"),
    "hub that polls cameras": Program(lambda s, n: cameras(s, n, True), 30, 200, "cameras"),
    "hub with outdated passwords": Program(lambda s, n: cameras(s, n, False), 12, 200, "cameras"),
}
