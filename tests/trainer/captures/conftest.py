import csv

import pytest

from rimewatch_trainer.simulator.corpus import SCENARIOS, write_corpus

NAMES = ("port_scan_syn", "guess_ftp", "rest_polling", "mistyped_password", "dead_server_tcp")


@pytest.fixture(scope="package")
def corpus(tmp_path_factory):
    """Two families and some benign traffic, as if from three publishers."""
    folder = tmp_path_factory.mktemp("corpus")
    write_corpus(folder, 5, 3, [each for each in SCENARIOS if each.name in NAMES])
    for manifest in folder.glob("*/MANIFEST.csv"):
        rows = list(csv.DictReader(manifest.read_text().splitlines()))
        with manifest.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(row | {"origin": f"site{row['file'][-6]}"} for row in rows)
    return folder
