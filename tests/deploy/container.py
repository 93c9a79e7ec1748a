"""A Debian machine that runs real systemd, in a container on a test host's network."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.netns import run, wait_until

BUILD_TOOLS = "python3-venv python3-dev gcc libc6-dev libpcap0.8 openssl"


def make_root(root, suite):
    """A system with no compiler, pip or libpcap. What a build from source needs lies in /opt/offline."""
    fetch = f'chroot "$1" apt-get install -qq --download-only --no-install-recommends {BUILD_TOOLS} curl'
    keep = 'mkdir "$1/opt/offline" && mv "$1"/var/cache/apt/archives/*.deb "$1/opt/offline"'
    run(
        *("mmdebstrap", "--quiet", "--variant=minbase", "--include=systemd,systemd-sysv,dbus,python3,iproute2"),
        *(f"--customize-hook={fetch}", f"--customize-hook={keep}", suite, root),
        timeout=1800,
    )
    offline = root / "opt/offline"
    (offline / "Packages").write_text(run("dpkg-scanpackages", ".", cwd=offline, timeout=600).stdout)
    (root / "etc/apt/sources.list").write_text("deb [trusted=yes] file:/opt/offline ./\n")
    run(sys.executable, "-m", "pip", "download", "--quiet", "--dest", offline, "--no-deps", "setuptools", timeout=600)
    version = next((root / "usr/lib").glob("python3.*")).name.removeprefix("python")
    binary = ("--python-version", version, "--only-binary", ":all:")
    run(sys.executable, "-m", "pip", "download", "--quiet", "--dest", offline, *binary, "cython", timeout=600)


class Container:
    def __init__(self, root, host):
        self.root = Path(root)
        self._host = host

    def __enter__(self):
        options = ("--boot", "--quiet", "--register=no", "--keep-unit", "--link-journal=no", "--resolv-conf=off")
        self._nspawn = subprocess.Popen(
            ["systemd-nspawn", *options, f"--network-namespace-path={self._host.path}", "--directory", self.root],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            self._init = wait_until(self._find_init, "the container's systemd", 120)
            wait_until(self._booted, "the container to boot", 300)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        init = self._find_init()
        self._nspawn.terminate()  # an orderly shutdown
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._nspawn.wait(120)
        if self._nspawn.poll() is None and init:
            os.kill(init, signal.SIGKILL)
        self._nspawn.wait(30)

    def run(self, script, **options):
        enter = ("nsenter", "--all", "--root", "--wd", f"--target={self._init}", "bash", "-c", script)
        env = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
        return run(*enter, **{"env": env, "stdin": subprocess.DEVNULL, "timeout": 600} | options)

    def say(self, script):
        return self.run(script).stdout.strip()

    def _find_init(self):
        with contextlib.suppress(psutil.Error):
            return next((p.pid for p in psutil.Process(self._nspawn.pid).children() if p.name() == "systemd"), None)

    def _booted(self):
        return self.run("systemctl is-system-running", check=False).stdout.strip() in ("running", "degraded")
