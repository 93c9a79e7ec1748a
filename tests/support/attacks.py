"""Plain attacks of each family, one shot at a time."""

from rimewatch_trainer.simulator import Scene, payloads
from rimewatch_trainer.simulator.logins import SERVICES
from rimewatch_trainer.simulator.tcp import CLIENT
from rimewatch_trainer.simulator.wire import ACK, RST, SYN


def stage():
    scene = Scene("shipped", network="10.9.0.0/22")
    scene.attacker, scene.victim = scene.host(900), scene.host(901)
    return scene


def raw(flags, port=lambda number: 80, source=lambda scene: scene.attacker, sport=None):
    return lambda s, n, at: s.tcp(source(s), s.victim, port(n), at, sport).raw().segment(CLIENT, flags)


def guess(name):
    def attempt(scene, number, at):
        login = SERVICES[name](scene, scene.victim)
        login.port = login.ports[0]
        login.session(scene.attacker, at, [("root", f"guess{number}")])

    return attempt


def request(scene, _, at):
    payloads.web_fetch(scene.tcp(scene.attacker, scene.victim, 80, at).open(), False, 500).close()


def ping_host(scene, number, at):
    scene.ping(scene.attacker, scene.host(number + 2), at, answered=number % 9 == 0)


def datagram(port, filling):
    return lambda s, n, at: s.udp(s.attacker, s.victim, 4000, port(n), filling, at)


def stall(scene, _, at):
    scene.tcp(scene.attacker, scene.victim, 80, at).open().ask(b"GET /").settle()


ATTACKS = {  # family, shots, shots a second, seconds to the alert, one shot
    "port scan": ("scan", 1000, 1000, 2, raw(SYN, lambda n: n + 1)),
    "high ports only": ("scan", 1000, 1000, 2, raw(SYN, lambda n: n + 20000)),
    "slow port scan": ("scan", 100, 0.2, 500, raw(SYN, lambda n: n + 1)),
    "UDP scan": ("scan", 1000, 200, 2, datagram(lambda n: n + 1, b"")),
    "ARP sweep": ("scan", 250, 200, 2, lambda s, n, at: s.arp(s.attacker, s.host(n + 2), at, answered=n % 9 == 0)),
    "slow ping sweep": ("scan", 250, 0.3, 800, ping_host),
    "infected device": ("scan", 400, 5, 80, lambda s, n, at: s.tcp(s.attacker, s.remote(), 23, at).unanswered(1)),
    "SYN flood": ("flood", 3000, 1000, 2, raw(SYN)),
    "spoofed SYN flood": ("flood", 3000, 1000, 2, raw(SYN, source=Scene.remote)),
    "forged MACs too": ("flood", 9000, 5000, 2, raw(SYN, source=Scene.forged)),
    "ACK flood on one tuple": ("flood", 9000, 3000, 2, raw(ACK, sport=4000)),
    "RST flood": ("flood", 9000, 3000, 2, raw(RST)),
    "ping flood": ("flood", 3000, 1000, 2, lambda s, n, at: s.ping(s.attacker, s.victim, at, number=n)),
    "UDP flood": ("flood", 20000, 8000, 2, datagram(lambda n: 80, bytes(512))),
    "UDP to random ports": ("flood", 9000, 3000, 2, datagram(lambda n: n * 7 + 1, bytes(512))),
    "reflection": ("flood", 9000, 3000, 2, lambda s, n, at: s.udp(s.remote(), s.victim, 123, 4000, bytes(440), at)),
    "HTTP flood": ("flood", 1500, 500, 2, request),
    "slow headers": ("slow_dos", 150, 20, 30, stall),
    "SSH guessing": ("brute_force", 20, 1, 30, guess("ssh")),
    "Telnet guessing over an hour": ("brute_force", 30, 1 / 120, 3600, guess("telnet")),
}  # fmt: skip


def play(scene, name, shots=None, rate=None):
    _, usual_shots, usual_rate, _, shot = ATTACKS[name]
    for number in range(shots or usual_shots):
        shot(scene, number, number / (rate or usual_rate))
