"""The installer and the unit under real systemd, in a container. Run by `make check-service`, after `make wheels`.

The tests are the life of one machine, in order.
"""

import json
import os
import re
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.deploy.container import Container, make_root
from tests.support.agent import scan
from tests.support.needs import REPO, need_root, need_tools
from tests.support.netns import Network, run, wait_until

WHEELS = Path(os.environ.get("WHEELS", REPO / "dist/wheels"))
INSTALL = "/opt/wheels/install.sh"
CONFIG = "/etc/rimewatch/rimewatch.yaml"


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def site(request, tmp_path_factory):
    need_root()
    need_tools("mmdebstrap", "systemd-nspawn", "dpkg-scanpackages", "nmap")
    root = tmp_path_factory.mktemp("machine") / "root"
    make_root(root, request.param)
    shutil.copytree(WHEELS / run("dpkg", "--print-architecture").stdout.strip(), root / "opt/wheels")
    with Network() as network:
        sensor, scanner, target = network.host("sensor"), network.host(), network.host()
        switch = network.switch(mirror_to=sensor)
        switch.plug(scanner, *(f"10.0.0.{last}/24" for last in range(10, 20)))
        switch.plug(target, "10.0.0.1/24")
        with Container(root, sensor) as machine:
            yield SimpleNamespace(machine=machine, scanner=scanner, target=target, unused=iter(scanner.addresses))
    shutil.rmtree(root)


@pytest.fixture
def machine(site):
    return site.machine


def assert_detects(site):
    source = next(site.unused)
    scan(site.scanner, site.target.address, source)
    alerts = "journalctl -t rimewatch -p warning -o cat"
    try:
        wait_until(lambda: re.search(rf"scan.*{re.escape(source)}\b", site.machine.say(alerts)), "the journal", 60)
    except TimeoutError:
        pytest.fail(site.machine.say("journalctl -u rimewatch -n 40 -o cat"))


def unit(machine, name):
    return machine.say(f"systemctl show -P {name} rimewatch")


def test_a_32_bit_system_is_refused(machine):
    machine.run("printf '#!/bin/sh\\necho 32\\n' > /usr/local/bin/getconf; chmod +x /usr/local/bin/getconf")
    done = machine.run(INSTALL, check=False)
    machine.run("rm /usr/local/bin/getconf")
    assert (done.returncode, "32-bit" in done.stderr) == (2, True)
    assert not (machine.root / "opt/rimewatch").exists()


def test_it_installs_with_no_network_or_compiler_and_sees_a_scan_through_the_mirror(site, machine):
    assert machine.run("command -v gcc", check=False).returncode
    assert "capturing on eth0" in machine.say(INSTALL)
    assert (unit(machine, "ActiveState"), unit(machine, "UnitFileState")) == ("active", "enabled")
    assert_detects(site)
    assert "healthy" in machine.say("rimewatch status")
    assert "local took the test alert" in machine.say("rimewatch check --send")


def test_it_is_unprivileged_and_private(machine):
    process = dict(re.findall(r"(\w+):\s+(\w+)", machine.say(f"cat /proc/{unit(machine, 'MainPID')}/status")))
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


def test_the_console_waits_for_a_user_then_serves_and_decides_with_no_privilege(machine):
    assert ":8477" not in machine.say("ss -Hltn")
    machine.run("apt-get update -qq && apt-get install -qq --no-install-recommends openssl curl")
    machine.run("echo a-long-password | rimewatch console user ada --password-stdin")
    wait_until(lambda: ":8477" in machine.say("ss -Hltn"), "the console")
    curl = "curl -ksSL -b /tmp/cookies -c /tmp/cookies https://127.0.0.1:8477"
    page = machine.say(f"{curl}/login -d name=ada -d password=a-long-password")
    token, incident = re.search(r'name="csrf" value="(\w+)"', page)[1], re.search(r"/incidents/\w+", page)[0]
    assert "Done: " in machine.say(f"{curl}{incident}/ack -d csrf={token}")
    pid = machine.say("systemctl show -P MainPID rimewatch-console")
    process = dict(re.findall(r"(\w+):\s+(\w+)", machine.say(f"cat /proc/{pid}/status")))
    assert (process["Uid"], int(process["CapBnd"], 16)) == (machine.say("id -u rimewatch-console"), 0)
    machine.run("rimewatch check")


def test_a_reload_keeps_the_process_and_the_sandbox_allows_every_feature(site, machine):
    pid = unit(machine, "MainPID")
    machine.run("apt-get update -qq && apt-get install -qq --no-install-recommends libpcap0.8")
    machine.run(rf"sed -i -E 's/# (filter:|sample_log:|prometheus:|  enabled:|learn:)/\1/' {CONFIG}")
    machine.run("rimewatch check && systemctl reload rimewatch")
    wait_until(lambda: json.loads(machine.say("rimewatch status --json"))["reloads"]["done"], "the reload")
    assert_detects(site)
    assert "127.0.0.1:9477" in machine.say("ss -Hltn")
    assert unit(machine, "MainPID") == pid


def test_the_watchdog_spares_a_running_loop_and_restarts_a_hung_one(site, machine):
    drop_in = "/etc/systemd/system/rimewatch.service.d"
    machine.run(f"mkdir {drop_in} && printf '[Service]\\nWatchdogSec=5\\nTimeoutAbortSec=1\\n' > {drop_in}/quick.conf")
    machine.run("systemctl daemon-reload && systemctl restart rimewatch")
    pid = unit(machine, "MainPID")
    time.sleep(12)
    assert unit(machine, "MainPID") == pid
    machine.run(f"kill -STOP {pid}")
    wait_until(lambda: unit(machine, "MainPID") != pid and unit(machine, "SubState") == "running", "a restart", 90)
    machine.run(f"rm -r {drop_in} && systemctl daemon-reload && systemctl restart rimewatch")
    assert_detects(site)


def test_stopping_closes_incidents(machine):
    machine.run("systemctl stop rimewatch")
    began, ended = (int(unit(machine, f"{edge}TimestampMonotonic")) for edge in ("ActiveExit", "InactiveEnter"))
    print(f"stopped in {(ended - began) / 1e6:.2f} s")
    assert (unit(machine, "Result"), ended - began < 5e6) == ("success", True)
    assert (
        json.loads(machine.say("grep '\"alert\"' /var/log/rimewatch/eve.json | tail -1"))["rimewatch"]["state"]
        == "close"
    )
    machine.run("systemctl start rimewatch")


@pytest.mark.parametrize("damage", ["rm numpy-*.whl", "sed -i 's/ run / run --nonsense /' rimewatch.service"])
def test_a_failed_upgrade_leaves_the_old_version_running(site, machine, damage):
    before = machine.say("readlink /opt/rimewatch/current; ls /opt/rimewatch; systemctl cat rimewatch")
    done = machine.run(f"rm -rf /opt/bad; cp -r /opt/wheels /opt/bad; cd /opt/bad; {damage}; ./install.sh", check=False)
    assert (done.returncode, "the old version is kept" in done.stderr) == (1, True)
    assert machine.say("readlink /opt/rimewatch/current; ls /opt/rimewatch; systemctl cat rimewatch") == before
    assert_detects(site)


def test_an_upgrade_from_source_keeps_configuration_and_state(site, machine):
    run("git", "clone", "--quiet", REPO, machine.root / "opt/checkout")
    machine.run("echo kept > /var/lib/rimewatch/marker")
    kept = f"cat {CONFIG} /var/lib/rimewatch/marker; head -1 /var/log/rimewatch/eve.json"
    before, release = machine.say(kept), machine.say("readlink /opt/rimewatch/current")
    machine.run(
        "PIP_NO_INDEX=1 PIP_FIND_LINKS='/opt/wheels /opt/offline' /opt/checkout/deploy/install.sh", timeout=3600
    )
    assert machine.say(kept) == before
    assert machine.say("ls -d /opt/rimewatch/release-*") == machine.say("readlink /opt/rimewatch/current") != release
    assert_detects(site)


def test_uninstalling_keeps_data_until_told_to_purge(machine):
    def left():
        return machine.say("ls -d /{opt,etc,var/lib,var/log,usr/local/bin}/rimewatch 2>&-; id -un rimewatch 2>&-; true")

    machine.run(f"{INSTALL} --uninstall")
    assert left().split() == ["/etc/rimewatch", "/var/lib/rimewatch", "/var/log/rimewatch", "rimewatch"]
    assert unit(machine, "LoadState") == "not-found"
    machine.run(f"{INSTALL} --uninstall --purge")
    assert left() == ""
