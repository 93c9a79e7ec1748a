"""How long the listing commands take on full tables: `python -m tests.store.full_tables`."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from rimewatch.eve import to_json
from rimewatch.site.record import Address, DeviceRecord
from rimewatch.site.table import MAX_DEVICES
from rimewatch.store import incidents, schema
from rimewatch.views.wording import describe
from tests.support.agent import RIMEWATCH
from tests.support.alerts import START, alert
from tests.support.kept import Kept

RUNS = 5


def address(number):
    return f"10.1.{number % MAX_DEVICES // 250}.{number % MAX_DEVICES % 250 + 1}"


def fill(folder):
    def record_all(db):
        for number in range(schema.LIMITS[0].rows):
            id = os.urandom(12).hex()
            for state in ("open", "update", "close"):
                event = alert(number, state, src=address(number), seconds=600 * number, src_name=f"host-{number}")
                event["rimewatch"]["incident"] = id
                incidents.record(db, to_json(event), (None, None), describe)

    with Kept(folder) as sensor:
        sensor.engine.devices.restore(
            DeviceRecord(
                f"d{n}", START, START, 0x001B1B000000 + n, addresses=[Address(address(n), [0], 4)], name=f"host-{n}"
            )
            for n in range(MAX_DEVICES)
        )
        sensor.keeper.writer.submit(record_all, "test")


def cpu_s(*words):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    lines = subprocess.run([*RIMEWATCH, *words], capture_output=True, check=True).stdout.count(b"\n")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, lines


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        if not (folder / "state.db").exists():
            fill(folder)
        print(f"state.db: {(folder / 'state.db').stat().st_size / 1e6:.0f} MB")
        for words in ("incidents", "incidents --json", "incidents --since 2d", "devices", "devices --json"):
            times, lines = zip(*(cpu_s(*words.split(), "--state", folder) for _ in range(RUNS)), strict=True)
            print(f"{words:<22} {statistics.median(times):.2f} s of CPU, {lines[0]:,} lines")
