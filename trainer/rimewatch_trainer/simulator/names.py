"""DNS exchanges that name a chosen host."""

import ipaddress
from struct import pack

from rimewatch_trainer.simulator.scene import Scene
from rimewatch_trainer.simulator.wire import Host

A, PTR, AAAA = 1, 12, 28


def _encoded(name: str) -> bytes:
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def _ask(scene: Scene, client: Host, name: str, kind: int, answer: bytes | None, at: float) -> float:
    ident, question = scene.dice.getrandbits(16), _encoded(name) + pack("!HH", kind, 1)
    record = pack("!HHHIH", 0xC00C, kind, 1, 300, len(answer)) + answer if answer else b""
    query = pack("!6H", ident, 0x0100, 1, 0, 0, 0) + question
    response = pack("!6H", ident, 0x8180 if answer else 0x8183, 1, bool(answer), 0, 0) + question + record
    return scene.udp_exchange(client, scene.router, 53, query, response, at) + 1e-4


def resolve(scene: Scene, client: Host, server: Host, at: float) -> float:
    """Look up the server's address. Returns when the client has it."""
    return _ask(scene, client, f"{scene.dice.word()}.example", AAAA if scene.v6 else A, server.ip, at)


def reverse(scene: Scene, client: Host, host: Host, at: float, *, named: bool = True) -> float:
    """Look up the host's name. Returns when the client has the answer."""
    name = _encoded(f"{scene.dice.word()}.lan") if named else None
    return _ask(scene, client, ipaddress.ip_address(host.ip).reverse_pointer, PTR, name, at)
