import re

from rimewatch.detect.registry import DETECTORS
from tests.support.needs import REPO


def test_every_rule_that_pages_by_default_has_its_honest_cause_written_down():
    rules = re.findall(r"(?m)^\| ([^|]*)", (REPO / "docs/detection/severity.md").read_text())
    listed = {int(number) for rule in rules for number in re.findall(r"1000\d+", rule)}
    severities = {family.signature_id: family.severity for detector in DETECTORS for family in detector.families}
    assert {number for number, severity in severities.items() if severity <= 2} <= listed <= severities.keys()
