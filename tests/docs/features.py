"""Rewrite the tables of docs/reference/features.md from the catalogue. Run by `make features-doc`."""

from rimewatch.meter.flow.catalogue import CONTEXT, MEASUREMENTS
from rimewatch.output.flow_table import IDENTITY
from tests.support.needs import REPO

PAGE = REPO / "docs/reference/features.md"
MARK = "<!-- The rest is generated from meter/catalogue.py by `make features-doc`. -->\n"
CONTEXT_INTRODUCTION = (
    "These describe the flow's conduct and what its hosts have lately done. A name ends in its window. A *target* is\n"
    "a host and port, and a *dead* one has had no real exchange with this source. *Junk* is flows that come to\n"
    "nothing but are not probes, ICMP, TCP out of sequence, and datagrams that are empty, refused or repeated. The\n"
    "`crowd_` counts are 0 for a useful flow, and those from `src_dead_targets_1h` on are 0 unless the flow is a\n"
    "probe. `rimewatch flows --context` writes them before `Label`, as they stood when the record ended."
)


def table(features, first):
    rows = [f"| {n} | `{f.name}` | {f.unit} | {f.meaning} |" for n, f in enumerate(features, first)]
    return "\n".join(["| # | Name | Unit | Meaning |", "|---|---|---|---|", *rows])


def page():
    written = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    measurements = table(MEASUREMENTS, len(IDENTITY) + 1)
    context = table(CONTEXT, len(IDENTITY) + len(MEASUREMENTS) + 1)
    sections = ["## Measurements", measurements, "## Context", CONTEXT_INTRODUCTION, context]
    return written + "\n\n".join([MARK.strip(), *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
