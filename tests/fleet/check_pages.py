"""A fleet's pages in a real browser, and their cost at the caps. Run by `make check-fleet`."""

import base64
import contextlib
import json
import random
import time

import psutil
import pytest

from rimewatch import eve
from rimewatch.fleet import sites, store
from rimewatch.output.broker import FleetSettings
from rimewatch.store import database
from tests.console.check_console import PICTURES, peak_mb
from tests.console.full_site import LONG
from tests.support.console import Browser
from tests.support.fleet import Sensor, fleet_console, running
from tests.support.inboxes import Webhook
from tests.support.mosquitto import Mosquitto
from tests.support.netns import wait_until

NO_MIRROR = "the sensor hears no traffic between other devices, only broadcasts and its own. Mirror the switch's ports"
STOP = {"family": "ics_command", "last_told": "stop", "dest_name": "Filler PLC"}
MOST_CPU_MS, MOST_MB = 100, 96  # the unit's MemoryMax


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker") as broker, Webhook() as phone:
        broker.config = {
            "fleet": {"url": broker.url(), "silent_s": 2},
            "output": {"syslog": [], "notify": [phone.url()]},
        }
        yield broker


def look(browser, url, name):
    PICTURES.mkdir(parents=True, exist_ok=True)
    browser.get(url)
    for width, theme in (320, "light"), (390, "light"), (390, "dark"), (900, "light"), (1280, "light"), (1280, "dark"):
        browser.screen(width, theme, 1100)
        picture = browser.execute_cdp_cmd("Page.captureScreenshot", {})["data"]
        (PICTURES / f"fleet-{name}-{width}-{theme}.png").write_bytes(base64.b64decode(picture))
        yield from (f"{name} {width} {theme}: {fault}" for fault in browser.faults())


@pytest.mark.parametrize("has_sensor", [False, True])
def test_the_pages_are_whole_keep_themselves_current_and_forget_a_site(tmp_path, broker, has_sensor):
    if has_sensor:
        (tmp_path / "hub/state").mkdir(parents=True)
        database.connect(tmp_path / "hub/state" / database.FILE_NAME).close()
    names = ["Bottling hall", "Pump station North", LONG, None, "Cold store", "Depot", "Office"]
    with (
        fleet_console(tmp_path / "hub", broker.config, log_in=False) as console,
        Browser(tmp_path) as browser,
        contextlib.ExitStack() as stack,
    ):
        browser.get(console.link)
        faults = list(look(browser, f"{console.url}/sites", f"empty-{has_sensor:d}"))
        sensors = [
            Sensor(tmp_path / f"s{n}", f"pi{n}", broker.url(), f"https://10.1.{n}.2:8477", name, fleet=n != 3)
            for n, name in enumerate(names)
        ]
        stack.enter_context(running(sensors))
        sensors[0].find(1, severity=1, headline="Filler PLC stopped by service-laptop", **STOP)
        sensors[1].troubles = [NO_MIRROR, "no packet on eth1"]
        for number, sensor in enumerate(sensors[:4]):
            sensor.find(2, severity=1 + number, src_name=sensor.outputs.origin.site[:60].lower())
        browser.wait_for_text("Cold store")
        sensors[4].stop()
        browser.wait_for_text("1 site is silent.")
        for name, path in {"sites": "/sites", "incidents": "/sites/incidents"}.items():
            faults += look(browser, console.url + path, f"{name}-{has_sensor:d}")
        assert browser.one("a.title").get_attribute("href").startswith("https://10.1.0.2:8477/incidents/")
        browser.get(f"{console.url}/sites")
        browser.follow("Forget Cold store")
        assert "Forgot Cold store" in browser.text() and "silent." not in browser.text("h1")
        broker.stop()
        browser.wait_for_text("No other site can be heard")
    assert faults == []


def test_with_full_tables_each_page_is_quick_and_the_console_fits_its_unit(tmp_path, broker):
    chance, now = random.Random(0), time.time()
    fleet = sites.Fleet(store.Store(tmp_path / "hub/state/console/fleet"), FleetSettings(broker.url()))
    common = {"format": 1, "timestamp": eve.now(), "run": "a"}
    report = common | {"every_s": 60, "version": "0.2.0", "model": "default@0123abcd", "shadow": None, "devices": 90}
    for site in range(sites.MAX_SITES - 1):
        rows = [
            {"id": f"{chance.getrandbits(96):024x}", "start": eve.timestamp(int((now - chance.random() * 1e7) * 1e6))}
            | {"state": "closed", "severity": chance.randint(1, 4), "family": "scan", "headline": f"{LONG} scans"}
            | {"handled": chance.random() < 0.5}
            for _ in range(store.MAX_INCIDENTS // sites.MAX_SITES)
        ]
        said = {
            "site": report
            | {"name": f"Hall {site}", "console": f"https://10.1.{site}.2:8477", "partly_seen": 3}
            | {"troubles": [NO_MIRROR] * (site % 3), "stopped": [], "unhandled": [15] * 4},
            "incidents": common | {"complete": False, "incidents": rows},
        }
        fleet.take(
            [sites.Received(f"rimewatch/pi{site}/{key}", json.dumps(said[key]).encode(), False) for key in said], now
        )
    fleet.store.db.close()
    with fleet_console(tmp_path / "hub", broker.config) as console:
        process, costs = psutil.Process(console.pid), {}
        with running([sensor := Sensor(tmp_path / "s", "last", broker.url())]):
            sensor.find(1)
            wait_until(lambda: console.api("/sites/incidents?site=last")["total"], "the incident")
        wait_until(lambda: console.api("/sites")["sinks"][0]["sent"], "a page to the phone")
        queries = "", "?show=all", "?show=all&page=500", "?show=handled", "?q=nothing", "?site=pi7", "?page=250"
        for path in "/sites", "/api/v1/sites", "/api/v1/pulse", *(f"/sites/incidents{each}" for each in queries):
            console.session.get(console.url + path).raise_for_status()
            before = sum(process.cpu_times()[:2])
            size = max(len(console.session.get(console.url + path).content) for _ in range(10))
            costs[path] = (sum(process.cpu_times()[:2]) - before) * 100
            print(f"{path:<40} {costs[path]:4.0f} ms {size / 1000:4.0f} kB, peak {peak_mb(console):.1f} MB")
        assert (max(costs.values()) < MOST_CPU_MS, peak_mb(console) < MOST_MB) == (True, True)
