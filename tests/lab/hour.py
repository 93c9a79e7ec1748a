"""The quiet test: one unbroken hour of hard negatives on one switch."""

import itertools
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from tests.lab import recording
from tests.lab.catalogue import all_takes
from tests.lab.scene import Scene

SECONDS = 3600
LANES = 2
MAX_PACKETS = 3_000_000
# These last the whole hour, since they resemble the attacks that only add up slowly.
STEADY = [
    "idle_connections_mqtt_devices-1",
    "ping_monitoring-1",
    "retrying_refused-1",
    "retrying_dead-1",
    "ssh_health_checks-1",
    "stale_password_mqtt-1",
    "stale_password_ftp-1",
    "authenticated_polling_digest-1",
    "scripted_logins_ssh-1",
]


def running_order(takes, rng):
    """Every benign scenario and variant comes once before any comes again."""
    benign = [take for take in takes.values() if (take.side, take.collection) == ("benign", "training")]
    subtypes = sorted({take.subtype for take in benign})
    while True:
        for subtype in rng.sample(subtypes, len(subtypes)):
            yield rng.choice([take for take in benign if take.subtype == subtype])


def record(out, seed):
    takes, rng = all_takes(), random.Random(f"hour/{seed}")
    queue = iter(list(itertools.islice(running_order(takes, rng), 1000)))
    numbers, timeline, start = itertools.count(), [], time.monotonic()
    pcap = out / "hour.pcap"

    def play(take, seconds):
        number, began, outcome = next(numbers), time.monotonic() - start, "ok"
        subnet = f"10.{100 + number // 256}.{number % 256}"
        try:
            with Scene(switch, f"hour/{seed}/{number}", seconds, take.stratum, subnet) as scene:
                take.perform(scene)
        except Exception as error:  # what it did send is still benign, and the hour is too dear to lose
            outcome = f"failed: {error!r}"
            print(take.name, outcome, file=sys.stderr)
        timeline.append(outcome)
        with open(out / "timeline.tsv", "a") as file:
            print(f"{began:.0f}", f"{subnet}.0/24", take.subtype, scene.settings, outcome, sep="\t", file=file)

    def lane():
        while (left := SECONDS - round(time.monotonic() - start)) > 30:
            take = next(queue)
            play(take, tuple(min(bound, left) for bound in take.seconds))

    (out / "timeline.tsv").write_text("start_s\tsubnet\tscenario\tsettings\toutcome\n")
    with recording.recorded_switch(pcap, 600, MAX_PACKETS) as (switch, _), ThreadPoolExecutor(32) as pool:
        jobs = [pool.submit(play, takes[name], (SECONDS, SECONDS)) for name in STEADY]
        for job in jobs + [pool.submit(lane) for _ in range(LANES)]:
            job.result()
    settings = {"seed": seed, "scenes": len(timeline), "scenes_failed": len(timeline) - timeline.count("ok")}
    row = {"kind": "mixed", "description": "An hour of hard negatives"}
    return row | recording.store(pcap, out / "benign", "mixed/hour.pcap.gz", settings)
