"""From each release that had no package to this one, and the installer. Run by `make check-service`."""

import json
import shutil
import sys
import tomllib

import pytest

from tests.deploy.packages import ARCHITECTURE, COMPILE_S, SUITES, released_wheels, version_of
from tests.deploy.site import CONFIG, INSTALL, PASSWORD, booted
from tests.support.needs import REPO
from tests.support.netns import run, wait_until

DROP_IN = "/etc/systemd/system/rimewatch.service.d/mine.conf"
INSTALLER = "/opt/checkout/deploy/install.sh"


@pytest.mark.parametrize("commit", ["17e4f14", "ea2f954"])
@pytest.mark.parametrize("release", SUITES, ids=SUITES.values())
def test_the_package_takes_over_with_everything_or_not_at_all(release, commit, tmp_path):
    with booted(tmp_path, release) as machine:
        shutil.copytree(released_wheels(commit), machine.root / "opt/wheels")
        machine.run(f"/opt/wheels/install.sh && systemctl stop rimewatch && echo '# mine' >> {CONFIG}")
        machine.run(f"mkdir $(dirname {DROP_IN}) && printf '[Service]\\nNice=-1\\n' > {DROP_IN}")
        learned = REPO / "tests/released" / commit / "baseline.json"
        shutil.copy(learned, machine.root / "var/lib/rimewatch/baseline.json")
        machine.run("chown -R rimewatch: /var/lib/rimewatch && systemctl daemon-reload && systemctl start rimewatch")
        sources = [machine.assert_detects()]
        log = machine.root / "var/log/rimewatch/eve.json"
        wait_until(lambda: log.exists() and sources[0] in log.read_text(), "eve.json", 120)
        files = f"cat {CONFIG} {DROP_IN}; head -1 /var/log/rimewatch/eve.json"
        before = machine.say(files)

        done = machine.run(f"{INSTALL} {machine.make_later_package('unsound', broken=True)}", check=False)
        assert done.returncode and "the old version is kept" in done.stdout
        machine.run("apt-get purge -qq rimewatch")  # which must spare what is still the old one's
        assert machine.say("rimewatch --version") == "rimewatch 0.1.0"
        sources += [machine.assert_detects()]

        assert "took over" in machine.say(f"{INSTALL} /opt/rimewatch.deb 2>&1")
        sources += [machine.assert_detects()]
        assert machine.say(files) == before
        assert machine.say("/usr/local/bin/rimewatch --version") == f"rimewatch {version_of(machine.package)}"
        assert version_of(machine.package) in machine.say("rimewatch status")
        assert (machine.unit("Nice"), machine.unit("UnitFileState")) == ("-1", "enabled")
        assert machine.say("ls /opt/rimewatch; find /etc/systemd/system -name 'rimewatch*' -xtype l") == "current"
        machine.run("rimewatch accept --export /root/now.json")
        old, new = json.loads(learned.read_text()), json.loads(machine.say("cat /root/now.json"))
        assert new["id"] == old["id"]
        assert {each["id"] for each in old["devices"]} <= {each["id"] for each in new["devices"]}
        machine.run(f"echo {PASSWORD} | rimewatch console user ada --password-stdin")
        page = machine.site.browser(tmp_path / "cookies")("/incidents")
        assert [source for source in sources if source not in page] == []

        machine.run("apt-get purge -qq rimewatch")
        assert machine.leftovers() == set()


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """With a checkout, and the wheels that a Python index would give."""
    with booted(tmp_path_factory.mktemp("machine"), 13) as machine:
        run("git", "clone", "--quiet", REPO, machine.root / "opt/checkout")
        settings = tomllib.loads((REPO / "pyproject.toml").read_text())
        wanted = [*settings["build-system"]["requires"], "wheel", "shtab"]
        wanted += [*settings["project"]["dependencies"], *settings["project"]["optional-dependencies"]["notify"]]
        options = ("--dest", machine.root / "opt/offline", "--python-version", "3.13", "--only-binary", ":all:")
        run(sys.executable, "-m", "pip", "download", "--quiet", *options, *wanted, timeout=600)
        source_only = ("--no-deps", "--wheel-dir", machine.root / "opt/offline", "argparse-manpage")
        run(sys.executable, "-m", "pip", "wheel", "--quiet", *source_only, timeout=600)
        machine.run(f"{INSTALL} git")
        yield machine


def test_the_installer_refuses_before_it_builds(machine):
    machine.run("printf '#!/bin/sh\\necho 32\\n' > /usr/local/bin/getconf; chmod +x /usr/local/bin/getconf")
    done = machine.run(INSTALLER, check=False)
    machine.run("rm /usr/local/bin/getconf")
    assert (done.returncode, "32-bit" in done.stderr) == (2, True)
    done = machine.run(f"{INSTALLER} -i eth/0", check=False)
    assert (done.returncode, "not an interface name" in done.stderr) == (2, True)
    assert machine.run("command -v gcc", check=False).returncode


def test_the_installer_builds_the_package_from_source_and_installs_it(machine):
    index = "PIP_NO_INDEX=1 PIP_FIND_LINKS=/opt/offline"
    assert (
        "capturing on eth0,eth7" in machine.run(f"{index} {INSTALLER} -i eth0 -i eth7 2>&1", timeout=COMPILE_S).stdout
    )
    commit = machine.say("git -C /opt/checkout rev-parse HEAD")[:7]
    assert machine.say("dpkg-query -Wf '${Version}' rimewatch").endswith(f".g{commit}~deb13")
    assert machine.say("git -C /opt/checkout status --porcelain --ignored; ls /var/tmp | grep ^rimewatch; true") == ""
    machine.assert_detects()


def test_the_installer_goes_back_from_a_build_that_does_not_start(machine):
    before, broken = machine.say("dpkg-query -W rimewatch"), machine.make_later_package("unsound", broken=True)
    builder = machine.root / "opt/checkout/deploy/debian/build.sh"
    builder.write_text(f'cp {broken} "$1/rimewatch_unsound_{ARCHITECTURE}.deb"')
    done = machine.run(INSTALLER, check=False)
    assert (done.returncode, "the old version is kept" in done.stderr) == (1, True)
    assert machine.say("dpkg-query -W rimewatch") == before
    machine.assert_detects()


def test_the_installer_keeps_data_until_told_to_purge(machine):
    machine.run(f"{INSTALLER} --uninstall")
    assert {"/etc/rimewatch", "/var/lib/rimewatch", "/var/log/rimewatch"} <= machine.leftovers()
    assert machine.unit("LoadState") == "not-found"
    machine.run(f"{INSTALLER} --uninstall --purge")
    assert machine.leftovers() == set()
