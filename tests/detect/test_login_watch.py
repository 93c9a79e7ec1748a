import pytest

from rimewatch_trainer.simulator import Scene
from rimewatch_trainer.simulator.logins import SERVICES
from rimewatch_trainer.simulator.spraying import fleet
from tests.support.scenes import alerts, opened


def service(name):
    scene = Scene(5)
    login = SERVICES[name](scene, scene.host())
    login.penalty, login.events = 0, 6
    return scene, login, scene.host()


def guess(login, client, count, pause):
    for turn in range(count):
        login.session(client, turn * pause, [("admin", f"guess{turn}")])
    return count * pause


def told(events):
    return [(event["rimewatch"]["state"], event["alert"]["severity"]) for event in events]


def last_reasons(events):
    return [reason["text"] for reason in events[-1]["rimewatch"]["reasons"]]


@pytest.mark.parametrize("name", SERVICES)
def test_a_success_after_guessing_raises_the_incident_and_says_so(name):
    scene, login, client = service(name)
    login.session(client, guess(login, client, 25, 1), [("admin", "right")], succeeds=True)
    events = alerts(scene)
    assert told(events) == [("open", 2), ("update", 1), ("close", 1)]
    assert last_reasons(events)[0].startswith(
        f"{client.address} logged in to {login.server.address} on port {login.port}"
    )


@pytest.mark.parametrize("size", [1, 4096])
def test_a_guesser_that_is_in_before_its_incident_opens_is_told_of(size):
    scene, login, client = service("http_basic")
    login.session(client, guess(login, client, 40, 0.005) + 0.1, [("admin", "right")], succeeds=True)
    assert told(alerts(scene, size=size)) == [("open", 2), ("update", 1), ("close", 1)]


def test_the_guessers_own_routine_login_is_no_break_in():
    scene, login, client = service("ftp")
    guess(login, client, 40, 1)
    for at in (-10, 20.5, 50):
        login.session(client, at, [("backup", "right")], succeeds=True)
    assert told(alerts(scene)) == [("open", 2), ("close", 2)]


def test_a_few_slips_before_a_success_open_nothing():
    scene, login, client = service("ftp")
    login.session(client, guess(login, client, 4, 5), [("admin", "right")], succeeds=True)
    assert alerts(scene) == []


@pytest.mark.parametrize("period", [9, 400])
@pytest.mark.parametrize("name", sorted(set(SERVICES) - {"http_form"}))  # this form does not say that it refuses
def test_one_login_retried_is_one_malfunction(name, period):
    scene, login, client = service(name)
    for at in scene.times(1 / period, 40 * period, jitter=0.05):
        login.session(client, at, [("admin", "outdated")])
    events = alerts(scene)
    assert opened(events) == [("malfunction", client.address, login.server.address)]
    assert told(events) == [("open", 3), ("close", 3)]
    assert ("slow guessing" in last_reasons(events)[0]) != login.repeatable


def test_a_hub_with_an_outdated_password_is_one_incident():
    scene = Scene(5)
    hub, cameras = scene.host(), fleet(scene, 8, ("http_digest",))
    for camera in cameras:
        for at in range(0, 900, 30):
            camera.session(hub, at, [("viewer", "outdated")])
    events = alerts(scene)
    assert ([family for family, *_ in opened(events)], events[-1]["rimewatch"]["targets"]) == (["malfunction"], 8)
