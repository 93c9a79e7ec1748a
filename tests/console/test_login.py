"""Users, sessions, guessing, and the guards against other sites."""

import io
import re
import sqlite3
import stat
import time

import pytest

from rimewatch.cli import main
from rimewatch.console.accounts import Accounts
from rimewatch.console.guessing import ALL_STRANGERS, EACH, Guesses
from rimewatch.console_settings import ConsoleSettings, console_url, listen_address
from tests.support.console import PASSWORD, app_of, log_in, logged_in


@pytest.fixture
def app(tmp_path):
    return app_of(tmp_path)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    def run(*words, typed=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        status = main(["console", *words, "--state", str(tmp_path)])
        return status, "".join(capsys.readouterr())

    return run


def at(address, host="10.0.0.1:8477"):
    return {"environ_base": {"REMOTE_ADDR": address}, "base_url": f"https://{host}"}


def is_in(client):
    return client.get("/api/v1/pulse").status_code == 200


def test_a_wrong_password_and_an_unknown_name_are_refused_alike(app):
    client = app.test_client()
    wrong, unknown = log_in(client, password="not this one"), log_in(client, "bob")
    assert (wrong.status_code, unknown.status_code) == (403, 403)
    assert wrong.text.replace("ada", "bob") == unknown.text
    assert not is_in(client)


def test_a_link_from_a_message_leads_through_the_login_and_never_off_the_site(app):
    client = app.test_client()
    form = client.get("/incidents/abc?x=1").location
    assert client.post(form, data={"name": "Ada ", "password": PASSWORD}).location == "/incidents/abc?x=1"
    for elsewhere in ("//e.test", "/\\e.test", "https://e.test", "/\t/e.test"):
        assert log_in(client, query_string={"next": elsewhere}).location == "/"


def session_cookie(client):
    return next(cookie for cookie in client._cookies.values() if cookie.key.startswith("rimewatch_session"))


@pytest.mark.parametrize("other", ["http://localhost:8478", "http://localhost:8477/hall"])
def test_logging_in_and_out_of_another_console_on_the_host_leaves_this_one_logged_in(app, tmp_path, other):
    here, there = app.test_client(), app_of(tmp_path / "other", url=other).test_client()
    there._cookies = here._cookies  # one browser
    log_in(here, base_url="http://localhost:8477"), log_in(there, base_url=other)
    page = there.get("/", base_url=other).text
    assert here.get("/", base_url="http://localhost:8477").status_code == 200
    there.post("/logout", base_url=other, data={"csrf": re.search(r'name="csrf" value="(\w+)"', page)[1]})
    assert here.get("/", base_url="http://localhost:8477").status_code == 200
    assert there.get("/", base_url=other).status_code == 303


def test_a_session_ends_on_logout_and_its_cookie_is_then_worthless(app):
    client, thief = logged_in(app), app.test_client()
    thief.set_cookie((cookie := session_cookie(client)).key, cookie.value)
    assert is_in(thief)
    client.post("/logout", data={"csrf": client.csrf})
    assert not is_in(thief)


def test_a_session_ends_with_age(app, monkeypatch):
    client, later = logged_in(app), time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert not is_in(client)


def test_a_new_password_ends_only_that_users_sessions_and_keeps_a_viewer_a_viewer(app, command, tmp_path):
    ada, vic = logged_in(app), logged_in(app, "vic")
    assert command("user", "vic", "--password-stdin", typed="a brand new one\r\n")[0] == 0
    assert (is_in(ada), is_in(vic)) == (True, False)
    assert log_in(vic, "vic", "a brand new one").status_code == 303
    assert Accounts(tmp_path / "console").user("vic").viewer
    command("user", "ada", "--remove")
    assert not is_in(ada)


def test_over_https_the_cookies_are_secure_and_closed_to_scripts(app):
    cookies = log_in(app.test_client(), **at("10.0.0.7")).headers.getlist("Set-Cookie")
    assert len(cookies) == 2
    assert all(each.startswith("__Host-") and "Secure; HttpOnly" in each and "SameSite=Lax" in each for each in cookies)


def test_no_secret_is_stored_and_only_the_owner_can_read_the_file(app, command, tmp_path):
    session, token = session_cookie(logged_in(app)).value, command("token", "grafana")[1].strip()
    path = tmp_path / "console/accounts.db"
    assert not any(secret.encode() in path.read_bytes() for secret in (PASSWORD, session, token))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_token_reads_the_api_alone_until_it_is_removed(app, command):
    client, bearer = app.test_client(), {"Authorization": f"Bearer {command('token', 'grafana')[1].strip()}"}
    assert client.get("/api/v1/home", headers=bearer).status_code == 200
    assert client.get("/", headers=bearer).status_code == 303
    command("token", "grafana", "--remove")
    assert client.get("/api/v1/home", headers=bearer).status_code == 401


def test_a_link_logs_in_once(app, command):
    path = "/login/" + command("link", "ada")[1].strip().rpartition("/")[2]
    first, second = app.test_client(), app.test_client()
    first.get(path), second.get(path)
    assert (is_in(first), is_in(second)) == (True, False)


@pytest.mark.parametrize(
    ("words", "typed", "cause"),
    [
        (["--listen", "0.0.0.0:0"], "", "no sensor has kept its state"),
        (["user", "ada", "--password-stdin"], "short\n", "8 to 256 characters"),
        (["user", "a b", "--password-stdin"], PASSWORD, "a name is"),
        (["user", "ada"], "", "--password-stdin"),
        (["user"], "", "give a name"),
        (["--listen", "pi:http"], "", "not an address and port"),
    ],
)
def test_bad_input_is_refused_by_its_cause(command, words, typed, cause):
    status, said = command(*words, typed=typed)
    assert (status, cause in said) == (2, True), said


def test_accounts_of_a_newer_release_are_refused(app, command, tmp_path):
    sqlite3.connect(tmp_path / "console/accounts.db").execute("PRAGMA user_version = 2")
    assert "newer release" in command("list")[1]


def test_a_guesser_is_stopped_even_with_the_right_password_and_the_owner_is_not(app):
    phone = app.test_client()
    log_in(phone, **at("10.0.0.66"))  # the guesser shares its address, as behind a router
    guesser = app.test_client()
    answers = [log_in(guesser, password=f"guess {n}", **at("10.0.0.66")).status_code for n in range(7)]
    assert answers == [403] * EACH.tries + [429] * 2
    assert log_in(guesser, **at("10.0.0.66")).status_code == 429
    assert log_in(phone, **at("10.0.0.66")).status_code == 303
    assert log_in(app.test_client(), **at("10.0.0.7")).status_code == 303


def test_many_addresses_gain_little_and_shut_out_no_one_who_has_logged_in():
    now = [0.0]
    guesses = Guesses(lambda: now[0])
    assert guesses.take("10.0.0.7", None) == 0
    guesses.was_right("10.0.0.7", None)
    allowed = 0
    for now[0] in range(3600):
        allowed += not guesses.take(f"10.1.{now[0] >> 8}.{now[0] & 255}", None)
    assert allowed <= ALL_STRANGERS.tries + 3600 / ALL_STRANGERS.refill_s
    assert (guesses.take("10.0.0.7", None), guesses.take("10.1.0.0", "a known browser")) == (0, 0)


def test_a_viewer_earns_no_guesses_by_logging_in(app):
    client, answers = app.test_client(), []
    for number in range(EACH.tries + 1):
        log_in(client, "vic")
        answers.append(log_in(client, password=f"guess {number}").status_code)
    assert answers[-1] == 429


def test_only_a_trusted_proxy_is_believed_about_the_client(tmp_path):
    client = app_of(tmp_path, proxies=("10.0.0.2",)).test_client()

    def guesses(peer):
        forwarded = ({"X-Forwarded-For": f"10.9.9.9, 10.1.0.{n}"} for n in range(EACH.tries + 1))
        return [log_in(client, password="a guess", headers=each, **at(peer)).status_code for each in forwarded]

    assert (guesses("10.0.0.66")[-1], guesses("10.0.0.2")[-1]) == (429, 403)


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://e.test"},
        {"Origin": "null"},
    ],
)
def test_another_sites_form_is_refused_even_with_the_token(app, headers):
    client = logged_in(app)
    assert client.post("/logout", data={"csrf": client.csrf}, headers=headers).status_code == 403
    assert log_in(app.test_client(), headers=headers).status_code == 403
    assert is_in(client)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("e.test", 421),
        ("localhost.e.test", 421),
        ("10.0.0.1.e.test", 421),
        ("ids.plant.example", 200),
        ("[fd00::1]:8477", 200),
    ],
)
def test_a_name_that_is_not_ours_gets_nothing(tmp_path, host, status):
    client = app_of(tmp_path, url="https://ids.plant.example").test_client()
    assert client.get("/login", **at("10.0.0.7", host)).status_code == status


def test_messages_link_to_where_an_operator_last_logged_in(app, tmp_path):
    log_in(app.test_client())
    log_in(app.test_client(), "vic", **at("10.0.0.7", "10.0.0.9"))
    assert console_url(ConsoleSettings(), tmp_path) is None
    log_in(app.test_client(), **at("10.0.0.7"))
    assert console_url(ConsoleSettings(), tmp_path) == "https://10.0.0.1:8477"
    assert console_url(ConsoleSettings(url="https://ids.example/"), tmp_path) == "https://ids.example"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("9000", ("127.0.0.1", 9000)),
        (":9000", ("0.0.0.0", 9000)),
        ("10.0.0.1", ("10.0.0.1", 8477)),
        ("[::1]:1", ("::1", 1)),
        ("::", ("::", 8477)),
    ],
)
def test_where_to_listen(typed, meant):
    assert listen_address(typed) == meant
