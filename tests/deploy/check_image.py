"""The container image and its Compose file. Run by `make check-image`, after `make deb` for Debian 13.

Buildah builds it on a base from mmdebstrap, and Docker Compose runs it through Podman, on a test host's network.
The tests are the life of one installation, in order.
"""

import json
import os
import re
import ssl
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.deploy.packages import COMPILE_S, KEPT, package, version_of
from tests.deploy.site import PASSWORD, Site
from tests.support.agent import openings
from tests.support.needs import REPO, need_root, need_tools
from tests.support.netns import Network, run, stop, wait_until

IMAGE, BASE = "localhost/rimewatch", "localhost/base"
FOLDER = REPO / "deploy/container"
NET_RAW = 1 << 13
# An engine of this run's own, which leaves the machine's cgroups, limits and journal alone.
ENGINE = """
[containers]
cgroups = "disabled"
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
tmp_dir = "{0}/engine"
[network]
network_config_dir = "{0}/networks"
"""
STORAGE = '[storage]\ndriver = "overlay"\ngraphroot = "{0}/storage"\nrunroot = "{0}/run"\n'


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    """That of an engine which has the base image."""
    need_root()
    need_tools("mmdebstrap", "buildah", "podman", "docker-compose")
    folder = tmp_path_factory.mktemp("engine")
    env = os.environ | {"DOCKER_HOST": f"unix://{folder}/socket", "RIMEWATCH_INTERFACE": "", "TZ": "Asia/Tokyo"}
    for name, text in {"CONTAINERS_CONF": ENGINE, "CONTAINERS_STORAGE_CONF": STORAGE}.items():
        (folder / name).write_text(text.format(folder))
        env[name] = str(folder / name)
    if not (kept := KEPT / "base.tar").exists():
        options = ("--quiet", "--variant=minbase", "--dpkgopt=force-unsafe-io")
        run("mmdebstrap", *options, "trixie", folder / "base.tar", timeout=1800)
        run("install", "-D", folder / "base.tar", kept)
    run("podman", "import", kept, BASE, env=env, timeout=600)
    yield env
    run("podman", "rmi", "--all", "--force", env=env, timeout=600)


def build(env, *options):
    common = ("--isolation=chroot", "--format=docker", "--pull-never", f"--build-arg=BASE={BASE}")
    return run("buildah", "build", *common, *options, "-f", FOLDER / "Containerfile", REPO, env=env, timeout=COMPILE_S)


@pytest.fixture(scope="module")
def home(env):
    build(env, f"--build-context=package={package(13).parent}", "--tag", IMAGE)
    with Network() as network:
        site = Site(network)
        on_host = ("nsenter", f"--net={site.sensor.path}")

        def compose(*words, **options):
            options = {"env": env, "cwd": FOLDER, "timeout": 300, "input": ""} | options
            return run(*on_host, "docker-compose", *words, **options).stdout

        def podman(*words, **options):
            return run(*on_host, "podman", *words, env=env, timeout=300, **options)

        serve = [*on_host, "podman", "system", "service", "--time=0", env["DOCKER_HOST"]]
        engine = subprocess.Popen(serve, env=env, start_new_session=True)
        network.callback(stop, engine)
        wait_until(lambda: os.path.exists(env["DOCKER_HOST"].removeprefix("unix://")), "the engine")
        network.callback(compose, "down", "--volumes")
        yield SimpleNamespace(site=site, compose=compose, podman=podman)


def sensor(home, *words):
    return home.compose("exec", "-T", "sensor", *words)


def start(home):
    home.compose("up", "--detach", "--no-build")
    wait_until(lambda: is_healthy(home), "the sensor", 120)


def is_healthy(home):
    return home.podman("healthcheck", "run", "rimewatch", check=False).returncode == 0


def assert_detects(home):
    source = home.site.scan()
    wait_until(lambda: re.search(rf"scan.*{re.escape(source)}\b", home.compose("logs", "sensor")), "the log", 60)
    return source


def test_it_replays_the_demo_with_no_network_or_capability(home, tmp_path):
    run(sys.executable, "-m", "rimewatch_trainer.simulator.demo", demo := tmp_path / "demo.pcap", cwd=REPO, timeout=300)
    once = ("run", "--rm", "--network=none", "--read-only", "--cap-drop=all", f"--volume={demo}:/demo.pcap:ro", IMAGE)
    alerts = home.podman(*once, "replay", "/demo.pcap", "--json").stdout
    assert "scan" in dict(openings(map(json.loads, alerts.splitlines())))
    assert home.podman(*once, "--version").stdout.split() == ["rimewatch", version_of(package(13))]
    print(f"{int(home.podman('image', 'inspect', '--format={{.Size}}', IMAGE).stdout) / 1e6:.0f} MB")


def test_it_picks_the_interface_and_sees_a_scan(home):
    start(home)
    assert_detects(home)
    assert "may capture" in sensor(home, "rimewatch", "check", "--listen", "1s")
    assert sensor(home, "date", "+%z") == "+0900\n"


def test_the_console_waits_for_a_user_then_serves_and_decides(home, tmp_path):
    assert "rimewatch console user NAME" in home.compose("logs", "console") and not home.site.sensor.listens(8477)
    add = ("exec", "-T", "console", "rimewatch", "console", "user", "ada", "--password-stdin")
    assert "Open " in home.compose(*add, input=PASSWORD)
    home.site.assert_console_decides(tmp_path / "cookies")


@pytest.mark.parametrize(("service", "capabilities"), [("sensor", NET_RAW), ("console", 0)])
def test_it_is_not_root_and_cannot_write_its_image(home, service, capabilities):
    process = dict(re.findall(r"(\w+):\s+(\w+)", home.compose("exec", "-T", service, "cat", "/proc/1/status")))
    assert (process["Uid"], int(process["CapEff"], 16), int(process["CapBnd"], 16)) == ("8477", *[capabilities] * 2)
    assert re.search(r"^\S+ / \S+ ro,", home.compose("exec", "-T", service, "cat", "/proc/mounts"), re.M)


def test_it_captures_when_the_engine_only_allows_the_capability_as_docker_does(home):
    bare = ("setpriv", "--inh-caps=-all", "--ambient-caps=-all")
    check = ("check", "--listen", "1s")
    assert "may capture" in sensor(home, *bare, "rimewatch", *check)
    with pytest.raises(RuntimeError, match="CAP_NET_RAW"):
        sensor(home, *bare, "/usr/bin/rimewatch", *check)


def test_the_health_check_fails_while_the_sensor_hangs(home):
    pid = home.podman("inspect", "--format={{.State.Pid}}", "rimewatch").stdout.strip()
    run("kill", "-STOP", pid)
    healthy = is_healthy(home)
    run("kill", "-CONT", pid)
    assert not healthy
    wait_until(lambda: is_healthy(home), "the sensor", 120)


def test_new_containers_keep_everything_and_so_does_a_backup(home, tmp_path):
    def kept():
        return sensor(
            home, "sh", "-c", "cat /etc/rimewatch/rimewatch.yaml; rimewatch decisions; rimewatch console list"
        )

    sensor(home, "sh", "-c", "echo 'memory_mb: 160' >> /etc/rimewatch/rimewatch.yaml")
    before = kept()
    home.compose("down")
    start(home)
    assert kept() == before
    assert_detects(home)

    sensor(home, "rimewatch", "backup", "backup.tar.gz")
    home.compose("cp", "sensor:/data/backup.tar.gz", backup := tmp_path / "backup.tar.gz")
    home.compose("down", "--volumes")
    with backup.open("rb") as file:
        restore = "cat > backup.tar.gz && rimewatch restore backup.tar.gz"
        home.compose("run", "--rm", "-T", "--entrypoint", "sh", "sensor", "-c", restore, input=None, stdin=file)
    start(home)
    assert kept() == before


def test_the_first_stage_builds_the_package_from_source(env):
    trust = ssl.get_default_verify_paths().cafile  # the Python index may be a mirror that only this machine trusts
    work = run("buildah", "from", BASE, env=env).stdout.strip()
    run("buildah", "copy", work, trust, "/trust.pem", env=env)
    run("buildah", "config", "--env=PIP_CERT=/trust.pem", work, env=env)
    run("buildah", "commit", "--rm", work, BASE, env=env, timeout=600)
    assert "rimewatch: built /dist/" in build(env, "--tag", "localhost/whole").stdout
    said = run("podman", "run", "--rm", "--network=none", "localhost/whole", "check", "--no-capture", env=env).stdout
    assert re.search(r"ok +detection", said)
