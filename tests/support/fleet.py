"""Simulated sensors, which have a real store, briefing and MQTT sink but capture nothing, and a console for them."""

import contextlib
import json
import re
import threading
import time

import requests

from rimewatch import eve
from rimewatch.daemon.briefing import Briefing
from rimewatch.output.router import Router
from rimewatch.store import database, incidents
from tests.support.alerts import alert, settings
from tests.support.console import serving
from tests.support.netns import wait_until

STATUS = {"version": "0.2.0", "lineup": {"models": [{"label": "default@0123abcd", "role": "live"}]}}


class Sensor:
    def __init__(self, folder, name, url, console=None, site_name=None, **entry):
        self.name, self.troubles, self.is_running = name, [], True
        folder.mkdir(parents=True)
        self._db = database.connect(folder / database.FILE_NAME)
        self._db.execute("PRAGMA synchronous = OFF")
        chosen = settings(mqtt=[{"url": url, "fleet": True} | entry], hostname=name, site_name=site_name)
        self.outputs = Router(chosen, state_dir=folder, logs_dir=None, console_url=lambda: console)
        self.briefing = Briefing(folder, self.outputs, {}, STATUS.copy)

    def find(self, number, family="scan", **fields):
        event = alert(number, **fields) | {"timestamp": eve.now()}
        event["rimewatch"] |= {"family": family, "start": event["timestamp"], "incident": f"{number:024x}"}
        words = incidents.Wording("", fields.get("dest_name", ""), [], "")
        incidents.record(self._db, json.dumps(event), (None, None), lambda _: words)
        self.outputs.send(event)

    def handle(self, number):
        entry = "INSERT INTO decisions (stamp, kind, told, entry, effect) VALUES (0, 'ack', 1, '{}', '{}')"
        with self._db:
            self._db.execute("BEGIN")
            decision = self._db.execute(entry).lastrowid
            self._db.execute("UPDATE incidents SET handled = ? WHERE id = ?", (decision, f"{number:024x}"))

    def has_sent_all(self):
        return not self.outputs.health()[0]["queued"]

    def stop(self):
        self.is_running = False
        self.outputs.close()
        self._db.close()


@contextlib.contextmanager
def running(sensors):
    """Turn the sensors' loops."""
    done = threading.Event()

    def turn():
        while not done.is_set():
            for sensor in sensors:
                if sensor.is_running:
                    sensor.briefing.tick(list(sensor.troubles))
            time.sleep(0.2)

    (thread := threading.Thread(target=turn)).start()
    try:
        yield sensors
    finally:
        done.set()
        thread.join()
        stops = [threading.Thread(target=sensor.stop) for sensor in sensors if sensor.is_running]
        [each.start() for each in stops], [each.join() for each in stops]


@contextlib.contextmanager
def fleet_console(folder, config, log_in=True):
    """`rimewatch console`, with its one-time `link`, or else logged in with `api(path)`."""
    folder.mkdir(exist_ok=True)
    (folder / "rimewatch.yaml").write_text(json.dumps(config))
    options = "--state", folder / "state", "--config", folder / "rimewatch.yaml", "--listen", "127.0.0.1:0"
    with serving(folder, *options) as console, requests.Session() as session:
        link = wait_until(lambda: re.search(r"with (\S+/login/\S+)\n", console.said()), "the link")
        session.trust_env, console.link, console.session = False, link[1], session
        if log_in:
            session.get(console.link).raise_for_status()
        console.api = lambda path: session.get(f"{console.url}/api/v1{path}").json()
        yield console
