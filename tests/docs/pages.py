"""The pages of the manual, for the tests that read them."""

import re

from tests.support.needs import REPO

DOCS = REPO / "docs"
PAGES = [REPO / "README.md", REPO / "CHANGELOG.md", REPO / "models/default/MODEL_CARD.md", *sorted(DOCS.rglob("*.md"))]
CODE_BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")


def prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def table(header, rows):
    def cell(value):
        return "-" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value).replace("|", r"\|")

    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in (header, ["---"] * len(header), *rows))
