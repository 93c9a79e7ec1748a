"""The Ansible role, over SSH, on three gateways under real systemd. Run by `make check-ansible`, after `make deb`.

The tests are the life of one fleet, in order. ANSIBLE_PLAYBOOK names another Ansible to try.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import threading
from types import SimpleNamespace

import pytest
import yaml

from tests.deploy.container import Container, make_root
from tests.deploy.packages import DIST, package, version_of
from tests.support.agent import scan
from tests.support.bundles import tiny_bundle
from tests.support.inboxes import Webhook
from tests.support.needs import REPO, need_root, need_tools
from tests.support.netns import Network, run, wait_until
from tests.support.rsyslog import make_certificates

PLAYBOOK = os.environ.get("ANSIBLE_PLAYBOOK", "ansible-playbook")
RELEASES = {"hall": 12, "pumps": 13, "store": 12}
OFFICE = "10.0.0.1"
SHIPPED = "live", "captures"
SECRET = "Zq123Secret"


@contextlib.contextmanager
def gateway(folder, name, host, key):
    """As a Pi comes: a user with sudo, an SSH server, and the same hostname as every other."""
    make_root(root := folder / name, RELEASES[name])
    (root / "etc/hostname").write_text("raspberrypi\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost raspberrypi\n")
    with Container(root, host) as machine:
        machine.run("apt-get install -qq --no-install-recommends openssh-server sudo && useradd -m -s /bin/bash pi")
        machine.run(f"mkdir ~pi/.ssh; echo '{key}' > ~pi/.ssh/authorized_keys; systemctl start ssh")
        (root / "etc/sudoers.d/pi").write_text("pi ALL=(ALL) NOPASSWD: ALL\n")
        yield machine
    shutil.rmtree(root)


def start_broker(folder, office):
    """With the files that the how-to gives."""
    make_certificates(folder, OFFICE)
    text = re.search(r"(?s)# /etc/mosquitto/conf.d.*?```", (REPO / "docs/howto/fleet.md").read_text())[0]
    text = (
        re.sub(r"(?m)^ +|```", "", text).replace("/certs/broker", "/collector").replace("/etc/mosquitto", str(folder))
    )
    conf, rules = text.split("\n\n")
    (
        (folder / "conf").write_text(f"user root\n{conf}\n"),
        (folder / "rules").write_text(rules),
        (folder / "users").touch(),
    )
    for user in (*RELEASES, "console"):
        run("mosquitto_passwd", "-b", folder / "users", user, SECRET)
    office.start("mosquitto", "-c", folder / "conf", stderr=subprocess.DEVNULL)
    office.wait_for_port(8883)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    need_root()
    need_tools(PLAYBOOK, "ssh", "mmdebstrap", "systemd-nspawn", "dpkg-scanpackages", "mosquitto", "nmap")
    folder = tmp_path_factory.mktemp("fleet")
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    with Network() as network:
        office, hosts = network.host("office"), {name: network.host(name) for name in RELEASES}
        switch = network.switch()
        switch.plug(office, *(f"10.0.0.{last}/24" for last in (1, 2, 3)))
        for last, host in enumerate(hosts.values(), 11):
            switch.plug(host, f"10.0.0.{last}/24")
        start_broker(folder / "broker", office)
        with office.entered():
            phone = network.enter_context(Webhook(OFFICE))
        key = (folder / "key.pub").read_text().strip()
        machines = {name: network.enter_context(gateway(folder, name, host, key)) for name, host in hosts.items()}
        yield SimpleNamespace(folder=folder, office=office, hosts=hosts, machines=machines, phone=phone)


def inventory(fleet):
    def broker(user):
        return {"url": f"mqtts://{user}:{SECRET}@{OFFICE}", "ca_file": "ca.pem"}

    hosts = {name: {"ansible_host": host.address} for name, host in fleet.hosts.items()}
    hub = {"fleet": broker("console") | {"silent_s": 20}, "output": {"notify": [fleet.phone.url()]}}
    hosts["hall"]["rimewatch_site_config"] = hub
    hosts["store"]["rimewatch_site_config"] = {"output": {"site_name": "Cold store"}}
    shared = {
        "ansible_user": "pi",
        "ansible_ssh_private_key_file": str(fleet.folder / "key"),
        "ansible_ssh_common_args": f"-o StrictHostKeyChecking=accept-new -o UserKnownHostsFile={fleet.folder}/known",
        "rimewatch_packages": str(DIST),
        "rimewatch_files": [str(fleet.folder / "broker/ca.pem")],
        "rimewatch_config": {
            "capture": {"promiscuous": False},
            "output": {"mqtt": [broker("{{ inventory_hostname }}") | {"fleet": True}]},
        },
        "rimewatch_console_users": [{"name": "ada", "password": SECRET}],
        "rimewatch_watch_s": 3,
    }
    return {"rimewatch": {"hosts": hosts, "vars": shared}}


def play(fleet, book, *options, when=None, **variables):
    """`when` is a condition, and what is to happen during the run once it holds."""
    (fleet.folder / "inventory.yml").write_text(yaml.safe_dump(inventory(fleet)))
    ended = threading.Event()

    def meddle():
        while when and not ended.wait(0.1):
            if when[0]():
                return when[1]()

    (meddler := threading.Thread(target=meddle, daemon=True)).start()
    words = "-i", fleet.folder / "inventory.yml", "-e", json.dumps(variables), "--diff", *options, book
    env = os.environ | {"ANSIBLE_HOME": str(fleet.folder / "ansible"), "LC_ALL": "C.UTF-8"}
    place = {"cwd": REPO / "deploy/ansible", "stdin": subprocess.DEVNULL, "env": env}
    done = fleet.office.run(PLAYBOOK, *words, check=False, timeout=1800, **place)
    ended.set(), meddler.join()
    print(done.stdout, done.stderr)
    assert SECRET not in done.stdout + done.stderr
    return done


def lineup(machine):
    status = json.loads(machine.say("rimewatch model status --json"))
    return status["running"] and [(each["role"], each["label"].partition("@")[0]) for each in status["models"]]


def lineups(fleet):
    return [lineup(machine) for machine in fleet.machines.values()]


def journal(machine):
    return machine.say("rimewatch decisions")


def journalled(machine, words):
    """A condition that is cheap to ask often."""
    return lambda: words in (machine.root / "var/log/rimewatch/eve.json").read_text()


def changes(done):
    return [int(count) for count in re.findall(r"changed=(\d+)", done.stdout)]


def bundle(fleet, name, **fields):
    return str(tiny_bundle(fleet.folder / name, name=name, **fields))


def sites(fleet, path=""):
    hall = fleet.machines["hall"]
    if not hasattr(fleet, "token"):
        fleet.token = hall.say("rimewatch console token check")
    fleet.hosts["hall"].wait_for_port(8477)
    options = "-ks", "--noproxy", "*", "-H", f"Authorization: Bearer {fleet.token}"
    return json.loads(fleet.office.run("curl", *options, f"https://10.0.0.11:8477/api/v1/sites{path}").stdout)


def test_it_installs_and_configures_every_gateway_and_a_second_run_changes_nothing(fleet):
    assert play(fleet, "install.yml").returncode == 0
    assert lineups(fleet) == [[SHIPPED]] * 3
    again = play(fleet, "install.yml")
    assert (again.returncode, changes(again)) == (0, [0, 0, 0])


def test_the_installed_console_shows_the_three_sites_and_a_scan_of_one(fleet):
    wait_until(lambda: sum(row["reports"] for row in sites(fleet)["sites"]) == 3, "three reports", 90)
    rows = {row["name"]: row["version"] for row in sites(fleet)["sites"]}
    assert rows == dict.fromkeys(("hall", "pumps", "Cold store"), version_of(package(12)))
    scan(fleet.office, fleet.hosts["pumps"].address, "10.0.0.2")
    link = wait_until(lambda: next((each["url"] for each in sites(fleet, "/incidents")["incidents"]), None), "it", 90)
    assert link.startswith("https://10.0.0.12:8477/incidents/")
    fleet.machines["pumps"].run(f"rimewatch ack {link.rpartition('/')[2]}")
    wait_until(lambda: sites(fleet, "/incidents?show=handled")["total"], "it to show as handled")
    assert fleet.machines["hall"].say("systemctl show -P NRestarts rimewatch-console") == "0"


def test_a_bad_configuration_reaches_no_gateway(fleet):
    before = [machine.say("ls -A /etc/rimewatch; cat /etc/rimewatch/*.yaml") for machine in fleet.machines.values()]
    done = play(fleet, "install.yml", rimewatch_site_config={"memory": 100})
    assert done.returncode and "unknown key `memory`" in done.stdout and "[pumps]" not in done.stdout
    assert [each.say("ls -A /etc/rimewatch; cat /etc/rimewatch/*.yaml") for each in fleet.machines.values()] == before


def test_a_model_goes_to_shadow_and_then_live_on_all_three(fleet):
    assert play(fleet, "model.yml", rimewatch_model=bundle(fleet, "new"), rimewatch_promote=False).returncode == 0
    assert lineups(fleet) == [[SHIPPED, ("shadow", "new")]] * 3
    assert play(fleet, "model.yml", rimewatch_model=bundle(fleet, "new")).returncode == 0
    assert lineups(fleet) == [[("live", "new")]] * 3
    wait_until(lambda: {row["model"][:4] for row in sites(fleet)["sites"]} == {"new@"}, "the console to show it")
    again = play(fleet, "model.yml", rimewatch_model=bundle(fleet, "new"))
    assert (again.returncode, changes(again)) == (0, [0, 0, 0])


@pytest.mark.parametrize(("fault", "cause"), [("torn", "model.onnx"), ("blind", "raised no incident")])
def test_when_the_second_is_given_a_broken_bundle_the_first_goes_back_and_the_third_is_spared(fleet, fault, cause):
    hall, _, store = fleet.machines.values()
    good, broken = bundle(fleet, "next"), bundle(fleet, fault, limit=10**9 if fault == "blind" else 20)
    if fault == "torn":
        os.truncate(f"{broken}/model.onnx", 100)
    undos, spared = journal(hall).count("Undo"), journal(store)
    model = f"{{{{ '{broken}' if inventory_hostname == 'pumps' else '{good}' }}}}"
    done = play(fleet, "model.yml", rimewatch_model=model, rimewatch_batch=1)
    assert done.returncode and re.search(f"The rollout has stopped.*pumps: .*{cause}", done.stdout)
    assert lineups(fleet) == [[("live", "new")]] * 3
    assert (journal(hall).count("Undo"), journal(store)) == (undos + 1, spared)


def test_a_shadow_that_alerts_on_ordinary_traffic_is_never_promoted(fleet):
    hall, noisy = fleet.machines["hall"], bundle(fleet, "noisy", limit=-5)

    def visit():
        for _ in range(30):
            fleet.office.run("curl", "-ks", "--noproxy", "*", "--interface", "10.0.0.3", "https://10.0.0.11:8477/login")

    done = play(
        fleet, "model.yml", rimewatch_model=noisy, rimewatch_watch_s=15, when=(journalled(hall, "noisy@"), visit)
    )
    assert done.returncode and "opened by the shadow alone" in done.stdout
    assert lineups(fleet) == [[("live", "new")]] * 3 and "Use the model noisy" not in journal(hall)


def test_a_sensor_that_dies_after_its_promotion_takes_the_whole_fleet_back(fleet):
    hall, pumps, store = fleet.machines.values()
    when = journalled(pumps, "Use the model last@"), lambda: pumps.run("systemctl kill --signal KILL rimewatch")
    done = play(
        fleet, "model.yml", rimewatch_model=bundle(fleet, "last"), rimewatch_batch=1, rimewatch_watch_s=8, when=when
    )
    assert done.returncode and "The rollout has stopped" in done.stdout
    assert lineups(fleet) == [[("live", "new")]] * 3
    assert "Go back from the model last" in journal(hall) and "Use the model last" not in journal(store)


def test_a_gateway_that_is_cut_off_stops_the_rollout_and_pages(fleet):
    hall, pumps, store = fleet.machines.values()
    when = journalled(pumps, "Use the model cut@"), lambda: fleet.hosts["pumps"].ip("link set eth0 down")
    done = play(fleet, "model.yml", rimewatch_model=bundle(fleet, "cut"), rimewatch_batch=1, when=when)
    assert done.returncode and "pumps: it cannot be reached" in done.stdout
    assert [lineup(hall), lineup(store)] == [[("live", "new")]] * 2
    wait_until(lambda: "pumps has gone silent" in str(fleet.phone.posts), "the page", 180)
    print("the console's peak:", hall.say("grep VmHWM /proc/$(systemctl show -P MainPID rimewatch-console)/status"))
    fleet.hosts["pumps"].ip("link set eth0 up")
    wait_until(lambda: "pumps is back" in str(fleet.phone.posts), "the news of its return", 180)
