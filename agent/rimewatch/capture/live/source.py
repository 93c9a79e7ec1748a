"""Live capture from one or several interfaces, which may come and go."""

import logging
import select
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import msgspec

from rimewatch.capture.batch import NO_FRAMES, Batch
from rimewatch.capture.live import bpf, ring
from rimewatch.capture.live.merge import Merger
from rimewatch.capture.live.senders import Senders
from rimewatch.capture.live.settings import CaptureSettings
from rimewatch.capture.live.tap import KERNEL_LAG_S, Tap
from rimewatch.errors import InputError
from rimewatch.meter.layout import SECOND, Frames
from rimewatch.signals import STOP, Signals

log = logging.getLogger(__name__)

QUIET_WAIT_S = 0.5  # how often the clock moves on a link that has fallen quiet ...
IDLE_WAIT_S = 4.0  # ... and on one that has been so ...
IDLE_AFTER_S = 2.0  # ... for this long, by when every new flow has been looked at
MERGE_WAIT_S = 0.05
INSPECT_EVERY_S = 1.0
DRAIN_LIMIT_S = 3.0
NO_PRIVILEGE = "capturing needs root or the CAP_NET_RAW capability"


@dataclass
class Interface:
    name: str
    tap: Tap | None = None
    state: str = "absent"  # or up, down, or why it could not be opened
    packets: int = 0
    kernel_drops: int = 0
    heard_until: int = 0  # no frame older than this stamp is still to come
    senders: Senders = field(default_factory=Senders)  # learned only while there are other interfaces


def wall_clock() -> int:
    return time.time_ns() // 1000


class LiveCapture:
    """With `patient`, an absent interface is awaited; without, it is bad usage. Later losses are always waited out."""

    def __init__(self, settings: CaptureSettings, *, patient: bool = False) -> None:
        self.settings = settings
        self.interfaces: dict[str, Interface] = {}
        self.kernel_drops = 0
        self.readable: Sequence[int] = ()  # the descriptors that ended the last wait
        self._open_tap, self._state_of = choose_method(settings)
        self._merger = Merger()
        self._inspected = self._heard = time.monotonic()
        bpf.compile_for_link(settings.filter)
        for name in settings.names:
            if not patient and self._state_of(name) == "absent":
                raise InputError(no_such_interface(name))
            self.interfaces[name] = Interface(name)
        try:
            for interface in self.interfaces.values():
                self._open(interface, strict=True)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for interface in self.interfaces.values():
            self._close(interface)

    def read(self, wake_for: Sequence[int] = (), longest_s: float = IDLE_WAIT_S) -> Batch:
        """Wait briefly for frames, or for one of the descriptors in `wake_for`. A batch is valid until the next."""
        self._wait(wake_for, longest_s)
        if time.monotonic() - self._inspected >= INSPECT_EVERY_S:
            self._inspect()
        return self._collect()

    def drain(self) -> Iterator[Frames]:
        """Everything that had arrived by the time of this call."""
        for _ in _until_drained(list(self.interfaces.values())):
            yield self._collect().frames
        now = wall_clock()
        yield self._merger.release(now, now)
        self.count_drops()

    def reconfigure(self, settings: CaptureSettings) -> None:
        """Change the filter, the mode and the set of interfaces. Those that stay keep their rings."""
        bpf.compile_for_link(settings.filter)
        if (settings.filter, settings.promiscuous) != (self.settings.filter, self.settings.promiscuous):
            try:
                self._adjust(settings)
            except (InputError, OSError):
                self._adjust(self.settings)
                raise
        self.settings = settings
        for name in self.interfaces.keys() - settings.names:
            self._retire(self.interfaces.pop(name))
        for name in settings.names:
            if name not in self.interfaces:
                self.interfaces[name] = Interface(name)
                self._open(self.interfaces[name])

    def interface_of(self, mac: str | None) -> str:
        """Where a sender was heard. If that may be one of several interfaces, their names with commas between."""
        heard = [each.name for each in self.interfaces.values() if mac and mac in each.senders]
        return ",".join(heard or self.interfaces)

    def count_drops(self) -> None:
        for interface in self.interfaces.values():
            self._count_drops(interface)

    def _adjust(self, settings: CaptureSettings) -> None:
        for interface in self.interfaces.values():
            if interface.tap and interface.tap.state() == "up":
                interface.tap.adjust(settings)
            else:  # a filter cannot be compiled for it now; it gets one when it is opened again
                self._retire(interface)

    def _taps(self) -> list[Tap]:
        return [interface.tap for interface in self.interfaces.values() if interface.tap]

    def _wait(self, wake_for: Sequence[int], longest_s: float) -> None:
        """Each return costs a turn through Python with cold caches, so an idle link is left alone for longer."""
        taps = self._taps()
        for tap in taps:
            tap.release()
        all_up = all(interface.state == "up" for interface in self.interfaces.values())
        idle = all_up and time.monotonic() - self._heard >= IDLE_AFTER_S
        timeout = MERGE_WAIT_S if self._merger else IDLE_WAIT_S if idle else QUIET_WAIT_S
        descriptors = [*wake_for, *(tap.fileno() for tap in taps)]
        deadline, has_waited = time.monotonic() + min(timeout, longest_s), False
        while True:
            left = max(min([deadline - time.monotonic(), *(tap.patience_s() for tap in taps)]), 0)
            if has_waited and not left:
                return
            self.readable, has_waited = select.select(descriptors, [], [], left)[0], True
            if not self.readable or not set(wake_for).isdisjoint(self.readable):
                return

    def _collect(self) -> Batch:
        arrived = [self._read(interface) for interface in self.interfaces.values()]
        horizon = min((interface.heard_until for interface in self.interfaces.values()), default=wall_clock())
        if len(arrived) == 1 and not self._merger:
            frames = arrived[0]
        else:
            for part in arrived:
                self._merger.add(part)
            frames = self._merger.release(horizon, wall_clock())
        return Batch(frames, None if len(frames.index) else horizon)

    def _read(self, interface: Interface) -> Frames:
        tap, now = interface.tap, wall_clock()
        frames = tap.read() if tap else NO_FRAMES
        if len(frames.index):
            interface.packets += len(frames.index)
            self._heard = time.monotonic()
            if len(self.interfaces) > 1:
                interface.senders.learn(frames)
        if not (tap and tap.backlogged):
            interface.heard_until = now - int((tap.lag_s() if tap else KERNEL_LAG_S) * SECOND)
        elif len(frames.index):
            interface.heard_until = int(frames.index["stamp"][-1])
        return frames

    def _inspect(self) -> None:
        self._inspected = time.monotonic()
        self.count_drops()
        for interface in self.interfaces.values():
            if interface.tap:
                interface.state = interface.tap.state()
                if interface.state == "absent":
                    self._retire(interface)
            if not interface.tap:
                self._open(interface)

    def _open(self, interface: Interface, *, strict: bool = False) -> None:
        interface.state = self._state_of(interface.name)
        if interface.state == "absent":
            return
        try:
            interface.tap = self._open_tap(interface.name, self.settings)
        except PermissionError:
            if strict:
                raise InputError(f"{interface.name}: {NO_PRIVILEGE}") from None
            interface.state = "forbidden"
        except (InputError, OSError) as error:
            if interface.state == "up":  # failing to open a link that is down is no news
                if strict:
                    raise InputError(f"{interface.name}: {error}") from None
                interface.state = f"unusable ({error})"

    def _retire(self, interface: Interface) -> None:
        """Close a tap, keeping the frames that it still holds."""
        if interface.tap:
            for _ in _until_drained([interface]):
                self._merger.add(self._read(interface))
            self._close(interface)

    def _close(self, interface: Interface) -> None:
        if interface.tap:
            self._count_drops(interface)
            interface.tap.close()
            interface.tap = None

    def _count_drops(self, interface: Interface) -> None:
        drops = interface.tap.take_drops() if interface.tap else 0
        interface.kernel_drops += drops
        self.kernel_drops += drops


def _until_drained(interfaces: Sequence[Interface]) -> Iterator[None]:
    """Yields for as long as reading these interfaces may still give frames from before the call."""
    asked, deadline = wall_clock(), time.monotonic() + DRAIN_LIMIT_S
    while True:
        yield
        behind = [each.tap for each in interfaces if each.tap and each.heard_until < asked]
        if not behind or time.monotonic() > deadline:
            return
        if not any(tap.backlogged for tap in behind):
            time.sleep(0.02)


def choose_method(settings: CaptureSettings) -> tuple[Callable[[str, CaptureSettings], Tap], Callable[[str], str]]:
    """How to open an interface on this system, and how to ask for its state."""
    try:
        if ring.available() and settings.method == "auto":
            return ring.Ring, ring.interface_state
    except PermissionError:
        raise InputError(f"{', '.join(settings.names)}: {NO_PRIVILEGE}") from None
    from rimewatch.capture.live import portable

    return portable.ScapyTap, portable.interface_state


def no_such_interface(name: str) -> str:
    return f"{name}: no such interface (this machine has {', '.join(name for _, name in socket.if_nameindex())})"


def with_interfaces(settings: CaptureSettings, options: Sequence[str]) -> CaptureSettings:
    """Apply the `-i` options of a command, each of which may be a list with commas."""
    names = tuple(name.strip() for option in options for name in option.split(","))
    for name in names:
        if not name.isascii() or not 0 < len(name) < 16:  # the kernel would cut a longer name short
            raise InputError(no_such_interface(name))
    return msgspec.structs.replace(settings, interfaces=names) if names else settings


def listen(
    interfaces: Sequence[str], *, seconds: float | None = None, settings: CaptureSettings | None = None
) -> Iterator[Batch]:
    """Capture until SIGINT, SIGTERM or the end of `seconds`. Bad usage is raised by the call, not by the first step."""
    return _batches(LiveCapture(with_interfaces(settings or CaptureSettings(), interfaces)), seconds)


def _batches(capture: LiveCapture, seconds: float | None) -> Iterator[Batch]:
    with capture, Signals(*STOP) as signals:
        log.info("capturing on %s", ", ".join(f"{i.name} ({i.state})" for i in capture.interfaces.values()))
        started = time.monotonic()
        while not signals.take() and (seconds is None or time.monotonic() - started < seconds):
            yield capture.read([signals.fileno()])
        yield from (Batch(frames) for frames in capture.drain() if len(frames.index))
    if capture.kernel_drops:
        log.warning("the kernel dropped %d packets, as they came faster than they were read", capture.kernel_drops)
