"""What a sink is: settings, a format and a transport. Storm control, the spool, retries and health come with it."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from rimewatch.eve import Event
from rimewatch.output.readable import SEVERITY_NAMES
from rimewatch.output.site_report import IncidentList, SiteReport

_SEVERITIES = {name: number for number, name in SEVERITY_NAMES.items()}
LowestSeverity = Annotated[int, Meta(ge=1, le=4)] | Literal["high", "medium", "low", "info"]


class Filter(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Which alerts a sink is given."""

    lowest_severity: LowestSeverity = 4
    families: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None

    def passes(self, alert: Event) -> bool:
        return self.admits(alert["alert"]["severity"], alert["rimewatch"]["family"])

    def admits(self, severity: int, family: str) -> bool:
        lowest = _SEVERITIES[self.lowest_severity] if isinstance(self.lowest_severity, str) else self.lowest_severity
        return severity <= lowest and (self.families is None or family in self.families)


class SinkSettings(Filter, frozen=True):
    """One entry of a list under `output:`. A key that ends in `_file` is a path, relative to the configuration."""

    url: str

    @property
    def identity(self) -> str:
        """What tells it from others of its kind. It is never shown, and a spool stays with it over reloads."""
        return self.url

    def anchored(self, folder: Path) -> Self:
        """With every relative path taken from this folder."""
        paths = {key: str(folder / value) for key, value in asdict(self).items() if value and key.endswith("_file")}
        return replace(self, **paths)


class Overview(NamedTuple):
    """How things stand, for a sink that shows that beside its events."""

    unhandled: dict[int, int] | None  # incidents, by severity; None until they have been counted
    troubles: list[str]
    report: SiteReport | None = None  # these two only while a sink `reports_to_fleet`
    listing: IncidentList | None = None


@dataclass
class Origin:
    """Where messages come from, as people know it. The sinks of a router share one."""

    site: str
    console_url: Callable[[], str | None] = lambda: None
    overview: Overview | None = None

    def link(self, path: str) -> str | None:
        """To a page of the console, if there is one."""
        url = self.console_url()
        return url and url + path


class Link:
    """One connection. Its methods run on the sink's own thread: they may block, and raise OSError when in doubt."""

    batch = 200  # the most messages in one call of `deliver`
    idle_s = 1.0  # the longest time between two calls of `listen`
    lifetime_s = float("inf")
    # True if what `deliver` took may lie unread, to be lost with the receiver. It is then sent again after a break.
    unconfirmed = False

    def deliver(self, messages: list[Any]) -> None:
        """Hand over what `Sink.format` made. A new link with nothing to send is tried with an empty list."""
        raise NotImplementedError

    def listen(self) -> None:
        """Look after the connection between deliveries."""

    def is_read(self) -> bool:
        """For an `unconfirmed` link: whether the receiving program shows that it is reading."""
        return False

    def close(self) -> None:
        pass


class Sink:
    """One destination. Making one checks its settings, raising InputError, and connects to nothing."""

    key: ClassVar[str]  # its list under `output:`
    Settings: ClassVar[type[Any]] = SinkSettings
    default: ClassVar[tuple[str, ...]] = ()
    schemes: ClassVar[tuple[str, ...]] = ()  # the URLs that `--syslog` gives to it
    shows_overview = False  # it reads `origin.overview`, which is kept up only then
    reports_to_fleet = False  # it reads the overview's report and listing too
    hears_of_itself = True  # that it failed and works again, which reaches it late
    retry_s = 0.25, 5.0  # the first pause after a failure, and the longest

    def __init__(self, settings: Any, hostname: str) -> None:
        self.settings, self.hostname = settings, hostname
        self.origin = Origin(hostname)
        self.complaint: str | None = None  # a trouble that does not stop its deliveries
        self.truncated = 0  # messages that `format` had to shorten
        self.visiting = False  # in a replay or a test, when it must not speak for the daemon
        self.contacted: deque[tuple[str, int]] = deque()  # addresses and ports that `peers` could not foresee

    @property
    def name(self) -> str:
        """Shown in `status`, logs, metrics and file names. It opens with the key or a scheme, and holds no secret."""
        return self.key

    @property
    def identity(self) -> str:
        """Its spool goes by this."""
        return self.settings.identity

    def parts(self) -> "list[Sink]":
        """The sinks to run for it, each with a spool and retries of its own."""
        return [self]

    @property
    def spool_bytes(self) -> int | None:
        """A cap that replaces `spool_mb`, for events that are not worth a file: they then wait in memory."""
        return None

    def wants(self, event: Event) -> bool:
        return self.settings.passes(event) if "alert" in event else event["event_type"] != "stats"

    def format(self, event: Event, sequence: int) -> Any:
        raise NotImplementedError

    def hold_s(self, messages: list[Any]) -> float:
        """How much longer these should wait for company."""
        return 0

    def portion(self, messages: list[Any]) -> int:
        """How many of these, from the first, go out together."""
        return len(messages)

    def peers(self) -> Sequence[Any]:
        """Where to try, in order. The sensor's own traffic to a `Peer` raises no alert."""
        return [None]

    def connect(self, peer: Any) -> Link:
        raise NotImplementedError


class Address(NamedTuple):
    scheme: str
    host: str = ""
    port: int = 0

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}" if host else self.scheme


def address_of(url: str, default_ports: dict[str, int]) -> Address | None:
    """None unless the URL names a host, under one of these schemes."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
        host.encode("idna")  # as the resolver will
    except ValueError:
        return None
    if parts.scheme in default_ports and re.fullmatch(r"[\w.:%-]+", host) and port != 0:
        return Address(parts.scheme, host, port or default_ports[parts.scheme])
    return None
