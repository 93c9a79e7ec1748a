"""The arm64 packages, on an emulated Pi 4 processor. Run by `make check-arm`, after `make deb`."""

import json
import os
import re
import sys

import pytest

from tests.deploy.packages import SUITES, package
from tests.support.agent import rimewatch
from tests.support.needs import REPO, need_tools
from tests.support.netns import run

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


@pytest.mark.parametrize("release", SUITES, ids=SUITES.values())
def test_arm64_gives_the_incidents_of_amd64(release, tmp_path):
    need_tools("mmdebstrap", "qemu-aarch64-static")
    root, demo, deb = tmp_path / "root", tmp_path / "demo.pcap", package(release, "arm64")
    libraries = re.findall(r"\b(?:python3|lib|zlib)[^ ,]+", run("dpkg-deb", "--field", deb, "Depends").stdout)
    options = ("--variant=extract", "--architectures=arm64", f"--include={','.join(libraries)}")
    run("mmdebstrap", "--quiet", *options, SUITES[release], root, timeout=1800)
    run("dpkg-deb", "--extract", deb, root, timeout=600)
    if not (root / "lib").exists():  # only extracting leaves out the links of a merged /usr
        (root / "lib").symlink_to("usr/lib")
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text(CPUINFO)
    run(sys.executable, "-m", "rimewatch_trainer.simulator.demo", demo, cwd=REPO, timeout=300)

    python = libraries[0]
    qemu = ("qemu-aarch64-static", "-cpu", "cortex-a72", "-L", root, root / "usr/bin" / python)
    bundled = root / "usr/lib/rimewatch/lib" / python / "site-packages"
    env = {"PATH": os.environ["PATH"], "PYTHONHOME": str(root / "usr"), "PYTHONPATH": str(bundled)}
    emulated = run(*qemu, "-m", "rimewatch", "replay", demo, "--json", env=env, cwd=tmp_path, timeout=1800)
    native = essence(rimewatch("replay", demo, "--json").stdout)
    print(f"{len(native)} alerts")
    assert native
    assert essence(emulated.stdout) == native
