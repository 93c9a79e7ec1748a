import pytest

from rimewatch_trainer.simulator import Scene, payloads
from rimewatch_trainer.simulator.logins import SERVICES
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
        login.session(client, 5 * at, [guess])
    found = looks(scene)
    assert (peak(found, "login_failed_1h"), peak(found, "login_failed_share_1h")) == (6, 1)


@pytest.mark.parametrize("name", sorted(set(SERVICES) - {"http_form"}))  # a form's verdict cannot be seen
def test_accepted_logins_are_taken_back(name):
    scene, login, client = service(name)
    for at, account in enumerate(GUESSES):
        login.session(client, 200 * at, [account], succeeds=True)
    assert looks(scene)[-1]["login_tries_1h"] == 0


@pytest.mark.parametrize("name", [name for name, login in SERVICES.items() if login.repeatable and name != "mysql"])
def test_one_stale_password_counts_once(name):
    scene, login, client = service(name)
    for at in range(6):
        login.session(client, 5 * at, GUESSES[:1])
    assert peak(looks(scene), "login_tries_1h") == 1


@pytest.mark.parametrize("name", ["ssh", "ftp", "http_basic"])
def test_guesses_show_in_the_clients_side_alone(name):
    scene, login, client = service(name)
    for at, guess in enumerate(GUESSES):
        login.session(client, 5 * at, [guess])
    assert peak(looks(scene, keep=sent_by(client)), "login_failed_1h") == 6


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
