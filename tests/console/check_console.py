"""The console's looks and costs, with an empty site, the demo and full tables. Run by `make check-console`."""

import base64
import re
import shutil
import signal
import socket
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import requests

from rimewatch.store import database, queries
from rimewatch_trainer.simulator import s7
from tests.console import full_site
from tests.support.agent import Agent, rimewatch
from tests.support.console import PASSWORD, Browser, serving
from tests.support.needs import REPO, need_root
from tests.support.netns import Network, stop, wait_until

PICTURES = REPO / "build/console"
MOST_CPU_MS, MOST_KB, MOST_MB, MOST_DELAY_S = 200, 200, 50, 3
FLOOD_S = 20
VARIANTS = (
    *("/incidents?show=all&q=guessing", "/incidents?page=300", "/devices?q=machine&sort=-name", "/sensor?period=7d"),
    *(
        "/map?period=7d",
        "/map?period=30d",
        "/map?period=90d&by=kind&only=all",
        "/map?group=Hall+3",
        "/decisions?page=100",
        "/devices.csv",
    ),
)
FLOODER = """
import http.client, ssl, sys, threading, time
end, answered = time.monotonic() + int(sys.argv[2]), []
def ask(method, path, cookie):
    while time.monotonic() < end:
        link = http.client.HTTPSConnection("10.0.0.2", 8477, timeout=30, context=ssl._create_unverified_context())
        link.request(method, path, None, {"Cookie": cookie})
        answered.append(link.getresponse().read() and link.close())
jobs = [("GET", path, sys.argv[1]) for path in ("/", "/map", "/devices", "/api/v1/pulse")]
threads = [threading.Thread(target=ask, args=job) for job in [*jobs, ("GET", "/login", ""), ("POST", "/login", "")]]
[each.start() for each in threads], [each.join() for each in threads], print(len(answered))
"""
SENDER = """
import socket, sys, time
out, end = socket.socket(type=socket.SOCK_DGRAM), time.monotonic() + int(sys.argv[1])
while time.monotonic() < end:
    [out.sendto(bytes(200), ("10.0.0.21", 2222)) for _ in range(100)], time.sleep(0.01)
"""


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    folder = tmp_path_factory.mktemp("states")
    demo = full_site.demo(folder / "week")
    return {"empty": folder / "empty", "demo": demo, "full": full_site.full(folder / "full", demo)}


@pytest.fixture
def lan(tmp_path):
    """A sensor on a mirror, with the console on its second interface, and this thread on the phone."""
    need_root()
    with Network() as network:
        hosts = {name: network.host(name) for name in ("sensor", "phone", "plc", "laptop")}
        switch = network.switch(mirror_to=hosts["sensor"])
        for host, number in zip(hosts.values(), (2, 7, 21, 30), strict=True):
            switch.plug(host, f"10.0.0.{number}/24")
        hosts["sensor"].ip("link set eth0 arp off")
        agent = Agent(hosts["sensor"], tmp_path, "-i", "eth0")

        def serve(state):
            if state.exists():
                shutil.copytree(state, agent.state)
            rimewatch("console", "user", "ada", "--password-stdin", input=PASSWORD, env=agent.env, check=True)
            network.enter_context(hosts["phone"].entered())
            options = "--config", agent.config
            return network.enter_context(serving(tmp_path, *options, host=hosts["sensor"], env=agent.env))

        def browser(url):
            network.callback((made := Browser(tmp_path)).quit)
            made.log_in(url)
            return made

        yield SimpleNamespace(**hosts, agent=agent, serve=serve, browser=browser)


def pages_of(state):
    pages = {name: f"/{name}" for name in ("incidents", "devices", "map", "decisions", "sensor")} | {"home": "/"}
    if state.exists():
        with database.reading(state) as db:
            worst = queries.incidents(db, order="worst", limit=1)[0]
        pages |= {"incident": f"/incidents/{worst.id}", "device": f"/devices/{worst.dest_device}"}
    return pages


def session_at(url):
    session = requests.Session()
    session.verify = session.trust_env = False
    session.post(f"{url}/login", {"name": "ada", "password": PASSWORD}).raise_for_status()
    return session


def peak_mb(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6


@pytest.mark.parametrize("site", ["empty", "demo", "full"])
def test_every_page_is_whole_and_passes_axe(lan, states, site):
    console, faults = lan.serve(states[site]), []
    if site == "empty":
        lan.agent.start()
    browser = lan.browser(console.url)
    PICTURES.mkdir(parents=True, exist_ok=True)
    for name, path in (pages_of(states[site]) | {"login": "/login"}).items():
        browser.get(console.url + path)
        for width in (390, 1280):
            for theme in ("light", "dark"):
                browser.screen(width, theme)
                browser.screen(width, theme, min(browser.execute_script("return document.body.scrollHeight") + 1, 2400))
                picture = browser.execute_cdp_cmd("Page.captureScreenshot", {})["data"]
                (PICTURES / f"{site}-{name}-{width}-{theme}.png").write_bytes(base64.b64decode(picture))
                faults += [f"{name} {width} {theme}: {fault}" for fault in browser.faults()]
    assert faults == []


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_with_full_tables_each_page_is_quick_and_small(lan, states):
    console = lan.serve(states["full"])
    session, process, costs = session_at(console.url), psutil.Process(console.pid), {}
    pages = pages_of(states["full"])
    paths = [*pages.values(), f"{pages['device']}?period=90d", *VARIANTS]
    for path in [*paths, *(f"/api/v1{path if path != '/' else '/home'}" for path in pages.values())]:
        session.get(console.url + path).raise_for_status()  # its template is compiled once
        before = sum(process.cpu_times()[:2])
        sizes = [len(session.get(console.url + path).content) for _ in range(5)]
        costs[path] = (sum(process.cpu_times()[:2]) - before) / 5 * 1000, max(sizes) / 1000
        print(f"{path:<48} {costs[path][0]:4.0f} ms {costs[path][1]:4.0f} kB, peak {peak_mb(console):.1f} MB")
    del costs["/devices.csv"]  # a download
    assert {path: cost for path, cost in costs.items() if cost[0] >= MOST_CPU_MS or cost[1] >= MOST_KB} == {}
    assert peak_mb(console) < MOST_MB


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_an_incident_shows_in_time_and_a_flood_of_requests_costs_capture_nothing(lan, states):
    console = lan.serve(states["full"])
    lan.agent.start()
    browser = lan.browser(console.url)
    with lan.plc.entered():
        plc, cyclic = socket.create_server(("10.0.0.21", s7.PORT)), socket.socket(type=socket.SOCK_DGRAM)
        cyclic.bind(("10.0.0.21", 2222))
    with plc, cyclic:
        with lan.laptop.entered(), socket.create_connection(("10.0.0.21", s7.PORT)) as client:
            began = time.monotonic()
            client.sendall(s7.stop()[0])
            with plc.accept()[0] as server:
                server.recv(999), server.sendall(s7.stop()[1]), client.recv(999)
        wait_until(lambda: "stopped by 10.0.0.30" in browser.text(), "the incident")
        delay = time.monotonic() - began
        browser.get("about:blank")
        cookie = "; ".join(f"{name}={value}" for name, value in session_at(console.url).cookies.items())
        sender = lan.laptop.start(sys.executable, "-c", SENDER, FLOOD_S)
        answered = int(lan.phone.run(sys.executable, "-c", FLOODER, cookie, FLOOD_S, timeout=120).stdout)
        sender.wait(30)
    totals = lan.agent.stop()
    print(f"shown after {delay:.1f} s; {answered} requests answered in {FLOOD_S} s; peak {peak_mb(console):.1f} MB")
    print(f"{totals['packets']:,} packets captured, {totals['kernel_drops']} dropped")
    assert (delay < MOST_DELAY_S, totals["kernel_drops"], peak_mb(console) < MOST_MB) == (True, 0, True)
    assert totals["packets"] > 1000 * FLOOD_S and answered > FLOOD_S


def test_make_console_leads_to_a_week_that_can_be_answered(tmp_path):
    """Its steps as they stand in the Makefile, but with this environment in the place of a fresh install."""
    need_root()
    (tmp_path / ".venv-demo").symlink_to(sys.prefix)
    log, make = tmp_path / "log", ("make", "-f", REPO / "Makefile", "--old-file=.venv-demo/installed", "console")
    with Network() as network, open(log, "w") as out:
        process = (host := network.host()).start(*make, cwd=tmp_path, stdout=out, stderr=out)
        wait_until(lambda: "Log in, once" in log.read_text() or process.poll() is not None, "the link", 300)
        print(log.read_text())
        network.enter_context(host.entered())
        browser = network.enter_context(Browser(tmp_path))
        browser.get(re.search(r"Log in, once, with (\S+)", log.read_text())[1])
        assert "This is a recording" in browser.text() and "serious" in browser.text("h1")
        browser.follow("Filler PLC stopped", "//*[@id='waiting']")
        browser.press("Handled", "//*[@id='decide']")
        browser.follow("Mark as handled", "//details[@open]/form")
        browser.follow("Home", "//nav")
        assert "Filler PLC" in browser.text("#still-stopped") and browser.faults() == []
        browser.follow("It runs again")
        assert browser.text("#still-stopped") == ""
        stop(process, signal.SIGINT)
    assert "Traceback" not in log.read_text()
