"""Hosts that call a controller on a timer, and the honest devices that do nearly the same.

Where the two cannot be told apart on the wire, the scene is benign: only a baseline can catch those.
"""

from dataclasses import dataclass, replace
from typing import Literal

from rimewatch_trainer.simulator import names, payloads
from rimewatch_trainer.simulator.dice import Dice
from rimewatch_trainer.simulator.scenario import Truth, scenario
from rimewatch_trainer.simulator.scene import Scene
from rimewatch_trainer.simulator.tcp import Tcp
from rimewatch_trainer.simulator.wire import Host


@dataclass(frozen=True)
class Beacon:
    port: int
    period: float
    count: int
    reconnects: bool
    speaks: Literal["binary", "tls", "http"] = "binary"  # none of them names the server
    jitter: float = 0.0  # a gap is the period, give or take this share
    size: int = 40
    name: str = ""  # that is looked up first ...
    name_lasts: int = 8  # ... and again after this many beats

    def play(self, scene: Scene, client: Host, server: Host, at: float = 0.0) -> None:
        dice, talk = scene.dice, None
        for number in range(self.count):
            if self.name and number % self.name_lasts == 0:
                at = names.ask(scene, client, self.name, names.AAAA if scene.v6 else names.A, server.ip, at)
            talk = talk.until(at) if talk else self._open(scene.tcp(client, server, self.port, at))
            talk.exchange(self._message(dice, server), self._reply(dice)).settle()
            if self.reconnects:
                talk.end()
                talk = None
            at += self.period * (1 + dice.uniform(-self.jitter, self.jitter))

    def _open(self, talk: Tcp) -> Tcp:
        talk.open()
        return payloads.tls_handshake(talk, named=False) if self.speaks == "tls" else talk

    def _message(self, dice: Dice, server: Host) -> bytes:
        if self.speaks == "http":
            host = f"[{server.address}]" if server.v6 else server.address
            head = f"POST /api HTTP/1.1\r\nHost: {host}\r\nContent-Length: {self.size}\r\n\r\n"
            return head.encode() + dice.noise(self.size)
        return payloads.tls_record(dice, self.size) if self.speaks == "tls" else b"\0" + dice.noise(self.size)

    def _reply(self, dice: Dice) -> bytes:
        return payloads.http_response(self.size) if self.speaks == "http" else payloads.tls_record(dice, self.size)


def _drawn(dice: Dice, kind: str, periods: tuple[float, float], counts: tuple[int, int]) -> Beacon:
    """`kind` holds the words for how it connects, to what port, and by what name."""
    beacon = Beacon(
        port=dice.high_port(),
        period=dice.wide(*periods),
        count=dice.count(*counts),
        reconnects="calls" in kind or ("heartbeat" not in kind and dice.chance(0.5)),
        speaks=dice.choice(("binary", "tls", "http")),
        jitter=dice.pick(0, 0.05, 0.2, 0.35),
        size=dice.count(2, 1200),
    )
    if "web" in kind:
        return replace(beacon, port=dice.pick(80, 443), speaks=dice.choice(("tls", "http")))
    if "false_service" in kind:
        return replace(beacon, port=dice.pick(21, 22, 23, 23, 25), speaks="binary")
    if "weak_name" in kind and dice.chance(0.5):
        return replace(beacon, name=f"{dice.word()}.duckdns.org")
    if "weak_name" in kind:
        return replace(beacon, name=f"{dice.word()}.example", speaks="tls")
    if "named" in kind:
        return replace(beacon, name=f"{dice.word()}.example", speaks="binary", reconnects=True)
    return beacon


HOSTILE = {  # the ranges of period and count
    "calls": ((2, 1800), (56, 100)),
    "web_calls": ((2, 900), (70, 130)),
    "heartbeat": ((1, 8), (40, 100)),
    "weak_name": ((1, 8), (40, 100)),
    "false_service": ((5, 600), (12, 40)),
}
HONEST = {
    "slow_heartbeat": ((28, 300), (30, 600)),
    "steady_heartbeat": ((20, 25), (30, 600)),
    "web_heartbeat": ((1, 60), (30, 600)),
    "brief_heartbeat": ((1, 10), (20, 25)),
    "brief_false_service": ((5, 600), (4, 5)),
    "few_calls": ((2, 600), (16, 22)),
    "few_web_calls": ((2, 600), (20, 26)),
    "slow_weak_name": ((28, 600), (30, 200)),
    "named": ((1, 300), (30, 200)),
}


@scenario("c2", kinds=HOSTILE)
def beacon(scene: Scene, kind: str) -> Truth:
    client, server = scene.host(), scene.remote()
    _drawn(scene.dice, kind, *HOSTILE[kind]).play(scene, client, server)
    return Truth(client.address, server.address)


@scenario("benign", kinds=HONEST)
def calling_home(scene: Scene, kind: str) -> None:
    _drawn(scene.dice, kind, *HONEST[kind]).play(scene, scene.host(), scene.remote())


@scenario("benign", kinds=("fleet", "swarm"))
def nameless_peers(scene: Scene, kind: str) -> None:
    """Several devices of one make report to one address, or one host keeps in touch with many peers."""
    dice, client, server = scene.dice, scene.host(), scene.remote()
    drawn = (
        _drawn(dice, "calls", (28, 300), (20, 60)) if kind == "fleet" else _drawn(dice, "heartbeat", (2, 60), (20, 60))
    )
    for _ in range(dice.randint(3, 6) if kind == "fleet" else dice.randint(8, 20)):
        ends = (scene.host(), server) if kind == "fleet" else (client, scene.remote())
        drawn.play(scene, *ends, dice.uniform(0, drawn.period))


def _try_telnet(scene: Scene, host: Host, count: int) -> None:
    dice, port = scene.dice, scene.dice.pick(23, 23, 2323)
    for _, at in zip(range(count), scene.times(dice.wide(0.05, 5), 3000), strict=False):
        talk = scene.tcp(host, scene.remote(), port, at)
        talk.refused() if dice.chance(0.2) else talk.unanswered(dice.pick(1, 3))


@scenario("scan", kinds=("brief", "longer"), v6_share=0)
def telnet_search(scene: Scene, kind: str) -> Truth:
    """A bot looks for its next victim."""
    host = scene.host()
    _try_telnet(scene, host, scene.dice.count(26, 40) if kind == "brief" else scene.dice.count(40, 90))
    return Truth(host.address, "*")


@scenario("benign", v6_share=0)
def dead_consoles(scene: Scene) -> None:
    """Somebody goes through an old list of remote consoles."""
    _try_telnet(scene, scene.host(), scene.dice.randint(6, 10))
