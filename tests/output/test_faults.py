"""Whatever befalls a real rsyslog, the sensor and its disk, every opening arrives or is counted.

`make check-faults` tries more seeds, for longer.
"""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time

import pytest

from rimewatch.output import delivery
from tests.support.alerts import alert, incidents, read_events
from tests.support.disks import small_disk
from tests.support.needs import REPO, need_tools
from tests.support.netns import run, wait_until
from tests.support.rsyslog import Rsyslog

SEEDS, STEPS = int(os.environ.get("RIMEWATCH_FAULT_SEEDS", 1)), int(os.environ.get("RIMEWATCH_FAULT_STEPS", 20))


class Rig:
    """Each fault leaves things as they are if it does not apply."""

    def __init__(self, collector, folder, disk):
        self.collector, self.folder, self.disk = collector, folder, disk
        self.burst, self.raised, self.sensor, self.is_full = 100_000, 0, None, False

    def health(self, numbers=()):
        if self.sensor is None:
            words = ["-m", "tests.output.sender", self.folder, self.collector.url("tcp"), str(self.burst)]
            self.sensor = subprocess.Popen([sys.executable, *words], cwd=REPO, stdin=-1, stdout=-1, text=True)
        print(list(numbers), file=self.sensor.stdin, flush=True)
        return json.loads(self.sensor.stdout.readline())

    def send(self, count):
        self.raised += count
        self.health(range(self.raised - count, self.raised))

    def drain(self):
        wait_until(lambda: not self.health()["queued"], "an empty spool")

    def stop_sensor(self):
        if self.sensor:
            self.sensor.communicate(timeout=60)
            self.sensor = None

    def kill_sensor(self):
        if self.sensor:
            self.sensor.kill()
            self.stop_sensor()

    def hang_collector(self):
        self.collector.hang()

    def kill_collector(self):
        self.collector.stop(signal.SIGKILL)

    def stop_collector(self):
        self.collector.process.send_signal(signal.SIGCONT)
        self.collector.stop()

    def mend_collector(self):
        self.collector.process.send_signal(signal.SIGCONT)
        if self.collector.process.poll() is not None:
            self.collector.start()

    def dead_proxy(self):
        """In the collector's place, something reads all that it is given and closes in good order."""
        self.kill_collector()
        with socket.create_server(("127.0.0.1", self.collector.ports["tcp"])) as proxy:
            self.health()
            proxy.settimeout(60)
            with proxy.accept()[0] as connection, contextlib.suppress(TimeoutError):
                connection.settimeout(0.4)
                while connection.recv(1 << 16):
                    pass

    def fill_disk(self):
        self.disk.fill()
        self.is_full = True

    def free_disk(self):
        if self.is_full:
            self.disk.free()
        self.is_full = False

    def outcome(self):
        """Mend everything. Then: how many openings are missing, are in summaries, and are said to be lost."""
        self.free_disk()
        self.mend_collector()
        self.send(0)
        self.stop_sensor()  # which sends the pending summary
        self.burst = 100_000
        self.send(1)
        self.drain()
        self.stop_sensor()
        self.collector.stop()
        ours = {event["rimewatch"]["sequence"]: event["rimewatch"] for event in self.collector.events()}.values()
        singles = {each["incident"] for each in ours if each.get("state") == "open"}
        summaries = {each["incident"]: each["summary"]["incidents"] for each in ours if "summary" in each}
        lost = sum(each.get("lost", 0) for each in ours if each.get("sink") != "eve.json")
        return self.raised - len(singles), sum(summaries.values()), lost


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "disk").mkdir()
    with Rsyslog(tmp_path / "collector") as collector, small_disk(tmp_path / "disk", "8m") as disk:
        rig = Rig(collector, tmp_path / "disk", disk)
        yield rig
        rig.kill_sensor()


def test_a_hung_collector_is_killed_after_the_sensor_restarts(rig):
    rig.hang_collector()
    rig.send(30)
    rig.drain()
    rig.stop_sensor()
    rig.drain()
    rig.kill_collector()
    assert rig.outcome() == (0, 0, 0)


def test_a_proxy_takes_the_backlog_and_closes(rig):
    rig.kill_collector()
    rig.send(500)
    rig.dead_proxy()
    wait_until(lambda: rig.health()["queued"] == rig.health()["sent"] == 500, "the backlog to wait again")
    assert rig.outcome() == (0, 0, 0)


@pytest.mark.parametrize("ending", [Rig.stop_sensor, Rig.kill_sensor])
def test_what_a_full_disk_cost_is_counted_through_two_restarts(rig, ending):
    rig.kill_collector()
    rig.send(10)
    rig.fill_disk()
    rig.send(20)
    ending(rig)
    rig.send(0)
    ending(rig)
    missing, _, lost = rig.outcome()
    assert 15 <= missing <= lost <= missing + 3  # a few fit into the file's last block, and warnings are lost too


def test_a_kill_does_not_lose_a_storms_summary(rig):
    rig.burst = 10
    rig.send(100)
    rig.kill_sensor()
    assert rig.outcome() == (92, 92, 0)


@pytest.mark.parametrize("disk_fills", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_faults(rig, seed, disk_fills):
    chance = random.Random(f"{seed} {disk_fills}")
    faults = [rig.hang_collector, rig.kill_collector, rig.stop_collector, rig.dead_proxy, rig.stop_sensor]
    faults += [rig.kill_sensor, rig.mend_collector, rig.mend_collector] + [rig.fill_disk, rig.free_disk] * disk_fills
    rig.burst = 20
    for _ in range(STEPS // len(faults)):
        for fault in chance.sample(faults, len(faults)):
            rig.send(chance.randrange(12))
            time.sleep(chance.random() * 0.2)
            fault()
    missing, summarised, lost = rig.outcome()
    print(f"seed {seed}: of {rig.raised} openings {summarised} summarised, {missing - summarised} lost, {lost} counted")
    assert missing <= summarised + lost if disk_fills else (missing, lost) == (summarised, 0)


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_only_a_collector_that_shows_that_it_reads_is_spared_the_repeats(collector, start, monkeypatch, scheme):
    monkeypatch.setattr(delivery, "SETTLED_S", 0)
    repeats = []
    for number, hangs in enumerate([True, False, False]):
        router = start(collector.destination(scheme))
        router.send(alert(number))
        wait_until(lambda router=router: router.health()[0]["sent"], "delivery")
        if hangs:
            collector.hang()
        router.close(1.5 if hangs else 30)
        collector.process.send_signal(signal.SIGCONT)
        repeats.append(router.health()[0]["resent"])
    assert repeats == [0, 1, 0]


def test_a_hung_local_syslog_is_killed(collector, start):
    router = start(collector.destination("local", format="json"))
    collector.hang()
    for number in range(5):
        router.send(alert(number))
    time.sleep(0.3)
    collector.stop(signal.SIGKILL)
    collector.start()
    collector.wait_for(lambda: incidents(collector.alerts()) == list(range(5)))


@pytest.mark.parametrize("how", ["create", "nocreate", "copytruncate"])
def test_the_log_follows_logrotate(tmp_path, start, how):
    need_tools("logrotate")
    router, log = start(), tmp_path / "logs/eve.json"
    router.send(alert(1))
    wait_until(lambda: read_events(log), "a line")
    (tmp_path / "rotate.conf").write_text(f"{log} {{\n rotate 2\n {how}\n}}\n")
    run("logrotate", "--force", "--state", tmp_path / "rotate.state", tmp_path / "rotate.conf")
    router.send(alert(2))
    router.close()
    assert [incidents(read_events(each)) for each in (log.with_suffix(".json.1"), log)] == [[1], [2]]
