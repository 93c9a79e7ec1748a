from itertools import cycle

import pytest
from scapy.asn1.asn1 import ASN1_GENERAL_STRING
from scapy.layers import kerberos

from rimewatch_trainer.simulator import Scene, payloads
from rimewatch_trainer.simulator.logins import SERVICES
from rimewatch_trainer.simulator.spraying import fleet
from tests.support.scenes import looks, peak, sent_by

GUESSES = [("admin", f"password{number}") for number in range(6)]


def service(name, port=None):
    scene = Scene(3)
    login = SERVICES[name](scene, scene.host())
    login.port, login.penalty = port or login.ports[0], 0
    return scene, login, scene.host()


@pytest.mark.parametrize("name", SERVICES)
def test_refused_logins_are_counted_on_any_port(name):
    scene, login, client = service(name, None if name == "rdp" else 7777)  # bare RDP looks like any ISO-TSAP
    for at, guess in enumerate(GUESSES):
        login.session(client, 2 * at, [guess])
    found = looks(scene)
    assert (peak(found, "login_failed_1h"), peak(found, "login_failed_share_1h")) == (6, 1)


@pytest.mark.parametrize("name", SERVICES)
def test_accepted_logins_are_taken_back(name):
    scene, login, client = service(name)
    for at in range(6):
        login.session(client, 200 * at, [(f"user{at}", f"password{at}")], succeeds=True)
    login.session(client, 1500, [("admin", "wrong")])
    assert looks(scene)[-1]["login_failed_1h"] == 1


@pytest.mark.parametrize("name", [name for name, login in SERVICES.items() if login.repeatable and name != "mysql"])
def test_one_stale_password_counts_once(name):
    scene, login, client = service(name)
    for at in range(6):
        login.session(client, 5 * at, GUESSES[:1])
    assert peak(looks(scene), "login_tries_1h") == 1


def test_a_try_that_the_mirror_dropped_is_no_new_guess():
    scene, login, client = service("mqtt")
    for at in range(30):
        login.session(client, 5 * at, GUESSES[:1])
    kept = cycle([True, True, False])
    assert peak(looks(scene, keep=lambda frame: b"MQTT" not in frame or next(kept)), "login_tries_1h") == 1


@pytest.mark.parametrize("name", ["ssh", "ftp", "http_basic"])
def test_guesses_show_in_the_clients_side_alone(name):
    scene, login, client = service(name)
    for at, guess in enumerate(GUESSES):
        login.session(client, 2 * at, [guess])
    assert peak(looks(scene, keep=sent_by(client)), "login_failed_1h") == 6


def test_good_logins_elsewhere_do_not_dilute_guessing():
    scene, login, client = service("ftp")
    other = SERVICES["ftp"](scene, scene.host())
    other.port = login.port
    for at, guess in enumerate(GUESSES):
        other.session(client, 5 * at, [(f"user{at}", "right")], succeeds=True)
        login.session(client, 5 * at + 1, [guess])
    assert peak(looks(scene), "login_failed_share_1h") == 1


def visit_hosts(name, count, pause, passwords=1, rounds=1, succeeds=False):
    scene = Scene(3)
    client, logins = scene.host(), fleet(scene, count, (name,))
    for turn, login in enumerate(logins * rounds):
        for number, guess in enumerate(GUESSES[:passwords]):
            login.penalty = 0
            login.session(client, turn * pause + number / 4, [guess], succeeds=succeeds)
    return looks(scene)


@pytest.mark.parametrize("name", ["ssh", "ftp", "telnet", "http_basic", "mqtt"])
def test_hosts_that_refuse_are_counted_and_those_that_accept_are_not(name):
    assert peak(visit_hosts(name, 20, 1), "login_hosts_1h") == 20
    assert peak(visit_hosts(name, 20, 0.001, succeeds=True), "login_hosts_1h") == 0


def test_hosts_count_as_guessed_at_or_visited_at_leisure_only_if_they_were():
    features = "login_guessed_hosts_1h", "login_paced_hosts_1d"
    assert [peak(visit_hosts("ftp", 12, 1, passwords=2), name) for name in features] == [12, 1]
    assert [peak(visit_hosts("ftp", 12, 900), name) for name in features] == [0, 12]


def test_a_hub_that_comes_back_with_the_same_password_is_no_sprayer():
    assert visit_hosts("ftp", 12, 5, rounds=2)[-1]["login_hosts_1h"] == 0


def test_dropbears_short_success_is_one():
    scene, login, client = service("ssh")
    sealed = {17: 44, 24: 52, 1: 36}  # the service accept, a refusal and a success, as Dropbear pads them
    login.sealed = lambda size: bytes(sealed.get(size, 60))
    for at in range(6):
        login.session(client, at, GUESSES[:1], succeeds=True)
    login.session(client, 9, GUESSES[:1])
    assert looks(scene)[-1]["login_failed_1h"] == 1


def test_a_short_remote_desktop_session_is_a_success():
    scene, login, client = service("rdp")
    login.events, login.update = 4, lambda size: (bytes(40), bytes(40))
    for at in range(6):
        login.session(client, 20 * at, GUESSES[:1], succeeds=True)
    assert looks(scene)[-1]["login_tries_1h"] == 0


def web_tries(requests, response):
    scene = Scene(3)
    client, server = scene.hosts(2)
    for at, segments in enumerate(requests):
        talk = scene.tcp(client, server, 80, at).open()
        for segment in segments:
            talk.ask(segment.encode())
        talk.answer(response).close()
    return peak(looks(scene), "login_tries_1h")


POST = "POST /in HTTP/1.1\r\n\r\n"
PART = '--x\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'


@pytest.mark.parametrize(
    ("segments", "tries"),
    [
        ([POST + '{"user": "a", "password": "p#"}'], 6),
        ([POST, '{"loginPassword" : "p#"}'], 6),
        ([POST, PART.format("user", "a"), PART.format("password", "p#")], 6),
        ([POST + "user%5Bemail%5D=a&user%5Bpassword%5D=p#"], 6),
        ([POST + "log=admin&pwd=p#"], 6),
        ([POST + "username=u#&password=same"], 6),
        (["GET /in?user=a&userPass=p# HTTP/1.1\r\n\r\n"], 6),
        ([POST + "user=a&password=same&csrf=#"], 1),
        (["GET /log?user=a&compass=# HTTP/1.1\r\n\r\n"], 0),
        (["GET /print?pass=# HTTP/1.1\r\n\r\n"], 0),
        ([POST + "user=u#&password="], 0),
    ],
)
def test_form_fields(segments, tries):
    requests = [[segment.replace("#", str(number)) for segment in segments] for number in range(6)]
    assert web_tries(requests, payloads.http_response(status=401)) == tries


@pytest.mark.parametrize("header", ["Location: /", "Location: /login?again"])
def test_a_form_that_redirects_every_guess_has_not_accepted_them(header):
    requests = [[f"{POST}user=admin&password=p{number}"] for number in range(6)]
    assert web_tries(requests, payloads.http_response(0, 302, header + "\r\n")) >= 5


def test_an_mqtt_client_without_a_password_repeats_itself_whatever_its_name():
    scene = Scene(3)
    client, broker = scene.hosts(2)
    for at in range(6):
        talk = scene.tcp(client, broker, 1883, at).open()
        talk.exchange(payloads.mqtt_connect(f"sensor-{at}"), payloads.mqtt_connack(False)).close()
    assert peak(looks(scene), "login_tries_1h") == 1


@pytest.mark.parametrize(("code", "tries"), [(6, 6), (24, 6), (25, 0)])  # unknown, wrong password, and a mere prompt
def test_kerberos_errors(code, tries):
    scene = Scene(3)
    client, server = scene.hosts(2)
    for at in range(6):
        name = kerberos.PrincipalName(nameType=1, nameString=[ASN1_GENERAL_STRING(f"user{at}")])
        request = kerberos.Kerberos(root=kerberos.KRB_AS_REQ(reqBody=kerberos.KRB_KDC_REQ_BODY(cname=name)))
        error = kerberos.Kerberos(root=kerberos.KRB_ERROR(errorCode=code))
        scene.udp_exchange(client, server, 88, bytes(request), bytes(error), 60 * at)
    assert peak(looks(scene), "login_tries_1h") == tries


def test_an_expired_token_is_not_guessing():
    scene = Scene(3)
    client, server = scene.hosts(2)
    request = payloads.http_request(server, headers="Authorization: Bearer abc\r\n")
    for at in range(6):
        scene.tcp(client, server, 80, at).open().exchange(request, payloads.http_response(status=401)).close()
    assert peak(looks(scene), "login_tries_1h") == 1


def test_mqtt_messages_are_counted_inside_a_segment():
    scene = Scene(3)
    talk = payloads.mqtt_open(scene.tcp(*scene.hosts(2), 1883, 0))
    talk.ask(payloads.mqtt_publish("t", b"1") * 20)
    assert peak(looks(scene), "service_requests_5s") == 21


@pytest.mark.parametrize(("status", "failed"), [(b"401 No", 6), (b"302 Found\r\nLocation: /home", 0)])
def test_an_answer_that_overtakes_the_form_is_still_its_verdict(status, failed):
    scene = Scene(3)
    client, server = scene.hosts(2)
    for at in range(6):
        talk = scene.tcp(client, server, 8080, at).open()
        talk.exchange(b"POST /in HTTP/1.1\r\nContent-Length: 32\r\n\r\n", b"HTTP/1.1 " + status + b"\r\n\r\n")
        talk.exchange(b'{"user": "u%d", "password": "p%d"}' % (at, at), b"").end()
    assert peak(looks(scene), "login_failed_1h") == failed


def test_a_client_that_vnc_has_locked_out_goes_on_failing():
    scene = Scene(3)
    client, server = scene.hosts(2)
    for at in range(6):
        scene.tcp(client, server, 5900, at).open().answer(
            b"RFB 003.003\n\0\0\0\0\0\0\0\x1aToo many security failures"
        ).end()
    assert peak(looks(scene), "login_failed_1h") == 6
