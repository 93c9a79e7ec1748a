"""Ten million benign packets at the daemon's default memory, alone and with ten attacks of all speeds among them."""

import numpy as np

from rimewatch.detect.model.bundle import Bundle
from rimewatch.engine import Engine
from rimewatch.meter.layout import PACKET, SECOND
from rimewatch_trainer.captures.variations import load, read_packets
from rimewatch_trainer.simulator import Scene
from rimewatch_trainer.simulator.plain_attacks import ATTACKS, play
from tests.benchmarks.measure import table

PACKETS = 10_000_000
START = 120  # seconds into the capture, by when the tables are full
CHOSEN = {  # shots, and shots a second
    "port scan": (1000, 1000),
    "slow port scan": (60, 1 / 10),
    "slow ping sweep": (250, 0.3),
    "infected device": (400, 5),
    "web scan": (300, 1),
    "SYN flood": (3000, 200),
    "spoofed SYN flood": (50_000, 5000),
    "slow headers": (150, 5),
    "SSH guessing": (20, 1),
    "Telnet guessing over an hour": (15, 1 / 45),
}


def attacks(folder):
    """Each in a subnet of its own. Gives their packets, and each one's family, attacker and victim."""
    whole, truths = Scene(), {}
    for number, (name, size) in enumerate(CHOSEN.items()):
        scene = Scene(name, network=f"198.18.{4 * number}.0/22")
        scene.attacker, scene.victim = scene.host(900), scene.host(901)
        play(scene, name, *size)
        whole.frames += [(START + 10 * number + at, *rest) for at, *rest in scene.frames]
        truths[name] = ATTACKS[name][0], scene.attacker.address, scene.victim.address
    whole.write(path := folder / "ten-attacks.pcap")
    return load(path), truths


def merged(batches, extra):
    data, waiting = extra
    for number, (theirs, packets) in enumerate(batches):
        if not number:
            waiting["stamp"] += packets["stamp"][0] + START * SECOND - waiting["stamp"][0]
        due, waiting = np.split(waiting, [np.searchsorted(waiting["stamp"], packets["stamp"][-1])])
        if len(due):
            first, end = int(due["offset"][0]), int(due["offset"][-1] + due["captured"][-1])
            due["offset"] = due["offset"].astype(int) + len(theirs) - first
            theirs, packets = bytes(theirs) + data[first:end], np.concatenate([packets, due], dtype=PACKET)
        yield theirs, packets[np.argsort(packets["stamp"], kind="stable")]


def incidents(bundle, batches):
    """The family, source and target of those that the model opens."""
    events = []
    engine = Engine(bundle, events.append)
    for batch in batches:
        engine.feed_packets(*batch)
    engine.finish()
    ours = (it for it in events if it["rimewatch"]["state"] == "open" and it["rimewatch"]["model"] == bundle.label)
    return [(it["rimewatch"]["family"], it["src_ip"], it["dest_ip"]) for it in ours]


def is_about(incident, truth):
    return incident[0] == truth[0] and (incident[1] == truth[1] or incident[2] == truth[2])


def run(bench):
    bundle, capture = Bundle(bench.model), bench.capture(PACKETS)
    alone = incidents(bundle, read_packets(capture))
    packets, truths = attacks(bench.work)
    mixed = incidents(bundle, merged(read_packets(capture), packets))
    counts = {name: sum(is_about(it, truth) for it in mixed) for name, truth in truths.items()}
    table(
        ["Attack", "Shots a second", "Incidents"], [(name, f"{CHOSEN[name][1]:.4g}", counts[name]) for name in counts]
    )
    false = {*alone, *(it for it in mixed if not any(is_about(it, truth) for truth in truths.values()))}
    bench.require(not false, f"no false model incident ({sorted(false) or 'none'})")
    bench.require(all(counts.values()), "all ten attacks are found")
