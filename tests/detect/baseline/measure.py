"""Measure the baseline through the command line, and print its figures in docs/reference/measurements.md.

usage: python -m tests.detect.baseline.measure LAB_RECORDINGS [quiet] [grafts] [beacons] [rules] [cost]
"""

import argparse
import csv
import itertools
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

from tests.detect.baseline import grafts, plant
from tests.detect.baseline.plant import in_process
from tests.support.captures import START, write_pcap
from tests.support.needs import SHARED

SHORTEST_S = 360  # half of this is the least that makes a device steady
LONG_S, STITCHED_S = 1800, 7 * 86400  # a capture that claims to be longer was put together from several
GRAFT_S = 1260  # of the later half
SPLITS = (1 / 3, 1 / 2, 2 / 3)
OPTIONS = []  # for every command that runs the model


def rimewatch(*words):
    code, output, errors = in_process(*words, *OPTIONS)
    assert code == 0, errors
    return output


def alerts_of(*words):
    events = map(json.loads, rimewatch("replay", "--json", *words).splitlines())
    return [event for event in events if event["event_type"] == "alert"]


def openings(*words):
    return [alert for alert in alerts_of(*words) if alert["rimewatch"]["state"] == "open"]


def manifest(folder):
    with open(folder / "MANIFEST.csv", newline="", encoding="utf-8") as file:
        return [row | {"path": folder / row["file"]} for row in csv.DictReader(file)]


def learned_sites(scratch, rows):
    """For each capture: its row, its first half's baseline, and both halves."""
    for row in rows:
        packets, link = grafts.read_packets(row["path"])
        earlier, later = grafts.cut(packets)
        baseline = scratch / "baseline.json"
        if (
            link == 1
            and not in_process("learn", write_pcap(scratch / "earlier.pcap", earlier), "-o", baseline, *OPTIONS)[0]
        ):
            yield row, baseline, earlier, [packet for packet in later if packet[0] < later[0][0] + GRAFT_S]


def benign(*corpora, shortest_s):
    rows = [row for corpus in corpora for row in manifest(SHARED / corpus / "benign")]
    return [row for row in rows if shortest_s <= float(row["duration_s"]) <= STITCHED_S]


def hosts_of(baseline, verdict):
    """The untagged IPv4 devices with this verdict, if they browsed or were seen for three minutes."""
    tagged = {each["id"] for each in json.loads(baseline.read_text())["site"] if any(each.get("segments", ())[:1])}
    devices = [each for each in devices_of(baseline) if each["verdict"] == verdict and each["id"] not in tagged]
    devices = [each for each in devices if each.get("browses") or each.get("last_s", 0) - each.get("first_s", 0) >= 180]
    return [
        plant.Host(addresses[-1], each.get("mac") or each.get("via") or "02:00:5e:10:00:02")
        for each in devices
        if (addresses := [address for address in each["addresses"] if "." in address])
    ]


def devices_of(baseline):
    return json.loads(baseline.read_text())["devices"]


def is_really_new(alert, earlier):
    mac = bytes.fromhex(alert["rimewatch"].get("src_mac", "").replace(":", ""))
    return alert["alert"]["signature_id"] in (1000201, 1000209) and not any(mac in frame for _, frame in earlier)


def quiet(scratch, _):
    """Learn the start of each long benign capture and replay the rest.

    Every alert of the baseline's is false, but that of a new device whose MAC is nowhere in the start.
    """
    days, false, new, baseline = Counter(), Counter(), 0, scratch / "baseline.json"
    for row in benign("corpus", "corpus-b", shortest_s=LONG_S):
        packets, link = grafts.read_packets(row["path"])
        for share, tags in itertools.product(SPLITS, (False, True)[: 1 + (link == 1)]):
            earlier, later = grafts.cut(grafts.tagged(packets) if tags else packets, share)
            if in_process("learn", write_pcap(scratch / "earlier.pcap", earlier, link), "-o", baseline, *OPTIONS)[0]:
                print(f"  {row['file']}: nothing to learn from")
                continue
            alerts = openings(write_pcap(scratch / "later.pcap", later, link), "--baseline", baseline)
            judged = len(devices_of(baseline)) * (1 - share) * float(row["duration_s"]) / 86400
            learned = "under an hour" if share * float(row["duration_s"]) < 3600 else "an hour or more"
            days[learned, tags] += judged
            for alert in alerts:
                if alert["rimewatch"]["model"] != "baseline":
                    continue
                if is_really_new(alert, earlier):
                    new += 1
                else:
                    false[learned, tags] += 1
                    text = alert["rimewatch"]["reasons"][0]["text"]
                    print(f"  {row['file']} at {share:.2f}{', tagged' * tags}: {alert['alert']['severity']} {text}")
    for (learned, tags), count in sorted(days.items()):
        print(f"  learned {learned}, {'tagged' if tags else 'untagged'}: {false[learned, tags]} in {count:.1f}")
    print(
        f"Quiet: {false.total()} false alerts in {days.total():.0f} device-days, beside {new} of devices that were new"
    )
    return 50 * false.total() <= days.total()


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
    rows = [row for row in benign("corpus", shortest_s=SHORTEST_S) if row["kind"] != "office"]
    for row, baseline, earlier, later in learned_sites(scratch, rows):
        if not (steady := hosts_of(baseline, "steady")):
            continue
        laptops, crowded = grafts.crowd(earlier[0][0], earlier[-1][0] - earlier[0][0]), scratch / "crowded.json"
        rimewatch("learn", write_pcap(scratch / "crowded.pcap", sorted(earlier + laptops)), "-o", crowded)
        for (address, mac), (name, packets) in itertools.product(steady, acts.items()):
            servers = {".".join(map(str, frame[30:34])) for _, frame, outward in packets if outward}
            for setting, learned, added in (
                ("alone", baseline, []),
                ("beside 200 laptops", crowded, []),
                ("just after its own scan", baseline, grafts.scan_by(address, mac, later[0][0] + 5)),
            ):
                path = write_pcap(scratch / "grafted.pcap", grafts.graft(later + added, packets, address, mac))
                alerts = [
                    alert for alert in alerts_of(path, "--baseline", learned) if alert["rimewatch"]["family"] != "scan"
                ]
                hit = any(alert["src_ip"] == address and alert["dest_ip"] in servers for alert in alerts)
                cases[setting] += 1
                hits[setting] += hit
                if not hit:
                    print(f"  missed {name} on {address} of {row['file']}, {setting}")
    for setting, count in cases.items():
        print(f"Grafts, {setting}: {hits[setting]} of {count}")
    return all(hits[setting] >= 0.9 * count for setting, count in cases.items())


def beacons(scratch, _):
    """Graft the two botnet captures of about 20 minutes, and simulated beacons, onto devices and PCs. Want `c2`."""
    chance, cases, hits, false = random.Random(0), Counter(), Counter(), 0
    rows = {row["path"].name: row for corpus in ("corpus", "corpus-b") for row in manifest(SHARED / corpus / "attack")}
    real = [rows[name] for name in ("cic-ids2018-bot.pcap.gz", "ntop-miner-stratum.pcap.gz")]
    acts = [grafts.behaviour(grafts.read_packets(row["path"])[0], row["attackers"], 0, row["victims"]) for row in real]
    rows = benign("corpus", "corpus-b", shortest_s=60)
    rows = [row for row in rows if row["kind"] == "office" or float(row["duration_s"]) >= LONG_S]
    for row, baseline, _, later in learned_sites(scratch, rows):

        def called(packets, baseline=baseline):
            alerts = alerts_of(write_pcap(scratch / "grafted.pcap", sorted(packets)), "--baseline", baseline)
            return {(each["src_ip"], each["dest_ip"]) for each in alerts if each["rimewatch"]["family"] == "c2"}

        hosts = [*hosts_of(baseline, "varied"), *hosts_of(baseline, "steady")][:2]
        kind = "PCs" if row["kind"] == "office" else "devices"
        false += len(called(later)) if hosts else 0
        for host in hosts:
            trials = [("simulated", *grafts.beacon(chance, host, later[0][0] + 10)) for _ in range(4)]
            trials = [(source, told, server, later + packets) for source, told, server, packets in trials]
            for attack, packets in zip(real, acts, strict=True):
                trials.append(("botnet", attack["subtype"], attack["victims"], grafts.graft(later, packets, *host)))
            for source, told, server, packets in trials:
                cases[kind, source] += 1
                hits[kind, source] += (hit := (host.address, server) in called(packets))
                if not hit:
                    print(f"  missed {told} on {host.address} of {row['file']}")
    for (kind, source), count in sorted(cases.items()):
        print(f"Beacons, {source} on {kind}: {hits[kind, source]} of {count}")
    print(f"  without a graft: {false} c2 incidents")
    return not false and all(hits[key] >= 0.9 * count for key, count in cases.items())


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


CHECKS = {"quiet": quiet, "grafts": caught, "beacons": beacons, "rules": rules, "cost": cost}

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
