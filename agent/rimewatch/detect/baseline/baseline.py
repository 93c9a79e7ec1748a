"""The baseline file: each device's habits, the rules accepted, and those proposed."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from rimewatch.errors import InputError
from rimewatch.files import write_atomically
from rimewatch.incidents.rules import Rule
from rimewatch.text import span

FORMAT = 1
MAX_FILE_BYTES = 8 << 20
MAX_DEVICES = 2000

Count = Annotated[int, msgspec.Meta(ge=0)]
Mac = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{2}(:[0-9a-f]{2}){5}\Z")]
Verdict = Literal["steady", "varied", "too little seen"]
T = TypeVar("T")


class DamagedError(InputError):
    """A file that is not what it should be, as opposed to one from a newer release."""


class Device(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Times are on the baseline's clock, `observed_s`."""

    id: str  # its MAC, or its address if it is behind a router
    name: str = ""  # what it calls itself in DHCP
    verdict: Verdict  # only a steady device is judged
    mac: Mac | None = None
    addresses: list[str]  # the latest last
    segment: Count = 0
    uses: dict[str, list[str]] = {}  # service: devices, domains and outside networks
    offers: dict[str, list[str]] = {}  # service: its clients
    usual_bytes: Annotated[float, msgspec.Meta(ge=0)] = 0.0  # sent in a minute: the geometric mean of the active ones
    peak_bytes: Count = 0
    peak_peers: Count = 0  # hosts turned to in a minute
    active_minutes: Count = 0
    first_s: Count = 0
    last_s: Count = 0
    changed_s: Count = 0  # when it last showed a new habit
    overflowed: bool = False  # some habit did not fit
    relearn_s: Count = 0  # how much longer it is learned, if the site no longer is
    edits: Count = 0  # by `rimewatch accept`, which tells a learning daemon to take this version over its own

    @property
    def label(self) -> str:
        """For people: its latest address, IPv4 if it has one."""
        address = max(reversed(self.addresses), key=lambda text: "." in text, default=self.id)
        return f"{address} ({self.name})" if self.name else address


class Proposal(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Incidents of one family and actor seen while learning, and the narrowest rule that covers them."""

    number: int
    key: str
    rule: Rule
    example: str  # a reason that one of them gave
    incidents: Count = 0
    bursts: Count = 0  # times that it came back to its first target

    @property
    def recurs(self) -> bool:
        return self.incidents >= 2 or self.bursts >= 3


class Baseline(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    format: int = FORMAT
    id: str = msgspec.field(default_factory=lambda: os.urandom(6).hex())
    observed_s: Count = 0  # time with traffic, which neither downtime nor a clock step adds to
    learning: bool = False
    full: bool = False  # devices were left out, so an unknown one need not be new
    rules: list[Rule] = []
    proposals: list[Proposal] = []
    routers: list[Mac] = []  # MACs that carry other hosts' packets
    devices: Annotated[list[Device], msgspec.Meta(max_length=MAX_DEVICES)] = []

    def proposed(self) -> list[Proposal]:
        accepted = [rule.conditions() for rule in self.rules]
        return [each for each in self.proposals if each.recurs and each.rule.conditions() not in accepted]

    def census(self) -> dict[str, int]:
        verdicts = [device.verdict for device in self.devices]
        return {verdict: verdicts.count(verdict) for verdict in ("steady", "varied", "too little seen")}

    def summary(self, goal_s: float | None = None) -> str:
        counts = ", ".join(f"{count} {verdict}" for verdict, count in self.census().items() if count)
        devices = f"{len(self.devices)} device{'s' * (len(self.devices) != 1)}" + (f" ({counts})" if counts else "")
        if not self.learning:
            return f"{devices}, from {span(self.observed_s)} of traffic"
        return f"learning, {span(self.observed_s)}{f' of {span(goal_s)}' if goal_s else ''} observed, {devices}"


class _Versioned(msgspec.Struct):
    format: int


def read(path: Path, kind: type[T]) -> T:
    what = "a baseline file" if kind is Baseline else "a log of changes"
    with open(path, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise DamagedError(f"{path}: larger than {MAX_FILE_BYTES >> 20} MB, so not {what}")
    try:
        text = data.decode("utf-8-sig")
        version = msgspec.json.decode(text, type=_Versioned).format
        if version > FORMAT:
            raise InputError(f"{path}: has format {version}, from a newer Rimewatch; this one reads format {FORMAT}")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DamagedError(f"{path}: damaged, or not {what}: {error}") from None


def write(path: Path, content: Any) -> None:
    """Keeps the file's owner and mode, so that root's `accept` does not lock the daemon out."""
    before = path.stat() if path.is_file() else None
    write_atomically(path, msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n")
    if before:
        with contextlib.suppress(PermissionError):
            os.chmod(path, before.st_mode)
            os.chown(path, before.st_uid, before.st_gid)


def previous(path: Path) -> Path:
    return path.with_name(f"{path.name}.previous")


def keep_previous(path: Path) -> None:
    """SD cards can lose a write that they have confirmed, so the version before stays too."""
    with contextlib.suppress(OSError):
        previous(path).unlink(missing_ok=True)
        os.link(path, previous(path))


@contextlib.contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold off other writers between reading a file and replacing it. BlockingIOError if taken and not `wait`."""
    while path.is_file():
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # else it was replaced while we waited
                yield
                return
    yield
