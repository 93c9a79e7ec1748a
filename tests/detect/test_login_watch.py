import pytest
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.inet import IP, UDP, Ether

from rimewatch.output.importance import is_news
from rimewatch_trainer.simulator import Scene, payloads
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


@pytest.mark.parametrize("name", ["http_basic", "http_digest", "ftp", "ssh"])
@pytest.mark.parametrize(
    ("then", "gravest"), [("the same again", 3), ("other passwords", 2), ("one host accepts", 1), ("outsider", 2)]
)
def test_one_password_on_dozens_of_hosts_pages_only_for_what_no_hub_would_do(name, then, gravest):
    scene = Scene(5)
    client, cameras = scene.remote() if then == "outsider" else scene.host(), fleet(scene, 40, (name,))
    for number, camera in enumerate(cameras):
        accepts = then == "one host accepts" and camera is cameras[-1]
        camera.session(client, number / 4, [("viewer", "outdated")], succeeds=accepts)
        for turn in range(1, 0 if accepts else 8):
            at, password = (turn * 30, "outdated") if then != "other passwords" else (10 + turn, f"guess{turn}")
            camera.session(client, at + number / 4, [("viewer", password)])
    assert min(alert["alert"]["severity"] for alert in alerts(scene)) == gravest


@pytest.mark.parametrize("name", ["ftp", "http_basic", "http_form", "redis"])
@pytest.mark.parametrize("pause", [0.01, 0.2])
def test_guessing_on_one_connection_is_not_excused_by_its_success(name, pause):
    scene, login, client = service(name)
    login.session(client, 0, [("admin", f"guess{turn}") for turn in range(60)], succeeds=True, pause=pause)
    assert told(alerts(scene)) == [("open", 2), ("update", 1), ("close", 1)]


@pytest.mark.parametrize(("accounts", "once_worked"), [(5, False), (14, True)])
def test_a_gateway_whose_accounts_are_all_outdated_is_a_malfunction(accounts, once_worked):
    scene, login, client = service("mqtt")
    for at in range(0, 900, 30):
        for number in range(accounts):
            login.session(client, at + 2 * number, [(f"meter{number}", "old")], succeeds=once_worked and not at)
    assert [family for family, *_ in opened(alerts(scene))] == ["malfunction"]


@pytest.mark.parametrize("name", ["http_digest", "mysql"])
@pytest.mark.parametrize("gap", [0.2, 1.5])
def test_a_hidden_password_that_is_retried_in_bursts_is_a_malfunction(name, gap):
    scene, login, client = service(name)
    for at in range(0, 1800, 60):
        for turn in range(3):
            login.session(client, at + turn * gap, [("viewer", "outdated")])
    assert [family for family, *_ in opened(alerts(scene))] == ["malfunction"]


@pytest.mark.parametrize("page", ["/locked", "/captcha?next=/"])
def test_a_guesser_that_is_locked_out_has_not_logged_in(page):
    scene, login, client = service("http_form")
    talk = scene.tcp(client, login.server, login.port, guess(login, client, 25, 1)).open()
    form = payloads.http_request(login.server, "/login", body=b"user=admin&password=last")
    talk.exchange(form, payloads.http_response(0, 302, f"Location: {page}\r\n")).close()
    assert told(alerts(scene)) == [("open", 2), ("close", 2)]


@pytest.mark.parametrize(
    ("name", "once_worked", "family", "severity"),
    [("ssh", False, "brute_force", 2), ("ssh", True, "malfunction", 3), ("ftp", False, "malfunction", 3)],
)
def test_a_success_after_slow_refusals_is_told_and_pages_only_if_it_may_be_a_guess(name, once_worked, family, severity):
    scene, login, client = service(name)
    login.session(client, -3600, [("admin", "old")], succeeds=once_worked)
    for at in range(0, 800, 10):
        login.session(client, at, [("admin", "old")])
    login.session(client, 800, [("admin", "right")], succeeds=True)
    last = [event for event in alerts(scene) if is_news(event)][-1]
    assert (last["rimewatch"]["family"], last["alert"]["severity"]) == (family, severity)
    assert f"logged in to {login.server.address}" in last_reasons([last])[0]


@pytest.mark.parametrize(("failures", "severity"), [(9, 2), (25, 1)])
def test_a_person_who_gets_in_after_some_slips_does_not_raise_the_incident(failures, severity):
    scene, login, client = service("ftp")
    lease = BOOTP(chaddr=client.mac) / DHCP(options=[("message-type", 1), ("vendor_class_id", "MSFT 5.0"), "end"])
    broadcast = Ether(src=client.mac, dst="ff:ff:ff:ff:ff:ff") / IP(src="0.0.0.0", dst="255.255.255.255")
    scene.frame(bytes(broadcast / UDP(sport=68, dport=67) / lease), -5)
    login.session(client, guess(login, client, failures, 2), [("admin", "right")], succeeds=True)
    assert told(alerts(scene))[1] == ("update", severity)
