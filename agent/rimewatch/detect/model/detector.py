"""The detector that scores samples with a bundle."""

import sys
from collections import namedtuple
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from rimewatch.detect.model.bundle import Bundle, Manifest
from rimewatch.detect.model.explain import MOST, Explainer
from rimewatch.detect.model.families import MALFUNCTION, numbered_apart
from rimewatch.detect.model.found import found_open
from rimewatch.detect.model.kept_rows import KeptRows
from rimewatch.detect.model.proof import severity_of
from rimewatch.detect.model.verdicts import Verdicts
from rimewatch.errors import InputError
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.core.shares import Shares
from rimewatch.meter.flow.catalogue import CONTEXT, COUNTINGS, FEATURES, MEASUREMENTS, METER_SETTINGS
from rimewatch.meter.layout import SAMPLE, SECOND, Answered, Rows, Step, address, mac
from rimewatch.recent import Recent

TCP = 6
ICMP_PROTOCOLS = (1, 58)
ECHO_REPLIES = ((1, 0), (58, 129))
DURATION = "Flow Duration"
REMEMBERED = 4096  # flagged records, so that one that settles again is not evidence twice
FINDINGS_AT_ONCE = 512  # of one class, from subjects that are about as busy

Row = namedtuple("Row", SAMPLE.names or ())  # type: ignore[misc]


class Scored(NamedTuple):
    """One batch of verdicts, for telemetry."""

    rows: Rows
    verdicts: Rows
    scores: Rows
    classes: list[str]
    inference_us: Rows  # what each sample cost
    stamp: int  # the engine's wall clock when the batch was cut
    model: str = ""  # its label


def judge(probabilities: Rows, benign: int, kin: Rows | None = None) -> tuple[Rows, Rows]:
    """Each row's likeliest class and its score.

    An attack's score is its probability against benign alone, so doubt between two attacks does not hide both.
    With `kin`, it is that of all the classes of its family.
    """
    verdicts = probabilities.argmax(axis=1)
    best = probabilities[np.arange(len(verdicts)), verdicts] if kin is None else (probabilities * kin[verdicts]).sum(1)
    return verdicts, np.where(verdicts == benign, best, best / (best + probabilities[:, benign]))


def check_deployable(bundle: Bundle) -> None:
    manifest: Manifest = bundle.manifest
    unknown = [name for name in manifest.features if name not in FEATURES]
    if unknown:
        more = f" and {len(unknown) - 8} more" if len(unknown) > 8 else ""
        raise InputError(f"{bundle.folder}: the meter cannot compute {', '.join(unknown[:8])}{more}")
    for name, trained in manifest.meter.items():
        if METER_SETTINGS.get(name) != trained:
            ours = f"has {METER_SETTINGS[name]:g}" if name in METER_SETTINGS else "has no such setting"
            raise InputError(f"{bundle.folder}: trained with {name} = {trained:g}, but this meter {ours}; retrain it")
    if not (manifest.deployable or manifest.rehearsal_fault):  # one that failed its rehearsal may still be tried
        raise InputError(f"{bundle.folder}: not deployable, as its table's columns do not mean what the meter's do")


def _reads(manifest: Manifest) -> Literal["snapshots", "settled", "finished"]:
    """Which samples of a step. A flow table has the context as of each record's end, so such a model waits for that."""
    if manifest.scores == "snapshots":
        return "snapshots"
    return "finished" if any(feature.name in manifest.features for feature in CONTEXT) else "settled"


class ModelDetector:
    """Wants `features` in the samples that it `reads`, from `first_column` on. `beside` are the models before it."""

    first_column = 0
    kept: KeptRows | None = None
    named = False  # its verdicts in telemetry carry its name
    is_outside: Callable[[str], bool] = staticmethod(lambda ip: False)

    def __init__(
        self, bundle: Bundle, on_scored: Callable[[Scored], None] | None = None, beside: Sequence[Bundle] = ()
    ) -> None:
        check_deployable(bundle)
        manifest = bundle.manifest
        self.bundle = bundle
        self.reads = _reads(manifest)
        self.features = [*manifest.features, *[DURATION] * (self.reads != "snapshots")]
        self._counts_otherwise = self.reads == "settled" and manifest.counting in COUNTINGS
        if self._counts_otherwise:
            measured = {feature.name for feature in MEASUREMENTS}
            self.features = [f"{manifest.counting}:{name}" if name in measured else name for name in self.features]

        self._columns = {name: column for column, name in enumerate(manifest.features)}
        self._on_scored = on_scored
        self._place = len(beside)
        benign, kin = manifest.classes.index(manifest.benign), manifest.kin()
        splits = bundle.splits()
        self._verdicts = Verdicts(lambda values: judge(bundle.score(values), benign, kin), splits)
        self._explainer = Explainer(bundle, splits)
        self.shares = Shares(FINDINGS_AT_ONCE)
        self._owed: Recent[int, int] = Recent(REMEMBERED)  # the flows of findings that were left out
        taken = [other.manifest.families for other in beside]
        self._families = {
            place: numbered_apart(family, taken) for place, family in enumerate(manifest.class_families()) if family
        }
        self._thresholds = manifest.thresholds()
        self._flagged: Recent[tuple[Any, ...], None] = Recent(REMEMBERED)

    def observe(self, step: Step) -> Iterator[Finding]:
        rows, given = getattr(step, self.reads)
        manifest = self.bundle.manifest
        end = self.first_column + len(manifest.features)
        if self._counts_otherwise and len(rows):  # the table had no row for some kinds of flow
            written = ~np.isnan(given[:, end])
            rows, given = rows[written], given[written]
        if not len(rows):
            return
        values = given[:, self.first_column : end]
        verdicts, scores, inference_us = self._verdicts.of(values)
        if self._on_scored:
            classes = [f"{self.bundle.label}:{name}" for name in manifest.classes] if self.named else manifest.classes
            self._on_scored(Scored(rows, verdicts, scores, classes, inference_us, step.stamp, self.bundle.label))
        is_flagged = scores >= self._thresholds[verdicts]
        (flagged,) = is_flagged.nonzero()
        if self.kept:
            self.kept.add_ordinary(values, np.flatnonzero(~is_flagged) if len(flagged) else range(len(rows)), step.time)
        if not len(flagged):
            return
        judged = list(zip(*(column.tolist() for column in (flagged, verdicts[flagged], scores[flagged])), strict=True))
        for place, verdict, score in sorted(judged + self._hidden_floods(values, judged)):
            row: Any = Row._make(rows[place].item())
            if self.reads == "settled" and not self._is_news(row, verdict):
                continue
            if (flows := self._afford(row, verdict)) is None:
                continue
            if self.reads != "snapshots":  # a record is dated by its last packet, not by when it was written
                row = row._replace(stamp=min(row.stamp, row.start + int(given[place, end])))
            icmp, sample = row.proto in ICMP_PROTOCOLS, values[place].astype(np.float32)
            family, source = self._families[verdict], address(row.src_hi, row.src_lo)
            yield Finding(
                family=family,
                severity=severity_of(
                    family.name, row, partial(self._value, values[place]), not self.is_outside(source)
                ),
                time=row.time,
                stamp=row.stamp,
                src_ip=source,
                dest_ip=address(row.dst_hi, row.dst_lo),
                proto=row.proto,
                score=score,
                reasons=partial(self._reasons, sample, verdict, row, step.answered, step.busiest_domain),
                reminds=family.name != MALFUNCTION,
                model=self.bundle.label,
                src_port=row.icmp_type if icmp else row.src_port,
                dest_port=row.icmp_code if icmp else row.dst_port,
                segment=row.segment,
                src_mac=mac(row.src_mac),
                verified=bool(row.verified and row.src_bytes and row.dst_bytes),
                act=f"port {row.dst_port}" if family.name == "brute_force" else "",
                flows=flows,
                counted_by=self._place,
                sources=row.sources,
                targets=row.targets,
                latency_us=inference_us.item(place),
                sample=sample,
            )

    def _afford(self, row: Any, verdict: int) -> int | None:
        """The flows that a finding stands for. One that is over budget leaves them to its subject's next."""
        family = self._families[verdict]
        source = (row.src_hi, row.src_lo) if family.key != "destination" else ()
        target = (row.dst_hi, row.dst_lo) if family.key != "source" else ()
        act = row.dst_port if family.name == "brute_force" else row.proto
        subject = hash((verdict, row.segment, source, target, act)) & sys.maxsize
        flows: int = self._owed.pop(subject, 0) + row.weight
        # What knocks from the internet has a lane of its own.
        if self.shares.affords(2 * verdict + self.is_outside(address(row.src_hi, row.src_lo)), subject, row.time):
            return flows
        self._owed.put(subject, flows)
        return None

    def _hidden_floods(self, values: Rows, judged: list[tuple[int, int, float]]) -> list[tuple[int, int, float]]:
        """A tunnel's signs last for minutes, and would win over a flood that follows on the same flow."""
        manifest = self.bundle.manifest
        places = [place for place, verdict, _ in judged if self._families[verdict].name in ("tunnel", "c2")]
        if not places or "flood" not in manifest.classes:
            return []
        flood, benign = manifest.classes.index("flood"), manifest.classes.index(manifest.benign)
        shares = self.bundle.score(values[places].astype(np.float32))
        scores = (shares[:, flood] / (shares.max(axis=1) + shares[:, benign])).tolist()  # its own vote in a committee
        return [
            (at, flood, score) for at, score in zip(places, scores, strict=True) if score >= self._thresholds[flood]
        ]

    def _value(self, values: Rows, feature: str) -> float | None:
        column = self._columns.get(feature)
        return None if column is None else float(values[column])

    def _is_news(self, row: Any, verdict: int) -> bool:
        """A record that settles again is no more evidence, and nor is a scan's target that is tried again."""
        family = self._families[verdict]
        key: tuple[Any, ...] = row.flow, row.start, family.name
        if family.name == "scan":
            key = row.src_lo, row.dst_lo, row.dst_port, row.time // (family.window_s * SECOND)
        if key in self._flagged:
            return False
        self._flagged.put(key, None)
        return True

    def _reasons(
        self,
        values: Rows,
        verdict: int,
        row: Any,
        answered: Callable[..., list[Answered]],
        busiest_domain: Callable[..., str],
    ) -> list[Reason]:
        found = found_open(answered, row) if self._families[verdict].name == "scan" else []
        in_dns = self._families[verdict].name == "tunnel" and row.dst_port == 53
        if in_dns and (domain := busiest_domain(row.segment, row.src_hi, row.src_lo, row.time)):
            found = [Reason("dns_domain", domain, f"the domain is {domain}")]
        if self._families[verdict].name == "flood" and (row.proto, row.icmp_type) in ECHO_REPLIES:
            doubt = "these are ping replies: if the sensor sees one direction only, their sender is the victim"
            found = [Reason("replies_only", "echo", doubt)]
        return self._explainer.reasons(values, verdict)[: MOST - len(found)] + found
