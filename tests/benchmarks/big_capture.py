"""Writes a 10 GB capture by playing a simulated office again and again, and measures the memory of training on it."""

import struct
import sys
import tempfile
from pathlib import Path

from rimewatch_trainer.simulator import Scene, plant, services
from rimewatch_trainer.simulator.scene import EPOCH
from tests.benchmarks.measure import RIMEWATCH, cost

SIZE, LIMIT_MB, ROUND_S = 10**10, 4000, 7500


def write_capture(path):
    """Returns the manifest's row for the port scan that recurs in it."""
    scene = Scene(1)
    scene.budget = 100_000
    services.browsing(scene, "household")
    plant.cell_power_up(scene)
    scanner, target = scene.hosts(2)
    for port in range(1, 1000):
        scene.tcp(scanner, target, port, port / 100).refused()
    records = [
        (*divmod(round(at % ROUND_S * 1e6), 10**6), struct.pack("<II", length, length) + frame.ljust(length, b"\0"))
        for at, frame, length in sorted(scene.frames, key=lambda frame: frame[0] % ROUND_S)
    ]
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        start = EPOCH
        while file.tell() < SIZE:
            file.write(
                b"".join(struct.pack("<II", start + seconds, micros) + rest for seconds, micros, rest in records)
            )
            start += ROUND_S
    return f"{path.name},scan,{scanner.address},{target.address},benign"


def main():
    with tempfile.TemporaryDirectory() as scratch:
        capture, manifest = Path(scratch, "big.pcap"), Path(scratch, "manifest.csv")
        manifest.write_text(f"file,family,attackers,victims,other_traffic\n{write_capture(capture)}\n")
        spent = cost([RIMEWATCH, "train", manifest, "-o", Path(scratch, "model"), "--jobs", "1"])
        print(f"{capture.stat().st_size / 1e9:.1f} GB: peak {spent.mb:,.0f} MB, {spent.cpu:,.0f} CPU seconds")
    return spent.mb > LIMIT_MB


if __name__ == "__main__":
    sys.exit(main())
