"""The agent alone, installed outside the checkout from a wheel and from a git URL. Run by `make check-package`."""

import json
import re
import subprocess
import sys

import pytest

from tests.deploy.packages import COMPILE_S
from tests.support.agent import openings
from tests.support.needs import REPO, need_root
from tests.support.netns import Network, run


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_replay_and_the_console_work_and_train_names_its_extra(source, tmp_path):
    need_root()
    requirement = f"git+file://{REPO}"
    if source == "wheel":  # by way of the source archive, so that a file missing from either shows
        run("git", "clone", "--quiet", REPO, tmp_path / "clone")
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", tmp_path / "clone", timeout=COMPILE_S)
        [requirement] = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", tmp_path / "venv", timeout=300)
    run(tmp_path / "venv/bin/pip", "install", "--quiet", requirement, timeout=COMPILE_S)
    run(sys.executable, "-m", "rimewatch_trainer.simulator.demo", tmp_path / "demo.pcap", cwd=REPO, timeout=300)

    command = tmp_path / "venv/bin/rimewatch"
    commit = run("git", "-C", REPO, "rev-parse", "HEAD").stdout[:7]
    assert run(command, "--version").stdout.endswith(f".g{commit}\n")
    replayed = run(command, "replay", "demo.pcap", "--json", "--state", "state", cwd=tmp_path)
    assert "scan" in dict(openings(map(json.loads, replayed.stdout.splitlines())))
    with Network() as network:
        host = network.host()
        console = host.start(command, "console", "--state", "state", cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        link = next(line for line in console.stdout if "/login/" in line).split()[-1]
        curl = ("curl", "-fsSL", "--noproxy", "*", "-b", tmp_path / "cookies", "-c", tmp_path / "cookies")
        address, page = link.partition("/login")[0], host.run(*curl, link).stdout
        assert "scan" in host.run(*curl, f"{address}/incidents").stdout
        assets = re.findall(r'"(/static/[^"]+)"', page)
        assert assets and all(host.run(*curl, address + path).stdout for path in assets)
    trained = run(command, "train", "data.csv", "-o", "model", cwd=tmp_path, check=False)
    assert (trained.returncode, trained.stderr.count("\n")) == (2, 1)
    assert "train extra" in trained.stderr
