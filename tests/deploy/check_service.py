"""The package under real systemd, in a container. Run by `make check-service`, after `make deb`.

The tests are the life of one machine, in order.
"""

import json
import re
import time

import pytest

from tests.deploy.packages import SUITES, package, version_of
from tests.deploy.site import CONFIG, INSTALL, PASSWORD, booted
from tests.support.needs import need_tools
from tests.support.netns import run, wait_until

KEPT = f"cat {CONFIG}; head -1 /var/log/rimewatch/eve.json; rimewatch decisions; rimewatch console list"


@pytest.fixture(scope="module", params=SUITES, ids=SUITES.values())
def machine(request, tmp_path_factory):
    with booted(tmp_path_factory.mktemp("machine"), request.param) as machine:
        yield machine


def test_it_installs_with_no_index_or_compiler_and_sees_a_scan_through_the_mirror(machine):
    said = machine.run(f"{INSTALL} /opt/rimewatch.deb 2>&1").stdout
    assert "capturing on eth0" in said and "sudo rimewatch console user NAME" in said
    assert machine.run("command -v gcc pip", check=False).returncode
    assert (machine.unit("ActiveState"), machine.unit("UnitFileState")) == ("active", "enabled")
    machine.assert_detects()
    assert re.search(rf"{re.escape(version_of(machine.package))}, up .*, healthy", machine.say("rimewatch status"))
    assert machine.say("rimewatch --version") == f"rimewatch {version_of(machine.package)}"
    assert "local took the test alert" in machine.say("rimewatch check --send")
    assert machine.say("dpkg --verify rimewatch") == ""
    assert machine.say("realpath $(/usr/lib/rimewatch/bin/python -m certifi)") == "/etc/ssl/certs/ca-certificates.crt"


def test_it_has_manual_pages_completion_and_licences(machine):
    machine.run(f"{INSTALL} man-db")
    assert "--evidence" in machine.say("MANWIDTH=100 man rimewatch replay")
    complete = "complete -p rimewatch | grep -oP -- '-F \\K\\S+'"
    typed = f"COMP_WORDS=(rimewatch status --js); COMP_CWORD=2; $({complete}); echo $COMPREPLY"
    assert machine.say(f". /usr/share/bash-completion/completions/rimewatch; {typed}") == "--json"
    assert "scapy" in machine.say("cat /usr/share/doc/rimewatch/copyright")
    assert "GNU GENERAL PUBLIC" in machine.say("cat /usr/share/doc/rimewatch/licenses/scapy/*")


def test_it_is_unprivileged_and_private(machine):
    process = dict(re.findall(r"(\w+):\s+(\w+)", machine.say(f"cat /proc/{machine.unit('MainPID')}/status")))
    assert process["Uid"] == machine.say("id -u rimewatch") != "0"
    assert (int(process["CapEff"], 16), process["NoNewPrivs"], process["Seccomp"]) == (1 << 13, "1", "2")
    assert (
        machine.say("find /etc/rimewatch /var/lib/rimewatch /var/log/rimewatch /run/rimewatch ! -type l -perm /o=rwx")
        == ""
    )
    assert "permission denied" in machine.run("runuser -u nobody rimewatch status", check=False).stderr
    exposure = re.search(r"exposure level .*: ([\d.]+)", machine.say("systemd-analyze security rimewatch"))[1]
    print(f"systemd-analyze security: {exposure}")
    assert float(exposure) <= 2.0


def test_the_console_waits_for_a_user_then_serves_and_decides_with_no_privilege(machine, tmp_path):
    assert ":8477" not in machine.say("ss -Hltn")
    assert "Open " in machine.say(f"echo {PASSWORD} | rimewatch console user ada --password-stdin")
    machine.site.assert_console_decides(tmp_path / "cookies")
    pid = machine.unit("MainPID", "rimewatch-console")
    process = dict(re.findall(r"(\w+):\s+(\w+)", machine.say(f"cat /proc/{pid}/status")))
    assert (process["Uid"], int(process["CapBnd"], 16)) == (machine.say("id -u rimewatch-console"), 0)
    machine.run("rimewatch check")


def test_a_reload_keeps_the_process_and_the_sandbox_allows_every_feature(machine):
    pid = machine.unit("MainPID")
    machine.run(f"{INSTALL} libpcap0.8")
    machine.run(rf"sed -i -E 's/# (filter:|sample_log:|prometheus:|  enabled:|learn:)/\1/' {CONFIG}")
    machine.run("rimewatch check && systemctl reload rimewatch")
    wait_until(lambda: json.loads(machine.say("rimewatch status --json"))["reloads"]["done"], "the reload")
    machine.assert_detects()
    assert "127.0.0.1:9477" in machine.say("ss -Hltn")
    assert machine.unit("MainPID") == pid


def test_the_watchdog_spares_a_running_loop_and_restarts_a_hung_one(machine):
    drop_in = "/etc/systemd/system/rimewatch.service.d"
    machine.run(f"mkdir {drop_in} && printf '[Service]\\nWatchdogSec=5\\nTimeoutAbortSec=1\\n' > {drop_in}/quick.conf")
    machine.run("systemctl daemon-reload && systemctl restart rimewatch")
    pid = machine.unit("MainPID")
    time.sleep(12)
    assert machine.unit("MainPID") == pid
    machine.run(f"kill -STOP {pid}")
    wait_until(lambda: machine.unit("MainPID") != pid and machine.unit("SubState") == "running", "a restart", 90)
    machine.run(f"rm -r {drop_in} && systemctl daemon-reload && systemctl restart rimewatch")
    machine.assert_detects()


def test_stopping_closes_incidents(machine):
    machine.run("systemctl stop rimewatch")
    began, ended = (int(machine.unit(f"{edge}TimestampMonotonic")) for edge in ("ActiveExit", "InactiveEnter"))
    print(f"stopped in {(ended - began) / 1e6:.2f} s")
    assert (machine.unit("Result"), ended - began < 5e6) == ("success", True)
    assert (
        json.loads(machine.say("grep '\"alert\"' /var/log/rimewatch/eve.json | tail -1"))["rimewatch"]["state"]
        == "close"
    )
    machine.run("systemctl start rimewatch")


def test_an_upgrade_keeps_configuration_state_and_a_disabled_console(machine):
    machine.run("systemctl disable --now rimewatch-console")
    before, pid, later = machine.say(KEPT), machine.unit("MainPID"), machine.make_later_package("later")
    machine.run(f"{INSTALL} {later}")
    stopped, started = (int(machine.unit(f"{edge}TimestampMonotonic")) for edge in ("ActiveExit", "ActiveEnter"))
    print(f"the upgrade left the network unwatched for {(started - stopped) / 1e6:.0f} s")
    assert machine.say(KEPT) == before and machine.unit("MainPID") != pid
    assert machine.unit("ActiveState", "rimewatch-console") == "inactive"
    assert machine.unit("UnitFileState", "rimewatch-console") == "disabled"
    machine.assert_detects()


def test_an_upgrade_that_does_not_start_fails_and_the_older_package_brings_the_sensor_back(machine):
    done = machine.run(f"{INSTALL} {machine.make_later_package('unsound', broken=True)}", check=False)
    assert done.returncode and "does not start" in done.stdout and "--nonsense" in done.stdout
    machine.run(f"{INSTALL} --allow-downgrades /opt/rimewatch.deb")
    machine.assert_detects()


def test_removal_keeps_the_data_for_the_next_install_and_a_purge_leaves_nothing(machine):
    before = machine.say(KEPT)
    machine.run("apt-get remove -qq rimewatch")
    assert machine.unit("ActiveState") == "inactive" and not (machine.root / "usr/lib/rimewatch").exists()
    machine.run(f"{INSTALL} /opt/rimewatch.deb")
    assert machine.say(KEPT) == before
    machine.assert_detects()
    machine.run("apt-get purge -qq rimewatch")
    assert machine.leftovers() == set()


def test_in_doubt_it_starts_nothing_until_it_is_told_the_interface(machine):
    machine.site.network.cable(machine.site.sensor, "10.0.1.1/24", machine.site.network.host(), "10.0.1.2/24")
    assert "sudo dpkg-reconfigure rimewatch" in machine.say(f"{INSTALL} /opt/rimewatch.deb 2>&1")
    assert (machine.unit("ActiveState"), machine.unit("UnitFileState")) == ("inactive", "disabled")
    answer = "echo {} | DEBIAN_FRONTEND=teletype script -qec 'dpkg-reconfigure rimewatch' /dev/null"  # on a terminal
    said = machine.say(answer.format("eth/0"))
    assert "eth0 eth1" in said and "not an interface name" in said and "not started" in said
    assert "capturing on eth0" in machine.say(answer.format("eth0"))
    assert machine.unit("UnitFileState") == "enabled"
    machine.assert_detects()


def test_a_configuration_that_is_there_beforehand_is_used(machine):
    machine.run("apt-get purge -qq rimewatch")
    text = "capture: {interfaces: [eth0]}"
    machine.run(f"umask 077; mkdir /etc/rimewatch; echo '{text}' > {CONFIG}; {INSTALL} /opt/rimewatch.deb")
    assert machine.say(f"cat {CONFIG}") == text
    machine.assert_detects()


@pytest.mark.parametrize("release", SUITES)
def test_lintian_finds_no_error_that_is_not_explained(release):
    need_tools("lintian")
    found = run("lintian", "--fail-on", "error", package(release), timeout=1800, check=False)
    print(found.stdout)
    assert found.returncode == 0, found.stderr
