"""What the checks install: the packages of `make deb`, and the releases from before there was one."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.needs import REPO
from tests.support.netns import run

DIST = Path(os.environ.get("DIST", REPO / "dist")).absolute()
KEPT = Path(os.environ.get("DEB_WORK", REPO / "build/deb")).absolute() / "checks"  # slow to make, and never changing
ARCHITECTURE = "arm64" if os.uname().machine == "aarch64" else "amd64"
SUITES = {12: "bookworm", 13: "trixie"}
COMPILE_S = 3600


def package(release, architecture=ARCHITECTURE):
    found = list(DIST.glob(f"rimewatch_*~deb{release}_{architecture}.deb"))
    if len(found) != 1:
        pytest.fail(f"run `make deb TARGETS={architecture}:{release}` first")
    return found[0]


def version_of(deb):
    return deb.name.split("_")[1].partition("~")[0]


def released_wheels(commit):
    """That commit's installer, with all that it needs. Not optimised, which would only take longer."""
    if not (KEPT / commit).exists():
        with tempfile.TemporaryDirectory() as folder:
            run("git", "-C", REPO, "archive", "--output", f"{folder}/source.tar", commit)
            run("tar", "-C", folder, "-xf", f"{folder}/source.tar")
            compiler = Path(folder, f"{os.uname().machine}-linux-gnu-gcc")
            compiler.write_text(f'#!/bin/sh\nexec /usr/bin/{compiler.name} "$@" -O0\n')
            compiler.chmod(0o755)
            # The first one's script pipes mmdebstrap into a tar that may close early.
            script = Path(folder, "deploy/build-wheels.sh")
            script.write_text(script.read_text().replace(" - | tar -C", " - | tar --ignore-zeros -C"))
            env = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}", "PYTHON": sys.executable}
            run(script, KEPT / commit, f"{ARCHITECTURE}:3.11", f"{ARCHITECTURE}:3.13", env=env, timeout=COMPILE_S)
    return KEPT / commit / ARCHITECTURE
