"""Ordinary use of the web, name and time servers, discovery and file transfer."""

from struct import pack

from rimewatch_trainer.simulator import payloads
from rimewatch_trainer.simulator.dice import Dice
from rimewatch_trainer.simulator.logins import Ftp, lines
from rimewatch_trainer.simulator.scenario import scenario
from rimewatch_trainer.simulator.scene import Scene
from rimewatch_trainer.simulator.tcp import SERVER
from rimewatch_trainer.simulator.wire import Host, group


def visit_site(scene: Scene, client: Host, site: Host, at: float, blocked: float) -> None:
    dice = scene.dice
    at = scene.udp_exchange(client, scene.router, 53, *payloads.dns(dice, answers=dice.randint(1, 4)), at)
    if dice.chance(blocked):
        talk = scene.tcp(client, site, 443, at)
        talk.refused() if site.ip[-1] % 2 else talk.unanswered(3)
    elif dice.chance(0.25):
        sport = client.next_port()
        for size in [1200] + [dice.count(30, 300) for _ in range(dice.count(2, 12))]:
            at = scene.udp_exchange(client, site, 443, payloads.quic(dice, size), payloads.quic(dice, 1250), at, sport)
    else:
        secure = dice.chance(0.85)
        for number in range(dice.pick(1, 1, 1, 2, 6)):
            talk = scene.tcp(client, site, 443 if secure else 80, at + number * 0.001)
            if dice.chance(0.2):  # opened in case it is needed
                talk.open().wait(dice.uniform(5, 30)).close()
                continue
            payloads.web_open(talk, secure)
            for _ in range(dice.count(1, 3)):
                payloads.web_fetch(talk, secure, dice.count(100, 15000), f"/{dice.word(4, 40)}")
            talk.wait(dice.wide(0.1, 120)).end()


@scenario("benign", kinds=("alone", "household"))
def browsing(scene: Scene, kind: str) -> None:
    dice, at = scene.dice, 0.0
    clients, blocked = scene.hosts(1 if kind == "alone" else dice.randint(2, 6)), dice.pick(0, 0.05, 0.3)
    while len(scene.frames) < scene.budget * 0.7:
        client, spread = dice.choice(clients), dice.wide(0.5, 10)
        for _ in range(dice.count(20, 150)):
            visit_site(scene, client, scene.remote(), at + dice.uniform(0, spread), blocked)
        at += dice.wide(5, 300)


@scenario("benign", kinds=("busy", "slow"))
def web_server(scene: Scene, kind: str) -> None:
    dice, server, secure = scene.dice, scene.host(), scene.dice.chance(0.5)
    clients, port = scene.crowd(dice.count(20, 800), 0.7), dice.service_port(443 if secure else 80)
    rate = dice.wide(3, 100) if kind == "busy" else dice.wide(0.5, 15)
    pages = [(f"/{dice.word(3, 30)}", dice.count(100, 15000)) for _ in range(30)]
    for at in scene.times(rate, scene.span(20 * rate, 1800), jitter=1):
        talk = payloads.web_open(scene.tcp(dice.choice(clients), server, port, at), secure)
        for path, size in dice.sample(pages, dice.count(1, 4)):
            payloads.web_fetch(talk, secure, size, path, dice.wide(2, 45) if kind == "slow" else dice.wide(1e-3, 0.1))
        talk.wait(dice.pick(0, 5, 60)).end()


@scenario("benign", kinds=("clients", "upstream"))
def resolver(scene: Scene, side: str) -> None:
    dice, server, rate = scene.dice, scene.host(), scene.dice.wide(5, 1000)
    peers = scene.hosts(dice.count(5, 300))
    if side == "upstream":
        peers = [scene.remote() for _ in range(dice.pick(2, dice.count(20, 800), dice.count(20, 800)))]
    names, lost = [f"{dice.word(3, 25)}.example" for _ in range(dice.count(50, 1000))], dice.wide(0.002, 0.08)
    for at in scene.times(rate, scene.span(2 * rate, 1800), jitter=1):
        query, response = payloads.dns(dice, dice.choice(names), dice.pick(0, 1, 1, 1, 1, 2, 2, 4, 8))
        ends = (dice.choice(peers), server) if side == "clients" else (server, dice.choice(peers))
        scene.udp_exchange(*ends, 53, query, None if dice.chance(lost) else response, at)


@scenario("benign")
def ntp_pool(scene: Scene) -> None:
    dice, local = scene.dice, scene.host()
    serves, period = dice.chance(0.4), dice.pick(16, 64, 128)
    peers = scene.crowd(dice.count(30, 800)) if serves else [scene.remote() for _ in range(dice.count(4, 40))]
    sport, seconds = dice.pick(123, None), scene.span(2 * len(peers) / period, 7200)
    for peer in peers:
        ends, up = (peer, local) if serves else (local, peer), serves or dice.chance(0.85)
        for at in scene.times(1 / period, seconds, dice.uniform(0, period if serves else 2), 0.01):
            request, reply = payloads.ntp(dice)
            scene.udp_exchange(*ends, 123, request, reply if up else None, at, sport)


def discovery_messages(dice: Dice) -> tuple[str, int, bytes, bytes]:
    """Return (group, port, question, answer) for one of the discovery protocols."""
    soap = f'<?xml version="1.0"?><Envelope><Id>{dice.noise(200, 400).hex()}</Id></Envelope>'.encode()
    netbios = dice.noise(2) + b"\x01\x10\0\x01" + bytes(6) + b"\x20" + b"EB" * 16 + b"\0\0\x20\0\x01"
    owner = netbios[:2] + b"\x85\0\0\0\0\x01" + bytes(4) + netbios[12:] + b"\0\0\x01\x2c\0\x06" + bytes(6)
    return dice.pick(
        ("239.255.255.250", 1900, payloads.SSDP_SEARCH, payloads.ssdp_reply(dice)),
        ("239.255.255.250", 3702, soap, soap),
        ("224.0.0.251", 5353, *payloads.dns(dice, f"_{dice.word()}._tcp.local", 2)),
        ("255.255.255.255", 137, netbios, owner),
    )


@scenario("benign", v6_share=0)
def discovery(scene: Scene) -> None:
    dice = scene.dice
    devices, rate, repeats = scene.hosts(dice.count(4, 120)), dice.wide(0.02, 2), dice.count(1, 8)
    askers, changing = dice.sample(devices, dice.randint(1, 4)), dice.chance(0.6)
    for at in scene.times(rate, scene.span(rate * len(devices) * repeats / 2, 3600)):
        asker, (address, port, question, answer) = dice.choice(askers), discovery_messages(dice)
        sport, few = asker.next_port(), port in (137, 5353)
        scene.udp(asker, group(address), sport, port, question, at)
        for device in devices:
            if device is not asker and dice.chance(0.1 if few else 0.7):
                delay = dice.uniform(0.002, 1)
                for repeat in range(1 if few else repeats):
                    source = device.next_port() if changing and not few else port
                    scene.udp(device, asker, source, sport, answer, at + delay + repeat * 0.002)


@scenario("benign")
def tftp(scene: Scene) -> None:
    dice, server, at = scene.dice, scene.host(), 0.0
    clients, blocks = scene.hosts(dice.count(1, 40)), dice.count(2, 2000)
    while len(scene.frames) < scene.budget / 2:
        client = dice.choice(clients)
        sport, port, last = client.next_port(), server.next_port(), dice.count(1, blocks)
        scene.udp(client, server, sport, 69, f"\0\x01{dice.word()}.bin\0octet\0".encode(), at)
        for block in range(1, last + 1):
            data = pack("!HH", 3, block) + dice.noise(512 if block < last else dice.randrange(512))
            at = scene.udp_exchange(server, client, sport, data, pack("!HH", 4, block), scene.after(at, server), port)
        at += dice.wide(0.01, 20)


@scenario("benign", kinds=("passive", "active"))
def ftp_files(scene: Scene, mode: str) -> None:
    dice, client, server = scene.dice, scene.host(), scene.anyone()
    login, control = Ftp(scene, server), scene.tcp(client, server, 21, 0).open()
    login.greet(control)
    login.attempt(control, "backup", dice.word(), True)
    uploads, pause, scattered = dice.chance(0.5), dice.wide(0.001, 2), dice.chance(0.6)
    for _ in range(dice.count(100, 500)):
        if mode == "passive":
            port = dice.randrange(30000, 60000) if scattered else server.next_port()
            lines(control, ("EPSV", f"229 Entering Extended Passive Mode (|||{port}|)"))
            data = scene.tcp(client, server, port, control.now).open()
        else:
            port = dice.randrange(30000, 60000) if scattered else client.next_port()
            lines(control, (f"EPRT |{1 + scene.v6}|{client.address}|{port}|", "200 EPRT command successful."))
            data = scene.tcp(server, client, port, control.now, 20).open()
        lines(control.until(data.now), (f"{'STOR' if uploads else 'RETR'} {dice.word()}.csv", "150 Opening."))
        sender = int(uploads != (mode == "passive"))
        data.until(control.now).send(sender, dice.noise(50, 12000)).close(sender)
        control.until(data.now).answer(b"226 Transfer complete.\r\n").wait(pause)
    lines(control, ("QUIT", "221 Goodbye."))
    control.close(SERVER)
