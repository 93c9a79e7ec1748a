"""Rewrite the model card's figures and sources. With a bundle's folder, its cross-validation is recorded first."""

import json
import sys
from pathlib import Path

from rimewatch_trainer.captures.evaluation import sections
from tests.docs.pages import table
from tests.support.needs import REPO

FOLDER = REPO / "models/default"
PAGE = FOLDER / "MODEL_CARD.md"
VALIDATION = REPO / "models/cross-validation.json"
CONTROL = REPO / "models/per-flow.json"
MARK = "<!-- The rest is generated from the bundle by `make model`. -->\n"
CONTROL_FIGURES = (
    "On the first two corpora, the control caught {caught} of {attacks} with the watches' help, and alarmed on "
    "{benign_with_alarm} of {benign}."
)
LOUD = ("scan", "flood", "slow_dos", "brute_force")
FIGURES = {
    "Attacks caught, outside `botnet`": "{caught} of {attacks}",
    "Of those, under the right family": "{right_family}",
    "Scans, floods, slow DoS and guessing caught": "{loud_caught} of {loud}",
    "Benign captures with an alarm": "{benign_with_alarm} of {benign}",
    "Their hours, and the whole LANs among them": "{benign_hours:.1f} hours, {benign_whole_lans} LANs",
    "Benign captures with a `malfunction`, or an incident that is true": "{benign_with_notice} of {benign}",
    "False incidents an hour": "{false_incidents_per_hour:.3f}",
    "False incidents per 10,000 flows": "{false_incidents_per_10000_flows:.2f}",
    "Attack captures that also blamed a bystander": "{blamed_a_bystander}",
    "Median incidents for an attack": "{median_incidents:g}",
}


def page():
    manifest, metrics = (json.loads((FOLDER / name).read_text()) for name in ("manifest.json", "metrics.json"))
    validation, control = (json.loads(path.read_text()) for path in (VALIDATION, CONTROL))
    ours, sources = validation["incidents"], validation["sources"]
    families, origins, faults = sections(ours)
    loud = {
        name: sum(ours["by_family"][family][key] for family in LOUD)
        for name, key in (("loud", "attacks"), ("loud_caught", "caught"))
    }
    parts = [
        "## Cross-validated figures",
        table(["", "On origins left out"], [(name, form.format(**ours, **loud)) for name, form in FIGURES.items()]),
        CONTROL_FIGURES.format(**control),
        table(families.header, families.rows),
        "Every miss and false incident follows; `models/cross-validation.json` has each attack's outcome.",
        table(faults.header, faults.rows),
        "## The model",
        f"It reads {len(manifest['features'])} features, and takes {metrics['cost']['model_bytes'] // 1000} kB.",
        table(
            ["Family", "Threshold", "Features"],
            [
                (
                    it["name"],
                    it["threshold"],
                    ", ".join(f"`{name}`" for name in metrics["members"][it["name"]]["features"]),
                )
                for it in manifest["families"]
            ],
        ),
        "## Sources, and figures by origin",
        table(
            [*origins.header, "Published at (GitHub)", "Licence"],
            [
                (*row, ", ".join(sources[row[0]]["from"]), "; ".join(sources[row[0]]["licences"]))
                for row in origins.rows
            ],
        ),
    ]
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + "\n\n".join([MARK.strip(), *parts]) + "\n"


def record_validation(bundle):
    manifest, metrics = (json.loads((bundle / name).read_text()) for name in ("manifest.json", "metrics.json"))
    validation = {"incidents": metrics["incidents"], "sources": manifest["provenance"]["sources"]}
    VALIDATION.write_text(json.dumps(validation, indent=1) + "\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        record_validation(Path(sys.argv[1]))
    PAGE.write_text(page(), encoding="utf-8")
