"""The agent alone, installed outside the checkout from a wheel and from a git URL. Run by `make check-package`."""

import json
import sys

import pytest

from tests.support.agent import openings
from tests.support.needs import REPO
from tests.support.netns import run

COMPILE_S = 3600


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_replay_works_and_train_names_its_extra(source, tmp_path):
    requirement = f"git+file://{REPO}"
    if source == "wheel":  # by way of the source archive, so that a file missing from either shows
        run("git", "clone", "--quiet", REPO, tmp_path / "clone")
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", tmp_path / "clone", timeout=COMPILE_S)
        [requirement] = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", tmp_path / "venv", timeout=300)
    run(tmp_path / "venv/bin/pip", "install", "--quiet", requirement, timeout=COMPILE_S)
    run(sys.executable, "-m", "rimewatch_trainer.simulator.demo", tmp_path / "demo.pcap", cwd=REPO, timeout=300)

    command = tmp_path / "venv/bin/rimewatch"
    replayed = run(command, "replay", "demo.pcap", "--json", cwd=tmp_path)
    assert "scan" in dict(openings(map(json.loads, replayed.stdout.splitlines())))
    trained = run(command, "train", "data.csv", "-o", "model", cwd=tmp_path, check=False)
    assert (trained.returncode, trained.stderr.count("\n")) == (2, 1)
    assert "train extra" in trained.stderr
