"""What releases before `state.db` kept, and its way into the store. No other module knows those files.

They are read once, and left as they are.
"""

import contextlib
import gzip
import logging
import re
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from rimewatch.detect.baseline import habits
from rimewatch.detect.baseline.baseline import FORMAT, MAX_DEVICES, Baseline, Profile
from rimewatch.detect.baseline.changes import ChangeLog
from rimewatch.errors import InputError
from rimewatch.site.record import MAX_ADDRESSES, Address, DeviceRecord, mac_text
from rimewatch.site.senders import Reach
from rimewatch.store import baseline_file, incidents, queries, rows

log = logging.getLogger(__name__)

Json = dict[str, Any]
ANY_AREA = [f"any {number}" for number in range(33)]  # more than the plant watch tells apart
GUESSED_NAME = 2  # a source that any name off the wire outranks or equals
DAEMONS_FILES = ("devices.json", "noticed.json")
UNREADABLE = (
    OSError,
    EOFError,
    zlib.error,
    ValueError,
    msgspec.DecodeError,
    KeyError,
    TypeError,
    AttributeError,
    RecursionError,
    InputError,
)


class _Devices(msgspec.Struct):
    devices: list[DeviceRecord] = []
    networks: list[str] = []


def has_old_state(state: Path, logs: Path) -> bool:
    return any((state / name).exists() for name in (*DAEMONS_FILES, "baseline.json")) or any(logs.glob("eve.json*"))


def old_state(folder: Path) -> dict[str, Any]:
    """The fields of `keeper.Saved`. A sound `baseline.json` is not among them, as it is imported like any other."""
    found: dict[str, Any] = {}
    with _unless_unreadable(path := folder / "devices.json"):
        found |= msgspec.structs.asdict(msgspec.json.decode(path.read_bytes(), type=_Devices))
    with _unless_unreadable(path := folder / "noticed.json"):
        found["changes"] = msgspec.convert(_changes(msgspec.json.decode(path.read_bytes())), ChangeLog)
    with _unless_unreadable(path := folder / "baseline.json"):
        try:
            baseline_file.read(path)
        except baseline_file.DamagedError:
            found["baseline"] = baseline_file.read(folder / "baseline.json.previous")
            path.replace(folder / "baseline.json.damaged")
    return found


@contextlib.contextmanager
def _unless_unreadable(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        pass
    except UNREADABLE as error:
        log.warning("%s: cannot be read, so what it held is learned anew: %s", path, error)


def old_incidents(db: sqlite3.Connection, logs: Path, describe: incidents.Describe, final: bool) -> None:
    """Take in the alerts of `eve.json` and its older parts. A damaged line costs only itself.

    Only the daemon knows for sure where its logs are, so if a command finds none, that is not `final`.
    """
    rows.put(db, "sensor", [("has_old_logs", msgspec.json.encode(final or any(logs.glob("eve.json*"))))])
    holders = {each.address: record.id for record in queries.records(db) for each in record.addresses if each.segments}
    by_mac = {mac_text(record.mac): record.id for record in queries.records(db) if record.mac and not record.shared}
    for path in sorted(
        logs.glob("eve.json*"), key=lambda path: [-int(age) for age in re.findall(r"\d+", path.name)] or [0]
    ):
        with _unless_unreadable(path), (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            for line in file:
                with contextlib.suppress(*UNREADABLE):
                    event = msgspec.json.decode(text := line.strip(b"\0").decode())
                    if event["event_type"] == "alert" and not event["rimewatch"].get("test"):
                        source = by_mac.get(event["rimewatch"].get("src_mac")) or holders.get(event["src_ip"])
                        incidents.record(db, text, (source, holders.get(event["dest_ip"])), describe)


def old_baseline(old: Json) -> Baseline:
    """One of format 1 or 2, given as parsed JSON."""
    try:
        return _baseline(old)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"format {old['format']} has no such layout: {error!r}") from None


def _baseline(old: Json) -> Baseline:
    """These formats kept their own list of MACs and addresses, which becomes the directory's records."""
    gone = "top_up_s", "routers", "glimpsed"
    baseline = msgspec.convert({key: old[key] for key in old if key not in gone} | {"format": FORMAT}, Baseline)
    records: dict[str, DeviceRecord] = {}
    for device, profile in zip(old.get("devices", ()), list(baseline.devices), strict=True):
        if old["format"] == 1 or device.get("wide_domains"):  # domains were cut to two labels
            profile.uses = {key: list(map(_widened, peers)) for key, peers in profile.uses.items()}
        if old["format"] == 1 and len(device["addresses"]) == 1:  # at worst, its idle minutes came in a row
            profile.longest_pause_s = max(profile.last_s - profile.first_s - 60 * (profile.active_minutes - 2), 60)
        _add_record(records, device)
    for device in old.get("devices", ()):
        if _id(device["id"]) != device["id"]:
            baseline.rename(device["id"], _id(device["id"]))
    for mac in (*old.get("routers", ()), *old.get("glimpsed", ())):
        if mac not in records and len(records) < MAX_DEVICES:
            records[mac] = DeviceRecord(mac, 0, 0, habits.mac_number(mac))
            baseline.devices.append(Profile(id=mac))
        if mac in records and mac in old.get("routers", ()):
            records[mac].roles, records[mac].shared = ["router"], True
    if old["format"] == 1 or old.get("top_up_s"):
        _grant_what_was_not_learned(baseline)
    _mark_unread_writers(baseline)
    baseline.site = list(records.values())
    return baseline


def _id(old: str) -> str:
    """Format 1 knew a MAC once for each VLAN."""
    return old[:17] if old[2:15:3] == ":::::" else old.replace("%", "~").replace("+", "~")


def _widened(peer: str) -> str:
    return f"*.{peer}" if habits.is_domain(peer) else peer


def _add_record(records: dict[str, DeviceRecord], device: Json) -> None:
    id, mac, via = _id(device["id"]), device.get("mac"), device.get("via")
    if mac and mac != id:  # in format 1, that of the router before it
        mac, via = None, mac
    record = records.setdefault(id, DeviceRecord(id, 0, 0, habits.mac_number(mac), habits.mac_number(via)))
    record.name, record.name_source = device.get("name", record.name), GUESSED_NAME
    record.roles = ["plc"] if any(map(habits.is_industrial, device.get("offers", ()))) else record.roles
    segment, listed = device.get("segment", 0), [each.address for each in record.addresses]
    record.segments += (segment,)
    latest = {":" in address: address for address in device["addresses"]}.values()  # it may have lost the others
    for address in device["addresses"]:
        if address not in listed and len(record.addresses) < 2 * MAX_ADDRESSES:
            reach = Reach.VOUCHED if mac else Reach.INSIDE
            record.addresses.append(Address(address, [segment] * (address in latest), int(reach)))


def _grant_what_was_not_learned(baseline: Baseline) -> None:
    """Format 1 knew no writers and no lasting contacts. What it let a device do stays allowed, and nothing more."""
    plant, calls = baseline.sections.setdefault("plant", {}), baseline.sections.setdefault("calls", {})
    for service, client, server in _links(baseline):
        if habits.is_outside(server):
            calls.setdefault(f"on {client} {service}", 0)
        elif habits.is_industrial(service) or service.endswith("/1883"):
            for verb in ("writes", "subscribes")[: 1 + service.endswith("/1883")]:
                plant.setdefault(f"{verb} {client} {server}", {"areas": ANY_AREA, "peak": 1 << 20})


def _mark_unread_writers(baseline: Baseline) -> None:
    """Neither format knew who writes by OPC UA, MMS, FINS, ADS or CSP, or by SLMP on a port of the site's choice."""
    for service, client, server in _links(baseline):
        port = service.partition("/")[2]
        if not habits.is_outside(server) and (habits.is_industrial(service) or port == "high" or len(port) > 3):
            baseline.sections.setdefault("plant", {})[f"predates {client} {server}"] = True


def _links(baseline: Baseline) -> Iterator[tuple[str, str, str]]:
    """Each service with its client and its server."""
    for profile in baseline.devices:
        yield from ((service, profile.id, peer) for service, peers in profile.uses.items() for peer in peers)
        yield from ((service, peer, profile.id) for service, peers in profile.offers.items() for peer in peers)


def _changes(old: Json) -> Json:
    """Format 1 lumped a service's peers together, and kept only the network of an outside one."""
    changes = []
    for change in old.get("changes", ()):
        change = change | {"device": _id(change["device"])}
        for peer in change.pop("peers", None) or [None]:
            if peer:
                text = f"{change['device']} {change['kind']} {change.get('service')}, with {peer}"
                severity = 1 if change["kind"] == "offers" and habits.is_network(peer) else 2
                changes.append(change | {"peer": _id(peer), "text": text, "severity": severity})
            else:
                changes.append(change)
    return {"format": FORMAT, "baseline": old.get("baseline"), "changes": changes[-512:]}
