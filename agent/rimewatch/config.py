"""The one configuration file. Each area defines its own section; docs/reference/configuration.md lists every key."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from rimewatch.capture.evidence.settings import EvidenceSettings
from rimewatch.capture.live.settings import CaptureSettings
from rimewatch.console_settings import ConsoleSettings, listen_address
from rimewatch.detect.baseline.settings import SiteSettings
from rimewatch.detect.model.bundle import SHIPPED, default_bundle
from rimewatch.detect.registry import DETECTORS
from rimewatch.errors import InputError
from rimewatch.output.broker import FleetSettings
from rimewatch.output.settings import OutputSettings
from rimewatch.site.link_counts import HistorySettings
from rimewatch.site.settings import KnownDevices, check_devices

VERSION = 1
LEAST_ENGINE_MB = 94
INSTALLED = Path("/etc/rimewatch/rimewatch.yaml")

Seconds = Annotated[float, Meta(ge=1, le=7 * 86400)]


class PrometheusSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = False
    address: Annotated[str, Meta(pattern=r"(?a)^[\w.:%-]{1,253}\Z")] = "127.0.0.1"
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
    indicators: str | Annotated[list[str], Meta(max_length=32)] | None = None
    memory_mb: Annotated[int, Meta(ge=LEAST_ENGINE_MB, le=16384)] = 150
    evidence: EvidenceSettings = EvidenceSettings()
    telemetry: TelemetrySettings = TelemetrySettings()
    output: OutputSettings = msgspec.field(default_factory=OutputSettings)
    devices: KnownDevices = ()
    history: HistorySettings = HistorySettings()
    console: ConsoleSettings = ConsoleSettings()
    fleet: FleetSettings | None = None

    def __post_init__(self) -> None:
        check_devices(self.devices)
        if self.memory_mb < (needed := self.capture.buffer_mb + LEAST_ENGINE_MB):
            raise ValueError(f"`memory_mb` includes `capture.buffer_mb`, so it must be at least {needed}")

    def own_ports(self) -> tuple[int, int]:
        """Those that Rimewatch itself may listen on."""
        return self.telemetry.prometheus.port, listen_address(str(self.console.listen or ""))[1]


if TYPE_CHECKING:

    class Config(_Core, frozen=True):
        site: SiteSettings = SiteSettings()

else:
    _SECTIONS = [(each.section, each.Settings, msgspec.field(default_factory=each.Settings)) for each in DETECTORS]
    _SECTIONS = [section for section in _SECTIONS if section[0] not in (None, *_Core.__struct_fields__)]
    Config = msgspec.defstruct("Config", _SECTIONS, bases=(_Core,))


def load_config(path: Path | None, folder: Path | None = None) -> Config:
    """Read and check a configuration, or give the defaults. Its paths start at `folder`, or else beside it."""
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
    if any(re.search("[\0\ud800-\udfff]", text) for text in texts_in(msgspec.to_builtins(config))):
        raise InputError(f"{path}: a value in double quotes has an escape, such as \\0, that stands for no character")
    return _anchored(config, folder or path.absolute().parent)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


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
    lists = [config.indicators] if isinstance(config.indicators, str) else config.indicators or []
    indicators = [str(folder / name) for name in lists if name] or None
    output, fleet = config.output.anchored(folder), config.fleet and config.fleet.anchored(folder)
    return replace(config, model=model, indicators=indicators, site=site, output=output, fleet=fleet)


def _explain(message: str) -> str:
    """Turn msgspec's "... - at `$.a.b`" into a line that opens with the key."""
    if url := re.search(r"(?:unknown field `|\]\.)(\w+://)", message):  # the rest of it may be a secret
        return f"{url[1]}... stands where a key should; to give it options, write `- url: {url[1]}...`"
    cause, _, where = message.partition(" - at `$.")
    key = where.rstrip("`")
    if unknown := re.fullmatch(r"(?s)Object contains unknown field `(.*)`", cause):
        return f"unknown key `{key + '.' if key else ''}{unknown[1]}`{_likely_key(key, unknown[1])}"
    if missing := re.fullmatch(r"Object missing required field (`\w+`)", cause):
        return f"`{key}` needs {missing[1]}"
    if cause.startswith(("Expected `", "Invalid enum value")) and (types := _types_at(key)):
        wants_text = re.search(r"\bstr\b.*, got `(int|bool)`", cause)
        cause = f"expected {', or '.join(map(_in_words, types))}" + "; put it in quotes" * bool(wants_text)
    return f"bad value for `{key}`: {cause}" if key else cause


def _types_at(key: str) -> list[Any]:
    """What may stand at a place such as `output.syslog[0].format`."""
    from msgspec.inspect import NoneType, type_info

    def choices(kinds: list[Any]) -> list[Any]:
        return [one for kind in kinds for one in getattr(kind, "types", [kind]) if not isinstance(one, NoneType)]

    types = [type_info(Config)]
    for name in re.findall(r"\[\d+\]|\w+", key):
        if name.startswith("["):
            types = choices([each.item_type for each in types if hasattr(each, "item_type")])
        else:
            types = choices([field.type for field in _fields(types) if field.encode_name == name])
    return types


def _fields(types: list[Any]) -> list[Any]:
    return [field for each in types for field in getattr(each, "fields", ())]


def _likely_key(section: str, typed: str) -> str:
    """A key is most often misspelt, or indented too little or too much."""
    from difflib import get_close_matches

    top = _fields(_types_at(""))
    homes = [f"{each.name}.{field.name}" for each in top for field in _fields([each.type]) if field.name == typed]
    homes += [each.name for each in top if each.name == typed]
    if homes and "[" not in section:
        return f"; it belongs at `{'` or `'.join(homes)}`, so check its indentation"
    names = [field.encode_name for field in _fields(_types_at(section))]
    if close := get_close_matches(typed.lower(), names, 1):
        return f"; did you mean `{close[0]}`?"
    return f"; the keys there are {', '.join(names)}"


def _in_words(kind: Any) -> str:
    from msgspec import inspect

    match kind:
        case inspect.StructType():
            return f"keys under it ({', '.join(field.encode_name for field in kind.fields)})"
        case inspect.LiteralType():
            return f"one of {', '.join(map(str, kind.values))}"
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType() | inspect.FloatType():
            bounds = {"above": kind.gt, "from": kind.ge, "up to": kind.le}
            limits = (f"{word} {bound:.15g}" for word, bound in bounds.items() if bound is not None)
            return " ".join(["a whole number" if isinstance(kind, inspect.IntType) else "a number", *limits])
        case inspect.StrType() if kind.pattern:
            return "one short name in ASCII, with no spaces"
        case inspect.StrType():
            return f"text of up to {kind.max_length:,} characters" if kind.max_length else "text"
        case inspect.CollectionType():
            limits = (f"at {word} {n:,}" for word, n in (("least", kind.min_length), ("most", kind.max_length)) if n)
            entries = " and ".join(limits)
            return f"a list{f' of {entries}' * bool(entries)} (`[a, b]`, or lines that start with `- `)"
    return "another kind of value"
