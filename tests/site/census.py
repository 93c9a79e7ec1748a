"""How many of a corpus's devices have a kind, and a seeded sample of them to check against tshark."""

import argparse
import random
from collections import Counter
from pathlib import Path

from rimewatch.capture.files import read_frames
from rimewatch.config import Config
from rimewatch.sensor import Options, assemble

ARP = 256


def talkers(path):
    """The devices of one capture that sent anything beyond ARP. One behind a router can send nothing else."""
    engine, senders = assemble(Config(), Options()), set()
    for frames in read_frames([path]):
        packets = engine.feed(frames)
        senders.update(packets["src_mac"][packets["proto"] != ARP].tolist())
    engine.finish()
    devices = engine.devices
    return [devices.record(each) for each in devices.listed() if not each.mac or senders.intersection(each.macs)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sample", type=int, default=100)
    args = parser.parse_args()
    devices = [(path, device) for path in sorted(args.corpus.rglob("*.pcap*")) for device in talkers(path)]
    known = [(path, device) for path, device in devices if device.kind]
    for path, device in random.Random(args.seed).sample(known, min(args.sample, len(known))):
        print(path.name, device.describe()["mac"], device.address, device.kind, device.kind_basis, sep="\t")
    print(*(f"{kind} {count}" for kind, count in Counter(each.kind for _, each in known).most_common()), sep=", ")
    print(f"{len(known)} of {len(devices)} devices have a kind: {len(known) / len(devices):.1%}")
    return len(known) < 0.4 * len(devices)


if __name__ == "__main__":
    raise SystemExit(main())
