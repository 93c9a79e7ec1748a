"""What the traffic history costs a live daemon: two read the same packets of 50 devices, one with no history.

Run by `make check-history`, as root, with tcpreplay. Exits 1 if a target is missed.
"""

import argparse
import re
import struct
import tempfile
import time
from itertools import accumulate
from pathlib import Path

from rimewatch.store import database
from rimewatch.store.history import FIRST_SAVE, LIVE_SAVE
from rimewatch.store.writer import COPY_BYTES_A_DAY
from rimewatch.times import DAY, HOUR
from tests.benchmarks import live
from tests.benchmarks.history import fill
from tests.support.agent import Agent
from tests.support.netns import Network

CLIENTS, SERVERS = 42, 8
SAVE_S = LIVE_SAVE // 10**6
WARM_S = 200


def write_traffic(path):
    """Connections between every client and server, each host with a MAC of its own."""
    numbers = [n for n in range(live.FLOWS) if n % len(live.CLIENTS) < CLIENTS and n // 7 % len(live.SERVERS) < SERVERS]
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        for number in range(len(numbers)):
            for frame in live.connection(numbers[number]):
                client, server = (
                    bytes([10, 1, 0, 1 + number % CLIENTS]),
                    bytes([10, 2, 0, 1 + number // CLIENTS % SERVERS]),
                )
                source, target = (client, server) if frame[27] == 1 else (server, client)
                frame = b"\0\x1b" + target + b"\0\x1b" + source + frame[12:26] + source + target + frame[34:]
                file.write(struct.pack("<4I", 0, 0, len(frame), len(frame)) + frame)


def used(agent):
    """Its CPU, and the pages that it has sent towards the disk, as the kernel counts them."""
    written = re.search(r"^write_bytes: (\d+)", Path(f"/proc/{agent.process.pid}/io").read_text(), re.MULTILINE)
    return live.cpu_seconds(agent.process), int(written[1])


def measure(folder, rate, seconds):
    write_traffic(folder / "traffic.pcap")
    with Network() as network:
        sender, sensor = live.link(network)
        agents = [
            Agent(sensor, folder / str(days), "-i", "eth0", config={"history": {"days": days}}) for days in (90, 0)
        ]
        fill(agents[0].state, CLIENTS + SERVERS, 9, end=int(time.time()) // HOUR * HOUR)
        for agent in agents:
            agent.start()
        limits = f"--pps={rate}", "--pps-multi=8", f"--limit={rate * (WARM_S + seconds + 1)}", "--loop=1000"
        sending = sender.start(
            "tcpreplay", "--timer=nano", "--intf1=eth0", *limits, folder / "traffic.pcap", **live.QUIET
        )
        time.sleep(WARM_S)
        before = list(map(used, agents))
        time.sleep(seconds)
        spent = [
            (cpu - then[0], written - then[1]) for (cpu, written), then in zip(map(used, agents), before, strict=True)
        ]
        sending.wait(120)
        for agent in agents:
            agent.stop()
    copy = min((agents[0].state / database.FILE_NAME).stat().st_size, COPY_BYTES_A_DAY)
    return spent, copy


def saves_within(seconds):
    """How often the history is written while it is measured. The first pauses are shorter."""
    pauses = (min(FIRST_SAVE // 10**6 << number, SAVE_S) for number in range(1000))
    return sum(WARM_S < moment < WARM_S + seconds for moment in accumulate(pauses))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=1600, help="packets a second")
    parser.add_argument("--seconds", type=int, default=1700, help="to measure for")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        ((cpu, written), (cpu_without, written_without)), copy = measure(Path(name), args.rate, args.seconds)
    megabytes_without = written_without * DAY / args.seconds / 1e6
    megabytes = megabytes_without + (written - written_without) / saves_within(args.seconds) * DAY / SAVE_S / 1e6
    print(f"CPU: {cpu:.2f} s against {cpu_without:.2f} s, so it adds {cpu / cpu_without - 1:.1%} (target: 10%)")
    print(f"Pages a day: {megabytes:.0f} MB against {megabytes_without:.0f} MB, and {copy / 1e6:.0f} MB for the copy")
    raise SystemExit(cpu > 1.1 * cpu_without or not 0 < megabytes < 150 - copy / 1e6)
