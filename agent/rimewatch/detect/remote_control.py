"""The watch for remote control that can be read off the wire: a miner, IRC from a device, and a reverse shell."""

from collections.abc import Iterator

from rimewatch.detect.detector import Advice, Detector
from rimewatch.detect.events import finding_of
from rimewatch.incidents.finding import Family, Finding, Reason, Severity
from rimewatch.meter.app.remote_control.irc import Chatting
from rimewatch.meter.app.remote_control.shell import ReverseShell
from rimewatch.meter.app.remote_control.stratum import Mining
from rimewatch.meter.layout import SECOND, AppEvent, Step

ACQUAINTANCE = 600 * SECOND  # a PC has shown itself by then, by its name or its browsing
APPLIANCES = {"camera", "plc", "printer"}
ISOLATE = "Unless that is your own doing, take {source} off the network, reset it, and change its passwords."


def _family(title: str, number: int, severity: Severity) -> Family:
    category = "Malware Command and Control Activity Detected"
    return Family("c2", f"Rimewatch: {title}", number, category, severity, quiet_s=14400.0)


MINER = _family("a host mines cryptocurrency", 1000510, 2)
IRC = _family("a device uses IRC", 1000511, 2)
SHELL = _family("a host has handed out a command shell", 1000512, 1)


class ControlWatch(Detector):
    name = "control"
    families = {
        MINER: Advice(("If {source} is meant to mine, {allow} silences this.", ISOLATE)),
        IRC: Advice(("If you run a chat program or a bot of your own on {source}, {allow} silences this.", ISOLATE)),
        SHELL: Advice(
            (
                "Whoever holds {target} can run commands on {source}.",
                "If that is your own remote console, move it to SSH.",
                ISOLATE,
            )
        ),
    }
    events = (Mining, Chatting, ReverseShell)

    def observe(self, step: Step) -> Iterator[Finding]:
        for event in step.events:
            if isinstance(event, Mining):
                yield _finding(MINER, event, "mining", f"{event.sign} a mining pool at {_peer(event)}")
            elif isinstance(event, ReverseShell):
                yield _finding(SHELL, event, "shell", f"{event.sign} on its own connection to {_peer(event)}")
            elif isinstance(event, Chatting) and self._is_no_pc(event):
                yield _finding(
                    IRC, event, "irc", f"speaks IRC with {_peer(event)}, and has shown no sign of being a PC"
                )

    def _is_no_pc(self, event: AppEvent) -> bool:
        device = self.site.devices.find(event.segment, event.src_ip, event.src_mac, event.time)
        if not device or device.is_pc or "router" in device.roles:  # a router may be speaking for a PC
            return False
        return bool(device.roles & APPLIANCES) or event.stamp - device.first_seen >= ACQUAINTANCE


def _peer(event: AppEvent) -> str:
    return f"{event.dest_ip}, port {event.dst_port}"


def _finding(family: Family, event: AppEvent, feature: str, text: str) -> Finding:
    reason = Reason(feature, event.dest_ip, text)
    return finding_of(event, family, reason, "control-watch", lasting=(reason,))
