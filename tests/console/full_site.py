"""State folders to look at and to measure: the demo's week, and a site with full tables."""

import contextlib
import json
import random
import time

import msgspec

from rimewatch.eve import to_json
from rimewatch.site.kinds import KINDS, SEEN
from rimewatch.site.link_counts import HistorySettings
from rimewatch.site.record import Address, DeviceRecord, Notes
from rimewatch.store import database, queries, traffic, traffic_writer
from rimewatch.times import DAY, HOUR
from rimewatch_trainer.simulator.week import write_week
from tests.support.agent import rimewatch
from tests.support.history import busy_site, side

DEVICES, INCIDENTS, DECISIONS, CHANGES = 2000, 20_000, 5000, 200
LONG = "Übergabestation_Kühlwasserkreislauf_Nord_Pumpe_mit_Reserve_"


def demo(folder):
    """As `make console` does."""
    write_week(folder, time.time())
    for words in (
        ("replay", folder / "first-hour.pcap", "--config", folder / "week.yaml"),
        ("devices", "--import", folder / "assets.csv"),
        ("replay", folder / "week.pcap", "--config", folder / "week.yaml"),
    ):
        rimewatch(*words, "--state", folder / "state", check=True)
    return folder / "state"


def full(folder, sample):
    """Ninety days of history, and many copies of the incidents and changes in the state folder `sample`."""
    now = int(time.time()) // HOUR * HOUR
    folder.mkdir()
    with database.reading(sample) as week, contextlib.closing(database.connect(folder / database.FILE_NAME)) as db, db:
        db.execute("BEGIN")
        chance = random.Random(0)
        _add_history(db, now)
        _add_devices(db, chance, now * 10**6)
        _add_incidents(db, week, chance, now * 10**6)
        _add_the_rest(db, week, now * 10**6)
    return folder


def _add_history(db, now):
    """One hour through the real writer, and copies of it in every bucket, cut down to the default cap."""
    traffic_writer.add(db, list(busy_site(DEVICES, 1, now))[-1])
    db.execute("CREATE TEMP TABLE one AS SELECT * FROM traffic WHERE span = 1")
    db.execute("DELETE FROM traffic")
    db.execute("UPDATE links SET first = first - ? WHERE id % 100", (90 * DAY,))
    for span in reversed(traffic.SPANS):
        kept_s = {1: 2 * DAY, 6: 8 * DAY}.get(span, 90 * DAY)
        for hour in range((now - kept_s) // HOUR // span * span, now // HOUR, span):
            last = min(span * HOUR, now - hour * HOUR) - 1
            copied = "connections * ?1, to_server * ?1, to_client * ?1, reads * ?1, writes * ?1, commands"
            db.execute(f"INSERT INTO traffic SELECT ?1, ?2, link, '', first, ?3, {copied} FROM one", (span, hour, last))
    traffic_writer.prune(db, HistorySettings())


def _add_devices(db, chance, now):
    for number in range(1, DEVICES + 1):
        (_, id), address = side(number)
        name = f"{LONG if number % 7 == 0 else 'Machine '}{number}"
        record = DeviceRecord(
            id,
            now - 90 * DAY * 10**6,
            now,
            mac=int(id.replace(":", ""), 16),
            addresses=[Address(each, [0], 3) for each in (address, f"2001:db8:85a3:8d3:1319:8a2e:370:{number:x}")],
            notes=Notes(name, zone=f"Hall {number % 30}", owner="Production", critical=number % 9 == 0),
            roles=["plc"],
            facts={"protocols": ["Modbus"], "readers": [side(n)[1] for n in range(2, 18)], "writers": [side(2)[1]]},
            kind=chance.choice(list(KINDS)),
            kind_basis="it answers Modbus requests",
            seen=chance.choice(list(SEEN)),
        )
        db.execute(
            "INSERT INTO devices VALUES (?, ?, ?)",
            (id, msgspec.json.encode(record).decode(), to_json(record.describe())),
        )
        db.execute("INSERT INTO sightings VALUES (?, ?)", (id, now))


def _add_incidents(db, week, chance, now):
    samples = [(each, json.dumps(queries.alert(week, each.id))) for each in queries.incidents(week)]
    for _ in range(INCIDENTS):
        (incident, alert), start = chance.choice(samples), now - chance.randrange(90 * DAY * 10**6)
        source, target = side(chance.randint(1, DEVICES))[0].key, side(chance.choice([1, 7]))[0].key
        id = f"{chance.getrandbits(96):024x}"
        copy = incident._replace(id=id, start=start, end=start + 10**8, src_device=source, dest_device=target)
        db.execute(f"INSERT INTO incidents VALUES ({', '.join('?' * len(copy))})", copy)
        db.execute("INSERT INTO alerts VALUES (?, ?)", (id, alert.replace(incident.id, id)))
        for event in week.execute("SELECT * FROM events WHERE incident = ?", (incident.id,)):
            db.execute(f"INSERT INTO events VALUES ({', '.join('?' * len(event))})", (id, start, *event[2:]))


def _add_the_rest(db, week, now):
    changes = queries.pending(week)
    for number in range(1, CHANGES + 1):
        copy = msgspec.to_builtins(changes[number % len(changes)])
        copy |= {"number": number, "device": side(number)[0].key, "incident": None, "waits": True}
        db.execute("INSERT INTO changes VALUES (?, ?)", (str(number), json.dumps(copy)))
    for id in range(1, DECISIONS + 1):
        kind = "mute" if id % 50 == 0 else "ack"
        entry = {
            "id": id,
            "stamp": now,
            "by": "ada",
            "kind": kind,
            "summary": f"Mute scans from {LONG}{id}",
            "note": "asked IT",
        }
        db.execute(
            "INSERT INTO decisions (id, stamp, kind, told, entry, effect) VALUES (?, ?, ?, 1, ?, '{}')",
            (id, now, kind, json.dumps(entry)),
        )
    status = queries.last_status(week) | {"stamp": now, "replay": False}
    db.execute("INSERT INTO sensor VALUES ('status', ?)", (json.dumps(status),))
    [figures] = queries.statistics(week, now - DAY * 10**6)
    for minute in range(14 * 24 * 60):
        varied = figures | {"packets": 900 + minute * 7 % 500, "cpu_percent": 1 + minute % 97 / 50}
        del varied["stamp"]
        db.execute("INSERT INTO statistics VALUES (?, ?)", (now - minute * 60 * 10**6, json.dumps(varied)))
