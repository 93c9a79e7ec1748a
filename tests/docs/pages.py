"""The pages of the manual, for the tests that read them."""

import re

from tests.support.needs import REPO

DOCS = REPO / "docs"
PAGES = [REPO / "README.md", REPO / "CHANGELOG.md", REPO / "models/default/MODEL_CARD.md", *sorted(DOCS.rglob("*.md"))]
CODE_BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")


def prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))
