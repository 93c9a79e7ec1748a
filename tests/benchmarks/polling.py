"""A million Modbus polls, beside the same packets with payloads that no parser can read."""

import numpy as np

from rimewatch_trainer.simulator import Scene
from rimewatch_trainer.simulator.tcp import CLIENT, SERVER
from tests.benchmarks.measure import openings, table, times
from tests.support.industrial import modbus_read

POLLS, DEVICES, PER_SECOND = 1_000_000, 50, 1000
MOST = 1.3
HEADERS = 16 + 14 + 20  # of the record, Ethernet and IP


def write(path, readable):
    """One round of polls, repeated with new times, sequence and transaction numbers, and 20 addresses by turns."""
    scene = Scene("polling")
    scene.shortest_frame, master = 0, scene.host()
    request, answer = modbus_read()
    for number, device in enumerate(scene.hosts(DEVICES)):
        master.rtt = device.rtt = 0.0002
        talk = scene.tcp(master, device, 502, number / PER_SECOND).raw()
        talk.seq = [1000, 1000]
        talk.segment(CLIENT, 0x18, request).segment(SERVER, 0x18, answer)
    scene.write(path)
    once = path.read_bytes()
    polls = np.tile(np.frombuffer(once[24:], np.uint8).reshape(DEVICES, -1), (POLLS // DEVICES, 1))
    number = np.arange(POLLS)
    turn = number // DEVICES

    def put(at, values, kind):
        polls[:, at : at + np.dtype(kind).itemsize] = values.astype(kind).view(np.uint8).reshape(POLLS, -1)

    for side, (own, other) in enumerate([(request, answer), (answer, request)]):
        start = side * (HEADERS + 20 + len(request))
        put(start, 1_750_000_000 + number // PER_SECOND, "<u4")
        put(start + 4, number % PER_SECOND * (10**6 // PER_SECOND) + 300 * side, "<u4")
        put(start + 16 + 18, turn, ">u2")
        put(start + HEADERS + 4, 1000 + turn * len(own), ">u4")
        put(start + HEADERS + 8, 1000 + (turn + side) * len(other), ">u4")
        put(start + HEADERS + 20, turn, ">u2")
        put(start + HEADERS + 28, turn % 20 * 100 if not side else turn * 0 + 0x200, ">u2")
        if not readable:
            polls[:, start + HEADERS + 22 : start + HEADERS + 20 + len(own)] ^= 0xA5
    with path.open("wb") as file:
        file.write(once[:24])
        polls.tofile(file)


def run(bench):
    paths = [bench.work / "polls.pcap", bench.work / "polls-unreadable.pcap"]
    for path, readable in zip(paths, (True, False), strict=True):
        write(path, readable)
    read, unread = bench.paired([bench.replay(path) for path in paths])
    rows = [[name, f"{each.cpu:.2f}", f"{each.mb:.0f}"] for name, each in (("Modbus", read), ("Unreadable", unread))]
    table(["Payloads", "CPU, s", "Memory, MB"], rows)
    bench.require(times(read, unread) <= MOST, f"{times(read, unread):.2f} times the CPU, of at most {MOST}")
    bench.require(not openings(read.output), "no incident")
