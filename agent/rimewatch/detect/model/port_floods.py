"""Tells a flood to random ports from a scan, which it looks like to a model: it goes on when the ports have run out."""

from dataclasses import replace

from rimewatch.detect.model.families import KNOWN
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.layout import SECOND
from rimewatch.recent import Recent

TRIES = 4 * 65536  # of one host by one source: somebody may scan every port again, but not so often ...
WITHIN = 60 * SECOND  # ... in this time
PAIRS = 256


class PortFloods:
    def __init__(self) -> None:
        self._rounds: Recent[tuple[int, int, str, str], tuple[int, int, bool]] = Recent(PAIRS)

    def among(self, findings: list[Finding]) -> list[Finding]:
        """A finding of a flood beside each of a scan that has become one."""
        return [flood for finding in findings if finding.family.name == "scan" and (flood := self._flood(finding))]

    def _flood(self, probe: Finding) -> Finding | None:
        key = probe.counted_by, probe.segment, probe.src_ip, probe.dest_ip
        began, tries, was_flood = self._rounds.get(key, (probe.time, 0, False))
        if probe.time - began >= WITHIN:
            began, tries, was_flood = probe.time, 0, tries >= TRIES and probe.time - began < 2 * WITHIN
        tries += probe.flows
        self._rounds.put(key, (began, tries, was_flood))
        if tries < TRIES and not was_flood:
            return None
        text = f"{probe.src_ip} tried ports of {probe.dest_ip} over {TRIES:,} times in a minute; it has only 65,536"
        reasons = [Reason("port_tries_1m", max(tries, TRIES), text)]
        return replace(probe, family=KNOWN["flood"], severity=None, reasons=lambda: reasons, sample=None)
