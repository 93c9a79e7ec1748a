"""Run whole processes, and print what they cost."""

import json
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

RIMEWATCH = Path(sys.executable).with_name("rimewatch")


class Cost(NamedTuple):
    cpu: float  # user and system seconds, children included
    mb: float  # peak resident memory of the largest process
    output: str
    rounds: tuple[float, ...] = ()  # the CPU of each run, of which `cpu` is the median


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
        tool = sys.executable, self.shared / "tools/make-bench-capture"
        return self.made(
            f"network-{packets}.pcap", lambda path: subprocess.run([*tool, path, str(packets)], check=True)
        )

    def made(self, name, write):
        """A file that is kept between runs."""
        path = self.work / name
        if not path.exists():
            write(draft := path.with_suffix(".part"))
            draft.rename(path)
        return path

    def replay(self, capture):
        return [RIMEWATCH, "replay", capture, "--json", "--model", self.model, "--stats", self.work / "stats.json"]

    def stats(self):
        """Those of the latest replay."""
        return json.loads((self.work / "stats.json").read_text())

    def paired(self, commands):
        """The median cost of each. They take turns, so that all meet the same background load."""
        rounds = [[cost(command) for command in commands] for _ in range(self.rounds)]
        columns = (zip(*runs, strict=True) for runs in zip(*rounds, strict=True))
        return [Cost(median(cpus), max(mbs), outputs[-1], cpus) for cpus, mbs, outputs, _ in columns]


def times(ours, other):
    """The median of the rounds' ratios."""
    return median(one / two for one, two in zip(ours.rounds, other.rounds, strict=True))


@contextmanager
def softflowd(capture):
    """The command. It wants somewhere to export to, and gzip to unpack for it."""
    with socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        command = ["softflowd", "-d", "-c", "none", "-n", f"127.0.0.1:{collector.getsockname()[1]}", "-v", "9", "-6"]
        piped = ["sh", "-c", 'gzip -dc "$0" | "$@" -r /dev/stdin', capture, *command]
        yield piped if capture.suffix == ".gz" else [*command, "-r", capture]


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
