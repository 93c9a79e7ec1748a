"""The asset list as CSV: written for a spreadsheet, and read back as edits."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from ipaddress import ip_address
from typing import Any, NamedTuple

from rimewatch.decisions.actions import DeviceEdit
from rimewatch.errors import InputError
from rimewatch.site.kinds import KINDS
from rimewatch.store.queries import Described
from rimewatch.text import csv_text, from_csv_text, local_time
from rimewatch.views import titles

MAX_BYTES = 4_000_000
MAX_ROWS = 10_000
MAX_TITLE_ROWS = 50
LONGEST_CELL = 63

TEXTS, FLAGS = ("name", "kind", "zone", "owner"), ("critical", "retired")  # what may be edited
OBSERVED = ("maker", "model", "firmware", "first_seen", "last_seen")
COLUMNS = ("mac", "address", "vlan", "name", "kind", *OBSERVED[:3], "zone", "owner", *FLAGS, *OBSERVED[3:])
_HEADINGS = {name.replace("_", ""): name for name in COLUMNS} | {
    "macaddress": "mac",
    "ip": "address",
    "ipaddress": "address",
    "vendor": "maker",
}
_KINDS = {said.casefold(): code for code, title in KINDS.items() for said in (code, code.replace("_", " "), title)}
# A spreadsheet writes TRUE and FALSE in its own language.
_YES = {"yes", "y", "true", "1", "x", "on", "ja", "wahr", "oui", "vrai", "si", "sí", "verdadero", "vero", "waar"}
_NO = {"no", "n", "false", "0", "", "-", "off", "nein", "nee", "falsch", "non", "faux", "falso", "onwaar"}


class Edited(NamedTuple):
    edits: list[DeviceEdit]  # only what differs from the present list
    rows: int
    notes: list[str]  # on what was not read


def export(devices: Iterable[Described]) -> str:
    out = io.StringIO()
    table = csv.writer(out)
    table.writerow(COLUMNS)
    table.writerows([csv_text(cells[name]) for name in COLUMNS] for cells in map(_cells, devices))
    text = out.getvalue()
    return text if text.isascii() else f"\ufeff{text}"  # without the mark, Excel garbles accents


def read(data: bytes, devices: Sequence[Described]) -> Edited:
    """Compare a list with the devices as they are. InputError names the first row that is wrong."""
    if len(data) > MAX_BYTES:
        raise InputError(f"an asset list may have {MAX_BYTES // 10**6} MB at most")
    try:
        text = unicodedata.normalize("NFC", data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError("this is not UTF-8 text; in the spreadsheet, save it as CSV UTF-8")
    headings, rows = _table(text)
    names, finder = _columns(headings), _Finder(devices)
    unread = [heading for heading, name in zip(headings, names, strict=True) if heading and not name]
    edits: dict[str, DeviceEdit] = {}
    first_rows: dict[str, int] = {}
    for number, row in rows:
        try:
            if any(row[len(headings) :]):
                raise InputError("it has more cells than the header; a cell with the separator in it needs quotes")
            cells = {name: cell for name, cell in zip(names, row, strict=False) if name}
            device = finder.find(cells)
            present = _cells(device)
            edit = DeviceEdit(device["id"], **_differences(cells, present))
            if edits.setdefault(device["id"], edit) != edit:
                raise InputError(f"{titles.device(device)} is in row {first_rows[device['id']]} too, with other values")
        except InputError as error:
            raise InputError(f"row {number}: {error}") from None
        first_rows.setdefault(device["id"], number)
        unread += [name for name in ("maker", "model") if not _is_same(cells.get(name, present[name]), present[name])]
    changed = [edit for edit in edits.values() if edit != DeviceEdit(edit.device)]
    for edit in changed:
        edit.place = f"row {first_rows[edit.device]}"
    note = f"Not read: {', '.join(dict.fromkeys(unread))}. You can set {', '.join(TEXTS + FLAGS)}."
    return Edited(changed, len(first_rows), [note] if unread else [])


def _cells(device: Described) -> dict[str, str]:
    seen = {key: local_time(datetime.fromisoformat(device[key]).timestamp(), "%F %T") for key in OBSERVED[3:]}
    return {
        "mac": device["mac"] or "",
        "address": next(iter(device["addresses"]), ""),
        "vlan": " ".join(map(str, device["vlans"])),
        "maker": titles.maker(device),
        **{key: device.get(key) or "" for key in (*TEXTS, "model", "firmware")},
        **{key: "yes" if device.get(key) else "no" for key in FLAGS},
        **seen,
    }


def _columns(headings: Sequence[str]) -> list[str | None]:
    return [_HEADINGS.get(re.sub(r"[\W_]+", "", heading.casefold())) for heading in headings]


def _table(text: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header, and the rows below it by their numbers in a spreadsheet. The separator is what reveals a header."""
    top = io.StringIO(text, newline="").readlines()[:MAX_TITLE_ROWS]
    for number, line in enumerate(top, 1):
        for separator in ",;\t|":
            headings = [cell.strip() for cell in next(csv.reader([line[:4096]], delimiter=separator), [])]
            names = [name for name in _columns(headings) if name]
            if len(names) > 1 and {"mac", "address"} & set(names):
                if twice := [name for name in names if names.count(name) > 1]:
                    raise InputError(f"row {number}: two columns are called {twice[0]}")
                return headings, list(_rows(text, separator, number, _columns(headings)))
    raise InputError("no header names a column `mac` or `address`, and one to set; start from `devices --csv`")


def _rows(text: str, separator: str, above: int, names: list[str | None]) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline="").readlines()[above:]
    number, taken = above, 0
    try:
        for number, row in enumerate(
            csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), above + 1
        ):
            cells = [" ".join(from_csv_text(cell).split()) for cell in row]
            is_remark = cells and cells[0].startswith("#") and not any(cells[1:])
            if any(cells) and not is_remark and _columns(cells[: len(names)]) != names:
                if (taken := taken + 1) > MAX_ROWS:
                    raise InputError(f"an asset list may have {MAX_ROWS:,} rows at most")
                yield number, cells
    except csv.Error as error:
        raise InputError(f"row {number + 1}: a quotation mark is misplaced, or a cell is huge ({error})") from None


def _differences(cells: dict[str, str], present: dict[str, str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in (name for name in TEXTS if name in cells):
        cell = _KINDS.get(cells[name].casefold(), cells[name]) if name == "kind" else cells[name]
        if not _is_same(cell, present[name]):
            if len(cell) > LONGEST_CELL or not cell.isprintable():
                raise InputError(f"`{name}` must be printable text of up to {LONGEST_CELL} characters")
            found[name] = cell
    for name in (name for name in FLAGS if name in cells):
        if (said := cells[name].casefold()) not in _YES | _NO:
            raise InputError(f"`{name}` is {cells[name][:LONGEST_CELL]!r}; write yes or no")
        if (said in _YES) != (present[name] == "yes"):
            found[name] = said in _YES
    return found


def _is_same(cell: str, present: str) -> bool:
    """A spreadsheet saves 007 as 7, and 1.10 as 1.1 or 1,1, without anyone having touched it."""
    if re.fullmatch(r"\d+(\.\d+)?", present):
        return cell in (present, shortest := f"{float(present):.15g}", shortest.replace(".", ","))
    return cell == " ".join(unicodedata.normalize("NFC", from_csv_text(csv_text(present))).split())


class _Finder:
    """A row means the device with its MAC. Only a row with none goes by address and VLAN."""

    def __init__(self, devices: Sequence[Described]) -> None:
        self._by_key: dict[str, list[Described]] = defaultdict(list)
        for device in devices:
            for key in {device["mac"], *device["port_macs"], *device["former_macs"], *device["addresses"]} - {None}:
                self._by_key[key].append(device)

    def find(self, cells: dict[str, str]) -> Described:
        mac, address = cells.get("mac", ""), cells.get("address", "")
        try:
            address = address and str(ip_address(address))
        except ValueError:
            raise InputError(f"{address[:LONGEST_CELL]!r} is not an IP address") from None
        if mac:
            if not re.fullmatch("[0-9a-f]{12}", digits := re.sub(r"[-:.\s]", "", mac.lower())):
                raise InputError(f"{mac[:LONGEST_CELL]!r} is not a MAC like 00:1b:1b:17:f8:82")
            mac = ":".join(re.findall("..", digits))
        elif not address:
            raise InputError("it has neither a MAC nor an address")
        found = self._by_key.get(mac or address, [])
        if not mac:
            vlans = cells.get("vlan", "")
            found = [each for each in found if " ".join(map(str, each["vlans"])) == vlans] or found
            found = [each for each in found if "mac" in cells and not each["mac"]] or found
            found = [each for each in found if each["addresses"][0] == address] or found
        if len(found) > 1:
            raise InputError(f"{mac or address} could be any of {len(found)} devices; give the MAC, or the VLAN")
        if not found:
            raise InputError(f"no device is known as {mac or address}; the list holds those that the sensor has seen")
        return found[0]
