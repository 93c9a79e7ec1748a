"""An operator's night, in order: Chromium at a phone's width, worked by keyboard, against a live daemon over HTTPS."""

import json
import socket
import time
from types import SimpleNamespace

import pytest
from selenium.webdriver.support.select import Select

from rimewatch.cli import main
from rimewatch.daemon import control, places
from rimewatch.store import database, queries
from rimewatch_trainer.simulator import s7
from rimewatch_trainer.simulator.scene import EPOCH, Scene
from tests.support.agent import Agent, rimewatch
from tests.support.bundles import tiny_bundle
from tests.support.console import Browser, add_users, serving
from tests.support.inboxes import Webhook
from tests.support.needs import need_root, need_tools
from tests.support.netns import Network, wait_until

NUMBERS = {"sensor": 2, "phone": 7, "plc": 21, "laptop": 30}
SECRET = "Zq123Secret"
HOUR = 3600


def an_hour_of_learning(hosts, folder):
    """The test's hosts, steady and with no use for the console. Two strangers join once they have been learned."""
    scene, start = Scene(1, network="10.0.0.0/24"), time.time() - 2 * HOUR - EPOCH
    known = {name: scene.host(number) for name, number in NUMBERS.items()}
    for name, host in known.items():
        host.mac = bytes.fromhex(hosts[name].mac.replace(":", ""))
    for number, host in enumerate([*known.values(), *scene.hosts(2)]):
        host.mac = host.mac if number < len(known) else b"\0\x80\x77" + bytes([number] * 3)
        late = 1.5 * HOUR * (number >= len(known))
        for at in scene.times(1 / 50, 2 * HOUR - late, late + 7 * number, 0):
            scene.arp(host, scene.router, at)
            scene.udp_exchange(host, scene.router, 5683, b"reading", b"thanks", at + 1)
    scene.frames = [(start + at, *rest) for at, *rest in scene.frames if at < 2 * HOUR]
    folder.mkdir()
    for name, first, last in (("1", 0, 1.4 * HOUR), ("2", 1.4 * HOUR, 2 * HOUR)):
        scene.first, scene.last = start + first, start + last
        scene.write(folder / f"{name}.pcap")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    need_root()
    need_tools("ip", "ethtool", "openssl")
    folder = tmp_path_factory.mktemp("browser")
    with Network() as network:
        hosts = {name: network.host(name) for name in NUMBERS}
        switch = network.switch(mirror_to=hosts["sensor"])
        for name, number in NUMBERS.items():
            interface = switch.plug(hosts[name], f"10.0.0.{number}/24")
            hosts[name].ip(f"link set {interface} address 00:1b:1b:00:{number:02x}:01")
        hosts["sensor"].ip("link set eth0 address 00:1b:1b:00:02:01", "link set eth0 arp off")
        with hosts["plc"].entered():
            plc = network.enter_context(socket.create_server(("10.0.0.21", s7.PORT)))
        with hosts["sensor"].entered():
            inbox = network.enter_context(Webhook("127.0.0.1"))
        config = {"site": {"learn_days": 1 / 24}, "output": {"notify": [f"{inbox.url()}/{SECRET}"]}}
        agent = Agent(hosts["sensor"], folder, "-i", "eth0", config=config, env={"no_proxy": "127.0.0.1"})
        an_hour_of_learning(hosts, folder / "past")
        (folder / "past.yaml").write_text(json.dumps({"site": config["site"]}))
        rimewatch("replay", folder / "past", "--config", folder / "past.yaml", "--state", agent.state, check=True)
        add_users(agent.state)
        console = network.enter_context(serving(folder, "--config", agent.config, host=hosts["sensor"], env=agent.env))
        agent.start()
        network.enter_context(hosts["phone"].entered())
        browser = Browser(folder)
        network.callback(browser.quit)
        browser.log_in(console.url)
        yield SimpleNamespace(**hosts, server=plc, inbox=inbox, agent=agent, url=console.url, browser=browser)


@pytest.fixture
def browser(site):
    yield site.browser
    assert [entry["message"] for entry in site.browser.get_log("browser")] == []  # as for a breach of the policy


def tell_plc(site, exchange):
    with site.laptop.entered(), socket.create_connection(("10.0.0.21", s7.PORT), 5) as client:
        client.sendall(exchange[0])
        with site.server.accept()[0] as server:
            server.recv(999), server.sendall(exchange[1]), client.recv(999)


def stored(site, query, *args, **options):
    with database.reading(site.agent.state) as db:
        return query(db, *args, **options)


def latest_decision(site):
    return stored(site, queries.decisions)[0]


def the_stop(site):
    return stored(site, queries.incidents, queries.Filter(family="ics_command"))[0]


def plc(site):
    return next(each for each in stored(site, queries.devices) if "10.0.0.21" in each["addresses"])


def test_the_guide_sends_a_test_message_and_can_be_hidden(site, browser):
    browser.wait_for_text("Send a test message", "#guide")
    browser.follow("Send a test message")
    assert "on its way" in browser.text("#outcome")
    assert any("TEST" in json.dumps(post) for post in site.inbox.posts)
    assert browser.faults() == []
    browser.follow("Hide this guide")
    assert "Get started" not in browser.text()


def test_a_device_is_found_and_edited_in_place(site, browser):
    browser.follow("Devices", "//nav")
    browser.fill("[name=q]", "10.0.0.21")
    browser.follow("Search")
    browser.follow("Edit 10.0.0.21")
    for field, text in {"name": "Filler PLC", "zone": "Line 1", "owner": "Production"}.items():
        browser.fill(f"input[name={field}]", text)
    browser.one("[name=critical]").send_keys(" ")
    browser.follow("Save")
    assert "Filler PLC" in browser.text("#devices") and "1 device of" in browser.text()
    assert [plc(site)[field] for field in ("name", "zone", "owner", "critical")] == [
        "Filler PLC",
        "Line 1",
        "Production",
        True,
    ]


def test_the_asset_list_goes_out_and_comes_back(site, browser):
    browser.press("Export CSV")
    path = browser.downloads / "devices.csv"
    wait_until(lambda: path.exists() and "Line 1" in path.read_text(), "the download")
    path.write_text(path.read_text().replace("Line 1", "Line 2"))
    browser.press("Import a CSV file")
    browser.one("[type=file]").send_keys(str(path))
    browser.wait_for_text("Line 2", "#import .preview")
    assert plc(site)["zone"] == "Line 1"
    browser.follow("Import", "//form")
    assert plc(site)["zone"] == "Line 2"


def test_a_new_incident_shows_with_no_reload_and_its_message_links_to_it(site, browser):
    browser.follow("Home", "//nav")
    browser.execute_script("window.isSame = true")
    began = time.monotonic()
    tell_plc(site, s7.stop())
    browser.wait_for_text("Filler PLC stopped by 10.0.0.30", "#waiting")
    print(f"shown after {time.monotonic() - began:.1f} s")  # `make check-console` holds this to its limit
    assert browser.execute_script("return window.isSame") and "serious" in browser.text("h1")
    link = f"{site.url}/incidents/{the_stop(site).short_id}"
    wait_until(lambda: any(link in json.dumps(post) for post in site.inbox.posts), "the message")
    browser.get(link)
    assert "told to stop. It accepted" in browser.text("#happened") and "safe state" in browser.text()
    assert browser.faults() == []


def test_its_packets_download(site, browser):
    browser.wait_for_text("Download", "#packets")
    browser.press("Download")
    wait_until(
        lambda: any(b"P_PROGRAM" in each.read_bytes() for each in browser.downloads.glob("*.pcapng")), "the file"
    )


@pytest.mark.parametrize(
    ("opens", "confirms", "foretold", "kind", "false_alarm"),
    [
        ("Add a note", "Add the note", None, "note", False),
        ("Handled", "Mark as handled", "as handled", "ack", False),
        ("False alarm", "Mark as a false alarm", "as a false alarm", "ack", True),
        ("Mute", "Mute", "10.0.0.30", "mute", False),
        ("Planned work", "Open a maintenance window", "Filler PLC", "maintenance", False),
    ],
)
def test_each_button_says_what_it_will_change_does_that_and_is_undone(
    site, browser, opens, confirms, foretold, kind, false_alarm
):
    before = latest_decision(site)
    browser.press(opens, "//*[@id='decide']")
    if foretold:
        browser.wait_for_text(foretold, "details[open] .preview")
    assert latest_decision(site) == before
    browser.fill("details[open] [name=note]", "asked the <night> shift")
    browser.follow(confirms, "//details[@open]/form")
    made = latest_decision(site)
    assert (made.kind, made.by, made.note, made.false_alarm) == (kind, "ada", "asked the <night> shift", false_alarm)
    assert (the_stop(site).handled is not None) == (kind in ("ack", "mute"))
    assert kind == "maintenance" or "asked the <night> shift" in browser.text("#context")
    browser.follow("Undo", "//*[@id='outcome']")
    assert (latest_decision(site).undoes, the_stop(site).handled) == (made.id, None)


def test_a_window_opened_on_the_controllers_page_mutes_its_machine_until_the_journal_undoes_it(site, browser):
    browser.follow("Filler PLC", "//*[@id='context']")
    assert "Last told to stop" in browser.text()
    browser.press("Plan maintenance")
    browser.fill("[name=machine]", "nobody")
    browser.follow("Open the window")
    assert "No device is known as nobody" in browser.text("#outcome")
    browser.press("Plan maintenance")
    browser.fill("[name=machine]", "10.0.0.30")
    browser.follow("Open the window")
    tell_plc(site, s7.download(1))
    browser.wait_for_text("Planned or muted")
    assert browser.faults() == []
    browser.follow("Decisions", "//nav")
    browser.follow("Undo", "//section[h2='In force']")
    assert stored(site, queries.in_force, time.time_ns() // 1000) == []


def test_a_new_device_is_accepted_as_a_guest_and_another_dismissed(site, browser):
    guest, other = (each for each in stored(site, queries.pending) if each.kind == "new_device")
    browser.get(f"{site.url}/incidents/{guest.incident}")
    browser.press("Accept as normal")
    Select(browser.one("#accept select")).select_by_value("7d")
    browser.follow("Accept", "//details[@open]/form")
    assert (latest_decision(site).kind, round((latest_decision(site).until / 1e6 - time.time()) / 86400)) == (
        "accept",
        7,
    )
    browser.follow("Decisions", "//nav")
    browser.follow("Dismiss", f"//form[contains(@action, '/{other.number}/')]")
    assert not {guest.number, other.number} & {each.number for each in stored(site, queries.pending)}


def test_incidents_are_searched_and_the_map_leads_to_a_devices_links(site, browser):
    browser.follow("Incidents", "//nav")
    browser.fill("[name=q]", "filler")
    browser.follow("Search")
    assert "Filler PLC" in browser.text("#stories") and "New device" not in browser.text("#stories")
    control.freshen_traffic(places.find(site.agent.state))
    browser.follow("Map", "//nav")
    browser.follow("Filler PLC", "//*[@class='map']")
    assert "Links of Filler PLC" in browser.text() and "commands" in browser.text("table")
    assert browser.faults() == []


def test_a_model_on_trial_is_promoted_and_rolled_back_by_its_buttons(site, browser, tmp_path):
    def models():
        return [(each["role"], each["label"].partition("@")[0]) for each in site.agent.status()["lineup"]["models"]]

    [shipped] = models()
    browser.follow("Sensor", "//nav")
    assert "Promote" not in browser.text() and "Roll back" not in browser.text()
    assert main(["model", "add", str(tiny_bundle(tmp_path)), "--shadow", "--state", str(site.agent.state)]) == 0
    browser.press("Promote")  # it has come by itself
    browser.wait_for_text("Use the model tiny@", "details[open] .preview")
    assert models() == [shipped, ("shadow", "tiny")]
    browser.follow("Promote it")
    assert (models(), "On trial" in browser.text()) == ([("live", "tiny")], False)
    browser.press("Roll back")
    browser.wait_for_text("Go back from the model tiny@", "details[open] .preview")
    browser.follow("Roll back", "//details[@open]/form")
    assert (models(), latest_decision(site).by, "Roll back" in browser.text()) == ([shipped], "ada", False)


def test_no_page_shows_a_secret_of_the_configuration(site, browser):
    for path in (
        "/sensor",
        "/api/v1/sensor",
        "/api/v1/home",
        "/api/v1/decisions",
        f"/api/v1/incidents/{the_stop(site).id}",
    ):
        browser.get(site.url + path)
        assert SECRET not in browser.page_source and ("notify" in browser.page_source or "sensor" not in path)
    browser.get_log("browser")  # JSON has no icon


def test_all_that_use_of_the_console_was_no_incident_and_no_change(site):
    ours = {"10.0.0.2", "10.0.0.7"}
    assert [each.headline for each in stored(site, queries.incidents) if {each.src_ip, each.dest_ip} & ours] == []
    assert [each.text for each in stored(site, queries.pending) if "8477" in each.text] == []
    assert site.agent.status()["tcp_packets"] > 500, "the sensor saw it"


def test_an_open_page_says_that_the_sensor_has_stopped_and_logging_out_ends_it(site):
    browser = site.browser  # whose last poll may be refused, and so logged
    browser.get(f"{site.url}/sensor")
    site.agent.stop()
    browser.wait_for_text("The sensor is not running", "#stopped")
    browser.follow("Log out")
    browser.get(f"{site.url}/devices")
    assert browser.text("h1") == "Log in"
