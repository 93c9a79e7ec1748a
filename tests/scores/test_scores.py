"""No shared case or capture may come out wrong but those in known_misses.txt, by the shared scorers' own judgement."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import REPO, shared

KNOWN = Path(__file__).with_name("known_misses.txt")
WRONG = re.compile(r"(?:(?:missed|false alarm) +(\S+).*|(\S+): .*)")


@pytest.mark.parametrize("name", ["cases", "corpus", "corpus-b", "corpus-c"])
def test_only_the_known_misses_come_out_wrong(name):
    shared(name)
    done = subprocess.run([sys.executable, "-m", "tests.scores", name], cwd=REPO, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *lines, summary = done.stdout.splitlines()
    assert json.loads(summary)
    wrong = {f"{name}/{found[1] or found[2]}": line for line in lines if (found := WRONG.fullmatch(line))}
    known = {line.split()[0] for line in KNOWN.read_text().splitlines() if line.startswith(f"{name}/")}
    assert not [line for capture, line in wrong.items() if capture not in known]
    assert not known - wrong.keys(), f"these now come out right: take them out of {KNOWN.name}, so that they stay so"
