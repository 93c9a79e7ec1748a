import base64
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np

from rimewatch_trainer.metrics import score
from rimewatch_trainer.report.page import Section, write_report
from tests.support.tables import dataset

HOSTILE = "_<script>$\\x{</td>&$"


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_a_full_report_is_self_contained_and_outside_text_stays_text(tmp_path):
    data = replace(dataset([0, 0, 0, 0, 1]), classes=["benign", HOSTILE])
    figures = {
        "name": HOSTILE,
        "features": [HOSTILE],
        "summary": {"recipe": HOSTILE},
        "parameters": {HOSTILE: 0.25},
        "data": {"notes": [HOSTILE]},
        "test": score(data, np.eye(2)[[0, 0, 0, 1, 1]]),
        "feature_curve": [[2, 0.9], [1, 0.5]],
        "convergence": {HOSTILE: [0.3, 0.1], "skipped": []},
        "importance": {"method": HOSTILE, "per_class": {HOSTILE: {HOSTILE: 1.5}, "benign": {HOSTILE: 0.0}}},
    }
    write_report(tmp_path, figures, [Section(HOSTILE, HOSTILE, [HOSTILE, "Caught"], [[HOSTILE, 1234]])])
    page = Page(tmp_path)
    assert "script" not in page.tags
    assert {"80.00%", "25.00%", "1,234", "1.50", HOSTILE} <= set(page.texts)
    assert [link.split(",")[0] for link in page.links] == ["data:image/svg+xml;base64"] * 3
    curves = ElementTree.fromstring(base64.b64decode(page.links[0].split(",")[1]))
    assert HOSTILE in curves.itertext()


def test_sections_alone_make_a_report(tmp_path):
    write_report(tmp_path, {}, [Section("By origin", rows=[["lab", None]])])
    assert {"By origin", "lab", "n/a"} <= set(Page(tmp_path).texts)
