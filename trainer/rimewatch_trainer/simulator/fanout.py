"""Honest programs that try many hosts or ports, and the scans that are nearest to them."""

from rimewatch_trainer.simulator import names, payloads
from rimewatch_trainer.simulator.scans import COMMON_PORTS, Prober, paced, port_list
from rimewatch_trainer.simulator.scenario import Truth, scenario
from rimewatch_trainer.simulator.scene import Scene
from rimewatch_trainer.simulator.tcp import CLIENT, SERVER
from rimewatch_trainer.simulator.wire import ACK, FIN, RST, SYN, Host

DAY = 86400


def subnet(scene: Scene, numbers: range) -> list[Host]:
    return [scene.host(number) for number in numbers if number not in scene.taken]


@scenario("benign", kinds=("hosts", "ports", "in_order"))
def uptime_monitor(scene: Scene, kind: str) -> None:
    """It connects and hangs up. Nearly everything that it checks is there."""
    dice, monitor = scene.dice, scene.host(2)
    if kind == "ports":
        servers, ports = scene.hosts(dice.randint(1, 3)), port_list(dice, dice.count(15, 120))
    else:
        count, ports = dice.randint(20, 200), dice.sample(COMMON_PORTS, dice.randint(1, 3))
        servers = scene.hosts(count) if kind == "hosts" else subnet(scene, range(10, 10 + count))
    checks = [(server, port) for server in servers for port in ports]
    down = set(dice.sample(checks, min(len(checks) // 10, dice.randint(0, 8))))
    period, pings = dice.wide(20, 300), dice.chance(0.5)
    spread = dice.pick(0.2, 3, period)
    for start in scene.times(1 / period, period * max(2, min(6, 1000 // len(checks))), 0, 0):
        for number, (server, port) in enumerate(checks):
            at = start + spread * number / len(checks)
            if not start and port == ports[0]:
                scene.arp(monitor, server, at)
                if pings:
                    scene.ping(monitor, server, at + 0.05)
            talk = scene.tcp(monitor, server, port, at + 0.05)
            _ = talk.refused() if (server, port) in down else talk.open().end()


@scenario("benign", kinds=("tcp", "udp", "both"))
def peer_to_peer(scene: Scene, kind: str) -> None:
    """A node dials peers, mostly on the protocol's own port, and the private addresses that they advertise.

    With both protocols it turns to TCP only where UDP was not answered, so all of its TCP tries fail.
    """
    dice, node = scene.dice, scene.host()
    port, usual, alive = dice.high_port(), dice.pick(1, 1, dice.random()), dice.uniform(0.3, 0.8)
    count, rate, private = dice.count(100, 2000), dice.wide(0.2, 30), dice.pick(0, dice.uniform(0, 0.5))
    for at in scene.times(rate, count / rate):
        tries = [(scene.remote(), dice.chance(alive))]
        if not scene.v6 and dice.chance(private):
            tries.append((scene.remote(), False))
            tries[1][0].ip = dice.pick(b"\xc0\xa8\0", b"\xc0\xa8\1", b"\xac\x11\0", b"\n" + dice.noise(2))
            tries[1][0].ip += bytes([dice.count(2, 254)])
        for peer, up in tries:
            dport = port if dice.chance(usual) else dice.randrange(1024, 65536)
            if kind != "tcp":
                scene.udp_exchange(node, peer, dport, dice.noise(20, 150), dice.noise(60) if up else None, at, port)
                if up or kind == "udp":
                    continue
            talk = scene.tcp(node, peer, dport, at + 3)
            if up:
                talk.open().exchange(dice.noise(48), dice.noise(48, 200)).close()
            else:
                _ = talk.refused() if dice.chance(0.2) else talk.unanswered(2)


@scenario("benign")
def game_browser(scene: Scene) -> None:
    """Every server on a list is asked for its state. A machine runs several, and a hoster has a row of machines."""
    dice, player = scene.dice, scene.host()
    base, silent, query = dice.high_port(), dice.uniform(0.03, 0.35), dice.noise(9, 60)
    servers: list[tuple[Host, int]] = []
    count, machine = dice.count(800, 10_000), scene.remote()
    while len(servers) < count:
        last, machine = machine, scene.remote()
        if dice.chance(0.2):
            machine.ip = last.ip[:-1] + bytes([(last.ip[-1] + dice.randint(1, 9)) % 256])
        servers += [(machine, base + number) for number in range(dice.count(1, 10))]
    for (server, port), at in paced(scene, servers, dice.wide(8, 300)):
        scene.udp_exchange(player, server, port, query, None if dice.chance(silent) else bytes(120), at, player.port)


@scenario("benign")
def path_trace(scene: Scene) -> None:
    """mtr over UDP: each probe has the next port, and only the last of a round arrives."""
    dice, client = scene.dice, scene.host()
    path = [scene.router, *(scene.remote() for _ in range(dice.randint(2, 16)))]
    silent, port, gap = {hop for hop in path[1:] if dice.chance(0.25)}, 33000, dice.pick(0.2, 1, 1)
    hops = path + [path[-1]] * 5 * (path[-1] in silent)
    for start in range(dice.count(30, 600)):
        for ttl, hop in enumerate(hops, 1):
            at, port = gap * (start + ttl / len(hops)), port + 1
            packet = scene.udp(client, path[-1], client.port, port, bytes(36), at, ttl)
            if hop not in silent:
                scene.error(hop, client, "port" if hop is path[-1] else "ttl", packet, at)


@scenario("benign", v6_share=0)
def named_discovery(scene: Scene) -> None:
    """A home hub asks DNS which addresses have names, and then looks for those hosts."""
    dice, hub = scene.dice, scene.host(2)
    hosts = subnet(scene, range(3, 255))
    named, asleep = dice.sample(hosts, dice.randint(30, 200)), dice.uniform(0.1, 0.9)
    for number, host in enumerate(hosts):
        names.reverse(scene, hub, host, number * 0.002, named=host in named)
    for number, host in enumerate(sorted(named, key=lambda host: host.ip)):
        awake = not dice.chance(asleep)
        for retry in range(1 if awake else 3):
            scene.arp(hub, host, 2 + number * 1e-4 + retry, answered=awake)
        if awake:
            scene.udp(hub, host, hub.port, 9, b"", 2.1 + number * 1e-4)


@scenario("benign")
def walled_in(scene: Scene) -> None:
    """A browser whose DNS works, behind a firewall or a broken route."""
    dice, client = scene.dice, scene.host()
    rate, refuses = dice.wide(0.2, 20), dice.chance(0.3)
    for at in scene.times(rate, dice.count(60, 600) / rate):
        site = scene.remote()
        talk = scene.tcp(client, site, 443, names.resolve(scene, client, site, at))
        _ = talk.refused() if refuses else talk.unanswered(2)


@scenario("benign")
def blocked_data_ports(scene: Scene) -> None:
    """An hourly job whose server offers data ports that a firewall drops."""
    dice, client, server = scene.dice, scene.host(), scene.anyone()
    for at in scene.times(dice.randint(12, 48) / DAY, 2 * DAY, jitter=0):
        control = scene.tcp(client, server, 21, at).open().exchange(b"EPSV\r\n", b"229 Passive mode\r\n").close()
        scene.tcp(client, server, dice.randrange(30000, 60000), control.now).unanswered()


@scenario("benign")
def one_way_media(scene: Scene) -> None:
    """Each call or view is sent to a new port of one host, which never answers there."""
    dice, sender, receiver = scene.dice, scene.host(), scene.anyone()
    size, rate = dice.count(100, 1300), dice.wide(0.03, 5)
    for at in scene.times(rate, dice.randint(20, 90) / rate):
        sport, port = sender.next_port(), dice.high_port()
        for number in range(dice.count(2, 60)):
            scene.udp(sender, receiver, sport, port, payloads.rtp(dice, number, size), at + number * 0.02)


@scenario("scan", kinds=("ports", "hosts"))
def patient_scan(scene: Scene, kind: str) -> Truth:
    dice, prober = scene.dice, Prober(scene, scene.remote(), scene.dice.pick("syn", "connect"))
    if kind == "ports":
        targets, ports, gap = [scene.host()], port_list(dice, dice.randint(200, 600)), dice.wide(20, 600)
    else:
        targets, ports, gap = subnet(scene, range(2, 255)), [dice.choice(COMMON_PORTS)], dice.wide(10, 60)
    probes = [(target, port) for target in targets for port in ports]
    for (target, port), at in zip(probes, scene.times(1 / gap, 9 * DAY), strict=False):
        prober.probe(target, port, "open" if dice.chance(0.02) else dice.pick("closed", "filtered"), at)
    return Truth(prober.host.address, str(scene.network))


@scenario("scan", kinds=("tcp", "udp", "low_port"))
def disguised_scan(scene: Scene, kind: str) -> Truth:
    """Probes are padded to look like use, or come from a port that makes them look like answers."""
    dice, scanner, target = scene.dice, scene.anyone(), scene.host()
    data = dice.noise(1, 90) if kind == "low_port" else dice.noise(97, 1200)
    sport = dice.pick(53, 123, dice.randrange(1, 1024)) if kind == "low_port" else scanner.port
    flags, refuses = dice.pick(SYN, SYN, FIN), dice.chance(0.6) or sport in (53, 123)
    ports = port_list(dice, dice.count(250, 2000))
    for port, at in paced(scene, ports, dice.wide(0.5, 100 if kind == "udp" else 2000)):
        if kind == "tcp":
            talk = scene.tcp(scanner, target, port, at, sport).raw().segment(CLIENT, flags, data)
            if refuses:
                talk.segment(SERVER, RST | ACK)
            continue
        packet = scene.udp(scanner, target, sport, port, data, at)
        if refuses:
            scene.error(target, scanner, "port", packet, at)
    return Truth(scanner.address, target.address)


@scenario("scan", kinds=("arp", "icmp", "tcp"), v6_share=0)
def full_subnet_sweep(scene: Scene, kind: str) -> Truth:
    """Few of its tries fail, but it leaves out no address."""
    dice, scanner = scene.dice, scene.host() if kind == "arp" else scene.remote()
    targets, populated = subnet(scene, range(2, 255)), dice.uniform(0.7, 0.99)
    prober, port = Prober(scene, scanner, dice.pick("syn", "connect")), dice.choice(COMMON_PORTS)
    if dice.chance(0.4):
        dice.shuffle(targets)
    for target, at in paced(scene, targets, dice.wide(0.3, 2000)):
        alive = dice.chance(populated)
        if kind == "arp":
            scene.arp(scanner, target, at, answered=alive)
        elif kind == "icmp":
            scene.ping(scanner, target, at, answered=alive)
        else:
            prober.probe(target, port, "open" if alive else "filtered", at)
    return Truth(scanner.address, str(scene.network))


@scenario("scan", kinds=("icmp", "tcp", "udp"), v6_share=0)
def small_subnet_sweep(scene: Scene, kind: str) -> Truth:
    """Half of a /24 or less, through a router."""
    dice, scanner, populated = scene.dice, scene.remote(), scene.dice.uniform(0, 0.2)
    prober, port = Prober(scene, scanner, "udp" if kind == "udp" else "syn"), dice.pick(53, 161, 502, dice.high_port())
    for target, at in paced(scene, subnet(scene, range(2, dice.randint(90, 127))), dice.wide(0.3, 500)):
        if kind == "icmp":
            scene.ping(scanner, target, at, answered=dice.chance(populated))
        else:
            prober.probe(target, port, "closed" if dice.chance(populated) else "filtered", at)
    return Truth(scanner.address, str(scene.network))


@scenario("scan", kinds=("syn", "connect"))
def live_host_scan(scene: Scene, kind: str) -> Truth:
    """A few ports of each host on a list, most of them closed."""
    dice, prober = scene.dice, Prober(scene, scene.anyone(), kind)
    targets, ports = scene.hosts(dice.randint(30, 60)), dice.sample(COMMON_PORTS, dice.randint(4, 8))
    listening = dice.uniform(0.02, 0.3)
    for (target, port), at in paced(scene, [(host, port) for host in targets for port in ports], dice.wide(1, 2000)):
        prober.probe(target, port, "open" if dice.chance(listening) else "closed", at)
    return Truth(prober.host.address, str(scene.network))


@scenario("scan", kinds=("syn", "connect"), v6_share=0)
def worm(scene: Scene, kind: str) -> Truth:
    """A few hundred tries of one well-known port across the Internet. Peer-to-peer programs keep to high ports."""
    dice, prober = scene.dice, Prober(scene, scene.host(), kind)
    port, present = dice.pick(21, 22, 135, 139, 445), dice.uniform(0, 0.06)
    for target, at in paced(scene, [scene.remote() for _ in range(dice.count(200, 600))], dice.wide(0.3, 100)):
        prober.probe(target, port, "open" if dice.chance(present) else "filtered", at)
    return Truth(prober.host.address, "*")


@scenario("scan")
def scan_of_a_proxy(scene: Scene) -> Truth:
    """A firewall in front of the target accepts on every port."""
    dice, target = scene.dice, scene.host()
    prober = Prober(scene, scene.anyone(), dice.pick("syn", "connect"))
    for port, at in paced(scene, port_list(dice, dice.count(300, 1500)), dice.wide(1, 2000)):
        prober.probe(target, port, "open", at)
    return Truth(prober.host.address, target.address)
