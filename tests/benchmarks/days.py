"""Sixty simulated days through one `rimewatch replay -`, with address churn and a connection past 4 GB.

Each day 200 new clients make 20,000 connections to 5,000 new servers, and a controller polls every 5 s over one
connection that never closes. The first and the last day hold a scan, and the last a 4.8 GB upload within one record.
"""

import csv
import subprocess

import numpy as np
import psutil

from rimewatch.engine import MEMORY_MB
from tests.benchmarks.measure import RIMEWATCH, openings, table
from tests.benchmarks.traffic import FILE_HEADER, Traffic

DAYS, DAY = 60, 86_400
CONNECTIONS, CLIENTS, SERVERS = 20_000, 200, 5_000
POLLS = DAY // 5
CONTROLLER = ("10.0.0.5", 50000), ("10.0.0.6", 502)
UPLOAD = ("10.0.0.7", 50001), ("10.0.0.8", 445)
SEGMENTS, SEGMENT_BYTES = 80_000, 60_000
SCANS = {1: ("scan", "10.0.0.66", "10.0.0.20"), DAYS: ("scan", "10.0.0.67", "10.0.0.21")}


def day_of_traffic(day):
    traffic, dawn = Traffic(seed=day), (day - 1) * DAY
    pick = traffic.chance.integers
    clients = (10 << 24) + (day << 16) + 1 + pick(CLIENTS, size=CONNECTIONS), pick(32768, 61000, CONNECTIONS)
    servers = traffic.chance.choice(pick(11 << 24, 100 << 24, SERVERS), CONNECTIONS), 443
    traffic.connections(dawn + traffic.chance.uniform(0, DAY - 1, CONNECTIONS), clients, servers, 517, 1400)
    polls = (day - 1) * POLLS + np.arange(POLLS)
    traffic.exchanges(polls * 5.0, *CONTROLLER, 12, 29, polls)
    if day in SCANS:
        traffic.scan(dawn + DAY - 3600, *SCANS[day][1:])
    if day == DAYS:
        traffic.handshakes(np.array([dawn + 99.0]), *UPLOAD)
        traffic.exchanges(dawn + np.linspace(100, 150, SEGMENTS), *UPLOAD, SEGMENT_BYTES, 0, np.arange(SEGMENTS))
    return traffic.records()


def replay_days(bench):
    """The incidents, and the resident megabytes at the end of each day."""
    resident = {}
    with open(bench.work / "days.json", "w+") as output:
        with subprocess.Popen(bench.replay("-"), stdin=subprocess.PIPE, stdout=output) as replay:
            replay.stdin.write(FILE_HEADER)
            for day in range(1, DAYS + 1):
                replay.stdin.write(day_of_traffic(day))
                resident[day] = psutil.Process(replay.pid).memory_info().rss / 2**20
        if replay.returncode:
            raise subprocess.CalledProcessError(replay.returncode, replay.args)
        output.seek(0)
        return openings(output.read()), resident


def uploaded_bytes():
    text = subprocess.check_output([RIMEWATCH, "flows", "-"], input=FILE_HEADER + day_of_traffic(DAYS)).decode()
    return [
        int(row["Total Length of Fwd Packet"])
        for row in csv.DictReader(text.splitlines())
        if row["Dst IP"] == UPLOAD[1][0]
    ]


def run(bench):
    incidents, resident = replay_days(bench)
    shown = [1, *range(10, DAYS + 1, 10)]
    table(["Day", *shown], [["Resident MB", *(f"{resident[day]:.1f}" for day in shown)]])
    stats = bench.stats()
    print(f"{stats['packets']:,} packets, {stats['flows']:,} flows, {len(incidents)} incidents.\n")
    bench.require(resident[DAYS] - resident[DAYS // 2] <= 2, "memory grows by at most 2 MB over the last thirty days")
    bench.require(max(resident.values()) <= MEMORY_MB, f"memory stays under the default cap of {MEMORY_MB} MB")
    bench.require(incidents == list(SCANS.values()), "the incidents are the scans of the first and the last day")
    bench.require(uploaded_bytes() == [SEGMENTS * SEGMENT_BYTES], "the 4.8 GB upload is counted to the byte")
