"""Floods of packets, connections and requests."""

from collections.abc import Iterator

from rimewatch_trainer.simulator import payloads
from rimewatch_trainer.simulator.dice import Dice
from rimewatch_trainer.simulator.scenario import Truth, bystanders, scenario, visitor
from rimewatch_trainer.simulator.scene import Scene
from rimewatch_trainer.simulator.tcp import CLIENT, MSS_OPTION, SERVER
from rimewatch_trainer.simulator.wire import ACK, FIN, GRE, PSH, RST, SYN, UDP, Host, ip_header, udp_datagram

TCP_FLAGS = {"syn": SYN, "ack": ACK, "push": PSH | ACK, "rst": RST, "fin": FIN}


class Flood:
    """Who floods whom, and how fast."""

    def __init__(self, scene: Scene, *origins: str) -> None:
        dice = scene.dice
        self.scene, self.dice = scene, dice
        self.origin = dice.choice(origins or ("one", "one", "spoofed", "botnet"))
        self.victim = scene.anyone(0.3 if self.origin == "one" else 0)
        self.sources = scene.crowd(dice.count(8, 600), 0.8) if self.origin == "botnet" else [scene.anyone()]
        self.sport: int | None = None

    def shots(self, slowest: float, fastest: float = 100_000, cost: float = 1.0) -> Iterator[tuple[Host, float]]:
        """Yield (source, time) for each shot, which makes about `cost` packets."""
        rate = self.dice.wide(slowest, fastest)
        spoof = self.scene.forged if self.origin == "spoofed" and self.dice.chance(0.4) else self.scene.remote
        for at in self.scene.times(rate, self.scene.span(rate * cost, 120, shortest=1.5)):
            yield spoof() if self.origin == "spoofed" else self.dice.choice(self.sources), at

    def packets(self, cost: float = 1.0, portless: bool = False) -> Iterator[tuple[Host, float]]:
        """Yield shots of a raw flood. One that keeps its five-tuples must be faster to do any harm."""
        if self.dice.chance(0.3):
            self.sport = self.dice.randrange(32768, 65000)
        few_flows = (portless or self.sport) and self.origin != "spoofed"
        return self.shots(1000 if few_flows else 100, cost=cost)

    def truth(self, port: int = 80) -> Truth:
        attackers = self.sources[0].address if self.origin == "one" else "*"
        return Truth(attackers, self.victim.address, bystanders(self.scene, visitor(self.scene, self.victim, port)))


@scenario("flood", kinds=TCP_FLAGS)
def tcp_flood(scene: Scene, kind: str) -> Truth:
    dice, flood, flags = scene.dice, Flood(scene), TCP_FLAGS[kind]
    port, random_ports = dice.service_port(80, 443, 502, 1883), dice.chance(0.12) and flood.origin != "one"
    answered, listening = 0 if kind == "rst" else dice.pick(0, 1, dice.random()), dice.chance(0.7)
    size = dice.count(16, 1400) if kind == "push" or dice.chance(0.15) else 0
    constant, options = dice.pick(None, b"X" * size), dice.pick(b"", MSS_OPTION)
    flags |= ACK if kind in ("rst", "fin") and dice.chance(0.4) else 0
    resets = flood.origin != "spoofed" and dice.chance(0.5)  # the source's own kernel knows of no such connection
    if size:
        port = 80 if constant else dice.high_port()  # Wireshark would call noise on a known port malformed
    for source, at in flood.packets(1 + answered):
        talk = scene.tcp(source, flood.victim, dice.randrange(1, 65536) if random_ports else port, at, flood.sport)
        talk.raw(options).segment(CLIENT, flags, constant or dice.noise(size))
        if not dice.chance(answered):
            continue
        if kind == "syn" and listening and not random_ports:
            talk.segment(SERVER, SYN | ACK)
            if resets:
                talk.segment(CLIENT, RST)
        else:
            talk.segment(SERVER, RST if flags & ACK else RST | ACK)
    return flood.truth(port)


@scenario("flood", kinds=("fixed_port", "random_ports"))
def udp_flood(scene: Scene, kind: str) -> Truth:
    dice, flood = scene.dice, Flood(scene)
    port, size = dice.pick(80, 8080, dice.high_port()), dice.pick(0, 512, dice.count(8, 1400), dice.count(8, 1400))
    constant, refused = dice.pick(None, dice.noise(1) * size), dice.pick(0, 0, 0.01, 1)
    if kind == "random_ports":
        size = size or 256  # empty datagrams to random ports are a scan
    for source, at in flood.packets(1 + refused):
        dport = port if kind == "fixed_port" else dice.randrange(1024, 65536)
        sport = flood.sport or source.next_port()
        packet = scene.udp(source, flood.victim, sport, dport, constant or dice.noise(size), at)
        if dice.chance(refused):
            scene.error(flood.victim, source, "port", packet, at)
    return flood.truth()


@scenario("flood")
def echo_flood(scene: Scene) -> Truth:
    dice, flood = scene.dice, Flood(scene)
    answered, data = dice.pick(0, 1, dice.random()), dice.pick(b"", dice.noise(56), dice.noise(8, 1400))
    ident = dice.getrandbits(16)
    for number, (source, at) in enumerate(flood.packets(1 + answered, portless=True)):
        scene.ping(source, flood.victim, at, answered=dice.chance(answered), ident=ident, number=number, data=data)
    return flood.truth()


def stray_packet(dice: Dice, src: Host, dst: Host, size: int) -> bytes:
    datagram = udp_datagram(src, dst, src.next_port(), dice.high_port(), dice.noise(size))
    return ip_header(src, dst, UDP, len(datagram)) + datagram


@scenario("flood")
def icmp_error_flood(scene: Scene) -> Truth:
    dice, flood = scene.dice, Flood(scene)
    reason = dice.pick("port", "port", "host", "ttl")
    quoted = dice.pick(flood.victim, scene.remote(), scene.remote())  # packet tools seldom bother to quote the victim
    for source, at in flood.packets(portless=True):
        scene.error(source, flood.victim, reason, stray_packet(dice, quoted, source, 8), at - source.rtt)
    return flood.truth()


@scenario("flood", v6_share=0)
def fragment_flood(scene: Scene) -> Truth:
    dice, flood = scene.dice, Flood(scene)
    with_first, data, port = dice.chance(0.5), dice.noise(1600, 6000), dice.high_port()
    for source, at in flood.packets(len(data) // 1480 + with_first, portless=not with_first):
        scene.fragments(source, flood.victim, flood.sport or source.next_port(), port, data, at, with_first)
    return flood.truth()


@scenario("flood", v6_share=0)
def gre_flood(scene: Scene) -> Truth:
    dice, flood = scene.dice, Flood(scene)
    size = dice.count(16, 1200)
    for source, at in flood.packets(portless=True):
        inside = stray_packet(dice, scene.remote(), scene.remote(), size)
        scene.ip(source, flood.victim, GRE, b"\0\0\x08\0" + inside, at)
    return flood.truth()


REFLECTORS = {
    53: lambda dice: payloads.dns(dice, "big.example", dice.randint(40, 85))[1],
    123: lambda dice: b"\xd7\0\x03\x2a\0\x06\0\x48" + dice.noise(432),
    1900: payloads.ssdp_reply,
    11211: lambda dice: dice.noise(2) + b"\0\0\0\x01\0\0VALUE a 0 1380\r\n" + b"z" * 1380,
}


@scenario("flood", kinds=("udp", "syn_ack"), v6_share=0)
def reflected(scene: Scene, kind: str) -> Truth:
    dice, flood = scene.dice, Flood(scene, "botnet", "spoofed")
    service = dice.choice(list(REFLECTORS) if kind == "udp" else (80, 443))
    fixed_port, answered = dice.pick(None, None, dice.high_port()), dice.pick(0, 0.02, 1)
    for source, at in flood.shots(1000 if fixed_port and flood.origin == "botnet" else 100, cost=1 + answered):
        port = fixed_port or dice.randrange(1024, 65536)
        if kind == "udp":
            packet = scene.udp(source, flood.victim, service, port, REFLECTORS[service](dice), at)
            if dice.chance(answered):
                scene.error(flood.victim, source, "port", packet, at)
        else:
            talk = scene.tcp(flood.victim, source, service, at, port).segment(SERVER, SYN | ACK)
            if dice.chance(answered):
                talk.segment(CLIENT, RST)
    return flood.truth()


@scenario("flood", kinds=("syn_ack", "rst_ack", "echo"))
def answers_to_nothing(scene: Scene, kind: str) -> Truth:
    dice, flood = scene.dice, Flood(scene, "one")
    port, data = dice.service_port(80, 443, 502), dice.noise(8, 1000)
    for number, (source, at) in enumerate(flood.packets(portless=kind == "echo")):
        if kind == "echo":
            scene.icmp(source, flood.victim, 129 if scene.v6 else 0, 0, (number & 0xFFFF).to_bytes(4) + data, at)
        else:
            talk = scene.tcp(source, flood.victim, port, at, flood.sport).raw()
            talk.segment(CLIENT, ACK | (SYN if kind == "syn_ack" else RST))
    return flood.truth(port)


@scenario("flood", kinds=("http", "tls", "mqtt"))
def connection_flood(scene: Scene, kind: str) -> Truth:
    dice, flood = scene.dice, Flood(scene, "one", "one", "botnet")
    port = {"http": dice.service_port(80, 8080), "tls": dice.pick(443, 8443), "mqtt": 1883}[kind]
    size, busts_cache, completes = dice.count(100, 5000), dice.chance(0.5), dice.chance(0.6)
    dropped = dice.pick(0, 0, dice.uniform(0, 0.6))
    for source, at in flood.shots(50 if flood.origin == "one" else 200, 5000, cost=9):
        talk = scene.tcp(source, flood.victim, port, at)
        if at > 0.5 and dice.chance(dropped):
            talk.unanswered(2)
        elif kind == "mqtt":
            payloads.mqtt_open(talk)
            if completes:
                talk.end()
        elif kind == "tls" and not completes:
            payloads.web_open(talk, True).end()
        else:
            path = f"/?{dice.word()}={dice.word()}" if busts_cache else "/"
            payloads.web_fetch(payloads.web_open(talk, kind == "tls"), kind == "tls", size, path).end()
    return flood.truth(port)


@scenario("flood", kinds=("http", "mqtt"))
def request_flood(scene: Scene, kind: str) -> Truth:
    """Requests as fast as they will go, over connections that stay open."""
    dice, flood = scene.dice, Flood(scene, "one", "one", "botnet")
    port, size = dice.service_port(80, 8080) if kind == "http" else 1883, dice.count(60, 2500)
    count = dice.count(10, 200) if kind == "http" else dice.count(1, 50)
    for host in (
        *flood.sources,
        flood.victim,
    ):  # each connection waits for its answer, so long trips would cap the rate
        host.rtt = min(host.rtt, count / 2000)
    talks = [scene.tcp(dice.choice(flood.sources), flood.victim, port, number * 0.002) for number in range(count)]
    for talk in talks:
        talk.open() if kind == "http" else payloads.mqtt_open(talk)
    for _, at in flood.shots(500 if kind == "http" else 3000, 20000, cost=3):
        talk = dice.choice(talks).until(at)
        if kind == "http":
            payloads.web_fetch(talk, False, size, f"/?{dice.getrandbits(24)}")
        else:
            talk.ask(payloads.mqtt_publish("plant/level", dice.noise(size)))
            if dice.chance(0.4):
                talk.speaker = SERVER  # the flooder does not wait for this
                talk.settle().speaker = CLIENT
    return flood.truth(port)


@scenario("flood")
def dns_query_flood(scene: Scene) -> Truth:
    dice, flood = scene.dice, Flood(scene)
    zone, answered = f"{dice.word()}.example", dice.pick(0, 1, dice.random())
    for source, at in flood.shots(300 if answered < 0.8 else 8000, 50000, cost=1 + answered):
        query, response = payloads.dns(dice, f"{dice.word(12, 12)}.{zone}", answers=0)
        scene.udp_exchange(source, flood.victim, 53, query, response if dice.chance(answered) else None, at)
    return flood.truth(53)
