"""A Debian machine that runs real systemd, in a container on a test host's network."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import psutil

from tests.deploy.packages import KEPT, SUITES
from tests.support.needs import REPO
from tests.support.netns import run, wait_until

BASE = "systemd,systemd-sysv,dbus,python3,iproute2,procps"
ON_REQUEST = "ca-certificates openssl libpcap0.8 curl man-db git openssh-server sudo"


def make_root(root, release):
    """A system with no compiler, pip or libpcap. The Debian packages that it may want lie in /opt/offline."""
    if not (kept := KEPT / SUITES[release]).exists():
        names = " ".join([ON_REQUEST, *(REPO / "deploy/debian/build-packages").read_text().split()])
        fetch = f'chroot "$1" apt-get install -qq --download-only --no-install-recommends {names}'
        keep = 'mkdir "$1/opt/offline" && mv "$1"/var/cache/apt/archives/*.deb "$1/opt/offline"'
        options = ("--quiet", "--variant=minbase", f"--include={BASE}", "--dpkgopt=force-unsafe-io")
        hooks = (f"--customize-hook={fetch}", f"--customize-hook={keep}")
        run("mmdebstrap", *options, *hooks, SUITES[release], root, timeout=1800)
        offline = root / "opt/offline"
        (offline / "Packages").write_text(run("dpkg-scanpackages", ".", cwd=offline, timeout=600).stdout)
        (root / "etc/apt/sources.list").write_text("deb [trusted=yes] file:/opt/offline ./\n")
        run("chroot", root, "apt-get", "update")
        KEPT.mkdir(parents=True, exist_ok=True)
        run("mv", root, kept, timeout=600)
    run("cp", "-a", kept, root, timeout=600)


def make_cgroups(name):
    """A group below ours wherever systemd tracks processes, or containers side by side would share their units."""
    ours = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    trees = {"": ours.get(""), "unified": ours.get(""), "systemd": ours.get("name=systemd")}
    parents = [Path(f"/sys/fs/cgroup/{tree}{path}") for tree, path in trees.items() if path]
    groups = [parent / name for parent in parents if (parent / "cgroup.procs").exists()]
    for group in groups:
        group.mkdir()
    return groups


class Container:
    def __init__(self, root, host):
        self.root = Path(root)
        self._host = host

    def __enter__(self):
        options = ("--boot", "--quiet", "--register=no", "--keep-unit", "--link-journal=no", "--resolv-conf=off")
        options += (f"--machine={self._host.name}",)
        on_host = ("nsenter", f"--net={self._host.path}")  # or its /sys would list the interfaces of this machine
        self._cgroups = make_cgroups(self._host.name)
        self._nspawn = subprocess.Popen(
            [*on_host, "systemd-nspawn", *options, f"--network-namespace-path={self._host.path}", "-D", self.root],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=lambda: [(group / "cgroup.procs").write_text("0") for group in self._cgroups],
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
        run("find", *self._cgroups, "-depth", "-type", "d", "-delete", check=False)

    def run(self, script, **options):
        enter = ("nsenter", "--all", "--root", "--wd", f"--target={self._init}", "bash", "-c", script)
        env = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
        env["DEBIAN_FRONTEND"] = "noninteractive"
        return run(*enter, **{"env": env, "stdin": subprocess.DEVNULL, "timeout": 600} | options)

    def say(self, script):
        return self.run(script).stdout.strip()

    def _find_init(self):
        with contextlib.suppress(psutil.Error):
            return next((p.pid for p in psutil.Process(self._nspawn.pid).children() if p.name() == "systemd"), None)

    def _booted(self):
        return self.run("systemctl is-system-running", check=False).stdout.strip() in ("running", "degraded")
