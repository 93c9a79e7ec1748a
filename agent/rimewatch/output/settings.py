"""The `output:` section of the configuration. Each kind of sink brings its own list."""

import ipaddress
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, defstruct
from msgspec.structs import replace

from rimewatch.errors import InputError
from rimewatch.output.sink import Sink, SinkSettings
from rimewatch.output.sinks import SINKS
from rimewatch.output.sinks.logfile import EveSettings

_SinkLists: Any = defstruct(
    "SinkLists",
    [(kind.key, tuple[str | kind.Settings, ...], kind.default) for kind in SINKS],  # type: ignore[name-defined]
    frozen=True,
    forbid_unknown_fields=True,
)


def destination(url: str, kind: type[Sink] = SINKS[0]) -> tuple[type[Sink], SinkSettings]:
    """A bare URL. Among the syslog destinations, as after `--syslog`, it may be that of another kind."""
    if kind is SINKS[0]:
        kind = next((other for other in SINKS if url.partition(":")[0].lower() in other.schemes), kind)
    return kind, kind.Settings(url)


class StormSettings(Struct, frozen=True, forbid_unknown_fields=True):
    burst: Annotated[int, Meta(ge=10, le=1_000_000)] = 200
    per_minute: Annotated[float, Meta(gt=0, le=1_000_000)] = 10


class OutputSettings(_SinkLists):
    hostname: Annotated[str, Meta(pattern=r"^[!-~]{1,64}\Z")] | None = None
    site_name: Annotated[str, Meta(pattern=r"^[^\x00-\x1f]{1,64}\Z")] | None = None
    spool_mb: Annotated[float, Meta(ge=0.01, le=64)] = 4
    eve: EveSettings = EveSettings()
    storm: StormSettings = StormSettings()
    home_networks: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        seen = set()
        for kind, entry in self.destinations():
            if (kind, entry.identity) in seen:
                raise ValueError(f"`{kind.key}` lists {getattr(entry, 'address', 'a URL')} twice")
            seen.add((kind, entry.identity))
        for network in self.home_networks:
            try:
                ipaddress.ip_network(network, strict=False)
            except ValueError:
                raise ValueError(f"`home_networks`: {network!r} is not a network such as 192.168.1.0/24") from None

    def destinations(self) -> Iterator[tuple[type[Sink], SinkSettings]]:
        for kind in SINKS:
            for entry in getattr(self, kind.key):
                yield destination(entry, kind) if isinstance(entry, str) else (kind, entry)

    def names_families(self) -> bool:
        return bool(self.eve.families) or any(entry.families for _, entry in self.destinations())

    def check_families(self, known: set[str]) -> None:
        """Refuse a filter that a misspelt family would leave deaf."""
        for key, entry in [("eve", self.eve), *((kind.key, entry) for kind, entry in self.destinations())]:
            for name in entry.families or ():
                if name not in known:
                    choices = ", ".join(sorted(known))
                    raise InputError(f"bad value for `families` under `output.{key}`: {name!r} is none of {choices}")

    def anchored(self, folder: Path) -> "OutputSettings":
        """With every relative path taken from this folder."""

        def anchor(entry: Any) -> Any:
            return entry if isinstance(entry, str) else entry.anchored(folder)

        return replace(self, **{kind.key: tuple(map(anchor, getattr(self, kind.key))) for kind in SINKS})
