"""How much of each device and of the whole site the sensor sees, and what to change when that is too little."""

import socket
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from rimewatch.meter.layout import SECOND, Step, halves
from rimewatch.site.device import Device
from rimewatch.site.exchanges import Exchanges
from rimewatch.site.kinds import BOTH_WAYS, BROADCASTS, ONE_WAY
from rimewatch.text import counted

if TYPE_CHECKING:
    from rimewatch.site.directory import Directory

HELPER_PORTS = (53, 67, 123, 547, 853)  # every sensor asks for names, an address and the time ...
SSH = 22  # ... and is looked after

# Times are in ticks, of a third of `telemetry.sustained_s`: ten seconds by default.
WINDOW = 6
STEADY_PATIENCE = 9  # how long the others' exchanges may be missing, where there were none or they never paused
SPARSE_PATIENCE = 90  # ... where they came now and then. Each pause that ends by itself doubles either.
OWN_PATIENCE = 8640  # ... and on a machine that has work of its own
ONE_WAY_BEGINS, ONE_WAY_ENDS, ONE_WAY_BLINDS = 0.5, 0.25, 0.9  # shares of the exchanges
ADVICE = {
    "no_mirror": "Mirror the switch's ports to the sensor, or run it on the gateway. "
    "If it is to protect only this machine, set `capture.promiscuous: false`",
    "one_way": "Set the mirror to copy both directions (received and sent), or capture on both outputs of the tap",
}


class Counts(NamedTuple):
    unanswered: int
    half: int
    whole: int
    own_work: int
    own_upkeep: int


def own_addresses() -> list[str]:
    import psutil  # which a replay can do without

    entries = (entry for each in psutil.net_if_addrs().values() for entry in each)
    return [entry.address.partition("%")[0] for entry in entries if entry.family in (socket.AF_INET, socket.AF_INET6)]


class Coverage:
    """Only a live sensor can be blind: a capture file is whatever its maker meant it to be."""

    name = "coverage"

    def __init__(self, devices: "Directory") -> None:
        self.is_live = False
        self.is_blind = False  # so much is missing that this time is not to count as learning
        self.one_way_share = 0.0
        self.collectors: list[str] = []
        self._own_addresses: list[str] = []
        self._devices, self._exchanges = devices, Exchanges(devices.networks, self._heard)
        self._ticks: deque[Counts] = deque(maxlen=WINDOW)
        self._due: int | None = None
        self._trouble = ""
        self._missed = 0  # ticks without an exchange
        self._patience = self._doubling = 1
        self._has_mirror = False
        self.configure()

    def configure(self, sustained_s: float = 30, promiscuous: bool = True, own_ports: Iterable[int] = ()) -> None:
        self._tick, self._wants_mirror, self._own_ports = int(sustained_s * SECOND / 3), promiscuous, (SSH, *own_ports)

    def hears_unicast(self, ip: str, time: int) -> bool:
        """Whether we had by then heard this host both ways. If not, a reply from or to it may have passed us by."""
        hi, lo = halves(ip)
        return self._exchanges.was_whole(hi, lo, time)

    def is_own_service(self, ip: str, port: int) -> bool:
        """Whether this is the console or the metrics of the machine that the sensor runs on."""
        return port != SSH and port in self._own_ports and ip in self._own_addresses

    def observe(self, step: Step) -> None:
        if self._due is None:
            self._start(step.time)
        self._exchanges.read(step.packets, step.snapshots.rows)
        if self._due is not None and (step.time >= self._due or step.last):
            self._due = max(self._due + self._tick, step.time + self._tick // 2)
            self._judge(Counts(*self._exchanges.take_counts()))

    def troubles(self) -> dict[str, str]:
        return {self._trouble: self.advice(self._trouble)} if self._trouble else {}

    def counters(self) -> dict[str, int]:
        return {"coverage_hosts_shed": self._exchanges.shed}

    def fault(self) -> str:
        """What is wrong by the last minute alone, as a key of ADVICE; empty if nothing is."""
        counts = self._counts()
        if counts.half and self.one_way_share >= (ONE_WAY_ENDS if self._trouble == "one_way" else ONE_WAY_BEGINS):
            return "one_way"
        alone = counts.own_upkeep and len(self._devices.identities.devices) <= 2  # nobody is there to be missed
        if counts.whole or (not self._has_mirror and (counts.own_work or alone)) or not self._wants_mirror:
            return ""
        return "one_way" if sum(bool(tick.unanswered) for tick in self._ticks) == WINDOW else "no_mirror"

    def advice(self, fault: str) -> str:
        if fault == "no_mirror":
            return f"the sensor hears no traffic between other devices, only broadcasts and its own. {ADVICE[fault]}"
        share = f"{self.one_way_share:.0%} of connections" if self._counts().half else "traffic between other devices"
        return f"the sensor sees only one direction of {share}. {ADVICE[fault]}"

    def summary(self) -> str:
        """What it sees, for `status` and `check`."""
        seen = [device.seen for device in self._devices if device.confirmed or device.addresses]
        ways = {BOTH_WAYS: "in both directions", ONE_WAY: "in one direction", BROADCASTS: "only by their broadcasts"}
        parts = ", ".join(f"{seen.count(way):,} {words}" for way, words in ways.items() if way in seen)
        only_own = self._counts().own_work and not self._has_mirror
        prefix = "this machine's own traffic, with " if only_own else ""
        return f"{prefix}{counted(len(seen), 'device')}: {parts}" if seen else "no device yet"

    def _start(self, time: int) -> None:
        self._due = time + self._tick
        was_seen = any(device.seen == BOTH_WAYS for device in self._devices)  # before a restart
        self._patience = SPARSE_PATIENCE if was_seen else STEADY_PATIENCE
        self._mark()

    def _mark(self) -> None:
        if self.is_live:
            self._own_addresses = own_addresses()
            self._exchanges.mark(self._own_addresses, self._own_ports, self.collectors, HELPER_PORTS)

    def _counts(self) -> Counts:
        return Counts(*(sum(tick[field] for tick in self._ticks) for field in range(len(Counts._fields))))

    def _judge(self, tick: Counts) -> None:
        self._ticks.append(tick)
        counts = self._counts()
        self.one_way_share = counts.half / (counts.half + counts.whole + counts.own_work or 1)
        if not self.is_live:
            return
        self._mark()
        self._follow_pauses(tick)
        fault = self.fault()
        lasts = sum(bool(each.half) for each in self._ticks) >= (1 if self._trouble == fault else WINDOW // 2)
        trouble = fault if (lasts and fault == "one_way") or self._missed >= self._patience * self._doubling else ""
        if trouble == "no_mirror" != self._trouble:
            self._exchanges.forget()
            for device in self._devices:
                self._set(device, BROADCASTS)
        self._trouble = trouble
        self.is_blind = bool(trouble) and not 0 < self.one_way_share < ONE_WAY_BLINDS

    def _follow_pauses(self, tick: Counts) -> None:
        self._missed += 1
        if tick.whole:
            if self._has_mirror and self._trouble == "no_mirror":
                self._doubling = min(2 * self._doubling, 32)
            is_steady = sum(bool(each.whole) for each in self._ticks) >= max(len(self._ticks) - 2, WINDOW // 2)
            self._has_mirror, self._missed = True, 0
            self._patience = STEADY_PATIENCE if is_steady else SPARSE_PATIENCE
        elif tick.own_work and not self._has_mirror:
            is_busy = sum(bool(each.own_work) for each in self._ticks) >= WINDOW // 2
            if is_busy or not self._trouble:  # a blind sensor that fetches its updates has no work of its own
                self._missed, self._patience = 0, OWN_PATIENCE

    def _heard(self, segment: int, mac: int, ip: str, both_ways: bool, proven: bool) -> bool:
        device = self._devices.find(segment, ip, mac) if ip else self._devices.by_mac(mac)
        if device and (proven or device.seen == BROADCASTS):
            self._set(device, BOTH_WAYS if both_ways else ONE_WAY)
        return device is not None

    def _set(self, device: Device, seen: str) -> None:
        if device.seen != seen:
            device.seen = seen
            self._devices.touch(device)
