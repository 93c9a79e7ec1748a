"""Bursts that are served, and so are use, and the flood that is nearest to them."""

from rimewatch_trainer.simulator import payloads
from rimewatch_trainer.simulator.scenario import Truth, scenario
from rimewatch_trainer.simulator.scene import Scene


@scenario("benign", kinds=("steady", "burst"))
def served_lookups(scene: Scene, kind: str) -> None:
    """A forwarder sends each query from a new port, and gets its answer."""
    dice, forwarder, upstream = scene.dice, scene.host(), scene.anyone()
    upstream.rtt, lost = min(upstream.rtt, 0.04), dice.pick(0, 0.01, 0.03)
    rate = dice.uniform(250, 1500) if kind == "steady" else dice.uniform(1000, 5000)
    for at in scene.times(rate, 7 if kind == "steady" else dice.uniform(2000, 7000) / rate):
        query, response = payloads.dns(dice, answers=dice.pick(0, 1))
        scene.udp_exchange(forwarder, upstream, 53, query, None if dice.chance(lost) else response, at)


@scenario("benign", kinds=("mqtt", "http"))
def served_requests(scene: Scene, kind: str) -> None:
    """A bridge that starts up or a job that catches up, over a connection or a few."""
    dice, client, server = scene.dice, scene.host(), scene.host()
    lanes, rate = dice.pick(1, 1, 2, 4), dice.uniform(100, 700 if kind == "mqtt" else 300)
    client.rtt = server.rtt = min(server.rtt, 0.2 / rate)
    size, confirmed = dice.count(20, 900), dice.chance(0.6)
    for lane in range(lanes):
        talk = scene.tcp(client, server, 1883 if kind == "mqtt" else 80, lane * 0.01)
        _ = payloads.mqtt_open(talk) if kind == "mqtt" else talk.open()
        for number, at in enumerate(scene.times(rate / lanes, 9, 1)):
            talk.until(at)
            if kind == "http":
                payloads.web_fetch(talk, False, size, f"/rows/{number}")
                continue
            talk.ask(payloads.mqtt_publish(f"hub/{number}/config", bytes(size), number if confirmed else None))
            _ = talk.answer(payloads.mqtt_puback(number)) if confirmed else talk.settle()
        talk.settle()


@scenario("flood")
def publish_torrent(scene: Scene) -> Truth:
    """Messages on one connection, several to a segment, far faster than any device has news."""
    dice, attacker, broker = scene.dice, scene.anyone(), scene.host()
    talk, rate = payloads.mqtt_open(scene.tcp(attacker, broker, 1883, 0)), dice.wide(2500, 10_000)
    segment = payloads.mqtt_publish("a/b", dice.noise(4, 10)) * 10
    for at in scene.times(rate / 10, 6, talk.now):
        talk.until(at).ask(segment)
    return Truth(attacker.address, broker.address)
