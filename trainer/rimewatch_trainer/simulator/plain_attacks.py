"""Plain attacks of each family, one shot at a time."""

from collections.abc import Callable

from rimewatch_trainer.simulator import Scene, payloads
from rimewatch_trainer.simulator.logins import SERVICES
from rimewatch_trainer.simulator.tcp import CLIENT
from rimewatch_trainer.simulator.wire import ACK, RST, SYN, Host


class Stage(Scene):
    def __init__(self) -> None:
        super().__init__("shipped", network="10.9.0.0/22")
        self.attacker, self.victim = self.host(900), self.host(901)


Shot = Callable[[Stage, int, float], object]  # plays the shot of this number at this time


def raw(
    flags: int,
    port: Callable[[int], int] = lambda number: 80,
    source: Callable[[Stage], Host] = lambda scene: scene.attacker,
    sport: int | None = None,
    data: bytes = b"",
) -> Shot:
    return lambda s, n, at: s.tcp(source(s), s.victim, port(n), at, sport).raw().segment(CLIENT, flags, data)


def in_view(shot: Shot) -> Shot:
    """The victim's own requests are seen, so an answer to nothing can be known for one."""

    def shoot(scene: Stage, number: int, at: float) -> None:
        if not number:
            scene.tcp(scene.victim, scene.router, 80, at - 1).open().exchange(b"a", b"b").close()
        shot(scene, number, at)

    return shoot


def echo_reply(scene: Stage, number: int, at: float) -> None:
    scene.icmp(scene.attacker, scene.victim, 0, 0, number.to_bytes(4) + bytes(56), at)


def sweep(answers: Callable[[int], object]) -> Shot:
    return lambda s, n, at: s.arp(s.attacker, s.host(n + 2), at, answered=bool(answers(n)))


def missing_page(scene: Stage, number: int, at: float) -> None:
    talk = scene.tcp(scene.attacker, scene.victim, 80, at).open()
    talk.exchange(payloads.http_request(scene.victim, f"/admin{number}"), payloads.http_response(90, 404)).close()


def spray(*passwords: str) -> Shot:
    def attempt(scene: Stage, number: int, at: float) -> None:
        login = SERVICES["ftp"](scene, scene.host(number + 2))
        login.port = 21
        for password in passwords:
            at = login.session(scene.attacker, at, [("admin", password)])

    return attempt


def trickle(scene: Stage, _: int, at: float) -> None:
    talk = scene.tcp(scene.attacker, scene.victim, 80, at)
    for _ in range(3):
        talk.ask(b"X-a: b\r\n").wait(10)


def guess(name: str) -> Shot:
    def attempt(scene: Stage, number: int, at: float) -> None:
        login = SERVICES[name](scene, scene.victim)
        login.port = login.ports[0]
        login.session(scene.attacker, at, [("root", f"guess{number}")])

    return attempt


def request(scene: Stage, _: int, at: float) -> None:
    payloads.web_fetch(scene.tcp(scene.attacker, scene.victim, 80, at).open(), False, 500).close()


def knock(scene: Stage, number: int, at: float) -> None:
    """In the attacker's own range, where an honest poller's absent devices are too."""
    scene.tcp(scene.attacker, scene.host(769 + number + 2 * (number > 130)), 445, at).raw().unanswered(1)


def ping_host(scene: Stage, number: int, at: float) -> None:
    scene.ping(scene.attacker, scene.host(number + 2), at, answered=number % 9 == 0)


def datagram(port: Callable[[int], int], filling: bytes, sport: int = 4000) -> Shot:
    return lambda s, n, at: s.udp(s.attacker, s.victim, sport, port(n), filling, at)


def stall(scene: Stage, _: int, at: float) -> None:
    scene.tcp(scene.attacker, scene.victim, 80, at).open().ask(b"GET /").settle()


def stall_later(unfinished: bytes, scrap: bytes) -> Shot:
    """Each connection is served once before it stalls."""

    def shoot(scene: Stage, _: int, at: float) -> None:
        talk = payloads.web_fetch(scene.tcp(scene.attacker, scene.victim, 80, at).open(), False, 500).ask(unfinished)
        for _ in range(3):
            talk.wait(10).ask(scrap)

    return shoot


def few_ports(scene: Stage, number: int, at: float) -> None:
    target = scene.host(3 * number + 2)
    scene.ping(scene.attacker, target, at)
    for port in (22, 80, 443, 502):
        talk = scene.tcp(scene.attacker, target, port, at + 1).raw()
        _ = talk.open().reset() if port == 22 and number % 3 == 0 else talk.refused()


# Family, shots, shots a second, seconds to the alert, and one shot.
ATTACKS: dict[str, tuple[str, int, float, int, Shot]] = {
    "port scan": ("scan", 1000, 1000, 2, raw(SYN, lambda n: n + 1)),
    "high ports only": ("scan", 1000, 1000, 2, raw(SYN, lambda n: n + 20000)),
    "slow port scan": ("scan", 100, 0.2, 500, raw(SYN, lambda n: n + 1)),
    "a port every five minutes": ("scan", 280, 1 / 300, 86400, raw(SYN, lambda n: 3 * n + 20000)),
    "padded SYN scan": ("scan", 300, 50, 5, raw(SYN, lambda n: n + 20000, data=bytes(400))),
    "padded UDP scan": ("scan", 400, 20, 20, datagram(lambda n: n + 20000, bytes(400))),
    "UDP scan from port 53": ("scan", 400, 20, 20, in_view(datagram(lambda n: n + 20000, bytes(30), 53))),
    "web scan": ("scan", 300, 10, 30, missing_page),
    "UDP scan": ("scan", 1000, 200, 2, datagram(lambda n: n + 1, b"")),
    "ARP sweep": ("scan", 250, 200, 2, sweep(lambda n: n % 9 == 0)),
    "ARP sweep of a nearly full subnet": ("scan", 253, 50, 6, sweep(lambda n: n % 15)),
    "four ports of each live host": ("scan", 40, 20, 5, few_ports),
    "sweep of one port": ("scan", 250, 20, 6, knock),
    "slow ping sweep": ("scan", 250, 0.3, 800, ping_host),
    "infected device": ("scan", 400, 5, 80, lambda s, n, at: s.tcp(s.attacker, s.remote(), 23, at).unanswered(1)),
    "SYN flood": ("flood", 3000, 1000, 2, raw(SYN)),
    "spoofed SYN flood": ("flood", 3000, 1000, 2, raw(SYN, source=Scene.remote)),
    "forged MACs too": ("flood", 9000, 5000, 2, raw(SYN, source=Scene.forged)),
    "ACK flood on one tuple": ("flood", 9000, 3000, 2, raw(ACK, sport=4000)),
    "RST flood": ("flood", 9000, 3000, 2, raw(RST)),
    "SYN-ACK flood": ("flood", 3000, 1000, 2, in_view(raw(SYN | ACK))),
    "RST-ACK flood": ("flood", 3000, 1000, 2, in_view(raw(RST | ACK))),
    "echo reply flood": ("flood", 3000, 1000, 2, in_view(echo_reply)),
    "ping flood": ("flood", 3000, 1000, 2, lambda s, n, at: s.ping(s.attacker, s.victim, at, number=n)),
    "UDP flood": ("flood", 20000, 8000, 2, datagram(lambda n: 80, bytes(512))),
    "UDP to random ports": ("flood", 9000, 3000, 2, datagram(lambda n: n * 7 + 1, bytes(512))),
    "reflection": ("flood", 9000, 3000, 2, lambda s, n, at: s.udp(s.remote(), s.victim, 123, 4000, bytes(440), at)),
    "HTTP flood": ("flood", 1500, 500, 2, request),
    "slow headers": ("slow_dos", 150, 20, 30, stall),
    "slow headers after a whole request": ("slow_dos", 150, 20, 30, stall_later(b"GET / HTTP/1.1\r\n", b"a: b\r\n")),
    "slow body after a whole request": (
        "slow_dos", 150, 20, 30, stall_later(b"POST / HTTP/1.1\r\nContent-Length: 900\r\n\r\n", b"a")),
    "slow headers, older than the sensor": ("slow_dos", 150, 20, 40, trickle),
    "default passwords on many hosts": ("brute_force", 40, 1, 40, spray("admin", "1234", "root")),
    "one password on many hosts": ("brute_force", 120, 2, 60, spray("admin")),
    "one host every 20 minutes": ("brute_force", 30, 1 / 1200, 36000, spray("admin")),
    "SSH guessing": ("brute_force", 20, 1, 30, guess("ssh")),
    "Telnet guessing over an hour": ("brute_force", 30, 1 / 120, 3600, guess("telnet")),
}  # fmt: skip


def play(scene: Stage, name: str, shots: int | None = None, rate: float | None = None) -> None:
    _, usual_shots, usual_rate, _, shot = ATTACKS[name]
    for number in range(shots or usual_shots):
        shot(scene, number, number / (rate or usual_rate))
