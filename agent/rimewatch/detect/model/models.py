"""The site's models as one detector, with the advice for the families that it may find."""

from collections.abc import Iterable, Sequence
from itertools import filterfalse
from typing import Any

import numpy as np

from rimewatch.detect.detector import Advice, Detector, Site
from rimewatch.detect.model.detector import TCP, ModelDetector
from rimewatch.detect.model.families import KNOWN
from rimewatch.detect.model.gateway_sweeps import FEATURE, GatewaySweeps
from rimewatch.detect.model.kept_rows import DRIFTS, Kept, KeptRows
from rimewatch.detect.model.port_floods import PortFloods
from rimewatch.detect.model.shadow import Comparison
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.tracker import Incident
from rimewatch.meter.layout import Step

FORMER_MODELS = 5  # whose first day is remembered

ADVICE = {
    KNOWN["scan"]: Advice(
        (
            "Find out what {source} is. A monitoring or inventory tool sweeps on a schedule; an infected device does "
            "too.",
            "inside: If nobody runs such a tool there, take it off the network, reset it and change its passwords.",
            "outside: It is outside your network, so check that the router forwards only the ports that you need.",
        ),
        packets="source",
    ),
    KNOWN["flood"]: Advice(
        (
            "Check that {target} still answers, and what depends on it.",
            "inside: Find the sender's switch port and unplug it. Source addresses can be forged, so go by the MAC.",
            "outside: Drop it at the router, or ask your provider to. If the addresses are forged, go by the MAC.",
        ),
        packets="target",
    ),
    KNOWN["slow_dos"]: Advice(
        (
            "Block {source}, then restart the service on {target} to free the connections that it holds.",
            "Limit connections per client, and shorten the service's request timeout.",
        )
    ),
    KNOWN["brute_force"]: Advice(
        (
            "Read the log of the service on {target} for a login from {source} that succeeded.",
            "If one did, treat {target} as taken over: isolate it and change its credentials.",
            "Otherwise block {source}, and make sure that no default password is in use.",
        )
    ),
    KNOWN["tunnel"]: Advice(
        (
            "Look at the names or pings that {source} sends. Some security products look files up this way.",
            "If it runs no such product, take it off the network: data is leaving it, or commands are reaching it.",
            "If {target} is your resolver, it only passes the questions on. Block the domain there.",
        ),
        packets="hosts",
        protocols="dns || icmp || icmpv6",
    ),
    KNOWN["c2"]: Advice(
        (
            "Find the program on {source} that makes these calls or look-ups. For look-ups, {target} is only the "
            "resolver.",
            "If it is yours or the maker's, {allow} silences just this.",
            "Unless you know that program, take {source} off the network, reset it, and change its passwords.",
        )
    ),
    KNOWN["malfunction"]: Advice(
        (
            "Check that the service on {target} is running, and that it is the one that {source} should use.",
            "If it has been retired, or a DNS filter sends clients there, change the client's settings.",
        ),
        goes_on=True,
    ),
}


class Models(Detector):
    name = "model"
    families = ADVICE
    counted = {"findings_shed": "verdicts that came too fast, and were only counted into the next of their incident"}
    samples = 0  # scored so far, by all the models together

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._gateway_sweeps, self._shadow_sweeps = GatewaySweeps(site), GatewaySweeps(site)
        self._port_floods = PortFloods()
        self._kept: dict[str, KeptRows] = {}  # by label
        self._comparison: Comparison | None = None
        self._compared: list[str] = []

    def configure(self, settings: Any) -> None:
        site, running = self.site, self.site.running
        models = [ModelDetector(bundle, site.on_scored, running[:place]) for place, bundle in enumerate(running)]
        shadows = [ModelDetector(site.shadow, site.on_scored)] if site.shadow else []
        scoring = models + shadows
        features: list[str] = []
        settled: list[str] = []
        for model in scoring:
            columns = settled if model.reads == "settled" else features
            model.first_column, model.named = len(columns), len(scoring) > 1
            model.is_outside = site.devices.is_outside
            columns += model.features
        self._models, self._shadows, self.features, self.settled_features = models, shadows, features, settled
        self.wants_finished = any(model.reads == "finished" for model in scoring)
        faults = [f"{it.label} is not deployable: {why}" for it in running if (why := it.manifest.rehearsal_fault)]
        self._faults = {"rehearsal": "; ".join(faults)} if faults else {}
        labels = [model.bundle.label for model in scoring]
        if labels != self._compared:
            self._compared, self._comparison = labels, Comparison() if shadows else None
        self.follows_incidents = site.is_kept
        if site.is_kept or shadows:
            self._keep_rows(scoring)

    def troubles(self) -> dict[str, str]:
        return self._faults | {"added": self.site.lineup_fault} if self.site.lineup_fault else self._faults

    def counters(self) -> dict[str, int]:
        return {"findings_shed": sum(model.shares.shed for model in self._models)}

    def observe(self, step: Step) -> Iterable[Finding]:
        for model in self._models:
            self.samples += len(getattr(step, model.reads).rows)
        findings = self._judge(step, self._models, self._gateway_sweeps)
        if self._comparison:
            self._comparison.take(step, findings, self._judge(step, self._shadows, self._shadow_sweeps))
        return findings and findings + self._port_floods.among(findings)

    def follow(self, incident: Incident, findings: Sequence[Finding], opened: bool) -> None:
        for finding in findings:
            if finding.sample is not None and (kept := self._kept.get(finding.model)):
                kept.add_evidence(incident.id, finding)

    def take_rows(self, *, ordinary: bool) -> list[Kept]:
        """Those of the incidents that have grown since the last call, and on request those of ordinary traffic."""
        live = {model.bundle.label for model in self._models}
        return [
            rows
            for label, kept in self._kept.items()
            for rows in kept.take_changed(ordinary=ordinary and label in live)
        ]

    def end_day(self) -> None:
        """A replay's capture stands for a day."""
        for kept in self._kept.values():
            kept.end_day()

    def lineup(self) -> dict[str, Any]:
        unknown = dict.fromkeys(DRIFTS)
        models = [
            {"label": model.bundle.label, "role": role} | (model.kept.drift() if model.kept else unknown)
            for role, each in (("live", self._models), ("shadow", self._shadows))
            for model in each
        ]
        return {"models": models, "comparison": self._comparison and self._comparison.figures()}

    def _keep_rows(self, models: list[ModelDetector]) -> None:
        first_days, before, self._kept = self.site.memory["first_days"], self._kept, {}
        for model in models:
            if (label := model.bundle.label) not in self._kept:
                model.kept = self._kept[label] = before.get(label) or KeptRows(model.bundle, first_days)
        for label in [label for label in first_days if label not in self._kept][:-FORMER_MODELS]:
            del first_days[label]

    def _judge(self, step: Step, models: list[ModelDetector], sweeps: GatewaySweeps) -> list[Finding]:
        findings: list[Finding] = []
        for model in models:
            if len(getattr(step, model.reads).rows) and (found := list(model.observe(step))):
                findings += filterfalse(self._calls_inside, found) if "contact_calls" in model.features else found
        rows, values = step.snapshots
        if not (findings or sweeps.bursts) or not len(rows):
            return findings
        follows_sweeps = any(FEATURE in model.features and model.reads == "snapshots" for model in models)
        tried = values[:, self.features.index(FEATURE)] if follows_sweeps else np.zeros(len(rows))
        return list(sweeps.attribute(findings, rows, tried))

    def _calls_inside(self, finding: Finding) -> bool:
        """The meter takes a public address for an outside one. The directory knows those that the site uses."""
        is_contact = finding.family.name == "c2" and finding.proto == TCP and finding.dest_port != 53
        return is_contact and not self.site.devices.is_outside(finding.dest_ip)
