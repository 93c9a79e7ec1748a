"""The arm64 wheels, on an emulated Pi 4 processor. Run by `make check-arm`, after `make wheels`."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.agent import rimewatch
from tests.support.needs import REPO, need_tools
from tests.support.netns import run

WHEELS = Path(os.environ.get("WHEELS", REPO / "dist/wheels")).absolute() / "arm64"

# onnxruntime reads this at import, and qemu would pass on the host's.
CPUINFO = "".join(
    f"processor\t: {core}\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n"
    "CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n"
    for core in range(os.cpu_count())
)


def essence(output):
    """The alerts, less what differs from run to run."""
    alerts = [json.loads(line) for line in output.splitlines()]
    for alert in alerts:
        del alert["flow_id"], alert["rimewatch"]["incident"], alert["rimewatch"]["latency_us"]
    return alerts


@pytest.mark.parametrize(("suite", "version"), [("bookworm", "3.11"), ("trixie", "3.13")])
def test_arm64_gives_the_incidents_of_amd64(suite, version, tmp_path):
    need_tools("mmdebstrap", "qemu-aarch64-static")
    root, packages, demo = tmp_path / "root", tmp_path / "packages", tmp_path / "demo.pcap"
    options = ("--variant=extract", "--architectures=arm64", "--include=python3,libstdc++6")
    run("mmdebstrap", "--quiet", *options, suite, root, timeout=1800)
    if not (root / "lib").exists():  # only extracting leaves out the links of a merged /usr
        (root / "lib").symlink_to("usr/lib")
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text(CPUINFO)
    platforms = ["linux_aarch64", "manylinux2014_aarch64", *(f"manylinux_2_{n}_aarch64" for n in range(17, 37))]
    run(
        *(sys.executable, "-m", "pip", "--isolated", "install", "--no-index", "--find-links", WHEELS, "--no-compile"),
        *("--target", packages, "--python-version", version, "--only-binary", ":all:"),
        *(f"--platform={platform}" for platform in platforms),
        "--ignore-requires-python",  # pip would compare with the Python that runs it
        "rimewatch",
        timeout=600,
    )
    run(sys.executable, "-m", "rimewatch_trainer.simulator.demo", demo, cwd=REPO, timeout=300)

    qemu = ("qemu-aarch64-static", "-cpu", "cortex-a72", "-L", root, root / f"usr/bin/python{version}")
    env = {"PATH": os.environ["PATH"], "PYTHONHOME": str(root / "usr"), "PYTHONPATH": str(packages)}
    emulated = run(*qemu, "-m", "rimewatch", "replay", demo, "--json", env=env, cwd=tmp_path, timeout=1800)
    native = essence(rimewatch("replay", demo, "--json").stdout)
    assert native
    assert essence(emulated.stdout) == native
