"""The site's models as one detector, with the advice for the families that it may find."""

from collections.abc import Iterable
from itertools import filterfalse
from typing import Any

import numpy as np

from rimewatch.detect.detector import Advice, Detector, Site
from rimewatch.detect.model.detector import TCP, ModelDetector
from rimewatch.detect.model.families import KNOWN
from rimewatch.detect.model.gateway_sweeps import FEATURE, GatewaySweeps
from rimewatch.incidents.finding import Finding
from rimewatch.meter.layout import Step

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
    samples = 0  # scored so far, by all the models together

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._gateway_sweeps = GatewaySweeps(site)

    def configure(self, settings: Any) -> None:
        bundles = self.site.bundles
        models = [ModelDetector(bundle, self.site.on_scored, bundles[:place]) for place, bundle in enumerate(bundles)]
        features: list[str] = []
        settled: list[str] = []
        for model in models:
            columns = settled if model.reads == "settled" else features
            model.first_column, model.named = len(columns), len(models) > 1
            columns += model.features
        self._follows_sweeps = any(FEATURE in model.features and model.reads == "snapshots" for model in models)
        self._models, self.features, self.settled_features = models, features, settled
        self.wants_finished = any(model.reads == "finished" for model in models)

    def troubles(self) -> dict[str, str]:
        faults = [
            f"{it.label} is not deployable: {it.manifest.rehearsal_fault}"
            for it in self.site.bundles
            if it.manifest.rehearsal_fault
        ]
        return {"rehearsal": "; ".join(faults)} if faults else {}

    def observe(self, step: Step) -> Iterable[Finding]:
        rows, values = step.snapshots
        if not len(rows):
            return self._findings(step)
        tried = values[:, self.features.index(FEATURE)] if self._follows_sweeps else np.zeros(len(rows))
        return self._gateway_sweeps.attribute(self._findings(step), rows, tried)

    def _findings(self, step: Step) -> Iterable[Finding]:
        for model in self._models:
            if count := len(getattr(step, model.reads).rows):
                self.samples += count
                findings = model.observe(step)
                yield from filterfalse(self._calls_inside, findings) if "contact_calls" in model.features else findings

    def _calls_inside(self, finding: Finding) -> bool:
        """The meter takes a public address for an outside one. The directory knows those that the site uses."""
        is_contact = finding.family.name == "c2" and finding.proto == TCP and finding.dest_port != 53
        return is_contact and not self.site.devices.is_outside(finding.dest_ip)
