"""Measure the baseline through the command line, and print the figures of docs/site.md.

usage: python -m tests.detect.baseline.measure LAB_RECORDINGS [quiet] [grafts] [rules] [cost]
"""

import argparse
import csv
import json
import random
import statistics
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from tests.detect.baseline import grafts
from tests.detect.baseline.plant import in_process
from tests.support.captures import START, write_pcap
from tests.support.needs import SHARED

SHORTEST_S = 360  # half of this is the least that makes a device steady
OPTIONS = []  # for every command that runs the model


def rimewatch(*words):
    code, output, errors = in_process(*words, *OPTIONS)
    assert code == 0, errors
    return output


def openings(*words):
    events = map(json.loads, rimewatch("replay", "--json", *words).splitlines())
    return [event for event in events if event["event_type"] == "alert" and event["rimewatch"]["state"] == "open"]


def manifest(folder):
    with open(folder / "MANIFEST.csv", newline="", encoding="utf-8") as file:
        return [row | {"path": folder / row["file"]} for row in csv.DictReader(file)]


def learned_sites(scratch):
    """For each IoT or industrial capture that is long enough: its row, a baseline of its first half, and the rest."""
    for row in manifest(SHARED / "corpus/benign"):
        if row["kind"] != "office" and float(row["duration_s"]) >= SHORTEST_S:
            packets, link = grafts.read_packets(row["path"])
            earlier, later = grafts.halves(packets)
            baseline = scratch / "baseline.json"
            rimewatch("learn", write_pcap(scratch / "earlier.pcap", earlier, link), "-o", baseline)
            yield row, baseline, later, link


def devices_of(baseline):
    return json.loads(baseline.read_text())["devices"]


def quiet(scratch, _):
    counts = Counter()
    for row, baseline, later, link in learned_sites(scratch):
        alerts = openings(write_pcap(scratch / "later.pcap", later, link), "--baseline", baseline)
        anomalies = [alert["rimewatch"]["reasons"][0] for alert in alerts if alert["rimewatch"]["family"] == "anomaly"]
        verdicts = Counter(device["verdict"] for device in devices_of(baseline))
        changes = [reason for reason in anomalies if reason["feature"] != "new_device"]
        counts.update(verdicts, captures=1)
        counts.update(alarmed=len({reason["text"].split()[0] for reason in changes}), new=len(anomalies) - len(changes))
        print(f"  {row['file']} ({float(row['duration_s']) / 60:.0f} min): {dict(verdicts)}")
        for reason in anomalies:
            print("      ", reason["text"])
    print(f"Quiet: {dict(counts)}; {counts['alarmed'] / counts['steady']:.1%} of the steady devices raised an anomaly")
    return counts["steady"] >= 20 and counts["alarmed"] <= 0.05 * counts["steady"]


def behaviours(lab):
    found = {}
    for row in manifest(SHARED / "corpus/attack") + manifest(lab / "attack"):
        if row["family"] == "botnet":
            peer = None if row["victims"] == "*" else row["victims"]
            packets = grafts.read_packets(row["path"])[0]
            found[row["subtype"]] = grafts.behaviour(packets, row["attackers"], float(row["attack_start_s"]), peer)
    return found | {"camera_beacons, moved to port 443": grafts.on_port(found["camera_beacons"], 443)}


def caught(scratch, lab):
    acts, cases, hits = behaviours(lab), Counter(), Counter()
    for row, baseline, later, link in learned_sites(scratch):
        later = [packet for packet in later if packet[0] < later[0][0] + 1200]
        for device in devices_of(baseline):
            addresses = [address for address in device["addresses"] if "." in address]
            if device["verdict"] != "steady" or not addresses or link != 1 or device.get("segment"):
                continue
            for name, packets in acts.items():
                path = scratch / "grafted.pcap"
                write_pcap(path, grafts.graft(later, packets, addresses[-1], device.get("mac", "02:00:5e:10:00:02")))
                servers = {".".join(map(str, frame[30:34])) for _, frame, outward in packets if outward}
                for side, options in (("baseline", ["--baseline", baseline]), ("model alone", [])):
                    alerts = openings(path, *options)
                    hit = any(alert["src_ip"] == addresses[-1] and alert["dest_ip"] in servers for alert in alerts)
                    hits[name, side] += hit
                    if side == "baseline" and not hit:
                        print(f"  missed {name} on {addresses[-1]} of {row['file']}")
                cases[name] += 1
    for name, count in cases.items():
        print(f"  {name}: {hits[name, 'baseline']} of {count}; the model alone {hits[name, 'model alone']}")
    total = sum(hits[name, "baseline"] for name in cases)
    print(f"Grafts: {total} of {cases.total()} caught ({total / cases.total():.1%})")
    return total >= 0.9 * cases.total()


def rules(scratch, lab):
    def alerts(name):
        (path,) = lab.rglob(f"{name}-*.pcap*")
        found = {(alert["rimewatch"]["family"], alert["src_ip"]) for alert in openings(path, "--baseline", baseline)}
        print(f"  {name}: {sorted(found)}")
        return found

    baseline, monitor = scratch / "lab.json", "10.20.0.5"
    print(rimewatch("learn", *lab.rglob("monitor_earlier-*"), "-o", baseline))
    before = alerts("monitor_later")
    print(rimewatch("accept", "--baseline", baseline, "--rule", 1))
    after, scan, guesses = alerts("monitor_later"), alerts("laptop_scans"), alerts("monitor_guesses")
    held = ("scan", monitor) in before and not after and ("scan", "10.20.0.7") in scan
    held &= ("brute_force", monitor) in guesses
    print("Rules:", "as wanted" if held else "NOT as wanted")
    return held


def cost_of(scratch, *words):
    command = [sys.executable, "-m", "rimewatch", "replay", "--json", "--stats", scratch / "stats", *words, *OPTIONS]
    subprocess.run(command, check=True, capture_output=True)
    figures = json.loads((scratch / "stats").read_text())
    return figures["cpu_seconds"], figures["peak_rss_mb"]


def invented_hosts(count):
    """ARP and UDP from a new MAC and private address each time, 2,000 a second."""
    chance = random.Random(1)
    for number in range(count):
        mac, address = b"\x02" + chance.randbytes(5), b"\x0a" + chance.randbytes(3)
        if number % 4:
            header = struct.pack("!BBHIBBH", 0x45, 0, 28, 0, 64, 17, 0) + address + b"\x0a" + chance.randbytes(3)
            body = b"\x08\x00" + header + struct.pack("!HHHH", 40000, chance.randrange(1, 9999), 8, 0)
        else:
            body = b"\x08\x06" + struct.pack("!HHBBH", 1, 0x800, 6, 4, 1) + mac + address + bytes(6) + b"\x0a\0\0\1"
        yield START + number / 2000, grafts.ROUTER + mac + body


def extra_cpu(scratch, capture, baseline):
    """The median share that a baseline adds over nine pairs of runs, and each side's median CPU and memory."""
    pairs = [(cost_of(scratch, capture), cost_of(scratch, capture, "--baseline", baseline)) for _ in range(9)]
    return statistics.median(watched[0] / plain[0] for plain, watched in pairs) - 1, np.median(pairs, axis=0)


def cost(scratch, lab):
    capture, baseline = scratch / "bench.pcap", scratch / "bench.json"
    subprocess.run([SHARED / "tools/make-bench-capture", capture], check=True)
    print(" ", rimewatch("learn", capture, "-o", baseline).splitlines()[0])
    share, ((cpu, memory), (more_cpu, more_memory)) = extra_cpu(scratch, capture, baseline)
    print(f"Cost: {cpu:.2f} CPU-s and {memory} MB without, {more_cpu:.2f} and {more_memory} with: {share:+.1%}")
    small = scratch / "small.json"
    rimewatch("learn", *lab.rglob("monitor_earlier-*"), "-o", small)
    print(f"  with the lab's baseline, to which every host is new: {extra_cpu(scratch, capture, small)[0]:+.1%}")
    write_pcap(capture, invented_hosts(1_000_000))
    plain, watched = cost_of(scratch, capture), cost_of(scratch, capture, "--baseline", baseline)
    print(f"A million invented hosts: {plain[1]} MB without, {watched[1]} MB with")
    print(" ", rimewatch("learn", capture, "-o", scratch / "flood.json").splitlines()[0])
    return share <= 0.15 and watched[1] <= 150


CHECKS = {"quiet": quiet, "grafts": caught, "rules": rules, "cost": cost}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lab", type=Path)
    parser.add_argument("checks", nargs="*", default=list(CHECKS))
    parser.add_argument("--model")
    arguments = parser.parse_args()
    OPTIONS += ["--model", arguments.model] if arguments.model else []
    with tempfile.TemporaryDirectory() as folder:
        missed = [name for name in arguments.checks if not CHECKS[name](Path(folder), arguments.lab)]
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
