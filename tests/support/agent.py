"""`rimewatch run` on a test host, with its files in a folder and no destination but those the test gives it."""

import json
import os
import signal
import subprocess
import sys

import yaml

from rimewatch.daemon.control import Request, ask
from tests.support.netns import stop, wait_until
from tests.support.schema import conforming

RIMEWATCH = (sys.executable, "-m", "rimewatch")


def rimewatch(*words, **options):
    return subprocess.run([*RIMEWATCH, *map(str, words)], capture_output=True, text=True, timeout=120, **options)


def scan(host, target, source=None, ports="1-1000"):
    """A SYN scan of another test host, from one of this host's own addresses."""
    assert source is None or source in host.addresses
    origin = ("-S", source, "-e", "eth0") if source else ()
    host.run("nmap", "-n", "-Pn", "-sS", "--max-retries", "0", "--host-timeout", "30s", "-p", ports, *origin, target)


def openings(alerts):
    """(family, source) of each incident."""
    return [(a["rimewatch"]["family"], a["src_ip"]) for a in alerts if a["rimewatch"]["state"] == "open"]


def json_lines(path):
    return [conforming(json.loads(line)) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


class Agent:
    def __init__(self, host, folder, *options, config=None, files=None, env=None, program=RIMEWATCH):
        self.host, self.folder = host, folder
        self.state, self.logs = (files or folder) / "state", (files or folder) / "logs"
        self.socket = folder / "run/control.sock"
        self.config = folder / "rimewatch.yaml"
        folder.mkdir(parents=True, exist_ok=True)
        self.configure(config or {})
        places = {"STATE_DIRECTORY": self.state, "LOGS_DIRECTORY": self.logs, "RUNTIME_DIRECTORY": self.socket.parent}
        self.env = os.environ | {name: str(value) for name, value in (places | (env or {})).items()}
        self.command = (*program, "run", "--json", "--config", self.config, "--stats", folder / "stats", *options)

    def configure(self, config):
        self.config.write_text(yaml.safe_dump(config | {"output": {"syslog": []} | config.get("output", {})}))

    def start(self):
        with open(self.folder / "stdout", "w") as out, open(self.folder / "stderr", "w") as errors:
            self.process = self.host.start(*self.command, stdout=out, stderr=errors, env=self.env)
        self.wait_for(lambda: "capturing on" in self.log(), "the start", timeout=60)
        return self

    def stop(self):
        """End it as systemd would, and return its statistics."""
        assert stop(self.process, grace=30) == 0, self.log()
        assert "Traceback" not in self.log()
        return json.loads((self.folder / "stats").read_text())

    def reload(self):
        """Return whether the reload was accepted."""
        before = self.status()["reloads"]
        self.process.send_signal(signal.SIGHUP)
        self.wait_for(lambda: self.status()["reloads"] != before, "the reload")
        return self.status()["reloads"]["done"] > before["done"]

    def status(self):
        return ask(self.socket, Request("status"))

    def log(self):
        return (self.folder / "stderr").read_text()

    def alerts(self):
        return json_lines(self.folder / "stdout")

    def wait_for_scan(self, source):
        self.wait_for(lambda: ("scan", source) in openings(self.alerts()), f"a scan from {source}")

    def wait_for_link(self, state):
        self.wait_for(lambda: self.status()["interfaces"][0]["state"] == state, f"the link to be {state}")

    def wait_for(self, condition, what, timeout=30):
        def alive_and_true():
            assert self.process.poll() is None, self.log()
            return condition()

        try:
            return wait_until(alive_and_true, what, timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; the agent said:\n{self.log()}") from None
