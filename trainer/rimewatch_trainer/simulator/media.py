"""Ordinary traffic that is very fast, one-way, or spread over many peers."""

from rimewatch_trainer.simulator import payloads
from rimewatch_trainer.simulator.scenario import scenario
from rimewatch_trainer.simulator.scene import Scene
from rimewatch_trainer.simulator.tcp import CLIENT, MSS, SERVER, Tcp
from rimewatch_trainer.simulator.wire import ACK, PSH


@scenario("benign")
def rtp_video(scene: Scene) -> None:
    dice, recorder = scene.dice, scene.anyone(0.2)
    cameras, total = scene.hosts(dice.pick(1, 1, dice.count(2, 12))), dice.wide(200, 3000)
    seconds, frame_rate, size = scene.span(total, 120, shortest=5), dice.pick(15, 25, 30), dice.randint(1000, 1440)
    for camera in cameras:
        port, number, even = dice.high_port() & ~1, 0, dice.chance(0.3)
        for at in scene.times(frame_rate, seconds, dice.random() / frame_rate, 0.01):
            count = max(1, round(total / len(cameras) / frame_rate * dice.uniform(0.5, 1.5)))
            for part in range(count):
                data = payloads.rtp(dice, number + part, size if even or part < count - 1 else dice.randint(20, size))
                scene.udp(camera, recorder, camera.port, port, data, at + part * 1.2e-4)
            number += count


@scenario("benign", v6_share=0)
def fragmented_video(scene: Scene) -> None:
    dice, (camera, viewer) = scene.dice, scene.hosts(2)
    rate, size, port = dice.wide(10, 100), dice.count(3000, 45000), dice.high_port()
    for number, at in enumerate(scene.times(rate, scene.span(rate * size / 1480, 120, shortest=5), jitter=0.01)):
        picture = payloads.rtp(dice, number, int(size * dice.uniform(0.7, 1.3)))
        scene.fragments(camera, viewer, camera.port, port, picture, at)


@scenario("benign")
def calls(scene: Scene) -> None:
    dice, exchange = scene.dice, scene.anyone(0.6)
    phones, size = scene.hosts(dice.count(1, 12)), dice.pick(20, 80, 160)
    seconds = scene.span(100 * len(phones), 120)
    for phone in phones:
        start, sport, port = dice.uniform(0, 2), phone.next_port(), dice.high_port()
        for number in range(dice.count(4, 30)):  # ICE tries each candidate, and most lead nowhere
            candidate, (request, reply) = dice.pick(exchange, scene.remote()), payloads.stun(dice)
            answer, guess = reply if dice.chance(0.2) else None, dice.high_port()
            for retry in range(1 if answer else 4):
                at = start + number * 0.02 + 0.1 * (2**retry - 1)
                scene.udp_exchange(phone, candidate, guess, request, answer, at, sport)
        for number, at in enumerate(scene.times(50, seconds, start + 1, 0.01)):
            voices = payloads.rtp(dice, number, size), payloads.rtp(dice, number, size)
            scene.udp_exchange(phone, exchange, port, *voices, at, sport)


@scenario("benign")
def bulk_tcp(scene: Scene) -> None:
    dice, client, server, rate = scene.dice, scene.host(), scene.anyone(0.5), scene.dice.wide(500, 30000)
    port, sender, every = dice.service_port(443, 5201), dice.pick(CLIENT, SERVER), dice.pick(2, 2, 4, 10)
    talks = [payloads.web_open(scene.tcp(client, server, port, 0), True) for _ in range(dice.pick(1, 1, 4, 8))]
    start, records = max(talk.now for talk in talks), [payloads.tls_record(dice, MSS - 5) for _ in range(500)]
    for number, at in enumerate(scene.times(rate / (every + 1), scene.span(rate, 60), start)):
        talk = talks[number % len(talks)].until(at)
        for part in range(1, every + 1):
            talk.speaker = sender  # the window is open, so nobody waits a round trip
            talk.segment(sender, PSH | ACK if part == every else ACK, dice.choice(records))
        talk.speaker = 1 - sender
        talk.settle()
    scene.first = dice.pick(0, start + 0.01)


@scenario("benign")
def bulk_quic(scene: Scene) -> None:
    dice, client, server, rate = scene.dice, scene.host(), scene.remote(), scene.dice.wide(500, 30000)
    ends, size, every = [(client, client.port), (server, 443)], dice.randint(1200, 1400), dice.pick(2, 10, 20)
    start = scene.udp_exchange(
        client, server, 443, payloads.quic(dice, 1200), payloads.quic(dice, 1200), 0, client.port
    )
    (receiver, dport), (sender, sport) = ends if dice.chance(0.7) else reversed(ends)
    for number, at in enumerate(scene.times(rate, scene.span(rate, 60), start)):
        scene.udp(sender, receiver, sport, dport, payloads.quic(dice, size), at)
        if number % every == 0:
            scene.udp(receiver, sender, dport, sport, payloads.quic(dice, dice.randint(30, 45)), at + 1e-4)
    scene.first = dice.pick(0, start + 0.01)


def torrent_peer(talk: Tcp, info_hash: bytes) -> None:
    dice, hello = talk.dice, b"\x13BitTorrent protocol" + bytes(8) + info_hash
    talk.open().exchange(hello + dice.noise(20), hello + dice.noise(20))
    for _ in range(dice.pick(0, 0, 0, 1, 2)):
        piece = b"\0\0\x20\x09\x07" + bytes(8) + dice.noise(8192)
        talk.wait(dice.wide(0.05, 5)).exchange(b"\0\0\0\x0d\x06" + bytes(10) + b"\x20\0", piece)
    talk.wait(dice.wide(0.1, 60)).end()


@scenario("benign", kinds=("dht", "swarm"))
def torrent(scene: Scene, kind: str) -> None:
    dice, client, info_hash = scene.dice, scene.host(), scene.dice.noise(20)
    dead, usual, own_port = dice.uniform(0.3, 0.7), dice.uniform(0.1, 0.5), dice.pick(6881, 51413, dice.high_port())
    count, rate, over_tcp = dice.count(100, 1500), dice.wide(1, 150), 0.7 if kind == "swarm" else dice.pick(0, 0.1)
    for at in scene.times(rate, count / rate):
        peer, alive = scene.remote(), not dice.chance(dead)
        port = dice.pick(6881, 6881, 51413) if dice.chance(usual) else dice.randrange(10000, 65000)
        if dice.chance(over_tcp):
            talk = scene.tcp(client, peer, port, at)
            if alive:
                torrent_peer(talk, info_hash)
            else:
                talk.refused() if dice.chance(0.25) else talk.unanswered(3)
        elif alive and dice.chance(0.15):
            scene.udp_exchange(peer, client, own_port, *payloads.dht(dice), at, port)
        else:
            query, reply = payloads.dht(dice)
            scene.udp_exchange(client, peer, port, query, reply if alive else None, at, own_port)


@scenario("benign")
def latency_pings(scene: Scene) -> None:
    """A game or VPN client looks for the nearest of its servers, nearly all of which answer."""
    dice, client = scene.dice, scene.host()
    servers, rate, by_icmp = [scene.remote() for _ in range(dice.count(15, 300))], dice.wide(5, 200), dice.chance(0.35)
    base, ports, sport, size = dice.high_port(), dice.pick(1, 8, 40), dice.pick(None, client.port), dice.count(12, 200)
    for index, server in enumerate(servers):
        up, port = dice.chance(0.93), base + dice.randrange(ports)
        for repeat in range(1 + base % 3):
            at = index / rate + repeat
            if by_icmp:
                scene.ping(client, server, at, answered=up, ident=base, number=index + repeat)
            else:
                scene.udp_exchange(client, server, port, dice.noise(size), dice.noise(size) if up else None, at, sport)


@scenario("benign", kinds=("classic", "mtr"))
def traceroute(scene: Scene, kind: str) -> None:
    dice, client, at = scene.dice, scene.host(), 0.0
    for _ in range(dice.randint(1, 3)):
        path = [scene.router, *(scene.remote() for _ in range(dice.randint(5, 18)))]
        target, silent = path[-1], {hop for hop in path[1:] if dice.chance(0.2)}
        hops = list(enumerate(path + [target] * (30 - len(path)) * (target in silent), 1))
        probes = [hop for hop in hops for _ in range(3)] if kind == "classic" else hops * dice.count(10, 100)
        gap = dice.wide(0.001, 0.3) if kind == "classic" else 1 / len(hops)
        for number, (ttl, hop) in enumerate(probes):
            at += gap
            if kind == "classic":
                packet = scene.udp(client, target, client.next_port(), 33434 + number, bytes(32), at, ttl)
            else:
                arrives = hop is target and hop not in silent
                packet = scene.ping(client, target, at, answered=arrives, number=number, data=bytes(36), ttl=ttl)
            if hop not in silent and (hop is not target or kind == "classic"):
                scene.error(hop, client, "port" if hop is target else "ttl", packet, at)
        at += dice.wide(5, 200)
