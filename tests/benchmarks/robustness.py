"""The shipped model on the public corpus as a sensor might really meet it: mixed, joined late, and with gaps."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch_trainer.captures.evaluation import replay, summarise
from rimewatch_trainer.captures.manifests import read_manifests
from rimewatch_trainer.captures.variations import Variation, load, overlay
from tests.benchmarks.measure import table

BACKGROUNDS = 3  # for each attack


def unrelated(attack, background):
    """No address in common, so that the labels stay true."""
    return not np.intersect1d(*(np.append(it["src_lo"], it["dst_lo"]) for _, it in (attack, background))).size


def main(corpus, model=None):
    bundle, rng = Bundle(model or default_bundle()), np.random.default_rng(0)
    captures = [(capture, load(capture.path, most=10**6)) for capture in read_manifests([corpus])]
    attacks, benign = ([it for it in captures if bool(it[0].attacks) == wanted] for wanted in (True, False))

    def varied(vary):
        return [
            replay(bundle, capture, vary(len(packets)).apply(capture, iter([(data, packets)]), packets["stamp"][0]))
            for capture, (data, packets) in benign
        ]

    def mixed(capture, attack):
        calm = [(other, batch) for other, batch in benign if not other.control_commands]
        others = [batch for other, batch in calm if other.origin != capture.origin and len(batch[1]) > 1000]
        fitting = (others[place] for place in rng.permutation(len(others)) if unrelated(attack, others[place]))
        return [replay(bundle, capture, [overlay(attack, next(fitting))]) for _ in range(BACKGROUNDS)]

    runs = {
        "Attacks alone": [replay(bundle, capture) for capture, _ in attacks],
        f"Each over {BACKGROUNDS} unrelated benign captures": [
            outcome
            for capture, batch in attacks
            for outcome in mixed(replace(capture, other_traffic_known=True), batch)
        ],
        "Benign captures, whole": varied(lambda count: Variation()),
        "Started midway": varied(lambda count: Variation(skip=count // 2)),
        "A tenth of the packets dropped": varied(lambda count: Variation(loss=0.1)),
        "Requests only": varied(lambda count: Variation(direction="requests")),
        "Replies only": varied(lambda count: Variation(direction="replies")),
    }
    rows = []
    for name, outcomes in runs.items():
        it = summarise(outcomes)
        caught = f"{it['caught']} of {it['attacks']}" if it["attacks"] else ""
        rows.append((name, caught, f"{sum(bool(outcome.false_incidents) for outcome in outcomes)} of {len(outcomes)}"))
        print(name, {o.capture: o.false_incidents for o in outcomes if o.false_incidents}, file=sys.stderr)
    table(["Replayed as", "Caught", "With an incident on an innocent host"], rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
