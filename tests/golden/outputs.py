"""What the commands print for a golden capture, less what differs from run to run."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.schema import conforming

CASES = Path(__file__).parent / "cases"


def names():
    return sorted(name for path in CASES.glob("*.pcap.gz") if "." not in (name := path.name.removesuffix(".pcap.gz")))


def rimewatch(*words):
    command = [sys.executable, "-m", "rimewatch", *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def eve(name):
    with tempfile.TemporaryDirectory() as scratch:
        options = []
        if (normal := CASES / f"{name}.learn.pcap.gz").exists():
            options = ["--baseline", f"{scratch}/baseline.json"]
            rimewatch("learn", normal, "-o", options[1])
        events = map(json.loads, rimewatch("replay", CASES / f"{name}.pcap.gz", "--json", *options).splitlines())
    numbers, lines = {}, []
    for event in events:
        ours = conforming(event)["rimewatch"]
        event["host"] = "sensor"
        event["flow_id"] = ours["incident"] = numbers.setdefault(ours["incident"], len(numbers) + 1)
        ours["latency_us"] = 0
        lines.append(json.dumps(event) + "\n")
    return "".join(lines)


def csv(name):
    return rimewatch("flows", CASES / f"{name}.pcap.gz", "--context")


OUTPUTS = {"eve.json": eve, "csv": csv}
