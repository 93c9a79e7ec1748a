"""The one configuration file. Each area defines its own section; docs/configuration.md lists every key."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from rimewatch.capture.evidence.settings import EvidenceSettings
from rimewatch.capture.live.settings import CaptureSettings
from rimewatch.detect.baseline.settings import SiteSettings
from rimewatch.detect.model.bundle import SHIPPED, default_bundle
from rimewatch.detect.registry import DETECTORS
from rimewatch.devices.settings import KnownDevices, check_devices
from rimewatch.errors import InputError
from rimewatch.output.settings import OutputSettings

VERSION = 1
LEAST_ENGINE_MB = 94
INSTALLED = Path("/etc/rimewatch/rimewatch.yaml")

Seconds = Annotated[float, Meta(ge=1, le=7 * 86400)]


class PrometheusSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = False
    address: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] = 9477


class TelemetrySettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    interval_s: Seconds = 60
    heartbeat_s: Seconds = 900
    silence_s: Seconds = 300
    sustained_s: Seconds = 30
    sample_log: bool = False
    sample_log_mb: Annotated[int, Meta(ge=1, le=100_000)] = 20
    prometheus: PrometheusSettings = PrometheusSettings()


class _Core(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: int = VERSION
    capture: CaptureSettings = CaptureSettings()
    model: str | Annotated[list[str], Meta(min_length=1, max_length=16)] | None = None
    memory_mb: Annotated[int, Meta(ge=LEAST_ENGINE_MB, le=16384)] = 150
    evidence: EvidenceSettings = EvidenceSettings()
    telemetry: TelemetrySettings = TelemetrySettings()
    output: OutputSettings = msgspec.field(default_factory=OutputSettings)
    devices: KnownDevices = ()

    def __post_init__(self) -> None:
        check_devices(self.devices)
        if self.memory_mb < (needed := self.capture.buffer_mb + LEAST_ENGINE_MB):
            raise ValueError(f"`memory_mb` includes `capture.buffer_mb`, so it must be at least {needed}")


if TYPE_CHECKING:

    class Config(_Core, frozen=True):
        site: SiteSettings = SiteSettings()

else:
    _SECTIONS = [(each.section, each.Settings, msgspec.field(default_factory=each.Settings)) for each in DETECTORS]
    Config = msgspec.defstruct("Config", [section for section in _SECTIONS if section[0]], bases=(_Core,))


def load_config(path: Path | None) -> Config:
    """Read and check a configuration. With no file, give the defaults."""
    if path is None:
        return Config()
    from rimewatch.yamlfile import read_mapping  # PyYAML is slow to import

    fields = read_mapping(path)
    if fields.get("version") not in (VERSION, str(VERSION), None):
        raise InputError(f"{path}: `version` is {fields['version']!r:.40}; this release reads version {VERSION}")
    try:
        config = msgspec.convert(_without_blanks(fields, Config()), Config, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {_explain(str(error))}") from None
    return _anchored(config, path.absolute().parent)


def _without_blanks(fields: dict[str, Any], defaults: msgspec.Struct, prefix: str = "") -> dict[str, Any]:
    """A heading whose lines are all commented out has the value null, and means the defaults."""
    kept = {}
    for key, value in fields.items():
        default = getattr(defaults, key, None)
        if isinstance(value, list):
            _refuse_blanks(value, prefix + key)
        if isinstance(value, dict) and isinstance(default, msgspec.Struct):
            kept[key] = _without_blanks(value, default, f"{prefix}{key}.")
        elif value is not None or key not in defaults.__struct_fields__:
            kept[key] = value
    return kept


def _refuse_blanks(entries: list[Any], key: str) -> None:
    """Within an entry a blank is no default: a rule whose `source:` was left empty would silence every source."""
    for number, entry in enumerate(entries):
        for name, value in entry.items() if isinstance(entry, dict) else ():
            if value is None:
                raise msgspec.ValidationError(f"give a value or leave the key out - at `$.{key}[{number}].{name}`")


def _anchored(config: Config, folder: Path) -> Config:
    """A relative path means one beside the configuration file, wherever the command was started."""
    names = [config.model] if isinstance(config.model, str) else config.model or []
    shipped = SHIPPED if len(names) > 1 or not (folder / SHIPPED / "manifest.json").is_file() else None
    folders = [str(default_bundle() if name == shipped else folder / name) for name in names if name]
    model = folders[0] if len(folders) == 1 else folders or None
    site = replace(config.site, baseline=config.site.baseline and str(folder / config.site.baseline))
    return replace(config, model=model, site=site, output=config.output.anchored(folder))


def _explain(message: str) -> str:
    """Turn msgspec's "... - at `$.a.b`" into a line that opens with the key."""
    if url := re.search(r"(?:unknown field `|\]\.)(\w+://)", message):  # the rest of it may be a secret
        return f"{url[1]}... stands where a key should; to give it options, write `- url: {url[1]}...`"
    cause, _, where = message.partition(" - at `$.")
    key = where.rstrip("`")
    unknown = cause.removeprefix("Object contains unknown field `")
    if unknown != cause:
        return f"unknown key `{key + '.' if key else ''}{unknown}"
    return f"bad value for `{key}`: {cause}" if key else cause
