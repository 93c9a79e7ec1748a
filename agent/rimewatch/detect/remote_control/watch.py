"""Remote control that can be read off the wire: a miner, IRC, a shell, and check-ins whose signs add up."""

from collections.abc import Iterator

from rimewatch.detect.detector import Advice, Detector
from rimewatch.detect.events import finding_of
from rimewatch.detect.remote_control.weights import CAP, PAGED, SUSPECT, weigh
from rimewatch.incidents.finding import Family, Finding, Reason, Severity
from rimewatch.meter.app.remote_control.irc import Chatting
from rimewatch.meter.app.remote_control.shell import ListeningShell, ReverseShell
from rimewatch.meter.app.remote_control.signs import Sign
from rimewatch.meter.app.remote_control.stratum import Mining
from rimewatch.meter.flow.check_ins import CheckingIn
from rimewatch.meter.layout import NEVER, SECOND, AppEvent, Step
from rimewatch.site.device import Device

ACQUAINTANCE = 600 * SECOND  # a PC has shown itself by then, by its name or its browsing
HASTE_S = 6  # between the TLS connections of a client on the LAN; a monitor takes longer
COMPUTERS = {"", "pc", "personal", "computer", "server"}  # the kinds that may run anything
MAY_HIDE_A_PC = {"router", "access_point"}
ISOLATE = "Unless that is your own doing, take {source} off the network, reset it, and change its passwords."


def _family(title: str, number: int, severity: Severity) -> Family:
    category = "Malware Command and Control Activity Detected"
    return Family("c2", f"Rimewatch: {title}", number, category, severity, quiet_s=14400.0)


MINER = _family("a host mines cryptocurrency", 1000510, 2)
IRC = _family("a device uses IRC", 1000511, 2)
SHELL = _family("a host has handed out a command shell", 1000512, 1)
OPEN_SHELL = _family("a host offers a command shell with no login", 1000513, 2)
CHECK_INS = _family("several signs of remote control", 1000514, 3)

HEADLINES = {
    MINER: "{source} is mining cryptocurrency",
    IRC: "{source} may be taking orders by IRC from {target}",
    SHELL: "{source} has handed a command shell to {target}",
    OPEN_SHELL: "{target} is using a command shell on {source}, with no login",
    CHECK_INS: "{source} may be under remote control from {target}",
}
SHELL_ADVICE = Advice(
    (
        "Whoever holds {target} can run commands on {source}.",
        "If that is your own remote console, move it to SSH.",
        ISOLATE,
    )
)


class ControlWatch(Detector):
    name = "control"
    families = {
        MINER: Advice(("If {source} is meant to mine, {allow} silences this.", ISOLATE)),
        IRC: Advice(("If you run a chat program or a bot of your own on {source}, {allow} silences this.", ISOLATE)),
        SHELL: SHELL_ADVICE,
        OPEN_SHELL: SHELL_ADVICE,
        CHECK_INS: Advice(
            ("Find the program on {source} that talks to {target}.", "If it is yours, {allow} silences this.", ISOLATE)
        ),
    }
    events = (Mining, Chatting, ReverseShell, ListeningShell, CheckingIn)
    wakes_at = NEVER

    def observe(self, step: Step) -> Iterator[Finding]:
        for event in step.of(*self.events):
            peer = f"{event.dest_ip}, port {event.dst_port}"
            if isinstance(event, CheckingIn):
                yield from self._weigh(event)
            elif isinstance(event, Mining):
                yield _finding(MINER, event, "mining", f"{event.sign} a mining pool at {peer}")
            elif isinstance(event, ReverseShell):
                yield _finding(SHELL, event, "shell", f"{event.sign} on its own connection to {peer}")
            elif isinstance(event, ListeningShell):
                if not self.site.devices.is_outside(event.src_ip, event.dest_ip):
                    text = f"{event.sign} on its port {event.src_port}, with no login, to {event.dest_ip}"
                    yield _finding(OPEN_SHELL, event, "listening_shell", text)
            elif isinstance(event, Chatting) and (event.sign or self._is_no_pc(event)):
                how = event.sign or "and has shown no sign of being a PC"
                yield _finding(IRC, event, "irc", f"speaks IRC with {peer}, {how}")

    def _weigh(self, event: CheckingIn) -> Iterator[Finding]:
        devices = self.site.devices
        if devices.is_outside(event.src_ip, event.dest_ip):
            return
        is_outside = devices.is_outside(event.dest_ip, event.src_ip)
        if not is_outside and self._is_polling(event):
            return
        client = self._client(event)
        kind, is_pc = _kind(client), event.windows or bool(client and client.is_pc)
        manners_count = 0 if kind not in COMPUTERS | MAY_HIDE_A_PC else CAP if is_pc else 1
        points, reasons = weigh(
            event, is_outside=is_outside, manners_count=manners_count, is_controller=kind in ("controller", "hmi")
        )
        if points >= SUSPECT:
            severity = 2 if points >= PAGED else None
            more = {"severity": severity, "lasting": tuple(reasons[1:]), "headline": HEADLINES[CHECK_INS]}
            yield finding_of(event, CHECK_INS, reasons[0], "control-watch", **more)

    def _is_polling(self, event: CheckingIn) -> bool:
        """Whether a client of a server on the LAN is only reading an appliance, or checking that it is up."""
        server = self.site.devices.find(event.segment, event.dest_ip, event.dst_mac, event.time)
        is_unhurried = event.signs & Sign.BARE_HELLO and event.lasted_s > HASTE_S * event.check_ins
        return _kind(server) not in COMPUTERS or bool(is_unhurried)

    def _client(self, event: AppEvent) -> Device | None:
        return self.site.devices.find(event.segment, event.src_ip, event.src_mac, event.time)

    def _is_no_pc(self, event: AppEvent) -> bool:
        device = self._client(event)
        if not device or device.is_pc or "router" in device.roles:  # a router may be speaking for a PC
            return False
        return _kind(device) not in COMPUTERS or event.stamp - device.first_seen >= ACQUAINTANCE


def _kind(device: Device | None) -> str:
    return device.kind if device else ""


def _finding(family: Family, event: AppEvent, feature: str, text: str) -> Finding:
    reason = Reason(feature, event.dest_ip, text)
    return finding_of(event, family, reason, "control-watch", lasting=(reason,), headline=HEADLINES[family])
