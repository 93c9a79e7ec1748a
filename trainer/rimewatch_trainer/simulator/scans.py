"""Port scans, sweeps of a subnet, and an infected device that probes the Internet."""

from collections.abc import Iterator, Sequence

from rimewatch_trainer.simulator import payloads
from rimewatch_trainer.simulator.dice import Dice, T
from rimewatch_trainer.simulator.scenario import Truth, addresses, bystanders, scenario, visitor
from rimewatch_trainer.simulator.scene import INTERNET, Scene
from rimewatch_trainer.simulator.tcp import CLIENT, MSS_OPTION, SERVER
from rimewatch_trainer.simulator.wire import ACK, FIN, PSH, RST, SYN, URG, Host

COMMON_PORTS = (
    *(21, 22, 23, 25, 53, 80, 81, 88, 102, 110, 111, 135, 139, 143, 161, 389, 443, 445, 502, 554, 587, 631, 993),
    *(995, 1433, 1723, 1883, 2323, 3306, 3389, 4840, 5060, 5432, 5555, 5900, 7547, 8000, 8080, 8443, 9100, 44818),
)
STEALTH_FLAGS = {"ack": (ACK,), "stealth": (FIN, 0, FIN | PSH | URG)}


class Prober:
    """A scanning tool, with its habits."""

    def __init__(self, scene: Scene, host: Host, kind: str) -> None:
        dice = scene.dice
        self.scene, self.dice, self.host, self.kind = scene, dice, host, kind
        self.sport = dice.randrange(32768, 65000) if kind != "connect" and dice.chance(0.6) else None
        self.tries = dice.pick(1, 1, 2, 3)
        self.options = dice.pick(b"", MSS_OPTION)
        self.flags = dice.choice(STEALTH_FLAGS.get(kind, (SYN,)))
        self.data = dice.pick(b"", b"", dice.noise(4, 60))

    def probe(self, target: Host, port: int, state: str, at: float) -> None:
        """Probe a port that is "open", "closed" or "filtered"."""
        if self.kind == "udp":
            self.udp(target, port, state, at)
            return
        talk = self.scene.tcp(self.host, target, port, at, self.sport)
        if self.kind != "connect":
            talk.raw(self.options)
        if self.flags != SYN:
            talk.segment(CLIENT, self.flags)
            if state == "closed" or (state == "open" and self.flags == ACK):
                talk.segment(SERVER, RST if self.flags == ACK else RST | ACK)
        elif state == "filtered":
            talk.unanswered(self.tries)
        elif state == "closed":
            talk.refused()
        elif self.kind == "connect":
            talk.open().end()
        else:
            talk.segment(CLIENT, SYN).segment(SERVER, SYN | ACK).segment(CLIENT, RST)

    def udp(self, target: Host, port: int, state: str, at: float) -> None:
        sport = self.sport or self.host.next_port()
        known = {53: payloads.dns, 123: payloads.ntp}.get(port)
        request, reply = known(self.dice) if known else (self.data * (port >= 20000), None)
        packet = self.scene.udp(self.host, target, sport, port, request, at)
        if state == "closed":
            self.scene.error(target, self.host, "port", packet, at)
        elif state == "open" and reply:
            self.scene.udp(target, self.host, port, sport, reply, self.scene.after(at, target))
        elif self.tries > 1:
            self.scene.udp(self.host, target, sport, port, request, at + 1.1)


def port_list(dice: Dice, count: int) -> list[int]:
    order = dice.pick("common", "sequential", "random")
    if order == "sequential":
        first = dice.pick(1, 1, dice.randrange(1, 50000))
        return list(range(first, first + count))
    if order == "random":
        return dice.sample(range(1, 65536), count)
    ports = list(dict.fromkeys([*COMMON_PORTS, *dice.sample(range(1, 10000), count)]))[:count]
    return dice.sample(ports, count)


def paced(scene: Scene, probes: Sequence[T], rate: float) -> Iterator[tuple[T, float]]:
    """Pair each probe with its time. Some tools send in bursts. A scan ends after two hours."""
    burst = scene.dice.pick(1, 1, 1, 10) if rate > 2 else 1
    times = (at + step * 5e-5 for at in scene.times(rate / burst, 7200) for step in range(burst))
    return zip(probes, times, strict=False)


@scenario("scan", kinds=("syn", "connect", "ack", "stealth", "udp"))
def port_scan(scene: Scene, kind: str) -> Truth:
    dice, prober = scene.dice, Prober(scene, scene.anyone(), kind)
    targets = scene.hosts(dice.pick(1, 1, 1, dice.randint(2, 8)))
    ports = port_list(dice, max(25, dice.count(25, 5000) // len(targets)))
    filtered = dice.pick(0, 0, 1, dice.random())
    open_ports = set(dice.sample(COMMON_PORTS, dice.count(1, 12)))
    probes = [(target, port) for target in targets for port in ports]
    if dice.chance(0.5):
        probes = [(target, port) for port in ports for target in targets]
    for (target, port), at in paced(scene, probes, dice.wide(0.1, 5000)):
        state = "open" if port in open_ports else "filtered" if dice.chance(filtered) else "closed"
        prober.probe(target, port, state, at)
    others = bystanders(scene, visitor(scene, targets[0], dice.pick(80, 443, 502, 1883)))
    return Truth(prober.host.address, addresses(targets), others)


@scenario("scan", v6_share=0)
def protocol_scan(scene: Scene) -> Truth:
    dice, scanner, target = scene.dice, scene.anyone(), scene.host()
    answered = dice.pick(0, 0.1, 1)
    for protocol, at in paced(scene, dice.sample(range(256), dice.count(60, 256)), dice.wide(0.1, 2000)):
        if protocol == 1:
            scene.ping(scanner, target, at, data=b"")
        elif protocol == 6:
            scene.tcp(scanner, target, 80, at).raw().segment(CLIENT, ACK)
        elif protocol == 17:
            scene.udp(scanner, target, scanner.next_port(), 40125, b"", at)
        else:
            packet = scene.ip(scanner, target, protocol, b"", at)
            if dice.chance(answered):
                scene.error(target, scanner, "protocol", packet, at)
    return Truth(scanner.address, target.address, bystanders(scene, visitor(scene, target, 80)))


def sweep_subnet(scene: Scene, kind: str) -> Truth:
    dice = scene.dice
    local = kind == "neighbour" or dice.chance(0.4)
    scanner = scene.host() if local else scene.remote()
    prober = Prober(scene, scanner, dice.pick("syn", "connect", "syn", "ack") if kind == "tcp" else "udp")
    numbers = [number for number in range(2, dice.pick(63, 127, 255, 255, 255, 511, 1023)) if number not in scene.taken]
    if dice.chance(0.5):
        dice.shuffle(numbers)
    known = set(scene.taken)
    targets = [scene.host(number) for number in numbers]
    scene.taken = known  # bystanders live at addresses that the sweep also tries
    populated, listening = dice.wide(0.02, 0.8), dice.random()
    live = {target for target in targets if dice.chance(populated)} | {targets[0]}
    ports = dice.sample(COMMON_PORTS if kind == "tcp" else (53, 123, 161, 1900, 47808), dice.pick(1, 1, 2, 3))
    data, fixed_ident = dice.pick(b"", bytes(32), dice.noise(56)), dice.pick(0, dice.getrandbits(16))
    for number, (target, at) in enumerate(paced(scene, targets, dice.wide(0.15, 3000))):
        alive = target in live
        if local:  # on its own subnet a scanner must find a neighbour first, and absent ones get no further
            for retry in range(1 if alive else prober.tries):
                scene.arp(scanner, target, at + retry, answered=alive)
            at += 2 * target.rtt
            if not alive or kind == "neighbour":
                continue
        if kind == "icmp":
            ident = fixed_ident or dice.getrandbits(16)
            scene.ping(scanner, target, at, answered=alive, ident=ident, number=number, data=data)
            continue
        for port in ports:
            prober.probe(target, port, "filtered" if not alive else "open" if dice.chance(listening) else "closed", at)
    return Truth(scanner.address, str(scene.network), bystanders(scene, visitor(scene, targets[0], 80)))


@scenario("scan", kinds=("arp", "icmp", "tcp", "udp"), v6_share=0)
def sweep(scene: Scene, kind: str) -> Truth:
    return sweep_subnet(scene, "neighbour" if kind == "arp" else kind)


@scenario("scan", v6_share=1)
def sweep_ipv6(scene: Scene) -> Truth:
    return sweep_subnet(scene, scene.dice.pick("neighbour", "icmp", "icmp", "tcp"))


@scenario("scan", kinds=("slow", "fast"), v6_share=0)
def infected_device(scene: Scene, pace: str) -> Truth:
    dice, device = scene.dice, scene.host()
    prober = Prober(scene, device, dice.pick("syn", "syn", "syn", "connect", "connect", "udp"))
    ports = dice.sample((23, 23, 2323, 22, 80, 81, 445, 5555, 7547, 8080, 37215, 52869), dice.count(1, 8))
    rate = dice.wide(0.3, 10) if pace == "slow" else dice.wide(10, 500)
    seconds, present = scene.span(3 * rate, dice.wide(300, 3600)), dice.wide(0.005, 0.15)
    for at in scene.times(rate, seconds):
        state = dice.pick("closed", "closed", "open") if dice.chance(present) else "filtered"
        prober.probe(scene.remote(), dice.choice(ports), state, at)
    clock = scene.remote()
    clock.ip = b"\xc6\x33\x64\x7b"  # outside INTERNET, so the label leaves this traffic out
    for at in scene.times(1 / dice.wide(10, 120), seconds + 30, -30):
        scene.udp_exchange(device, clock, 123, *payloads.ntp(dice), at + 0.1)
        scene.udp_exchange(device, scene.router, 53, *payloads.dns(dice, "time.example"), at)
    return Truth(device.address, " ".join(INTERNET), [scene.router, clock])
