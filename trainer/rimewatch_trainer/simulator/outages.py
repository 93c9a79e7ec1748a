"""Innocent hosts whose servers or links are down."""

from rimewatch_trainer.simulator import payloads
from rimewatch_trainer.simulator.scenario import Truth, scenario
from rimewatch_trainer.simulator.scene import Scene


@scenario("malfunction")
def crowd_reconnects(scene: Scene) -> Truth:
    dice, server = scene.dice, scene.host()
    clients, period, port = scene.crowd(dice.count(50, 500)), dice.wide(1, 15), dice.pick(1883, 443, 80)
    back = period * dice.uniform(1, min(20, 3000 / len(clients)))
    refuses, spread = dice.chance(0.7), dice.pick(period, 1)
    for number, client in enumerate(clients):
        at = dice.uniform(0, spread) if number else 0
        while at < back:
            talk = scene.tcp(client, server, port, at)
            at = (talk.refused() if refuses else talk.unanswered(2)).now + period * dice.uniform(0.9, 1.1)
        talk = scene.tcp(client, server, port, at)
        if port == 1883:
            payloads.mqtt_open(talk).wait(30).exchange(payloads.MQTT_PING, payloads.MQTT_PONG)
        else:
            payloads.web_fetch(payloads.web_open(talk, port == 443), port == 443, dice.count(100, 2000))
        talk.settle()
    return Truth("*", server.address)


@scenario("benign", kinds=("tcp", "udp"))
def dead_server(scene: Scene, kind: str) -> None:
    dice = scene.dice
    devices, servers = scene.hosts(dice.count(1, 10)), scene.crowd(dice.count(1, 4), 0.5)
    rate, tries, refuses = 1 / dice.wide(0.2, 60), dice.randint(1, 6), dice.chance(0.5)
    port = dice.service_port(443, 1883, 502, 21, 23, 80) if kind == "tcp" else dice.pick(53, 123)
    seconds = scene.span(rate * len(devices) * max(2, tries), 7200)
    for device in devices:
        for at in scene.times(rate, seconds, dice.random() / rate):
            server = dice.choice(servers)
            if kind == "tcp":
                talk = scene.tcp(device, server, port, at)
                talk.refused() if refuses else talk.unanswered(tries)
                continue
            request, _ = payloads.dns(dice, "cloud.example") if port == 53 else payloads.ntp(dice)
            packet = scene.udp(device, server, device.next_port(), port, request, at)
            if refuses:
                scene.error(server, device, "port", packet, at)


@scenario("benign")
def impatient_poller(scene: Scene) -> None:
    """Each poll opens a connection, whether or not the last was answered, and the server has gone silent."""
    dice, client, server = scene.dice, scene.host(), scene.anyone()
    port = dice.service_port(502, 102, 80)
    for at in scene.times(dice.uniform(8, 22), 30, jitter=0.01):
        scene.tcp(client, server, port, at).unanswered(1)


@scenario("benign")
def internet_down(scene: Scene) -> None:
    dice = scene.dice
    devices, resolvers = scene.hosts(dice.count(2, 25)), [scene.router, scene.remote(), scene.remote()]
    rate, reported = dice.wide(0.03, 1), dice.chance(0.4)
    seconds = scene.span(4 * rate * len(devices), 7200)
    for device in devices:
        clouds = [(scene.remote(), dice.pick(443, 443, 443, 80, 8883, 5223)) for _ in range(dice.count(1, 20))]
        names, tries = [f"{dice.word()}.example" for _ in clouds], dice.randint(2, 6)
        for at in scene.times(rate, seconds, dice.uniform(0, 10), 1):
            if dice.chance(0.6):
                query, _ = payloads.dns(dice, dice.choice(names))
                for retry, resolver in enumerate(resolvers):
                    scene.udp_exchange(device, resolver, 53, query, None, at + retry)
                continue
            talk = scene.tcp(device, *dice.choice(clouds), at).unanswered(1 if reported else tries)
            if reported:
                scene.error(scene.router, device, "host", talk.quoted, at)
