"""DNS exchanges that name a chosen host."""

import ipaddress
from struct import pack

from rimewatch_trainer.simulator.scene import Scene
from rimewatch_trainer.simulator.wire import Host

A, CNAME, SOA, NULL, PTR, MX, TXT, KEY, AAAA, SRV = 1, 5, 6, 10, 12, 15, 16, 25, 28, 33


def encoded(name: str) -> bytes:
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def ask(
    scene: Scene,
    client: Host,
    name: str,
    kind: int,
    answer: bytes | None,
    at: float,
    server: Host | None = None,
    sport: int | None = None,
    filtered: bool = False,
) -> float:
    """With no `answer` the name does not exist, or is `filtered`. Returns when the client knows."""
    ident, question = scene.dice.getrandbits(16), encoded(name) + pack("!HH", kind, 1)
    record = pack("!HHHIH", 0xC00C, kind, 1, 300, len(answer)) + answer if answer else b""
    if is_missing := not (answer or filtered):  # on the word of the zone that the last label names
        zone = 0xC00C + len(question) - 5 - len(name.rpartition(".")[2]) - 1
        record = pack("!HHHIH", zone, SOA, 1, 900, 22) + bytes(22)
    query = pack("!6H", ident, 0x0100, 1, 0, 0, 0) + question
    response = pack("!6H", ident, 0x8180 if answer else 0x8183, 1, bool(answer), is_missing, 0) + question + record
    return scene.udp_exchange(client, server or scene.router, 53, query, response, at, sport) + 1e-4


def resolve(scene: Scene, client: Host, server: Host, at: float) -> float:
    """Look up the server's address. Returns when the client has it."""
    return ask(scene, client, f"{scene.dice.word()}.example", AAAA if scene.v6 else A, server.ip, at)


def reverse(scene: Scene, client: Host, host: Host, at: float, *, named: bool = True) -> float:
    """Look up the host's name. Returns when the client has the answer."""
    name = encoded(f"{scene.dice.word()}.lan") if named else None
    return ask(scene, client, ipaddress.ip_address(host.ip).reverse_pointer, PTR, name, at)
