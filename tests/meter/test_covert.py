"""What counts as a name that carries data, a ping that does, and a beat of a nameless contact."""

import ssl
import string
from base64 import b64encode
from struct import pack

import pytest

from rimewatch.meter.app.names.dns import Resolved
from rimewatch_trainer.simulator import Scene, names, payloads
from rimewatch_trainer.simulator.beacons import Beacon
from rimewatch_trainer.simulator.names import NULL, TXT, A
from rimewatch_trainer.simulator.tunnels import FILLER, domain, scrambled
from tests.support.scenes import app_events, looks, peak, sent_by

LETTERS = string.ascii_letters + string.digits
DNS = ("dns_names_5m", "dns_bytes_5m", "dns_long_names_10m", "dns_data_answers_10m")


@pytest.fixture(params=[False, True], ids=["IPv4", "IPv6"])
def scene(request):
    scene = Scene(3, v6=request.param)
    scene.client, scene.peer = scene.host(), scene.remote()
    return scene


def carried(scene, source=None):
    found = looks(scene)
    return tuple(peak(found, feature, source) for feature in DNS)


@pytest.mark.parametrize("pattern", ["{}.same.example.com", "{}.same.example.co.uk", "same.{}", "same.{}.ab.tk"])
def test_a_name_counts_once_and_for_what_is_new_in_it(scene, pattern):
    for number in range(20):
        name = pattern.format(scrambled(scene.dice, 50))
        for repeat in (name, name.upper()):
            names.ask(scene, scene.client, repeat, A, None, number)
    assert carried(scene) == (20, 20 * 50 + len("same"), 20, 0)


@pytest.mark.parametrize(("varies", "expected"), [(True, 20), (False, 1)])
def test_text_is_data_only_if_it_changes(scene, varies, expected):
    for number in range(20):
        names.ask(scene, scene.client, f"q{number}.example.com", TXT, b"\x02%02d" % (number * varies), number)
    assert carried(scene)[3] == expected


@pytest.mark.parametrize(
    "pattern", ["{n}.2.0.192.bl.example.com", "{long}._ipp._tcp.example.com", "{long}.sophosxl.net"]
)
def test_blocklists_service_records_and_known_reputation_services_are_no_tunnel(scene, pattern):
    for number in range(20):
        name = pattern.format(n=number, long=scrambled(scene.dice, 50))
        names.ask(scene, scene.client, name, TXT, b"\x08" + scene.dice.noise(8), number)
    assert max(carried(scene)[2:]) <= 1


@pytest.mark.parametrize(("visits", "expected"), [(False, 20), (True, 0)])
def test_names_whose_addresses_are_visited_carry_nothing(scene, visits, expected):
    for number in range(20):
        edge, kind = scene.remote(), names.AAAA if scene.v6 else A
        at = names.ask(scene, scene.client, f"{scrambled(scene.dice, 50)}.example.com", kind, edge.ip, number)
        if visits:
            scene.udp(scene.client, edge, 50000, 443, payloads.quic(scene.dice, 1200), at)
    assert carried(scene)[2] == expected


@pytest.mark.parametrize(
    ("start", "size", "expected"),
    [(b"\x91\x07", 16, 20), (b"\xf1", 4, 20), (b"\x2a\x01", 16, 0), (b"\0\x64\xff\x9b", 16, 0), (b"\x7f", 4, 0)],
)
def test_addresses_are_data_if_no_host_could_have_them(scene, start, size, expected):
    for number in range(20):
        name, answer = f"{scrambled(scene.dice, 30)}.example.com", start + scene.dice.noise(size - len(start))
        names.ask(scene, scene.client, name, A if size == 4 else names.AAAA, answer, number)
    assert carried(scene)[3] == expected


def test_a_resolver_is_not_charged_with_what_it_passes_on(scene):
    for number in range(20):
        for name in (f"{scrambled(scene.dice, 50)}.example.com", domain(scene.dice)):
            names.ask(scene, scene.client, name, NULL, None, number)
            names.ask(scene, scene.router, name, NULL, None, number + 1e-5, scene.peer)
    found = looks(scene)
    for feature in ("dns_data_answers_10m", "dns_missing_domains_1h"):
        assert (peak(found, feature, scene.client), peak(found, feature, scene.router)) == (20, 0)


def test_a_tunnel_that_is_met_at_an_answer_is_still_its_clients(scene):
    for number in range(21):
        names.ask(scene, scene.client, f"q{number}.example.com", NULL, b"x", number, sport=40000)
    scene.first = 1e-6
    assert carried(scene, scene.client)[3] >= 20


def test_other_look_ups_on_one_socket_do_not_hide_a_tunnel(scene):
    for number in range(20):
        names.ask(scene, scene.client, f"q{number}.example.com", NULL, b"x", number, sport=40000)
        names.ask(scene, scene.client, f"{'w' * 20}.{domain(scene.dice)}", A, None, number + 0.1, sport=40000)
    assert carried(scene)[3] == 20


def test_missing_domains_are_offset_by_those_that_exist_and_local_names_are_none(scene):
    for number in range(30):
        names.ask(scene, scene.client, f"{scene.dice.word()}.lan", A, None, number)
        names.ask(scene, scene.client, domain(scene.dice), A, b"\1\1\1\1" if 0 < number <= 5 else None, number)
    assert peak(looks(scene), "dns_missing_domains_1h") == 25 - 5


@pytest.mark.parametrize(
    ("name", "from_registry", "counted"),
    [("{}", True, 9), ("www.{}", True, 9), ("px.{}", True, 0), ("{}", False, 0), ("xkqz{}", False, 9)],
)
def test_a_filters_word_that_a_name_does_not_exist_counts_only_for_a_made_up_one(scene, name, from_registry, counted):
    for number, word in enumerate(("big", "red", "top", "hot", "net", "web", "max", "pop", "fun")):
        names.ask(scene, scene.client, name.format(f"{word}ads.com"), A, None, number, filtered=not from_registry)
    assert peak(looks(scene), "dns_missing_domains_1h") == counted


PINGS = {  # the request and the reply, and how many of 20 exchanges carry data
    "plain": (lambda dice: (dice.noise(16) + FILLER[16:56],) * 2, 0),
    "sizes": (lambda dice: (dice.noise(16) + FILLER[16 : dice.randint(16, 1400)],) * 2, 0),
    "noise": (lambda dice: (dice.noise(56),) * 2, 0),
    "cut short": (lambda dice: (data := dice.noise(16) + FILLER[16:1000], data[:64]), 0),
    "padded": (lambda dice: (data := dice.noise(8), data + bytes(10)), 0),
    "zeroed": (lambda dice: (dice.noise(16) + FILLER[16:56], bytes(56)), 1),
    "commands": (lambda dice: (b"", dice.word().encode()), 20),
    "text": (lambda dice: (dice.word(60, 60).encode(),) * 2, 19),
    "random letters, as icmplib's": (lambda dice: ("".join(dice.choices(LETTERS, k=56)).encode(),) * 2, 0),
    "many of them": (lambda dice: ("".join(dice.choices(LETTERS, k=1000)).encode(),) * 2, 0),
    "text in base64": (lambda dice: (b64encode(dice.word(60, 60).encode()),) * 2, 19),
    "a file": (lambda dice: (dice.noise(1000),) * 2, 19),
    "packets": (lambda dice: (dice.noise(dice.randint(60, 1400)),) * 2, 19),
}


@pytest.mark.parametrize("kind", PINGS)
def test_which_pings_carry_data(scene, kind):
    exchange, expected = PINGS[kind]
    for number in range(20):
        request, reply = exchange(scene.dice)
        scene.icmp(scene.client, scene.peer, 128 if scene.v6 else 8, 0, pack("!HH", 1, number) + request, number)
        scene.icmp(scene.peer, scene.client, 129 if scene.v6 else 0, 0, pack("!HH", 1, number) + reply, number + 0.1)
    assert peak(looks(scene), "echo_carrying_10m") == expected


def test_a_flood_of_noise_carries_nothing(scene):
    for number in range(500):
        scene.ping(scene.client, scene.peer, number / 500, number=number, data=scene.dice.noise(300, 1400))
    assert peak(looks(scene), "echo_carrying_10m") == 0


def rhythm(scene, **options):
    found = looks(scene, **options)
    return tuple(peak(found, f"contact_{name}") for name in ("calls", "odd_beats_5m", "false_beats"))


@pytest.mark.parametrize("period", [4, 60, 1800])
@pytest.mark.parametrize("reconnects", [False, True])
@pytest.mark.parametrize("speaks", ["binary", "tls"])
def test_beats_are_counted_on_one_connection_or_many_despite_jitter(scene, period, reconnects, speaks):
    Beacon(22, period, 22, reconnects, speaks, jitter=0.2).play(scene, scene.client, scene.peer)
    calls, lately, beats = rhythm(scene)
    assert (calls, beats) == (20 * reconnects, 20)  # the first two set the period
    assert lately == pytest.approx(min(20, 300 // period), abs=1)


@pytest.mark.parametrize(
    ("port", "speaks", "name", "expected"),
    [
        (443, "tls", "", (10, 0, 0)),
        (443, "binary", "", (0, 0, 0)),
        (23, "binary", "", (10, 10, 10)),
        (502, "binary", "", (0, 0, 0)),
        (4444, "binary", "maker.example", (0, 0, 0)),
        (4444, "binary", "anyone.duckdns.org", (0, 10, 0)),
        (4444, "tls", "maker.example", (0, 10, 0)),
        (443, "tls", "maker.example", (0, 0, 0)),
    ],
)
def test_what_vouches_for_a_peer(scene, port, speaks, name, expected):
    Beacon(port, 20, 12, True, speaks, name=name).play(scene, scene.client, scene.peer)
    assert rhythm(scene) == expected


@pytest.mark.parametrize(("host", "beats"), [("maker.example", 0), (None, 10)])
def test_the_server_name_in_a_real_tls_hello_vouches_for_it(scene, host, beats, monkeypatch):
    monkeypatch.setattr("rimewatch_trainer.simulator.wire.SNAP", 1500)
    context, sent = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.check_hostname, context.maximum_version = False, ssl.TLSVersion.TLSv1_2
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=host).do_handshake()
    hello = sent.read()
    for number in range(12):
        scene.tcp(scene.client, scene.peer, 443, 30 * number).open().exchange(hello, b"answer").close()
    assert rhythm(scene)[0] == beats


def test_tls_and_http_name_a_public_server_that_dns_has_not():
    scene = Scene(3)
    client, relay, known, printer = scene.host(), scene.remote(), scene.remote(), scene.host()
    names.ask(scene, client, "true.example", A, known.ip, 0)
    for server in (relay, known, printer):
        scene.tcp(client, server, 80, 1).open().ask(b"GET / HTTP/1.1\r\nHost: Relay4.Example:80\r\n\r\n")
    found = [(event.name, event.address, event.by_client) for event in app_events(scene, Resolved)]
    assert found == [("true.example", known.address, False), ("relay4.example", relay.address, True)]


@pytest.mark.parametrize(
    ("line", "period", "calls"),
    [("GET /task", 60, 10), ("POST /log", 3, 10), ("POST /log", 60, 0), ("GET /log?level=3", 60, 0)],
)
def test_reports_to_a_bare_address_at_a_loggers_pace_are_no_calls(scene, line, period, calls):
    request = f"{line} HTTP/1.1\r\nHost: 203.0.113.9:8080\r\n\r\n".encode()
    for number in range(12):
        scene.tcp(scene.client, scene.peer, 8080, period * number).open().exchange(request, b"HTTP/1.1 200").close()
    assert rhythm(scene)[0] == calls


def test_a_name_holds_while_it_is_in_use(scene):
    Beacon(4444, 1800, 110, True, name="maker.example", name_lasts=110).play(scene, scene.client, scene.peer)
    assert rhythm(scene)[0] == 0


@pytest.mark.parametrize("case", ["inside", "older than the sensor", "swarm", "one way"])
def test_contacts_that_are_not_judged(scene, case):
    peers = [scene.host()] if case == "inside" else [scene.remote() for _ in range(8 if case == "swarm" else 1)]
    for peer in peers:
        Beacon(4444, 5, 30, False).play(scene, scene.client, peer)
    scene.first = 1 if case == "older than the sensor" else -1
    assert not any(rhythm(scene, **({"keep": sent_by(scene.client)} if case == "one way" else {})))


def test_traffic_at_random_times_builds_no_run(scene):
    talk = scene.tcp(scene.client, scene.peer, 22, 0).open()
    for at in scene.times(1 / 20, 20_000, 1, jitter=1):
        talk.until(at).ask(b"reading")
    assert 0 < rhythm(scene)[2] < 12


@pytest.mark.parametrize(("port", "far", "expected"), [(23, True, 12), (2323, True, 12), (23, False, 0), (80, True, 0)])
def test_telnet_is_counted_apart_only_towards_the_outside(scene, port, far, expected):
    for number in range(12):
        scene.tcp(scene.client, scene.remote() if far else scene.host(), port, number).refused()
    assert peak(looks(scene), "sweep_dead_telnet_1h") == expected
