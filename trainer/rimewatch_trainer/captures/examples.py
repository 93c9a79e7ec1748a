"""Meter labelled captures into rows to learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from typing import NamedTuple, Self

import joblib
import numpy as np

from rimewatch.engine import table_memory_mb
from rimewatch.errors import InputError
from rimewatch.meter.flow.catalogue import CONTEXT, COVERT, FEATURES, SURROUNDINGS
from rimewatch.meter.layout import ARP, Opening, Rows, halves
from rimewatch.meter.meter import Meter
from rimewatch_trainer.captures.attacks import Hosts, LabelledCapture
from rimewatch_trainer.captures.variations import Batch, Variation, draw, load, overlay, read_packets
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.recipe import Captures
from rimewatch_trainer.tables.sampling import row_hashes

BENIGN = "benign"
UNLABELLED = -1
EVIDENCE = 3  # flagged rows that stand for an incident
ROWS_A_RUN = 250  # of one class, in a small capture; a large one keeps more
PACKETS_A_ROW = 400
STRESS = 8  # on the weight of a hard negative, which its many easy siblings would otherwise drown


@dataclass(frozen=True)
class Examples:
    """Rows, each from one run: a capture or a variation of it."""

    data: Dataset  # `groups` holds the origins
    captures: Rows  # each row's place among the manifests' captures
    runs: Rows

    def rows(self, which: Rows) -> Self:
        return replace(self, data=self.data.rows(which), captures=self.captures[which], runs=self.runs[which])


class Part(NamedTuple):
    values: Rows
    labels: Rows
    stamps: Rows


def is_count(name: str) -> bool:
    return FEATURES[name] in SURROUNDINGS and FEATURES[name].unit != "share"


def gather(
    captures: Sequence[LabelledCapture], features: list[str], settings: Captures, seed: int, jobs: int
) -> Examples:
    attacks = [attack for capture in captures for attack in capture.attacks]
    classes = [BENIGN, *sorted({attack.label for attack in attacks if attack.family not in settings.not_learnt})]
    # Backgrounds come from origins that are never tested on, so that no fold sees its own.
    backgrounds = [capture for capture in captures if not capture.attacks and capture.origin in settings.own_origins]
    job = joblib.delayed(_meter_capture)
    rngs = np.random.default_rng(seed).spawn(len(captures))
    results = joblib.Parallel(jobs)(
        job(capture, features, classes, settings, _pick(backgrounds, rng), rng)
        for capture, rng in zip(captures, rngs, strict=True)
    )
    parts = [(number, part) for number, result in enumerate(results) for part in result if len(part.labels)]
    if not parts:
        raise InputError("the manifests' captures hold no labelled flows")
    values, labels, stamps = (np.concatenate(column) for column in zip(*(part for _, part in parts), strict=True))
    sizes = [len(part.labels) for _, part in parts]
    numbers, runs = np.repeat([number for number, _ in parts], sizes), np.repeat(np.arange(len(parts)), sizes)
    origins = np.array([capture.origin for capture in captures])[numbers]
    stress = np.array([STRESS if _is_among(capture, settings.hard_negatives) else 1 for capture in captures])
    data = Dataset(
        values=values,
        labels=labels,
        features=features,
        classes=classes,
        benign=BENIGN,
        weights=_weights(labels, origins, numbers, runs) * np.where(labels == 0, stress[numbers], 1),
        groups=origins,
        times=stamps,
    )
    return Examples(data, numbers, runs)


def _is_among(capture: LabelledCapture, patterns: Sequence[str]) -> bool:
    return any(fnmatch(capture.path.name, pattern) for pattern in patterns)


def _pick(captures: list[LabelledCapture], rng: np.random.Generator) -> LabelledCapture | None:
    return captures[rng.integers(len(captures))] if captures else None


def _weights(labels: Rows, origins: Rows, captures: Rows, runs: Rows) -> Rows:
    """Within a class, a capture's runs share its weight, and an origin weighs the square root of its captures."""
    weights = np.zeros(len(labels))
    for label in np.unique(labels):
        ours = np.flatnonzero(labels == label)
        _, first, run, sizes = np.unique(runs[ours], return_index=True, return_inverse=True, return_counts=True)
        _, one, capture, siblings = np.unique(
            captures[ours][first], return_index=True, return_inverse=True, return_counts=True
        )
        _, origin, cousins = np.unique(origins[ours][first][one], return_inverse=True, return_counts=True)
        weights[ours] = (1 / sizes / (siblings * np.sqrt(cousins[origin]))[capture])[run]
    return weights


def _meter_capture(
    capture: LabelledCapture,
    features: list[str],
    classes: list[str],
    settings: Captures,
    background: LabelledCapture | None,
    rng: np.random.Generator,
) -> list[Part]:
    opening = next(read_packets(capture.path), None)
    first_stamp = int(opening[1]["stamp"][0]) if opening else 0
    variations = draw(capture, settings.variations, rng)
    if _is_among(capture, settings.both_directions):
        variations = [replace(variation, direction="both") for variation in variations]
    runs = [(variation, read_packets(capture.path)) for variation in variations]
    if settings.variations and background and (merged := _laid_over(capture, background)):
        runs.append((Variation(), iter([merged])))
    counts = [is_count(name) and not FEATURES[name].bounded for name in features]
    junk = [name == "pair_junk_5s" for name in features]
    covert = [place for place, name in enumerate(features) if FEATURES[name] in COVERT]
    parts, unmatched = [], set(range(len(capture.attacks)))
    for variation, batches in runs:
        keeper = Keeper(features, rng)
        for rows, values, packets in _snapshots(variation.apply(capture, batches, first_stamp), features):
            restored = variation.restore(rows, first_stamp)
            matches = [attack.matches(restored, first_stamp) for attack in capture.attacks]
            unmatched -= {place for place, match in enumerate(matches) if match.any()}
            labels = label_rows(capture, restored, matches, classes)
            if capture.origin not in settings.own_origins:  # a gateway's look like a sweep, and the site excuses them
                labels[(labels == 0) & (rows["proto"] == ARP)] = UNLABELLED
            if variation.direction == "replies" and capture.attacks:  # what only the victim sent accuses nobody
                labels[(labels > 0) | _are_strays(rows)] = UNLABELLED
                labels[values[:, covert].any(axis=1)] = UNLABELLED  # a resolver seems to ask what it only passes on
            if capture.attacks and (variation.loss or variation.direction == "replies"):
                # With the attack's own packets missing, the victim's answers to them are a flood of answers to nothing.
                labels[(labels == 0) & values[:, junk].any(axis=1)] = UNLABELLED
            if covert and "c2" in classes:  # a bot also scans and guesses, and that is no example of remote control
                labels[(labels == classes.index("c2")) & ~values[:, covert].any(axis=1)] = UNLABELLED
            values[np.ix_(labels == 0, counts)] *= variation.busier
            keeper.add(Part(values.astype(np.float32), labels, restored["stamp"]), packets)
        parts.append(keeper.kept())
        for attack in (capture.attacks[place] for place in unmatched if capture.attacks[place].label in classes):
            raise InputError(f"{capture.path}: no flow matches the manifest's {attack.subtype or attack.family} attack")
    return parts


def _laid_over(capture: LabelledCapture, background: LabelledCapture) -> Batch | None:
    """The attack, launched by a host that is also busy with the background's ordinary traffic."""
    if len(capture.attacks) != 1 or (attack := capture.attacks[0]).victims.any or not attack.attackers.networks:
        return None
    ours, theirs = load(capture.path), load(background.path)
    if not ours or not theirs:
        return None
    # Whatever of the background the labels would take for the attack is left out.
    theirs = theirs[0], theirs[1][~attack.victims.mask(theirs[1], "dst") & ~attack.victims.mask(theirs[1], "src")]
    return overlay(ours, theirs, halves(str(attack.attackers.networks[0][0]))) if len(theirs[1]) else None


def _snapshots(batches: Iterator[Batch], features: list[str]) -> Iterator[tuple[Rows, Rows, int]]:
    meter = Meter(features, snapshots=True, finished=False, memory_mb=table_memory_mb())
    steps = (step for data, packets in batches for step in meter.feed(data, packets))
    for source in (steps, meter.finish()):
        for step in source:
            yield *step.snapshots, len(step.packets)


def _are_strays(rows: Rows) -> Rows:
    """Flows with no exchange that do not look like answers. A victim's are the mirror image of the attack."""
    return (rows["opening"] < Opening.REPLY) & (rows["talked"] == 0)


def label_rows(capture: LabelledCapture, rows: Rows, matches: list[Rows], classes: list[str]) -> Rows:
    labels = np.full(len(rows), 0 if capture.other_traffic_benign or not capture.attacks else UNLABELLED)
    for incident in capture.true_incidents:
        labels[Hosts.parse(incident.partition(":")[2]).mask(rows, "src")] = UNLABELLED
    for attack in capture.attacks:
        if attack.attackers.any or not attack.victims.any:
            answers = attack.victims.mask(rows, "src") & attack.attackers.mask(rows, "dst")
            labels[answers & capture.other_traffic_known] = 0
        if not attack.attackers.any:  # whatever else an attacker does is no example of innocence
            labels[attack.attackers.mask(rows, "src")] = UNLABELLED
        if attack.family == "flood":  # a bystander whom the victim could not serve looks like one more source
            labels[attack.victims.mask(rows, "dst") & (rows["talked"] == 0)] = UNLABELLED
            labels[attack.victims.mask(rows, "src") & _are_strays(rows)] = UNLABELLED
    for attack, match in zip(capture.attacks, matches, strict=True):
        labels[match] = classes.index(attack.label) if attack.label in classes else UNLABELLED
    return labels


class Keeper:
    """Keeps a bounded, varied sample of one run's rows.

    One false alarm spoils a capture, so the unusual rows matter most: rows alike to within a factor of two count
    as one, and the largest values of each context feature always stay.
    """

    def __init__(self, features: list[str], rng: np.random.Generator) -> None:
        self._rng = rng
        self._packets = 0
        self._shares = np.array([FEATURES[name].unit == "share" for name in features])
        self._context = np.array([FEATURES[name] in CONTEXT for name in features])
        self._context |= not self._context.any()
        self._parts = [Part(np.zeros((0, len(features)), np.float32), np.zeros(0, int), np.zeros(0, int))]

    def add(self, part: Part, packets: int) -> None:
        self._packets += packets
        self._parts.append(Part(*(column[part.labels != UNLABELLED] for column in part)))
        if sum(len(held.labels) for held in self._parts[1:]) > max(50_000, len(self._parts[0].labels)):
            self._parts = [self.kept()]

    def kept(self) -> Part:
        whole = Part(*(np.concatenate(column) for column in zip(*self._parts, strict=True)))
        values = whole.values[:, self._context]
        cells = row_hashes(np.where(self._shares[self._context], values * 4, np.log2(1 + np.abs(values))).round() + 0)
        most = min(max(ROWS_A_RUN, self._packets // PACKETS_A_ROW), 50_000)
        keep = np.zeros(len(cells), bool)
        for label in np.unique(whole.labels):
            members = self._rng.permutation(np.flatnonzero(whole.labels == label))
            keep[members[np.sort(np.unique(cells[members], return_index=True)[1])[:most]]] = True
            keep[members[:8]] = keep[members[np.argsort(-values[members], axis=0)[:EVIDENCE]]] = True
        return Part(*(column[keep] for column in whole))
