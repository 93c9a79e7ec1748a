"""Compare `rimewatch traffic` with the payload bytes that tshark finds in each TCP and UDP conversation of captures.

Rimewatch counts once what a mirror or an access point has copied, and tshark counts each frame. So where a packet is
repeated at once, a link may lie anywhere between tshark's bytes with and without the repeats.
"""

import csv
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.support.agent import rimewatch

FIELDS = "frame.time_epoch ip.src ipv6.src ip.dst ipv6.dst tcp.srcport udp.srcport tcp.dstport udp.dstport tcp.len"
FIELDS += " udp.length ip.id tcp.checksum udp.checksum"
REPEAT_S = 0.05
TOLERANCE = 0.01
MOST_PACKETS = 40_000


class Result(NamedTuple):
    links: int
    with_copies: int  # links that differ, but by no more than their repeated packets
    wrong: list
    ours: int  # bytes of all TCP and UDP rows, folded ones too
    folded: int
    theirs: int
    repeated: int

    @property
    def agrees(self):
        return not self.wrong and is_near(self.ours, self.theirs, self.repeated)


def is_near(ours, theirs, repeated=0):
    return (theirs - repeated) * (1 - TOLERANCE) <= ours <= theirs * (1 + TOLERANCE)


def conversations(capture):
    """All bytes, and those of repeated packets, by protocol, sender, its port, receiver and its port."""
    options = ["-o", "tcp.desegment_tcp_streams:false", "-Y", "(tcp || udp) && !icmp && !icmpv6", "-E", "occurrence=l"]
    options += ["--disable-protocol", "teredo"]  # which Rimewatch counts as the UDP that it is
    fields = [word for name in FIELDS.split() for word in ("-e", name)]
    shown = subprocess.run(["tshark", "-n", "-r", capture, "-T", "fields", *options, *fields], capture_output=True)
    sent, repeated, seen = Counter(), Counter(), {}
    for line in shown.stdout.decode().splitlines():
        time, packet = line.split("\t", 1)
        src4, src6, dst4, dst6, tcp_from, udp_from, tcp_to, udp_to, tcp, udp, *_ = packet.split("\t")
        key = "tcp" if tcp else "udp", src6 or src4, tcp_from or udp_from, dst6 or dst4, tcp_to or udp_to
        size = int(tcp) if tcp else max(int(udp or 0) - 8, 0)
        sent[key] += size
        repeated[key] += size * (abs(float(time) - seen.get(packet, -1)) < REPEAT_S)
        seen[packet] = float(time)
    return sent, repeated


def compare(capture):
    with tempfile.TemporaryDirectory() as state:
        rimewatch("replay", capture, "--state", state, check=True)
        rows = [json.loads(line) for line in rimewatch("traffic", "--json", "--state", state).stdout.splitlines()]
    rows = [row for row in rows if row["service"].startswith(("tcp/", "udp/", "*"))]
    exact, (sent, repeated) = [row for row in rows if not row["folded"]], conversations(capture)
    # Where both ends of a conversation have a link on its ports, as with NetBIOS, the two are judged together.
    group = {link: link for link in ((row["client"], row["server"], row["service"]) for row in exact)}

    def root(link):
        return link if group[link] == link else root(group[link])

    def links_of(protocol, sender, own_port, receiver, port):
        both = (sender, receiver, f"{protocol}/{port}"), (receiver, sender, f"{protocol}/{own_port}")
        return [root(link) for link in both if link in group]

    for found in (links_of(*key) for key in sent):
        if found:
            group[found[0]] = found[-1]
    ours, theirs, twice = Counter(), Counter(), Counter()
    for row in exact:
        link = root((row["client"], row["server"], row["service"]))
        ours[link, row["client"]] += row["bytes_to_server"]
        ours[link, row["server"]] += row["bytes_to_client"]
    for key, count in sent.items():
        if found := links_of(*key):
            theirs[found[0], key[1]] += count
            twice[found[0], key[1]] += repeated[key]
    wrong = [(key, ours[key], theirs[key]) for key in ours if not is_near(ours[key], theirs[key], twice[key])]
    differing = {key[0] for key in ours if not is_near(ours[key], theirs[key])} - {key[0] for key, *_ in wrong}
    total = sum(row["bytes_to_server"] + row["bytes_to_client"] for row in rows)
    return Result(len(group), len(differing), wrong, total, total - ours.total(), sent.total(), repeated.total())


def chosen(corpus):
    """Of each kind of site, the six benign captures of different origins that have the most packets, up to a limit."""
    with open(corpus / "benign/MANIFEST.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if int(row["packets"]) <= MOST_PACKETS and int(row["flows"]) >= 10]
    by_origin = {row["origin"]: row for row in sorted(rows, key=lambda row: int(row["packets"]))}
    largest = sorted(by_origin.values(), key=lambda row: -int(row["packets"]))
    for kind in sorted({row["kind"] for row in rows}):
        yield from [corpus / "benign" / row["file"] for row in largest if row["kind"] == kind][:6]


if __name__ == "__main__":
    failures = 0
    given = list(map(Path, sys.argv[1:]))
    for path in chosen(given[0]) if given[0].is_dir() else given:
        result = compare(path)
        failures += not result.agrees
        print(
            f"{path.name}: {result.links:,} links, {result.with_copies} differ by copies, {len(result.wrong)} "
            f"otherwise; {result.ours:,} bytes ({result.folded:,} folded) against tshark's {result.theirs:,} "
            f"({result.repeated:,} repeated)",
            *result.wrong[:5],
            sep="\n  ",
            flush=True,
        )
    sys.exit(bool(failures))
