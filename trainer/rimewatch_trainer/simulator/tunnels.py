"""Data carried in DNS and ICMP, domains made up by malware, and the honest look-ups and pings that come closest."""

import string
from collections.abc import Iterator
from struct import pack

from rimewatch_trainer.simulator import names, payloads
from rimewatch_trainer.simulator.dice import Dice
from rimewatch_trainer.simulator.names import AAAA, CNAME, KEY, MX, NULL, SRV, TXT, A
from rimewatch_trainer.simulator.scenario import Truth, bystanders, scenario, visitor
from rimewatch_trainer.simulator.scene import Scene

HEX, BASE32 = "0123456789abcdef", string.ascii_lowercase + "234567"
ALPHABETS = (HEX, BASE32, string.ascii_letters + string.digits)
FILLER = bytes(range(256)) * 6


def scrambled(dice: Dice, size: int, alphabet: str = BASE32) -> str:
    text = "".join(dice.choices(alphabet, k=size))
    return ".".join(text[start : start + 60] for start in range(0, size, 60))


def domain(dice: Dice) -> str:
    return f"{dice.word(5, 14)}.{dice.pick('com', 'net', 'org', 'info', 'ru', 'tk', 'co.uk')}"


def moments(scene: Scene, count: int, seconds: float) -> Iterator[float]:
    return (at for _, at in zip(range(count), scene.times(count / seconds, 10 * seconds), strict=False))


def record(dice: Dice, kind: int, size: int, parent: str) -> bytes:
    """What a record of this type holds, with `size` characters of data where it has room for them."""
    if kind in (A, AAAA):
        return dice.noise(4 if kind == A else 16)
    if kind in (NULL, KEY):
        return dice.noise(size)
    if kind == TXT:
        return bytes([min(size, 255)]) + "".join(dice.choices(BASE32, k=min(size, 255))).encode()
    return bytes({CNAME: 0, MX: 2, SRV: 6}[kind]) + names.encoded(f"{scrambled(dice, min(size, 180))}.{parent}")


@scenario("tunnel", kinds=("polling", "both_ways", "upload", "direct", "relayed", "short_names"))
def dns_tunnel(scene: Scene, kind: str) -> Truth:
    dice, client = scene.dice, scene.host()
    server = scene.remote() if kind == "direct" else scene.router if kind == "relayed" else scene.anyone()
    parent, alphabet = f"{dice.pick('', 't.', 'cdn.sync.')}{domain(dice)}", dice.choice(ALPHABETS)
    asked = (
        dice.pick(A, A, AAAA, TXT) if kind in ("upload", "short_names") else dice.pick(TXT, NULL, KEY, MX, CNAME, SRV)
    )
    count = dice.count(2400, 4000) if kind == "short_names" else dice.count(36, dice.pick(50, 1000))
    seconds = dice.uniform(60, 280) if kind == "short_names" else min(count * dice.wide(0.05, 20), 550)
    shortest, longest = {"polling": (6, 16), "short_names": (24, 40), "upload": (50, 180)}.get(kind, (18, 180))
    longest = dice.randint(shortest, longest)
    sport, fails, upstream = dice.pick(None, client.next_port()), dice.chance(0.4), scene.remote()
    for at in moments(scene, count, seconds):
        data = scrambled(dice, dice.pick(shortest, longest), alphabet)
        name = f"{parent[:6].strip('.')}.{data}" if kind == "direct" else f"{data}.{parent}"
        answer: bytes | None = record(dice, asked, dice.count(12, 400), parent)
        if kind in ("upload", "short_names"):
            answer = None if fails else b"\x02ok" if asked == TXT else answer
        names.ask(scene, client, name, asked, answer, at, server, sport)
        if kind == "relayed":
            names.ask(scene, server, name, asked, answer, at + 1e-5, upstream)
    return Truth(client.address, server.address, bystanders(scene, visitor(scene, server, 53)))


@scenario("tunnel", kinds=("packets", "shell", "upload"))
def icmp_tunnel(scene: Scene, kind: str) -> Truth:
    dice, client, server = scene.dice, scene.host(), scene.anyone(0.8)
    count, ident, size = dice.count(14, dice.pick(24, 600)), dice.getrandbits(16), dice.count(48, 1000)
    request, reply = (128, 129) if scene.v6 else (8, 0)
    for number, at in enumerate(moments(scene, count, min(count * dice.wide(0.1, 15), 550))):
        head = pack("!HH", ident, number)
        if kind == "upload":
            data = dice.word(size, size).encode() if size < 256 else dice.noise(size)
            scene.ping(client, server, at, ident=ident, number=number, data=data)
            continue
        up = dice.noise(40, 1400) if kind == "packets" else dice.word(0, 64).encode()
        down = dice.noise(40, 1400) if kind == "packets" else dice.word(2, 30).encode()
        scene.icmp(client, server, request, 0, head + up, at)
        if kind == "shell" or number % 2:
            scene.icmp(server, client, reply, 0, head + down, scene.after(at, server))
    return Truth(client.address, server.address)


@scenario("c2", kinds=("burst", "slow"))
def made_up_domains(scene: Scene, kind: str) -> Truth:
    dice, client, server = scene.dice, scene.host(), scene.anyone()
    count = dice.count(100, dice.pick(150, 1000))
    for at in moments(scene, count, count * dice.wide(0.02, 1) if kind == "burst" else dice.uniform(600, 3400)):
        answer = dice.noise(4) if dice.chance(0.02) else None  # a sinkhole's
        names.ask(scene, client, domain(dice), A, answer, at, server)
    return Truth(client.address, server.address, bystanders(scene, visitor(scene, server, 53)))


@scenario("benign", kinds=("hashes", "verdicts", "blocklist", "probes", "records", "discovery", "inventory"))
def many_lookups(scene: Scene, kind: str) -> None:
    """Reputation services, measurements that pages make, mail servers and inventories."""
    dice, client, server, parent = scene.dice, scene.host(), scene.anyone(), domain(scene.dice)
    count = dice.randint(10, 14) if kind in ("probes", "records") else dice.count(200, 900)
    size, alphabet, sport = dice.pick(26, 32, 40), dice.choice(ALPHABETS), dice.pick(None, client.next_port())
    for number, at in enumerate(moments(scene, count, dice.wide(20, 600))):
        verdict = dice.pick(None, bytes([127, 0, 0, dice.randrange(2, 6)]))
        name, asked, answer = {
            "hashes": (f"{scrambled(dice, size, alphabet)}.file.reputation.{parent}", A, verdict),
            "verdicts": (f"{scrambled(dice, size, alphabet)}.{parent}", TXT, verdict and b"\x01%d" % verdict[3]),
            "blocklist": (f"{'.'.join(map(str, dice.noise(4)))}.bl.{parent}", TXT, record(dice, TXT, 40, parent)),
            "probes": (f"{scrambled(dice, 3 * size, alphabet)}.{parent}", A, dice.noise(4)),
            "records": (f"{dice.word()}.{parent}", TXT, record(dice, TXT, dice.count(20, 255), parent)),
            "discovery": (f"{dice.word(8, 40)}._ipp._tcp.{parent}", SRV, record(dice, SRV, 12, parent)),
            "inventory": (f"host-{number}.{parent}", A, dice.pick(None, dice.noise(4))),
        }[kind]
        names.ask(scene, client, name, asked, answer, at, server, sport)


@scenario("benign")
def long_names_visited(scene: Scene) -> None:
    """A content network gives each session a long name, and the client goes there."""
    dice, client, parent = scene.dice, scene.host(), domain(scene.dice)
    for at in moments(scene, dice.count(20, 200), dice.wide(30, 600)):
        edge, name = scene.remote(), f"{scrambled(dice, dice.randint(44, 100))}.{parent}"
        at = names.ask(scene, client, name, AAAA if scene.v6 else A, edge.ip, at)
        payloads.web_open(scene.tcp(client, edge, 443, at), True).end()


@scenario("benign", kinds=("few", "crawl", "local"))
def dead_domains(scene: Scene, kind: str) -> None:
    """Old bookmarks and trackers, a list of sites of which some are gone, and the names that browsers make up."""
    dice, client, server = scene.dice, scene.host(), scene.anyone()
    gone, suffix = [domain(dice) for _ in range(dice.randint(20, 32))], dice.pick("", ".lan", ".home", ".corp.example")
    for at in moments(scene, dice.count(60, 600), dice.wide(30, 3000)):
        name = {"few": dice.choice(gone), "crawl": domain(dice), "local": dice.word(7, 15) + suffix}[kind]
        names.ask(scene, client, name, A, dice.noise(4) if kind == "crawl" and dice.chance(0.7) else None, at, server)


@scenario("benign", kinds=("sizes", "noise", "cut_short", "labelled", "damaged"))
def odd_pings(scene: Scene, kind: str) -> None:
    """A search for the path's MTU, random filling, a site that shortens replies, a monitor's text, a bad link."""
    dice, client, server = scene.dice, scene.host(), scene.anyone()
    count, size, label = dice.count(30, 400), dice.count(56, 1400), dice.word(20, 60)
    damaged = dice.sample(range(count), dice.randint(3, 5))
    request, reply = (128, 129) if scene.v6 else (8, 0)
    for number, at in enumerate(moments(scene, count, count * dice.wide(0.2, 5))):
        stamp, head = pack("<dQ", at, number), pack("!HH", 7, number)
        data = {
            "sizes": stamp + FILLER[16 : dice.randint(16, 1472)],
            "noise": dice.noise(min(size, 128)),
            "labelled": f"{label} seq={number} sent={at:.3f}".encode(),
        }.get(kind, stamp + FILLER[16:size])
        back = (
            data[:68] if kind == "cut_short" else dice.noise(size) if kind == "damaged" and number in damaged else data
        )
        scene.icmp(client, server, request, 0, head + data, at)
        scene.icmp(server, client, reply, 0, head + back, scene.after(at, server))
