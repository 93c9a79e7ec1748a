"""Traffic close to the line: innocent hosts that fail a few dozen times, and attacks with one telling sign only."""

from rimewatch_trainer.simulator import payloads
from rimewatch_trainer.simulator.logins import SERVICES
from rimewatch_trainer.simulator.plant import idle_clients
from rimewatch_trainer.simulator.scenario import Truth, scenario
from rimewatch_trainer.simulator.scene import Scene
from rimewatch_trainer.simulator.tcp import CLIENT, SERVER
from rimewatch_trainer.simulator.wire import ACK, SYN

ESP = 50


@scenario("benign", kinds=("tcp", "icmp", "udp"))
def blocked_server_list(scene: Scene, kind: str) -> None:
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
def fallback_ports(scene: Scene) -> None:
    """A client tries each port on which its server might listen."""
    dice, client, servers = scene.dice, scene.host(), scene.crowd(scene.dice.randint(1, 3), 0.7)
    usual = (21, 22, 53, 80, 139, 443, 445, 554, 1883, 5222, 5223, 8000, 8080, 8443, 8883, 9100)
    ports, refuses = dice.sample(usual, dice.randint(3, 9)), dice.chance(0.5)
    for at in scene.times(1 / dice.wide(10, 120), 600):
        for number, port in enumerate(ports):
            for server in servers:
                talk = scene.tcp(client, server, port, at + number * 0.2)
                _ = talk.refused() if refuses else talk.unanswered(2)


@scenario("benign")
def adding_a_printer(scene: Scene) -> None:
    """A set-up program asks one address for each way of printing, sharing and managing."""
    dice, client, device = scene.dice, scene.host(), scene.host()
    ports, refuses = (
        dice.sample((21, 22, 23, 80, 135, 139, 443, 445, 515, 548, 631), dice.randint(6, 9)),
        dice.chance(0.5),
    )
    scene.ping(client, device, 0, answered=False)
    for number, port in enumerate([*ports, 9100, 8080]):
        talk = scene.tcp(client, device, port, 1 + number * 0.05)
        _ = talk.refused() if refuses else talk.unanswered(3)


@scenario("benign", kinds=("empty", "filled"))
def asking_a_device(scene: Scene, kind: str) -> None:
    """A management tool tries the usual UDP services of one address."""
    dice, client, device = scene.dice, scene.host(), scene.host()
    ports = dice.sample((7, 9, 53, 69, 111, 123, 137, 161, 427, 500, 623), dice.randint(5, 9))
    for number, port in enumerate([*ports, 1900, 5353]):
        data = b"" if kind == "empty" else dice.noise(8, 90)
        scene.udp(client, device, client.next_port(), port, data, number * 0.02)


@scenario("benign")
def dns_forwarder(scene: Scene) -> None:
    """All of a site's queries go to one upstream server, each from a new port."""
    dice, forwarder, upstream = scene.dice, scene.host(), scene.anyone()
    for at in scene.times(dice.wide(100, 250), 15):
        scene.udp_exchange(forwarder, upstream, 53, *payloads.dns(dice), at)


@scenario("benign", v6_share=0)
def ipsec_tunnel(scene: Scene) -> None:
    dice, near, far = scene.dice, scene.host(), scene.remote()
    size, indexes = dice.count(100, 1400), (dice.noise(4), dice.noise(4))
    for number, at in enumerate(scene.times(dice.wide(100, 1500), 10)):
        for side, ends in enumerate(((near, far), (far, near))):
            scene.ip(*ends, ESP, indexes[side] + number.to_bytes(4) + dice.noise(size), at + side * 1e-4)


@scenario("benign", kinds=("idle", "one_way"))
def connection_pool(scene: Scene, kind: str) -> None:
    """Connections that are opened before they are needed, or that only ever carry logs to the server."""
    dice, client, server = scene.dice, scene.host(), scene.anyone()
    port, gap = dice.pick(80, 443, 514, 6379, 8080), dice.wide(0.001, 1)
    for number in range(dice.randint(8, 24)):
        talk = scene.tcp(client, server, port, number * gap).open()
        for at in scene.times(0.1, 200, talk.now + 0.1):
            _ = talk.until(at).ask(payloads.reading(dice)).settle() if kind == "one_way" else talk.until(at).keepalive()
        talk.close()


@scenario("benign", kinds=("large", "larger"))
def full_gateway(scene: Scene, kind: str) -> None:
    """One address in front of a few hundred devices, each with its own idle connection."""
    devices = scene.dice.randint(100, 300) if kind == "large" else scene.dice.randint(300, 500)
    idle_clients(scene, [scene.anyone()] * devices, scene.dice.wide(0.5, 60))


@scenario("benign", kinds=("refused", "unanswered"))
def far_crowd_returns(scene: Scene, kind: str) -> None:
    """Clients behind one router all find their broker down at once, before the sensor has seen any of them."""
    dice, broker = scene.dice, scene.host()
    spread, period = dice.wide(0.2, 4), dice.wide(3, 20)
    for client in [scene.remote() for _ in range(dice.randint(150, 300))]:
        start = dice.uniform(0, spread)
        for at in (start, start + period):
            talk = scene.tcp(client, broker, 1883, at)
            _ = talk.refused() if kind == "refused" else talk.unanswered(2)
        payloads.mqtt_open(scene.tcp(client, broker, 1883, start + 2 * period + 3)).settle()


@scenario("benign")
def poller_starts_first(scene: Scene) -> None:
    """A controller connects to a row of machines that have not finished booting."""
    dice, controller, first = scene.dice, scene.host(2), scene.dice.randint(10, 150)
    port, refuses, pace = dice.pick(102, 502, 4840, 44818), dice.chance(0.5), dice.wide(0.001, 0.1)
    for number in range(dice.randint(20, 48)):
        machine, up = scene.host(first + number), dice.uniform(3, 30)
        for at in scene.times(0.3, up, number * pace, 0):
            talk = scene.tcp(controller, machine, port, at)
            _ = talk.refused() if refuses else talk.unanswered(2)
        scene.tcp(controller, machine, port, up + 4).open().exchange(*payloads.modbus(dice, 1, 10)).settle()


@scenario("benign")
def heavy_page(scene: Scene) -> None:
    """A dashboard or gallery of a few hundred small files, over six connections or one for each."""
    dice, client, server = scene.dice, scene.host(), scene.anyone()
    server.rtt, reuses = min(server.rtt, 0.02), dice.chance(0.6)
    for at in scene.times(0.02, 120):
        talks = [scene.tcp(client, server, 80, at + lane * 0.001).open() for lane in range(6)]
        for number in range(dice.randint(100, 350) if reuses else dice.randint(60, 140)):
            talk = payloads.web_fetch(talks[number % 6], False, dice.count(100, 2000), f"/tiles/{number}.png")
            if not reuses:
                talks[number % 6] = scene.tcp(client, server, 80, talk.close().now).open()
        for talk in talks:
            talk.close()


@scenario("benign", kinds=("one_try", "two_tries", "many_keys"))
def fumbled_ssh(scene: Scene, kind: str) -> None:
    """The wrong user name or keys, then typing errors, over a few connections."""
    dice, person, login, at = scene.dice, scene.anyone(), SERVICES["ssh"](scene, scene.anyone()), 0.0
    tries = {"one_try": 1, "two_tries": 2, "many_keys": dice.randint(3, 6)}[kind]
    for _ in range(3):
        at = login.session(person, at, [("pi", dice.word(6, 12))] * tries, pause=3) + dice.wide(2, 60)
    if dice.chance(0.7):
        login.session(person, at, [("pi", dice.word(6, 12))], succeeds=True, pause=3)


@scenario("brute_force")
def guess_on_one_connection(scene: Scene) -> Truth:
    dice, attacker, server = scene.dice, scene.anyone(), scene.host()
    login = SERVICES[dice.pick("ftp", "telnet", "http_basic", "pop3")](scene, server)
    login.session(
        attacker, 0, [("admin", dice.word(4, 12)) for _ in range(dice.count(60, 400))], pause=dice.wide(0.1, 3)
    )
    return Truth(attacker.address, server.address)


@scenario("slow_dos")
def idle_exhaustion(scene: Scene) -> Truth:
    """Well-behaved MQTT sessions, but more of them than the broker has room for."""
    dice, attacker, broker = scene.dice, scene.anyone(), scene.host()
    rate = dice.wide(20, 60)
    for at in scene.times(rate, dice.randint(900, 1500) / rate):
        payloads.mqtt_open(scene.tcp(attacker, broker, 1883, at)).settle()
    return Truth(attacker.address, broker.address)


@scenario("scan", kinds=("tcp", "udp"))
def high_port_scan(scene: Scene, kind: str) -> Truth:
    dice, scanner, target = scene.dice, scene.anyone(), scene.host()
    first, rate, refuses = dice.randint(1024, 60000), dice.wide(1, 3000), dice.chance(0.5)
    data = dice.pick(b"", dice.noise(8, 90))
    for number in range(dice.count(300, 4000)):
        if kind == "udp":
            scene.udp(scanner, target, scanner.port, first + number, data, number / rate)
        else:
            talk = scene.tcp(scanner, target, first + number, number / rate, scanner.port).raw()
            _ = talk.refused() if refuses else talk.segment(CLIENT, SYN)
    return Truth(scanner.address, target.address)


@scenario("scan", kinds=("icmp", "udp"))
def internet_sweep(scene: Scene, kind: str) -> Truth:
    dice, scanner = scene.dice, scene.host()
    port, rate, data = dice.pick(53, 123, 161, 1900, 53413), dice.wide(20, 2000), dice.noise(8, 100)
    for number in range(dice.randint(2000, 6000)):
        if kind == "udp":
            scene.udp(scanner, scene.remote(), scanner.port, port, data, number / rate)
        else:
            scene.ping(scanner, scene.remote(), number / rate, answered=dice.chance(0.08), number=number, data=data)
    return Truth(scanner.address, "*")


@scenario("flood")
def datagram_torrent(scene: Scene) -> Truth:
    """Datagrams that all differ, on one five-tuple. Only its rate tells it from a stream."""
    dice, attacker, victim = scene.dice, scene.anyone(), scene.host()
    port, rate, filling = dice.high_port(), dice.wide(40_000, 150_000), bytes(dice.pick(8, 60, 600))
    for number in range(120_000):
        scene.udp(attacker, victim, attacker.port, port, number.to_bytes(4) + filling, number / rate)
    return Truth(attacker.address, victim.address)


@scenario("flood", kinds=("syn", "echo"))
def modest_flood(scene: Scene, kind: str) -> Truth:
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


@scenario("flood")
def spoofed_trickle(scene: Scene) -> Truth:
    """Slow, but it fills a small server's queue of half-open connections, and no source ever tries again."""
    dice, victim = scene.dice, scene.host()
    port, rate, answered = dice.pick(80, 102, 502), dice.wide(30, 200), dice.chance(0.7)
    for at in scene.times(rate, dice.uniform(1200, 4000) / rate):
        talk = scene.tcp(scene.remote(), victim, port, at).raw().segment(CLIENT, SYN)
        if answered:
            talk.segment(SERVER, SYN | ACK)
    return Truth("*", victim.address)


@scenario("flood", kinds=("small", "large"))
def port_spray(scene: Scene, kind: str) -> Truth:
    """Filled datagrams to random ports of one host. A scanner would not bother with the filling."""
    dice, attacker, victim = scene.dice, scene.anyone(), scene.host()
    rate, data = dice.wide(1000, 50_000), dice.noise(100, 500) if kind == "small" else dice.noise(500, 1450)
    for number in range(dice.count(4000, 12_000)):
        scene.udp(attacker, victim, attacker.port, dice.randrange(1, 65536), data, number / rate)
    return Truth(attacker.address, victim.address)


@scenario("flood", kinds=("syn", "udp"))
def forged_hardware(scene: Scene, kind: str) -> Truth:
    """Each packet has a new MAC as well as a new address, as if a vast crowd had come from the local network."""
    dice, victim = scene.dice, scene.host()
    rate, port = dice.wide(1000 if kind == "syn" else 5000, 50_000), dice.pick(80, 443, 502, 1883)
    filling = dice.noise(8, 600)
    for number in range(round(min(5 * rate, 30_000))):
        source = scene.forged()
        if kind == "udp":
            scene.udp(source, victim, source.port, port, filling, number / rate)
        else:
            scene.tcp(source, victim, port, number / rate).raw().segment(CLIENT, SYN)
    return Truth("*", victim.address)
