"""A real MQTT broker, on loopback or on the loopback of a `netns.Host`, and mosquitto's own client to read it."""

import contextlib
import json
import signal
import subprocess

from tests.support.needs import need_tools
from tests.support.netns import run, stop, wait_until
from tests.support.ports import free_port
from tests.support.rsyslog import make_certificates
from tests.support.schema import conforming

PASSWORD = "s3cr3t/p@ss"
QUOTED_PASSWORD = "s3cr3t%2Fp%40ss"


class Mosquitto(contextlib.AbstractContextManager):
    """The user `sensor` may write under rimewatch/, homeassistant/ and plant/. What is published outlives `stop`."""

    def __init__(self, folder, host=None, options="", trees=("rimewatch", "homeassistant", "plant")):
        need_tools("mosquitto", "mosquitto_sub", "mosquitto_passwd")
        self.folder, self._on_host = folder, host.command if host else lambda *words: list(map(str, words))
        self.certificates = make_certificates(folder / "tls")
        self.port, self.tls_port = free_port(), free_port()
        run("mosquitto_passwd", "-b", "-c", folder / "users", "sensor", PASSWORD)
        rules = "".join(f"topic readwrite {tree}/#\n" for tree in trees)
        (folder / "rules").write_text(f"user sensor\n{rules}")
        (folder / "conf").write_text(
            f"{options}\nuser root\npassword_file {folder}/users\nacl_file {folder}/rules\n"
            f"persistence true\npersistence_location {folder}/\nlistener {self.port} 127.0.0.1\n"
            f"listener {self.tls_port} 127.0.0.1\n"
            f"certfile {self.certificates}/collector.pem\nkeyfile {self.certificates}/collector.key\n"
        )
        self._seen = []

    def __enter__(self):
        self.start()
        self._subscribe("-c", "-i", "reader", "-E")  # the broker now keeps everything for this reader
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def url(self, path="", password=QUOTED_PASSWORD, tls=False):
        return f"mqtt{'s' * tls}://sensor:{password}@127.0.0.1:{self.tls_port if tls else self.port}{path}"

    def start(self):
        with open(self.folder / "log", "w") as log:
            command = self._on_host("mosquitto", "-c", self.folder / "conf")
            self.process = subprocess.Popen(command, stderr=log, start_new_session=True)
        wait_until(lambda: " running" in (self.folder / "log").read_text(), "mosquitto")

    def stop(self, how=signal.SIGTERM):
        stop(self.process, how)

    def published(self, topic):
        """The payloads on a topic so far, each of which came at QoS 1."""
        self._seen += self._subscribe("-c", "-i", "reader", "-W", "1")
        assert all(qos == "1" for qos, _, _ in self._seen)
        return [payload for _, name, payload in self._seen if name == topic]

    def events(self, topic):
        return [conforming(json.loads(payload)) for payload in self.published(topic)]

    def retained(self):
        return {topic: payload for _, topic, payload in self._subscribe("--retained-only", "-W", "1")}

    def _subscribe(self, *options):
        login = ("-h", "127.0.0.1", "-p", self.port, "-u", "sensor", "-P", PASSWORD)
        said = run(*self._on_host("mosquitto_sub", *login, "-q", 1, "-t", "#", "-F", "%q %t %p", *options), check=False)
        return [line.split(" ", 2) for line in said.stdout.splitlines()]
