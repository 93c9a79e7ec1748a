"""Broken and not hostile: clients that keep retrying a server that is down."""

from rimewatch_trainer.simulator import names
from rimewatch_trainer.simulator.scenario import Truth, scenario
from rimewatch_trainer.simulator.scene import Scene


@scenario("malfunction", kinds=("named", "known"))
def retry_storm(scene: Scene, kind: str) -> Truth:
    """A client connects again as soon as it is refused."""
    dice, client, server = scene.dice, scene.host(), scene.host()
    port, rate = dice.service_port(443, 1883, 502, 8883), dice.wide(30, 1200)
    if kind == "named":
        names.resolve(scene, client, server, -0.1)
    for at in scene.times(rate, min(150, dice.uniform(4000, 9000) / rate), jitter=dice.pick(0.01, 0.3)):
        talk = scene.tcp(client, server, port, at)
        (talk.raw() if kind == "named" else talk).refused()
    return Truth(client.address, server.address, [scene.router] if kind == "named" else [])


@scenario("malfunction", kinds=("refused", "unanswered"))
def dead_broker(scene: Scene, kind: str) -> Truth:
    """It was down before the sensor started, so none of its clients is known."""
    dice, broker = scene.dice, scene.host()
    clients = scene.crowd(dice.count(100, 2000 if kind == "refused" else 800))
    port = dice.service_port(1883, 8883, 443)
    period = max(dice.wide(1, 15), len(clients) / (1000 if kind == "refused" else 120), 3 * (kind == "unanswered"))
    for number, client in enumerate(clients):
        for at in scene.times(1 / period, 6 * period, dice.uniform(0, period) if number else 0, 0.01):
            talk = scene.tcp(client, broker, port, at)
            _ = talk.refused() if kind == "refused" else talk.unanswered(2)
    return Truth("*", broker.address)
