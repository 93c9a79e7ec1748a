"""The detector that docs/contributing/architecture.md shows how to add."""

import msgspec

from rimewatch.detect.detector import Advice, Detector
from rimewatch.incidents.finding import Family, Finding, Reason
from rimewatch.meter.layout import address

FAMILY = Family("forbidden_port", "Rimewatch: forbidden port", 1009001, "Potential Corporate Privacy Violation", 3)


class ToySettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    port: int = 23


class Toy(Detector):
    name = "toy"
    families = {FAMILY: Advice(("Turn that service off on {target}.",), packets="target")}
    section, Settings = "toy", ToySettings
    counted = {"contacts": "connections to the forbidden port"}
    contacts = 0

    def configure(self, settings):
        self.port = settings.port

    def observe(self, step):
        rows = step.snapshots.rows
        for row in rows[(rows["dst_port"] == self.port) & (rows["first"] == 1)]:
            self.contacts += 1
            ends = address(row["src_hi"], row["src_lo"]), address(row["dst_hi"], row["dst_lo"])
            reasons = [Reason("port", self.port, f"{ends[0]} used port {self.port}")]
            when, ports = (int(row["time"]), int(row["stamp"])), (int(row["src_port"]), self.port)
            yield Finding(FAMILY, *when, *ends, 6, 1.0, reasons.copy, self.name, *ports)

    def counters(self):
        return {"contacts": self.contacts}
