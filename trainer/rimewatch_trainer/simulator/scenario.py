"""What a scenario is, and the innocent traffic that attacks are set among.

A scenario is a function of a Scene. An attack starts at time 0 and returns its Truth.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from rimewatch_trainer.simulator import payloads
from rimewatch_trainer.simulator.scene import Scene
from rimewatch_trainer.simulator.wire import Host


@dataclass(frozen=True)
class Scenario:
    family: str
    name: str
    play: Callable[[Scene], "Truth | None"]
    v6_share: float


@dataclass
class Truth:
    attackers: str
    victims: str
    bystanders: list[Host] = field(default_factory=list)


Play = TypeVar("Play", bound=Callable[..., Truth | None])
Visit = Callable[[Host, float], object]
SCENARIOS: list[Scenario] = []


def scenario(family: str, *, kinds: Collection[str] | None = None, v6_share: float = 0.15) -> Callable[[Play], Play]:
    """Register a scenario or, with `kinds`, one for each kind, which the function takes as its second argument."""

    def register(play: Play) -> Play:
        if kinds is None:
            SCENARIOS.append(Scenario(family, play.__name__, play, v6_share))
        for kind in kinds or ():
            name = f"{play.__name__}_{kind}"
            SCENARIOS.append(Scenario(family, name, partial(_play_kind, play, kind), v6_share))
        return play

    return register


def _play_kind(play: Callable[[Scene, str], Truth | None], kind: str, scene: Scene) -> Truth | None:
    return play(scene, kind)


def addresses(hosts: Iterable[Host]) -> str:
    return " ".join(host.address for host in hosts)


def bystanders(scene: Scene, visit: Visit) -> list[Host]:
    """In most scenes, have a few hosts call `visit(host, at)` before and during the attack. Return those hosts."""
    dice = scene.dice
    if dice.chance(0.35):
        return []
    lead = dice.wide(3, 120)
    seconds = lead + max(frame[0] for frame in scene.frames)
    hosts = [scene.anyone() for _ in range(dice.count(1, 6))]
    for host in hosts:
        for at in scene.times(min(2, dice.wide(4, 25) / seconds), seconds, -lead * dice.uniform(0.7, 1)):
            visit(host, at)
    return hosts


def visitor(scene: Scene, server: Host, port: int) -> Visit:
    """Return a `visit` that makes ordinary use of the service at this port."""
    dice, secure = scene.dice, port in (443, 8443, 8883)

    def visit(host: Host, at: float) -> None:
        if port == 53:
            scene.udp_exchange(host, server, port, *payloads.dns(dice), at)
            return
        talk = scene.tcp(host, server, port, at)
        if port == 502:
            talk.open().exchange(*payloads.modbus(dice, 1, 10))
        elif port == 1883:
            payloads.mqtt_open(talk).ask(payloads.mqtt_publish("plant/level", payloads.reading(dice)))
        else:
            payloads.web_fetch(payloads.web_open(talk, secure), secure, dice.count(100, 6000))
        talk.end()

    return visit
