"""Weak signs of remote control add up, and the honest programs that show some of them stay below the line."""

import ssl
from base64 import b64encode

import pytest

from rimewatch_trainer.simulator import Scene, names
from tests.support.scenes import alerts, opened

ABOUT = b'{"platform":"linux","architecture":"amd64","host":"till-3","pid":1191}'
FALSE_BROWSER = "User-Agent: Mozilla/5.0 (Windows NT 6.1; Trident/7.0) like Gecko\r\n"
BROWSER = FALSE_BROWSER + "Accept-Language: en\r\nAccept-Encoding: gzip\r\n"
EMPTY, MISSING = (b"HTTP/1.1 %b\r\nContent-Length: 0\r\n\r\n" % status for status in (b"200 OK", b"404 Not Found"))
PAGE = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


@pytest.fixture
def scene(monkeypatch):
    monkeypatch.setattr("rimewatch_trainer.simulator.wire.SNAP", 1500)
    scene = Scene(2)
    scene.client, scene.neighbour, scene.far = scene.host(), scene.host(), scene.remote()
    scene.client.ttl = 128
    names.ask(scene, scene.client, "server.example", names.A, scene.far.ip, -1)
    return scene


def request(line, headers="", body=b""):
    return f"{line} HTTP/1.1\r\nHost: server.example\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


def hello(*protocols):
    context, sent = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.check_hostname, context.maximum_version = False, ssl.TLSVersion.TLSv1_2
    context.set_alpn_protocols(protocols)
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent).do_handshake()
    return sent.read()


def calls(server, port, ask, answer, count=25, period=30):
    def play(scene):
        for number in range(count):
            asked = ask(number) if callable(ask) else ask
            scene.tcp(scene.client, getattr(scene, server), port, period * number).open().exchange(
                asked, answer
            ).close()

    return play


def datagrams(port, data):
    def play(scene):
        for number in range(25):
            scene.udp_exchange(scene.client, scene.neighbour, port, data, b"ok", 60 * number)

    return play


def polls(wait):
    def play(scene):
        talk, at = scene.tcp(scene.client, scene.neighbour, 8443, 0).open(), 0
        for number in range(40):
            talk.until(at := at + wait(number)).exchange(b"\x17\x03\x03" + bytes(242), b"\x17\x03\x03" + bytes(183))

    return play


def commanded(scene):
    scene.tcp(scene.client, scene.neighbour, 7010, 0).open().ask(ABOUT).until(30).answer(b"mkdir -p staged\n")


SESSION = b"Microsoft Windows [Version 10.0]\r\n\r\nC:\\>ipconfig\r\n" + b"  Subnet Mask : 255.255.255.0\r\n" * 30
WIDE_NAME = b"\x12\0\x27\0" + "anna ANNA-PC".encode("utf-16-le") + bytes(40)
HOSTILE = {
    "describes itself by UDP": (datagrams(7011, ABOUT), "describes_host"),
    "describes itself, and is sent commands": (commanded, "commanded"),
    "hides its description in base64": (
        calls("neighbour", 8888, request("POST /a", "", b64encode(ABOUT)), PAGE),
        "wrapped",
    ),
    "polls one URL for nothing": (calls("far", 80, request("GET /ga.js", FALSE_BROWSER), EMPTY), "polls_for_nothing"),
    "posts to a missing page": (calls("far", 80, request("POST /a", FALSE_BROWSER, b"a"), MISSING), "posts_to_nothing"),
    "posts its computer's name": (calls("far", 80, request("POST /a", FALSE_BROWSER, WIDE_NAME), PAGE), "posts_name"),
    "speaks HTTP on 443": (calls("far", 443, request("GET /a", FALSE_BROWSER), PAGE), "plain_on_tls_port"),
    "opens bare TLS without end": (calls("neighbour", 443, hello(), b"\x16\x03\x03", 120, 1), "many_hellos"),
    "polls ever more slowly": (polls(lambda number: 1 + number / 10), "slows_down"),
}
HONEST = {
    "a log line that names the system": datagrams(5514, b"<6>kernel: Linux version 6.1 (root@build) x86_64 cpu"),
    "metrics": datagrams(8125, b"cpu,host=till-3,os=linux,user=pos usage=3"),
    "StatsD on another port": datagrams(9125, b"windows.host3.cpu.user:1|g\n" * 5),
    "Graphite on another port": calls("far", 12003, b"servers.linux-host3.cpu.user 12.5 1700000000\n", b"\n"),
    "InfluxDB's lines on another port": datagrams(8094, b"cpu,host=till-3,os=linux,user=pos usage=3"),
    "a log in JSON": calls("far", 5000, b'{"@timestamp":"2026","host":{"os":"linux"},"user":"root"}\n', b"\n"),
    "a saved session that is printed": calls("neighbour", 9100, SESSION, b"\n", 1),
    "a saved session that is fetched": lambda scene: (
        scene.tcp(scene.client, scene.neighbour, 50021, 0).open().answer(SESSION).close()
    ),
    "a peer that gives its program's name": calls("far", 6346, b"HELLO/0.6\r\nUser-Agent: a (Windows x64)\r\n", b"OK"),
    "an agent that reports in JSON": calls(
        "neighbour", 8765, request("POST /a", "Content-Type: a/json\r\n", ABOUT), PAGE
    ),
    "a browser's heartbeat": calls("far", 80, request("GET /ping", BROWSER), EMPTY),
    "statistics, each with its own query": calls("far", 80, lambda n: request(f"GET /s?n={n}", FALSE_BROWSER), EMPTY),
    "a connectivity check": calls("far", 80, request("GET /", FALSE_BROWSER), EMPTY.replace(b"200 OK", b"204 None")),
    "a logger whose service has closed": calls("far", 80, request("POST /log", "", b"t=21"), MISSING),
    "a browser at a router's page": calls("neighbour", 443, hello("h2"), b"\x16\x03\x03", 120, 1),
    "a monitor of a TLS port": calls("neighbour", 8006, hello(), b"\x16\x03\x03", 200, 20),
    "steady polling": polls(lambda number: 2),
    "backing off": polls(lambda number: min(1.5**number, 60)),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_signs_add_up_to_one_incident_that_lists_them(scene, name):
    play, sign = HOSTILE[name]
    play(scene)
    events = alerts(scene)
    assert [(family, source) for family, source, _ in opened(events)] == [("c2", scene.client.address)]
    listed = [reason.get("value_text") for reason in events[0]["rimewatch"]["reasons"]]
    assert sign in listed
    assert alerts(scene, size=3)[0]["timestamp"] == events[0]["timestamp"]


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_program_with_some_of_them_is_quiet(scene, name):
    HONEST[name](scene)
    assert not alerts(scene)


def test_careless_manners_count_for_less_where_the_device_is_not_known_to_be_a_pc(scene):
    scene.client.ttl = 64
    HOSTILE["polls one URL for nothing"][0](scene)
    assert not alerts(scene)


@pytest.mark.parametrize(
    ("name", "severity"), [("describes itself by UDP", 3), ("describes itself, and is sent commands", 2)]
)
def test_only_weighty_signs_page(scene, name, severity):
    HOSTILE[name][0](scene)
    assert alerts(scene)[-1]["alert"]["severity"] == severity
