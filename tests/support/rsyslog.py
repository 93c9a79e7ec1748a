"""A real rsyslog that runs the snippets of deploy/rsyslog, on loopback or on a `netns.Host`.

    with Rsyslog(tmp_path / "collector") as collector:     # or Rsyslog(folder, host=server), on server.address
        run_the_agent("--syslog", collector.url("udp"))    # "udp", "tcp" or, with tls=True, "tls"
        collector.wait_for(collector.alerts)               # the EVE alerts, as rsyslog parsed them

`stop()` and `start()` keep the ports and what was received. `destination(scheme)` is an entry for `output.syslog`,
with certificates for "tls" and this rsyslog's socket for "local".
"""

import json
import re
import signal
import subprocess
from pathlib import Path

from tests.support.needs import REPO, need_tools
from tests.support.netns import run, stop, wait_until
from tests.support.ports import free_port

SNIPPETS = REPO / "deploy" / "rsyslog"


def make_certificates(folder, address="127.0.0.1"):
    """Write ca.pem, and collector and sensor .pem and .key, the way docs/howto/collectors.md does."""
    need_tools("openssl")
    folder.mkdir(parents=True, exist_ok=True)
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "3650"]
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    named = ["-addext", f"subjectAltName=DNS:collector.test,IP:{address}"]
    for name, options in ("ca", []), ("collector", signed + named), ("sensor", signed):
        run(*new, "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *options, cwd=folder)
    return folder


class Rsyslog:
    def __init__(self, folder, host=None, address=None, tls=False, client_certificates=True):
        need_tools("rsyslogd")
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.host = host
        self.address = address or (host.address if host and host.addresses else "127.0.0.1")
        self.ports = {scheme: free_port() for scheme in (["udp", "tcp", "tls"] if tls else ["udp", "tcp"])}
        self.socket = self.folder / "log"
        self.certificates = make_certificates(self.folder / "tls", self.address) if tls else None
        self.process = None
        self._received = self.folder / "received.json"
        self._configure(client_certificates)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def url(self, scheme):
        address = f"[{self.address}]" if ":" in self.address else self.address
        return f"{scheme}://{address}:{self.ports[scheme]}"

    def destination(self, scheme, **options):
        if scheme == "local":
            return {"url": "local", "socket": str(self.socket), **options}
        if scheme == "tls":
            files = {"ca_file": "ca.pem", "cert_file": "sensor.pem", "key_file": "sensor.key"}
            options = {key: str(self.certificates / name) for key, name in files.items()} | options
        return {"url": self.url(scheme), **options}

    def start(self):
        command = ["rsyslogd", "-n", "-f", self.folder / "rsyslog.conf", "-i", "NONE"]
        with open(self.folder / "stderr", "ab") as errors:
            self.process = subprocess.Popen(
                self.host.command(*command) if self.host else command, stderr=errors, start_new_session=True
            )
        try:
            self.wait_for(self._listening)
        except BaseException:
            self.stop(signal.SIGKILL)
            raise

    def stop(self, how=signal.SIGTERM):
        if self.process:
            stop(self.process, how)

    def hang(self):
        """Its kernel goes on taking data. SIGCONT ends this."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)
            tasks = Path(f"/proc/{self.process.pid}/task")
            wait_until(lambda: all(") T " in each.read_text() for each in tasks.glob("*/stat")), "rsyslog to stop")

    def messages(self):
        """All that arrived: time, sensor, priority, sequence, and the parsed body under `eve`, `cef` or `text`."""
        text = self._received.read_text() if self._received.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def events(self):
        return [message["eve"] for message in self.messages() if "eve" in message]

    def alerts(self):
        return [event for event in self.events() if event.get("event_type") == "alert"]

    def wait_for(self, condition, timeout=30):
        """Return the condition's first true result."""
        try:
            return wait_until(condition, "rsyslog", timeout)
        except TimeoutError as error:
            said = (self.folder / "stderr").read_text()
            raise TimeoutError(f"{error}, which has {len(self.messages())} messages and said: {said}") from None

    def _configure(self, client_certificates):
        names = ["rimewatch.conf", "rimewatch-plain.conf"] + ["rimewatch-tls.conf"] * ("tls" in self.ports)
        text = "".join((SNIPPETS / name).read_text() for name in names)
        for scheme, port in self.ports.items():
            module = {"udp": "imudp", "tcp": "imptcp", "tls": "imtcp"}[scheme]
            text = re.sub(rf'(type="{module}") port="\d+"', rf'\1 address="{self.address}" port="{port}"', text)
        text = text.replace("/var/log/rimewatch.json", str(self._received)).replace("/etc/rsyslog.d", str(self.folder))
        if not client_certificates:
            text = text.replace('"x509/certvalid"', '"anon"')
        (self.folder / "rsyslog.conf").write_text(
            'global(abortOnUncleanConfig="on" net.enableDNS="off" processInternalMessages="on")\n'
            'main_queue(queue.workerThreads="1")\n'  # so that the file shows the order of arrival
            'module(load="imuxsock" SysSock.Use="off")\n'
            f'input(type="imuxsock" socket="{self.socket}")\n{text}'
        )

    def _listening(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"rsyslogd ended: {(self.folder / 'stderr').read_text()}")
        version = "6" if ":" in self.address else ""

        def bound(scheme, port):
            table = Path(f"/proc/{self.process.pid}/net/{'udp' if scheme == 'udp' else 'tcp'}{version}").read_text()
            return re.search(rf":{port:04X} 0+:0000 ", table)

        return all(bound(*each) for each in self.ports.items()) and self.socket.exists()
