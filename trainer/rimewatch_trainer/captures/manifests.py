"""Reads manifests: CSV files that list captures, and say who attacked whom in each."""

import difflib
import ipaddress
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from rimewatch.capture.files import read_frames
from rimewatch.errors import InputError
from rimewatch.meter.layout import SECOND
from rimewatch_trainer.captures.attacks import Attack, Hosts, LabelledCapture
from rimewatch_trainer.captures.times import parse_time
from rimewatch_trainer.tables.numbers import Numbers
from rimewatch_trainer.tables.sheet import CAPTURE_NAME, TextSheet, fold, squash

__all__ = ["Attack", "Hosts", "LabelledCapture", "is_manifest", "read_manifests"]

UNNAMED_ORIGIN = "unnamed"

_SPELLINGS = {
    "file": "filename capture",
    "family": "",
    "subtype": "",
    "origin": "",
    "attackers": "attacker",
    "victims": "victim",
    "bystanders": "bystander",
    "attack_start_s": "start_s",
    "attack_end_s": "end_s",
    "start": "attack_start start_time",
    "end": "attack_end end_time",
    "timezone": "tz",
    "ports": "port dst_port dst_ports",
    "other_traffic": "",
    "control_commands": "",
    "true_incidents": "",
    "licence": "license",
    "source": "",
    "source_repo": "",
    "duration_s": "",
}
_COLUMNS = {squash(spelling): name for name, others in _SPELLINGS.items() for spelling in (name, *others.split())}
_SECONDS = ("attack_start_s", "attack_end_s")
_NUMBERS = (*_SECONDS, "duration_s")  # the duration only helps to tell the decimal mark
_MAX_COLUMNS = 35  # the flow tables have more

Row = dict[str, str]


def is_manifest(path: Path) -> bool:
    """Whether `path` is a manifest of captures, or a folder with manifests, and not a flow table."""
    path = Path(path)
    if path.is_dir():
        return bool(_manifests_in(path))
    if not path.is_file() or path.suffix.lower() in (".parquet", ".pq", ".zip") or CAPTURE_NAME.search(path.name):
        return False
    sheet = TextSheet(path)
    names = [_COLUMNS.get(squash(name)) for name in sheet.header]
    if "attackers" in names or ("file" in names and "origin" in names and len(names) <= _MAX_COLUMNS):
        return True
    if "file" not in names or len(names) > _MAX_COLUMNS:
        return False
    files = sheet.head.column(names.index("file")).drop_nulls()
    return all(CAPTURE_NAME.search(file) for file in files)


def read_manifests(paths: Sequence[Path]) -> list[LabelledCapture]:
    """Each capture once, in the order of its first mention, with the attacks of all its rows."""
    mentions: dict[Path, list[tuple[str, Row, LabelledCapture]]] = {}
    for manifest in (file for path in paths for file in _manifest_files(Path(path))):
        for line, row in _rows(TextSheet(manifest)):
            place = f"{manifest}: line {line}"
            try:
                capture = _capture(manifest.parent, row)
            except ValueError as error:
                raise InputError(f"{place}: {error}") from None
            mentions.setdefault(capture.path.resolve(), []).append((place, row, capture))
    return [_merged(found) for found in mentions.values()]


def _manifests_in(folder: Path) -> list[Path]:
    for pattern in ("*", "*/*"):
        named = (path for path in sorted(folder.glob(pattern)) if path.name.lower() == "manifest.csv")
        if found := [path for path in named if is_manifest(path)]:
            return found
    return []


def _manifest_files(path: Path) -> list[Path]:
    if found := _manifests_in(path) if path.is_dir() else [path]:
        return found
    raise InputError(f"{path}: no MANIFEST.csv of captures in the folder, or in the folders just below it")


def _positions(sheet: TextSheet) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, heading in enumerate(sheet.header):
        name = _COLUMNS.get(squash(heading))
        if name in positions:
            raise InputError(f"{sheet.name}: two columns give `{name}`")
        if name:
            positions[name] = position
        elif _looks_meant(heading):
            known = ", ".join(list(_SPELLINGS)[:-2])
            raise InputError(f"{sheet.name}: unknown column {heading!r}; a manifest's columns are {known}")
    if "file" not in positions:
        raise InputError(f"{sheet.name}: not a manifest of captures, as it has no `file` column")
    labelling = {"attackers", "victims", *_SECONDS} & set(positions) or {"label", "attack", "class"} & {
        squash(heading) for heading in sheet.header
    }
    if labelling and "family" not in positions:
        raise InputError(f"{sheet.name}: has `{min(labelling)}` but no `family` column to name the attack")
    return positions


def _looks_meant(heading: str) -> bool:
    """Other columns are free for notes, but to ignore a misspelt one would mislabel traffic."""
    words = set(re.findall("[a-z]+", heading.lower()))
    vital = [key for key, name in _COLUMNS.items() if name not in ("file", "source", "source_repo", "duration_s")]
    near = difflib.get_close_matches(squash(heading), vital, cutoff=0.82)
    return bool(near or words & {"start", "end", "stop", "port", "ports", "zone", "attacker", "victim"})


def _rows(sheet: TextSheet) -> Iterator[tuple[int, Row]]:
    positions = _positions(sheet)
    numbers = Numbers(sheet, [positions[name] for name in _NUMBERS if name in positions])
    for block in sheet.blocks(list(positions.values())):
        columns = {
            name: numbers.read(block, i).cast(str).fill_null(block.column(i)) if name in _SECONDS else block.column(i)
            for name, i in positions.items()
        }
        for line, *cells in zip(block.lines, *columns.values(), strict=True):
            row = {name: (cell or "").strip() for name, cell in zip(columns, cells, strict=True)}
            if any("\ufffd" in cell for cell in row.values()):
                raise InputError(f"{sheet.name}: line {line} is not UTF-8 text; save the file as CSV UTF-8")
            if any(row.values()):
                yield line, row
    if sheet.cut_off:
        raise InputError(f"{sheet.name}: line {sheet.cut_off[0]} has fewer cells than the header")


def _capture(folder: Path, row: Row) -> LabelledCapture:
    if not row["file"]:
        raise ValueError("`file` is empty")
    name = row["file"].replace("\\", "/")
    if not (folder / name).is_file():
        raise ValueError(f"no such capture: {folder / name}")
    family = re.sub(r"[\s-]+", "_", fold(row.get("family", "benign")))
    if not family:
        raise ValueError("`family` is empty; name the attack, or write benign")
    benign = family in ("benign", "normal")
    other = row["other_traffic"] = row.get("other_traffic", "").lower() or ("benign" if benign else "")
    if other not in ("benign", "none", "unknown", ""):
        raise ValueError(f"`other_traffic` is {other!r}, but must be benign, none or unknown")
    return LabelledCapture(
        path=folder / name,
        name=name,
        origin=fold(row.get("origin", "")),
        other_traffic_benign=benign or other == "benign",
        attacks=[] if benign else [_attack(family, row, folder / name)],
        licence=row.get("licence", ""),
        source=row.get("source") or row.get("source_repo", ""),
        other_traffic_known=benign or other in ("benign", "none"),
        control_commands=bool(row.get("control_commands")),
        true_incidents=_true_incidents(row.get("true_incidents", "")),
    )


def _true_incidents(text: str) -> tuple[str, ...]:
    pairs = [word.partition(":")[::2] for word in re.findall(r"[^\s,;]+", text.lower())]
    try:
        return tuple(f"{family}:{ipaddress.ip_address(source)}" for family, source in pairs)
    except ValueError:
        raise ValueError(f"`true_incidents` is {text!r}; write each as FAMILY:SOURCE, as in scan:10.0.0.7") from None


def _attack(family: str, row: Row, capture: Path) -> Attack:
    if not row.get("attackers"):
        raise ValueError("`attackers` is missing; give addresses or networks, or * for many")
    start, end = _moment(row, "start", capture), _moment(row, "end", capture)
    attackers, victims = Hosts.parse(row["attackers"]), Hosts.parse(row.get("victims", ""))
    ports, bystanders = _ports(row.get("ports", "")), Hosts.parse(row["bystanders"]) if row.get("bystanders") else None
    attack = Attack(family, row.get("subtype", ""), attackers, victims, start, end, ports, bystanders)
    first, last = attack.window(0)
    if type(start) is type(end) and last < first:
        raise ValueError("the attack ends before it starts; times of day are on the 24-hour clock")
    return attack


def _moment(row: Row, edge: str, capture: Path) -> float | datetime | None:
    seconds, local = row.get(f"attack_{edge}_s"), row.get(edge)
    if seconds and local:
        raise ValueError(f"give `{edge}` or `attack_{edge}_s`, not both")
    if seconds and not re.fullmatch(r"[0-9.]+(e[-+]?[0-9]+)?", seconds):
        raise ValueError(f"`attack_{edge}_s` is {seconds}, but counts seconds from the first packet")
    if local:
        return parse_time(local, row.get("timezone", ""), lambda: _span(capture, capture.stat().st_mtime_ns))
    return float(seconds) if seconds else None


@lru_cache(maxsize=64)
def _span(capture: Path, _modified: int) -> tuple[float, float]:
    """The times of its first and last frames."""
    ends = [
        int(it) for frames in read_frames([capture]) for it in (*frames.index["stamp"][:1], *frames.index["stamp"][-1:])
    ]
    return min(ends, default=0) / SECOND, max(ends, default=0) / SECOND


def _ports(text: str) -> tuple[range, ...]:
    if text.lower() in ("*", "any", "all"):
        return ()
    spans = []
    for word in re.findall(r"[^\s,;]+", re.sub(r"\s*[-\u2013]\s*", "-", text)):
        found = re.fullmatch(r"([1-9]\d*|0)(?:\.0|-([1-9]\d*))?", word)
        if not found or not int(found[1]) <= int(found[2] or found[1]) <= 65535:
            raise ValueError(f"`ports` has {word!r}; write ports and ranges such as 21 22 8000-8100")
        spans.append(range(int(found[1]), int(found[2] or found[1]) + 1))
    return tuple(spans)


def _merged(mentions: list[tuple[str, Row, LabelledCapture]]) -> LabelledCapture:
    """One capture from all the rows that name it. A row may leave out what another one says."""
    said: dict[str, str] = {}
    for place, row, capture in mentions:
        for column in ("origin", "other_traffic"):
            value = fold(row.get(column, ""))
            if value and said.setdefault(column, value) != value:
                raise InputError(f"{place}: `{column}` of {capture.name} is {value}, but {said[column]} in another row")
    captures = [capture for _, _, capture in mentions]
    return replace(
        captures[0],
        origin=said.get("origin", UNNAMED_ORIGIN),
        other_traffic_benign=any(capture.other_traffic_benign for capture in captures),
        other_traffic_known=any(capture.other_traffic_known for capture in captures),
        attacks=list(dict.fromkeys(attack for capture in captures for attack in capture.attacks)),
    )
