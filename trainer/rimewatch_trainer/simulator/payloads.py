"""Application messages: right in their first bytes and their lengths, with noise for content."""

import json
from struct import pack

from rimewatch_trainer.simulator.dice import Dice
from rimewatch_trainer.simulator.tcp import Tcp
from rimewatch_trainer.simulator.wire import Host

MQTT_PING, MQTT_PONG, MQTT_DISCONNECT = b"\xc0\0", b"\xd0\0", b"\xe0\0"
SSDP_SEARCH = (
    b'M-SEARCH * HTTP/1.1\r\nHOST: 239.255.255.250:1900\r\nMAN: "ssdp:discover"\r\nMX: 2\r\nST: ssdp:all\r\n\r\n'
)
SERVER_NAME = pack("!HHHBH", 0, 17, 15, 0, 12) + b"node.example"  # the extension of a TLS hello
STATUS = {
    200: "OK",
    301: "Moved",
    302: "Found",
    400: "Bad Request",
    401: "Unauthorized",
    403: "Forbidden",
    404: "Not Found",
    503: "Unavailable",
}
AGENTS = (
    "curl/8.5.0",
    "python-requests/2.31",
    "Mozilla/5.0",
    "Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/128",
)


def http_request(server: Host, path: str = "/", headers: str = "", body: bytes = b"") -> bytes:
    """Return a GET or, with a body, a POST. Each extra header ends in CRLF."""
    agent = AGENTS[server.ip[-1] % len(AGENTS)]
    length = f"Content-Length: {len(body)}\r\n" if body else ""
    start = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: node{server.ip[-1]}.example\r\n"
    return f"{start}{headers}User-Agent: {agent}\r\n{length}\r\n".encode() + body


def http_response(size: int = 0, status: int = 200, headers: str = "") -> bytes:
    head = f"HTTP/1.1 {status} {STATUS[status]}\r\n{headers}Server: httpd\r\nContent-Length: {size}\r\n\r\n"
    return head.encode() + b"." * size


def tls_record(dice: Dice, size: int, kind: int = 23) -> bytes:
    parts = (min(16384, size - start) for start in range(0, size, 16384))
    return b"".join(pack("!BHH", kind, 0x0303, part) + dice.noise(part) for part in parts)


def tls_hello(dice: Dice, from_client: bool, padding: int = 0, named: bool = True) -> bytes:
    suites = b"\0\x04\x13\x01\x13\x02\x01\0" if from_client else b"\x13\x01\0"
    server_name = SERVER_NAME if named else b""
    padding = max(0, padding - len(server_name))
    extensions = server_name + pack("!HH", 21, padding) + bytes(padding) if from_client else b"\0\x2b\0\x02\x03\x04"
    hello = b"\x03\x03" + dice.noise(32) + b"\x20" + dice.noise(32) + suites + pack("!H", len(extensions)) + extensions
    return pack("!BHHI", 22, 0x0303, len(hello) + 4, (1 if from_client else 2) << 24 | len(hello)) + hello


def tls_handshake(talk: Tcp, named: bool = True) -> Tcp:
    """Shake hands on an open conversation. Sizes follow from the two hosts, as they do from real software."""
    dice, (client, server), change = talk.dice, talk.hosts, b"\x14\x03\x03\0\x01\x01"
    talk.ask(tls_hello(dice, True, 100 + 2 * client.ip[-1], named))
    talk.answer(tls_hello(dice, False) + change + tls_record(dice, 900 + 14 * server.ip[-1]))
    return talk.ask(change + tls_record(dice, 53))


def web_open(talk: Tcp, secure: bool) -> Tcp:
    return tls_handshake(talk.open()) if secure else talk.open()


def web_fetch(talk: Tcp, secure: bool, size: int, path: str = "/", think: float = 0.0) -> Tcp:
    request = http_request(talk.hosts[1], path)
    if secure:
        return talk.exchange(tls_record(talk.dice, len(request) + 17), tls_record(talk.dice, size + 90), think)
    return talk.exchange(request, http_response(size), think)


def mqtt(kind: int, body: bytes) -> bytes:
    length = bytes([len(body)]) if len(body) < 128 else bytes([len(body) & 127 | 128, len(body) >> 7])
    return bytes([kind]) + length + body


def mqtt_strings(*texts: str) -> bytes:
    return b"".join(pack("!H", len(text)) + text.encode() for text in texts)


def mqtt_connect(client: str, *credentials: str) -> bytes:
    flags = b"\xc2" if credentials else b"\x02"
    return mqtt(0x10, mqtt_strings("MQTT") + b"\x04" + flags + b"\0\x3c" + mqtt_strings(client, *credentials))


def mqtt_connack(accepted: bool = True) -> bytes:
    return mqtt(0x20, b"\0\0" if accepted else b"\0\x05")


def mqtt_publish(topic: str, message: bytes, number: int | None = None) -> bytes:
    if number is None:
        return mqtt(0x30, mqtt_strings(topic) + message)
    return mqtt(0x32, mqtt_strings(topic) + pack("!H", number % 65535 + 1) + message)


def mqtt_puback(number: int) -> bytes:
    return mqtt(0x40, pack("!H", number % 65535 + 1))


def mqtt_open(talk: Tcp) -> Tcp:
    return talk.open().exchange(mqtt_connect(talk.dice.word(6, 20)), mqtt_connack())


def reading(dice: Dice) -> bytes:
    return json.dumps({"value": round(dice.uniform(0, 120), 2)}).encode()


def modbus(dice: Dice, number: int, registers: int) -> tuple[bytes, bytes]:
    """Return a request to read registers, and its response."""
    request = pack("!HHHBBHH", number & 0xFFFF, 0, 6, 1, 3, 0, registers)
    return request, pack("!HHHBBB", number & 0xFFFF, 0, 3 + 2 * registers, 1, 3, 2 * registers) + dice.noise(
        2 * registers
    )


def dns(dice: Dice, name: str | None = None, answers: int = 1) -> tuple[bytes, bytes]:
    """Return a query and its response, which is NXDOMAIN when there are no answers."""
    labels = (name or f"{dice.word(3, 14)}.example").split(".")
    question = b"".join(bytes([len(label)]) + label.encode() for label in labels) + b"\0\0\x01\0\x01"
    ident, record = dice.getrandbits(16), pack("!HHHIH", 0xC00C, 1, 1, 300, 4) + dice.noise(4)
    response = pack("!6H", ident, 0x8180 if answers else 0x8183, 1, answers, 0, 0) + question + record * answers
    return pack("!6H", ident, 0x0100, 1, 0, 0, 0) + question, response


def ntp(dice: Dice) -> tuple[bytes, bytes]:
    sent = dice.noise(8)
    return b"\x23" + bytes(39) + sent, b"\x24\x02\x06\xe8" + bytes(20) + sent + dice.noise(16)


def ssdp_reply(dice: Dice) -> bytes:
    return f"HTTP/1.1 200 OK\r\nCACHE-CONTROL: max-age=1800\r\nUSN: uuid:{dice.noise(60, 160).hex()}\r\n\r\n".encode()


def snmp_trap(dice: Dice) -> bytes:
    def tagged(tag: int, body: bytes) -> bytes:
        return bytes([tag, len(body)]) + body

    binding = tagged(0x30, tagged(6, b"\x2b\x06\x01\x02\x01\x01\x05\0") + tagged(4, dice.word(4, 60).encode()))
    pdu = tagged(2, b"\x01" + dice.noise(3)) + b"\x02\x01\0\x02\x01\0" + tagged(0x30, binding)
    return tagged(0x30, b"\x02\x01\x01" + tagged(4, b"public") + tagged(0xA7, pdu))


def dhcp(kind: int, client: Host, transaction: bytes) -> bytes:
    """Return a discover (1), offer (2), request (3) or acknowledgement (5)."""
    from_server = kind in (2, 5)
    head = bytes([1 + from_server, 1, 6, 0]) + transaction + bytes(8) + (client.ip if from_server else bytes(4))
    return head + bytes(8) + client.mac + bytes(202) + b"\x63\x82\x53\x63" + bytes([53, 1, kind, 255]) + bytes(56)


def rtp(dice: Dice, number: int, size: int) -> bytes:
    return pack("!BBHII", 0x80, 96, number & 0xFFFF, number * 160, 0x1234ABCD) + dice.noise(size)


def stun(dice: Dice) -> tuple[bytes, bytes]:
    cookie = b"\x21\x12\xa4\x42" + dice.noise(12)
    return b"\0\x01\0\x14" + cookie + b"\0\x06\0\x10" + dice.word(16, 16).encode(), b"\x01\x01\0\0" + cookie


def quic(dice: Dice, size: int) -> bytes:
    return b"\x43" + dice.noise(size - 1)


def dht(dice: Dice) -> tuple[bytes, bytes]:
    tail = b"1:t2:" + dice.noise(2) + b"1:y1:"
    query = b"d1:ad2:id20:" + dice.noise(20) + b"6:target20:" + dice.noise(20) + b"e1:q9:find_node" + tail + b"qe"
    return query, b"d1:rd2:id20:" + dice.noise(20) + b"5:nodes208:" + dice.noise(208) + b"e" + tail + b"re"
