"""Every link in the manual, and every page that the code names, leads somewhere."""

import re

import pytest

from tests.docs.pages import DOCS, PAGES, prose
from tests.support.needs import REPO

SOURCES = ("agent/**/*.py", "trainer/**/*.py", "tests/**/*.py", "deploy/**/*", "Makefile")


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r'(?:\]\(|src=")([^)"\s]+)', prose(page)):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPO)))
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        link for link, path, anchor in links(page) if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_every_page_that_the_code_names_exists():
    files = [path for pattern in SOURCES for path in REPO.glob(pattern) if path.is_file()]
    texts = [path.read_text(errors="replace") for path in files if "released" not in path.parts]
    named = {name for text in texts for name in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", text)}
    assert named
    assert {name for name in named if not (REPO / name).is_file()} == set()


def test_the_table_of_contents_leads_to_every_page():
    contents = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {path for _, path, _ in links(contents)} == {contents}
