"""Run whole processes, and print what they cost."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

RIMEWATCH = Path(sys.executable).with_name("rimewatch")


class Cost(NamedTuple):
    cpu: float  # user and system seconds, children included
    mb: float  # peak resident memory of the largest process
    output: str


@dataclass
class Bench:
    """What the parts share. A part prints its table, and `require` notes each target that it misses."""

    shared: Path
    work: Path
    model: Path
    rounds: int
    missed: list[str]

    def require(self, met, target):
        print(f"- {'met' if met else 'MISSED'}: {target}", flush=True)
        if not met:
            self.missed.append(target)

    def capture(self, packets=1_000_000):
        """The benign corpus played side by side as one busy network."""
        path = self.work / f"network-{packets}.pcap"
        if not path.exists():
            draft = path.with_suffix(".part")
            subprocess.run([sys.executable, self.shared / "tools/make-bench-capture", draft, str(packets)], check=True)
            draft.rename(path)
        return path

    def replay(self, capture):
        return [RIMEWATCH, "replay", capture, "--json", "--model", self.model, "--stats", self.work / "stats.json"]

    def stats(self):
        """Those of the latest replay."""
        return json.loads((self.work / "stats.json").read_text())

    def cheapest(self, commands):
        """The cheapest run of each. They take turns, so that all meet the same background load."""
        rounds = [[cost(command) for command in commands] for _ in range(self.rounds)]
        return [min(runs) for runs in zip(*rounds, strict=True)]


def cost(command):
    """Measured by GNU time, since a child of this process would inherit its peak memory."""
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["time", "-o", report.name, "-f", "%U %S %M", *command]
        done = subprocess.run(timed, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{command[0]} failed: {done.stderr}")
        user, system, kilobytes = map(float, report.read().split())
    return Cost(user + system, kilobytes / 1024, done.stdout)


def openings(output):
    """(family, source, destination) of each incident in a replay's JSON output."""
    alerts = [event for event in map(json.loads, output.splitlines()) if event["event_type"] == "alert"]
    return [(a["rimewatch"]["family"], a["src_ip"], a["dest_ip"]) for a in alerts if a["rimewatch"]["state"] == "open"]


def table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()
