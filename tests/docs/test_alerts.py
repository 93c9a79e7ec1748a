import re

from rimewatch.detect.registry import DETECTORS
from tests.support.needs import REPO


def test_the_manual_lists_every_signature_under_its_family():
    rows = re.findall(r"(?m)^\| `(\w+)`[^|]*\| (1000[^|]*)", (REPO / "docs/reference/alerts.md").read_text())
    listed = {
        (name, number)
        for name, cell in rows
        for first, last in re.findall(r"(\d+)(?: to (\d+))?", cell)
        for number in range(int(first), int(last or first) + 1)
    }
    assert listed == {(family.name, family.signature_id) for detector in DETECTORS for family in detector.families}
