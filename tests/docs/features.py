"""The tables of docs/reference/features.md, from the catalogue."""

from rimewatch.meter.flow.catalogue import CONTEXT, MEASUREMENTS
from rimewatch.output.flow_table import IDENTITY
from tests.docs.pages import table

CONTEXT_INTRODUCTION = (
    "These describe the flow's conduct and what its hosts have lately done. A name ends in its window. A *target* is\n"
    "a host and port, and a *dead* one has had no real exchange with this source. *Junk* is flows that come to\n"
    "nothing but are not probes, ICMP, TCP out of sequence, and datagrams that are empty, refused or repeated. The\n"
    "`crowd_` counts are 0 for a useful flow, and those from `src_dead_targets_1h` on are 0 unless the flow is a\n"
    "probe. `rimewatch flows --context` writes them before `Label`, as they stood when the record ended."
)


def _numbered(features, first):
    rows = [(number, f"`{each.name}`", each.unit, each.meaning) for number, each in enumerate(features, first)]
    return table(["#", "Name", "Unit", "Meaning"], rows)


def sections():
    measurements = _numbered(MEASUREMENTS, len(IDENTITY) + 1)
    context = _numbered(CONTEXT, len(IDENTITY) + len(MEASUREMENTS) + 1)
    return ["## Measurements", measurements, "## Context", CONTEXT_INTRODUCTION, context]
