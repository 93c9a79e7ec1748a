"""Traffic on either side of the line: innocent hosts that fail a few dozen times, and attacks that are small."""

from . import payloads
from .plant import idle_clients
from .scenario import Truth, scenario
from .tcp import CLIENT
from .wire import SYN


@scenario("benign", kinds=("tcp", "icmp", "udp"))
def blocked_server_list(scene, kind):
    """A device that is kept off the Internet works through its list of servers, again and again."""
    dice, device = scene.dice, scene.host()
    servers, port = [scene.remote() for _ in range(dice.randint(15, 50))], dice.pick(80, 443, 37, 123, 8883)
    for number, at in enumerate(scene.times(dice.wide(0.1, 20), 600)):
        server = servers[number % len(servers)]
        if number > 4 * len(servers):
            break
        if kind == "tcp":
            scene.tcp(device, server, port, at).unanswered(dice.randint(1, 3))
        elif kind == "icmp":
            scene.ping(device, server, at, answered=False, number=number, data=dice.pick(b"", bytes(56)))
        else:
            scene.udp_exchange(device, server, port, dice.noise(48), None, at)


@scenario("benign")
def fallback_ports(scene):
    """A client tries each port on which its server might listen."""
    dice, client, servers = scene.dice, scene.host(), scene.crowd(scene.dice.randint(1, 3), 0.7)
    usual = (21, 22, 53, 80, 139, 443, 445, 554, 1883, 5222, 5223, 8000, 8080, 8443, 8883, 9100)
    ports, refuses = dice.sample(usual, dice.randint(3, 9)), dice.chance(0.5)
    for at in scene.times(1 / dice.wide(10, 120), 600):
        for number, port in enumerate(ports):
            for server in servers:
                talk = scene.tcp(client, server, port, at + number * 0.2)
                _ = talk.refused() if refuses else talk.unanswered(2)


@scenario("benign", kinds=("idle", "one_way"))
def connection_pool(scene, kind):
    """Connections that are opened before they are needed, or that only ever carry logs to the server."""
    dice, client, server = scene.dice, scene.host(), scene.anyone()
    port, gap = dice.pick(80, 443, 514, 6379, 8080), dice.wide(0.001, 1)
    for number in range(dice.randint(8, 24)):
        talk = scene.tcp(client, server, port, number * gap).open()
        for at in scene.times(0.1, 200, talk.now + 0.1):
            _ = talk.until(at).ask(payloads.reading(dice)).settle() if kind == "one_way" else talk.until(at).keepalive()
        talk.close()


@scenario("benign")
def large_gateway(scene):
    """One address in front of a few hundred devices, each with its own idle connection."""
    idle_clients(scene, [scene.anyone()] * scene.dice.randint(100, 250), scene.dice.wide(0.5, 60))


@scenario("benign")
def poller_starts_first(scene):
    """A controller connects to a row of machines that have not finished booting."""
    dice, controller, first = scene.dice, scene.host(2), scene.dice.randint(10, 150)
    port, refuses, pace = dice.pick(102, 502, 4840, 44818), dice.chance(0.5), dice.wide(0.001, 0.1)
    for number in range(dice.randint(20, 48)):
        machine, up = scene.host(first + number), dice.uniform(3, 30)
        for at in scene.times(0.3, up, number * pace, 0):
            talk = scene.tcp(controller, machine, port, at)
            _ = talk.refused() if refuses else talk.unanswered(2)
        scene.tcp(controller, machine, port, up + 4).open().exchange(*payloads.modbus(dice, 1, 10)).settle()


@scenario("flood", kinds=("syn", "echo"))
def modest_flood(scene, kind):
    """Enough to stall a small controller."""
    dice, attacker, victim = scene.dice, scene.anyone(), scene.host()
    port, answered, data = dice.pick(80, 102, 502), dice.chance(0.6), dice.noise(8, 1400)
    rate = dice.wide(50, 150) if kind == "syn" else dice.wide(120, 800)
    for number, at in enumerate(scene.times(rate, 15)):
        if kind == "echo":
            scene.ping(attacker, victim, at, answered=answered, number=number, data=data)
        else:
            talk = scene.tcp(attacker, victim, port, at).raw()
            _ = talk.refused() if answered else talk.segment(CLIENT, SYN)
    return Truth(attacker.address, victim.address)
