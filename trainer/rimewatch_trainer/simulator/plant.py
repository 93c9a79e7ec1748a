"""Ordinary traffic of a plant: polling, cyclic I/O, brokers and monitoring."""

from collections.abc import Iterable, Sequence
from struct import pack

from rimewatch_trainer.simulator import payloads
from rimewatch_trainer.simulator.scenario import scenario
from rimewatch_trainer.simulator.scene import Scene
from rimewatch_trainer.simulator.wire import Host, arp_frame, group


def poll(scene: Scene, master: Host, device: Host, port: int, times: Iterable[float], persistent: bool = True) -> None:
    dice = scene.dice
    registers, talk = dice.count(1, 100), None
    for number, at in enumerate(times):
        talk = talk.until(at) if talk and persistent else scene.tcp(master, device, port, at).open()
        talk.exchange(*payloads.modbus(dice, number, registers))
        if not persistent:
            talk.end()


@scenario("benign", kinds=("persistent", "per_poll"))
def scada(scene: Scene, kind: str) -> None:
    dice, master, persistent = scene.dice, scene.host(), kind == "persistent"
    devices, port = scene.crowd(dice.count(5, 250), 0.15), dice.service_port(502)
    if dice.chance(0.5):
        devices.sort(key=lambda device: device.ip)
    period = max(dice.wide(0.2, 60), 0 if persistent else len(devices) / 20)
    seconds = max(4 * period, scene.span(len(devices) * (3 if persistent else 9) / period, 7200))
    broken, spread = dice.pick(0, 0.05, 0.2), dice.pick(period, period, period / 10)
    for number, device in enumerate(devices):
        start = spread * number / len(devices)
        if not dice.chance(broken):
            poll(scene, master, device, port, scene.times(1 / period, seconds, start, 0.01), persistent)
            continue
        refuses = dice.chance(0.5)
        for at in scene.times(1 / max(period, 3), seconds, start, 0.01):
            talk = scene.tcp(master, device, port, at)
            talk.refused() if refuses else talk.unanswered(2)
    scene.first = dice.pick(0, 1.5 * period)


@scenario("benign")
def connection_per_poll(scene: Scene) -> None:
    dice, rate = scene.dice, scene.dice.wide(1, 20)
    times = scene.times(rate, scene.span(9 * rate, 3600))
    poll(scene, scene.host(), scene.anyone(0.2), dice.service_port(502), times, persistent=False)


@scenario("benign")
def fast_polling(scene: Scene) -> None:
    dice, (master, device), rate = scene.dice, scene.hosts(2), scene.dice.wide(50, 2000)
    master.rtt = device.rtt = min(device.rtt, 0.3 / rate)
    poll(scene, master, device, dice.service_port(502), scene.times(rate, scene.span(2 * rate, 300, shortest=5)))
    scene.first = dice.pick(0, 0.1)


@scenario("benign", kinds=("one_way", "two_way", "multicast"), v6_share=0)
def cyclic_io(scene: Scene, kind: str) -> None:
    dice, controller = scene.dice, scene.host()
    devices, port = scene.hosts(dice.pick(1, 1, dice.count(2, 24))), dice.pick(2222, dice.high_port())
    total = dice.pick(dice.wide(50, 4000), dice.wide(1000, 4000))
    rate = total / len(devices) / (2 if kind == "two_way" else 1)
    for number, device in enumerate(devices):
        listener = group(f"239.192.1.{number + 1}") if kind == "multicast" else controller
        state, link, counts = dice.noise(4, 400), dice.getrandbits(32), port == 2222 or rate > 400 or dice.chance(0.7)
        for cycle, at in enumerate(scene.times(rate, scene.span(total, 300, shortest=5), dice.random() / rate, 0.01)):
            data = pack("<HHHIIHH", 2, 0x8002, 8, link, cycle * counts, 0xB1, len(state)) + state
            scene.udp(device, listener, port, port, data, at)
            if kind == "two_way":
                scene.udp(controller, device, port, port, data, at + 0.4 / rate)


def boot(scene: Scene, device: Host, at: float) -> float:
    """Take a lease, check that the address is free, and find the router. Return when that is done."""
    nobody, everybody, transaction = Host(bytes(4), device.mac), group("255.255.255.255"), scene.dice.noise(4)
    for step, (asked, told) in enumerate(((1, 2), (3, 5))):
        scene.udp(nobody, everybody, 68, 67, payloads.dhcp(asked, device, transaction), at + step * 0.1)
        scene.udp(scene.router, device, 67, 68, payloads.dhcp(told, device, transaction), at + step * 0.1 + 0.05)
    for step, claimed in enumerate((bytes(4), bytes(4), bytes(4), device.ip), 1):
        scene.frame(arp_frame(1, device.mac, claimed, None, device.ip), at + step * 0.3)
    scene.arp(device, scene.router, at + 1.5)
    return at + 1.6


@scenario("benign", v6_share=0)
def cell_power_up(scene: Scene) -> None:
    dice, (controller, broker) = scene.dice, scene.hosts(2)
    devices, spread, period = scene.hosts(dice.count(20, 200)), dice.wide(0.5, 30), dice.wide(1, 5)
    impatient = dice.chance(0.5)  # the controller is up first, and looks for devices that are not
    for number, device in enumerate(devices):
        ready = boot(scene, device, dice.uniform(0, spread))
        for at in scene.times(0.5, min(ready, 6) * impatient, number * 0.002, 0):
            scene.arp(controller, device, at, answered=False)
        at = scene.udp_exchange(device, scene.router, 53, *payloads.dns(dice, "broker.plant.example"), ready)
        scene.udp_exchange(device, scene.router, 123, *payloads.ntp(dice), at)
        scene.arp(device, broker, at)
        payloads.mqtt_open(scene.tcp(device, broker, 1883, at + 0.05)).settle()
        found = ready + 0.2 if impatient else spread + 2 + number * 0.005
        scene.arp(controller, device, found)
        poll(scene, controller, device, 502, scene.times(1 / period, 8 * period, found + 0.05, 0.01))


@scenario("benign")
def router_neighbours(scene: Scene) -> None:
    dice = scene.dice
    hosts, period, together = scene.hosts(dice.count(10, 240)), dice.wide(20, 300), dice.chance(0.3)
    seconds = scene.span(2 * len(hosts) / period, 7200)
    for host in hosts:
        for at in scene.times(1 / period, seconds, dice.uniform(0, 1 if together else period), 0 if together else 0.3):
            scene.arp(scene.router, host, at)
    for gone in scene.hosts(dice.randint(1, 6)):
        for at in scene.times(1 / max(dice.wide(3, 120), seconds / 200), seconds, dice.uniform(0, 20)):
            for retry in range(3):
                scene.arp(scene.router, gone, at + retry, answered=False)


def idle_clients(scene: Scene, clients: Sequence[Host], ramp: float) -> None:
    dice, broker, period = scene.dice, scene.host(), scene.dice.wide(10, 120)
    seconds = max(2.5 * period, scene.span(3 * len(clients) / period, 3600))
    style = dice.pick("mqtt", "mqtt", "tls", "tcp")
    port = dice.service_port(8883 if style == "tls" else 1883)
    for client in clients:
        talk = scene.tcp(client, broker, port, dice.uniform(0, ramp))
        payloads.web_open(talk, True) if style == "tls" else payloads.mqtt_open(talk)
        for at in scene.times(1 / period, seconds, talk.now + period, 0.01):
            talk.until(at)
            if style == "tls":
                talk.exchange(payloads.tls_record(dice, 19), payloads.tls_record(dice, 19))
            elif dice.chance(0.2):
                talk.ask(payloads.mqtt_publish("plant/level", payloads.reading(dice)))
            elif style == "mqtt":
                talk.exchange(payloads.MQTT_PING, payloads.MQTT_PONG)
            else:
                talk.keepalive()
        talk.settle()
    scene.first = dice.pick(0, ramp + 2)


@scenario("benign")
def idle_broker(scene: Scene) -> None:
    idle_clients(scene, scene.crowd(scene.dice.count(50, 1000)), scene.dice.wide(10, 120))


@scenario("benign")
def gateway_connections(scene: Scene) -> None:
    idle_clients(scene, [scene.anyone()] * scene.dice.count(20, 150), scene.dice.wide(0.5, 60))


@scenario("benign")
def mqtt_telemetry(scene: Scene) -> None:
    dice, broker = scene.dice, scene.anyone()
    sensors, total, confirmed = scene.hosts(dice.count(1, 20)), dice.wide(1, 100), dice.chance(0.5)
    for sensor in sensors:
        talk, topic = payloads.mqtt_open(scene.tcp(sensor, broker, 1883, dice.random())), f"plant/{dice.word(4, 40)}"
        for number, at in enumerate(scene.times(total / len(sensors), scene.span(3 * total, 3600), talk.now)):
            talk.until(at).ask(payloads.mqtt_publish(topic, payloads.reading(dice), number if confirmed else None))
            talk.answer(payloads.mqtt_puback(number)) if confirmed else talk.settle()
    scene.first = dice.pick(0, 3)


@scenario("benign")
def rest_polling(scene: Scene) -> None:
    dice, client, server = scene.dice, scene.host(), scene.anyone()
    rate, secure, persistent, size = dice.wide(0.2, 10), dice.chance(0.4), dice.chance(0.3), dice.count(20, 4000)
    port, stamped, talk = dice.service_port(443 if secure else 80), dice.chance(0.5), None
    for at in scene.times(rate, scene.span(12 * rate, 3600)):
        talk = talk.until(at) if talk and persistent else payloads.web_open(scene.tcp(client, server, port, at), secure)
        path = f"/api/state?t={int(at * 1000)}" if stamped else "/api/state"
        payloads.web_fetch(talk, secure, size + dice.randrange(4), path)
        if not persistent:
            talk.end()


@scenario("benign")
def ping_monitor(scene: Scene) -> None:
    dice, monitor = scene.dice, scene.host()
    hosts, period, data = scene.crowd(dice.count(3, 150), 0.2), dice.wide(1, 60), dice.noise(24, 64)
    spread, seconds = dice.pick(period, period / 20), scene.span(2 * len(hosts) / period, 7200)
    for index, host in enumerate(hosts):
        up = dice.chance(0.95)
        for number, at in enumerate(scene.times(1 / period, seconds, spread * index / len(hosts), 0)):
            scene.ping(monitor, host, at, answered=up, ident=monitor.port + index, number=number, data=data)


@scenario("benign")
def health_checks(scene: Scene) -> None:
    dice, monitor = scene.dice, scene.host()
    servers, period = scene.hosts(dice.count(1, 20)), dice.wide(1, 60)
    ports = dice.sample((22, 80, 443, 502, 1883, 3306, 5432, 8080), dice.randint(1, 5))
    seconds = scene.span(6 * len(servers) * len(ports) / period, 7200)
    for server in servers:
        for port in ports:
            up = dice.chance(0.93)
            for at in scene.times(1 / period, seconds, dice.uniform(0, period), 0.01):
                talk = scene.tcp(monitor, server, port, at)
                talk.open().end() if up else talk.refused()


COLLECTED = {
    514: lambda dice: f"<134>Jun 15 12:00:00 plc app: {dice.word(20, 150)}".encode(),
    162: payloads.snmp_trap,
    8125: lambda dice: f"plant.{dice.word()}:{dice.count(1, 9999)}|g".encode(),
}


@scenario("benign", kinds=("fixed_ports", "changing_ports"))
def collector(scene: Scene, kind: str) -> None:
    dice, server, port = scene.dice, scene.anyone(0.2), scene.dice.choice(list(COLLECTED))
    senders = scene.hosts(dice.count(1, 150))
    total = dice.wide(1, 600) if kind == "fixed_ports" else dice.wide(0.5, 40)
    for at in scene.times(total, scene.span(2 * total, 3600)):
        sender = dice.choice(senders)
        sport = sender.port if kind == "fixed_ports" else sender.next_port()
        scene.udp(sender, server, sport, port, COLLECTED[port](dice), at)
