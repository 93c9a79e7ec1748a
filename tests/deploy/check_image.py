"""The container image. Run by `make check-image`, after `make deb` for Debian 13.

Buildah builds it on a base from mmdebstrap. It then runs each service in a chroot on a test host's network, with the
command, capabilities and environment that Docker Compose reads from the Compose file.
The tests are the life of one installation, in order.
"""

import json
import os
import re
import signal
import ssl
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.deploy.packages import COMPILE_S, KEPT, package, version_of
from tests.deploy.site import CONFIG, PASSWORD, Site
from tests.support.agent import openings
from tests.support.needs import REPO, need_root, need_tools
from tests.support.netns import Network, run, wait_until

FOLDER = REPO / "deploy/container"
NET_RAW = 1 << 13
USUAL_CAPABILITIES = (
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID "
    "SYS_CHROOT"
)


class Buildah:
    """With a store of its own, which holds the base image."""

    def __init__(self, folder):
        self.words = ("buildah", "--root", folder / "store", "--runroot", folder / "run", "--storage-driver=overlay")
        if not (kept := KEPT / "base.tar").exists():
            options = ("--quiet", "--variant=minbase", "--dpkgopt=force-unsafe-io")
            run("mmdebstrap", *options, "trixie", folder / "base.tar", timeout=1800)
            run("install", "-D", folder / "base.tar", kept)
        self("add", base := self("from", "scratch"), kept, "/")
        # The Python index may be a mirror that only this machine trusts.
        self("copy", base, os.path.realpath(ssl.get_default_verify_paths().cafile), "/trust.pem")
        self("config", "--env=PIP_CERT=/trust.pem", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin", base)
        self("commit", "--rm", base, "localhost/base")

    def __call__(self, *words):
        return run(*self.words, *words, timeout=COMPILE_S).stdout.strip()

    def build(self, tag, *options):
        common = ("--isolation=chroot", "--format=docker", "--pull-never", "--build-arg=BASE=localhost/base")
        return self("build", *common, *options, "--tag", tag, "--file", FOLDER / "Containerfile", REPO)


class Service:
    def __init__(self, buildah, settings, host, volume):
        self._host, self._settings, self.log = host, settings, volume.with_name(f"{settings['container_name']}.log")
        self.image = json.loads(buildah("inspect", "--type=image", settings["image"]))["Docker"]["config"]
        container = buildah("from", "--pull-never", settings["image"])
        self.root = Path(buildah("mount", container))
        (mount,) = settings["volumes"]
        if not volume.exists():  # an engine fills a new volume from the image
            run("cp", "-a", f"{self.root}{mount['target']}", volume)
        options = ["--isolation=chroot", f"--volume={volume}:{mount['target']}", "--mount=type=tmpfs,target=/tmp"]
        assert (settings["cap_drop"], settings["network_mode"], settings["read_only"]) == (["ALL"], "host", True)
        added = settings.get("cap_add", [])  # Buildah's --cap-drop=ALL would drop these too
        options += [f"--cap-drop=CAP_{name}" for name in USUAL_CAPABILITIES.split() if name not in added]
        options += [f"--cap-add=CAP_{name}" for name in added]
        options += [f"--env={name}={value}" for name, value in settings["environment"].items()]
        self._words = (*buildah.words, "run", *options, container)
        self._words = ("nsenter", f"--net={host.path}", *map(str, self._words))

    def run(self, *words, **options):
        return run(*self._words, *words, **{"timeout": 300, "input": ""} | options)

    def start(self):
        words = (*self.image["Entrypoint"], *(self._settings["command"] or self.image["Cmd"]))
        with self.log.open("w") as log:
            self._started = subprocess.Popen([*self._words, *words], stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    @property
    def process(self):
        return next(each for each in psutil.Process(self._started.pid).children(True) if each.name() == "rimewatch")

    def stop(self):
        self.process.terminate()
        return self._started.wait(30)

    def is_healthy(self):
        return self.run("sh", "-c", self.image["Healthcheck"]["Test"][1], check=False).returncode == 0


class Home(Site):
    def __init__(self, network, buildah, folder):
        super().__init__(network)
        env = os.environ | {"RIMEWATCH_INTERFACE": "", "TZ": "Asia/Tokyo"}
        composed = json.loads(run("docker-compose", "config", "--format=json", cwd=FOLDER, env=env).stdout)
        self._buildah, self._folder, self._services = buildah, folder, composed["services"]
        buildah.build(self._services["sensor"]["image"], f"--build-context=package={package(13).parent}")
        self.create("volume")

    def create(self, volume):
        self.volume = self._folder / volume
        self.watcher, self.console = (
            Service(self._buildah, self._services[name], self.sensor, self.volume) for name in ("sensor", "console")
        )

    def start(self):
        self.watcher.start()
        self.console.start()
        wait_until(self.watcher.is_healthy, "the sensor", 60)

    def stop(self):
        assert (self.console.stop(), self.watcher.stop()) == (0, 0)

    def assert_detects(self):
        source = re.escape(self.scan())
        wait_until(lambda: re.search(rf"scan.*{source}\b", self.watcher.log.read_text()), "the log", 60)


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    need_root()
    need_tools("mmdebstrap", "buildah", "docker-compose")
    buildah = Buildah(folder := tmp_path_factory.mktemp("buildah"))
    yield buildah
    buildah("rm", "--all")
    buildah("rmi", "--all", "--force")
    run("umount", folder / "store/overlay", check=False)


@pytest.fixture(scope="module")
def home(buildah, tmp_path_factory):
    with Network() as network:
        yield Home(network, buildah, tmp_path_factory.mktemp("home"))


def test_it_replays_the_demo_with_no_capability(home):
    run(sys.executable, "-m", "rimewatch_trainer.simulator.demo", home.volume / "demo.pcap", cwd=REPO, timeout=300)
    alerts = home.console.run("rimewatch", "replay", "demo.pcap", "--json").stdout
    assert "scan" in dict(openings(map(json.loads, alerts.splitlines())))
    assert home.console.run("rimewatch", "--version").stdout.split() == ["rimewatch", version_of(package(13))]
    print(run("du", "-shx", home.console.root).stdout.split()[0], "unpacked")


def test_it_picks_the_interface_and_sees_a_scan(home):
    assert not home.watcher.is_healthy()
    home.start()
    home.assert_detects()
    assert "may capture" in home.watcher.run("rimewatch", "check", "--listen", "1s").stdout
    assert home.watcher.run("date", "+%z").stdout == "+0900\n"


def test_the_console_waits_for_a_user_then_serves_and_decides(home, tmp_path):
    assert "rimewatch console user NAME" in home.console.log.read_text() and not home.sensor.listens(8477)
    assert "Open " in home.console.run("rimewatch", "console", "user", "ada", "--password-stdin", input=PASSWORD).stdout
    home.assert_console_decides(tmp_path / "cookies")


def test_neither_is_root_or_writes_outside_the_volume(home):
    for service, capabilities in (home.watcher, NET_RAW), (home.console, 0):
        process = dict(re.findall(r"(\w+):\s+(\w+)", Path(f"/proc/{service.process.pid}/status").read_text()))
        assert (process["Uid"], int(process["CapEff"], 16), int(process["CapPrm"], 16)) == ("8477", *[capabilities] * 2)
        written = run("find", service.root, "-xdev", "-user", "8477", "-printf", "%P\n").stdout.split()
        assert {path.split("/")[0] for path in written} == {"data"}


def test_the_health_check_fails_while_the_sensor_hangs(home):
    home.watcher.process.send_signal(signal.SIGSTOP)
    healthy = home.watcher.is_healthy()
    home.watcher.process.send_signal(signal.SIGCONT)
    assert not healthy
    wait_until(home.watcher.is_healthy, "the sensor", 120)


def test_new_containers_keep_everything_and_so_does_a_backup(home):
    def kept():
        return home.watcher.run("sh", "-ec", f"cat {CONFIG}; rimewatch decisions; rimewatch console list").stdout

    home.watcher.run("sh", "-c", f"echo 'memory_mb: 160' >> {CONFIG}")
    before = kept()
    home.stop()
    home.create("volume")
    home.start()
    assert kept() == before
    home.assert_detects()

    home.watcher.run("rimewatch", "backup", "backup.tar.gz")
    home.stop()
    with (home.volume / "backup.tar.gz").open("rb") as file:
        home.create("new-volume")
        home.watcher.run("dd", "of=backup.tar.gz", input=None, stdin=file)
    home.watcher.run("rimewatch", "restore", "backup.tar.gz")
    home.start()
    assert kept() == before


def test_the_first_stage_builds_the_package_from_source(buildah):
    assert "rimewatch: built /dist/" in buildah.build("localhost/whole")
    check = ("run", "--isolation=chroot", buildah("from", "localhost/whole"), "rimewatch", "check", "--no-capture")
    check += ("--config", "/usr/share/rimewatch/rimewatch.yaml")  # its own is written at the first start
    assert re.search(r"ok +detection", run("unshare", "--net", *buildah.words, *check, timeout=300).stdout)
