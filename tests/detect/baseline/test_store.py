"""The site as the daemon holds it: across restarts, clock steps, power cuts and `rimewatch accept`."""

import contextlib
import json

import pytest

from rimewatch.config import Config
from rimewatch.detect.baseline.detector import BaselineDetector
from rimewatch.detect.baseline.settings import SiteSettings
from rimewatch.errors import InputError
from rimewatch.sensor import Options, assemble
from tests.detect.baseline.plant import (
    CAMERA,
    MONITOR,
    PLC,
    STRANGER,
    connection,
    outside,
    probes,
    repeated,
    routine,
    stamped,
)
from tests.support.captures import START, frames

DAY = 86400
HALF_AN_HOUR = SiteSettings(learn=True, learn_days=1800 / DAY)
C2 = outside("203.0.113.9")


class Daemon:
    def __init__(self, bench, settings, baseline=None):
        self.events = []
        options = Options(model=bench.model, baseline=baseline)
        self.engine = assemble(Config(site=settings), options, self.events.append, state_dir=bench.folder)

    def hears(self, packets):
        """The reasons of the incidents that these packets open."""
        self.events.clear()
        self.engine.feed(frames(stamped(packets)))
        self.engine.advance(int(START + max(time for time, _ in packets) + 25) * 10**6)
        return [e["rimewatch"]["reasons"][0]["text"] for e in self.events if e["rimewatch"]["state"] == "open"]

    @property
    def status(self):
        return self.engine.site.detector(BaselineDetector).status()


@contextlib.contextmanager
def running(bench, settings=HALF_AN_HOUR):
    daemon = Daemon(bench, settings)
    yield daemon
    daemon.engine.finish()
    daemon.engine.close()


def test_only_observed_time_counts_across_restarts_and_clock_steps(bench):
    with running(bench) as daemon:
        daemon.hears(routine(0, 5))
        daemon.hears(routine(400 * DAY, 5))
    with running(bench) as daemon:
        assert 550 <= daemon.status["observed_s"] <= 660
        daemon.hears(routine(30 * DAY, 3))
        assert daemon.hears(routine(-DAY, 3) + connection(-DAY + 9, PLC, C2, 25)) == []
        assert daemon.status["learning"]
    with running(bench) as daemon:
        daemon.hears(routine(31 * DAY, 20))
        assert not json.loads(bench.baseline.read_text())["learning"]
        assert daemon.hears(connection(32 * DAY, PLC, C2, 25)) == []
        assert len(daemon.hears(connection(32 * DAY + 60, PLC, C2, 23))) == 1


def test_eight_days_take_in_a_weekly_job(bench):
    def day(number):
        return repeated(range(number * DAY, (number + 1) * DAY, 540), connection, CAMERA, PLC, 502)

    for number in range(9):
        with running(bench, SiteSettings(learn=True)) as daemon:
            assert daemon.status["learning"]
            assert daemon.hears(day(number) + connection(number * DAY + 9, PLC, C2, 25) * (number == 6)) == []
    with running(bench, SiteSettings(learn=True)) as daemon:
        assert (daemon.status["learning"], daemon.status["steady"]) == (False, 2)
        assert daemon.hears(day(13) + connection(13 * DAY + 9, PLC, C2, 25)) == []


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: bytes(len(data)), lambda _: b""])
def test_a_damaged_baseline_gives_way_to_the_one_before(bench, damage, caplog):
    Daemon(bench, HALF_AN_HOUR).hears(routine(0, 25))  # and the power fails
    bench.baseline.write_bytes(damage(bench.baseline.read_bytes()))
    assert 550 < Daemon(bench, HALF_AN_HOUR).status["observed_s"] < 700
    assert "the version before it is used" in caplog.text
    for path in bench.folder.glob("baseline.json*"):
        path.write_bytes(damage(path.read_bytes()))
    (bench.folder / "noticed.json").write_bytes(bytes(50))
    assert Daemon(bench, HALF_AN_HOUR).status["observed_s"] == 0


def test_a_file_that_the_user_names_is_never_set_aside(bench):
    capture = bench.capture(routine(0, 1))
    with pytest.raises(InputError, match="not a baseline"):
        Daemon(bench, HALF_AN_HOUR, capture)
    assert list(bench.folder.iterdir()) == [capture]


def test_a_restart_repeats_no_report(learned):
    def news(time):
        return connection(time, STRANGER, C2, 443) + connection(time, PLC, C2, 443)

    for time, count in ((3600, 2), (7200, 0), (3700 + DAY, 1)):
        with running(learned, SiteSettings()) as daemon:
            assert len(daemon.hears(news(time))) == count


def test_a_running_daemon_takes_in_an_accepted_change_and_a_relearning(learned):
    with running(learned, SiteSettings()) as daemon:
        assert len(daemon.hears(connection(3600, PLC, C2, 443))) == 1
        assert "first connection outside" in learned.accept()
        learned.accept(PLC.address)
        learned.accept("--relearn", CAMERA.address, "--for", "10m")
        assert daemon.hears(connection(2 * DAY, PLC, C2, 443)) == []
        assert daemon.status["changes"] == 0
        assert daemon.hears(repeated(range(2 * DAY + 60, 2 * DAY + 900, 30), connection, CAMERA, C2, 8883)) == []
        assert learned.device(CAMERA)["uses"] == {"tcp/8883": ["203.0.0.0/16"]}
        assert len(daemon.hears(connection(3 * DAY, CAMERA, C2, 23))) == 1


def test_accepting_a_rule_while_learning_loses_nothing_on_either_side(bench):
    def sweeps(start):
        return repeated(range(start, start + 700, 60), probes, MONITOR, PLC, range(1, 30))

    with running(bench, SiteSettings(learn=True)) as daemon:
        assert len(daemon.hears(routine(0, 12) + sweeps(5) + connection(690, PLC, C2, 25))) == 1
        assert "uses" not in bench.device(PLC)  # not saved yet
        bench.accept("--rule", 1)
        assert daemon.hears(sweeps(2000)) == []
        assert daemon.engine.site.rules.status()[0]["hidden"] > 0
    assert "tcp/25" in bench.device(PLC)["uses"]
    assert len(json.loads(bench.baseline.read_text())["rules"]) == 1


def test_a_bad_edit_leaves_the_baseline_in_force(learned, caplog):
    with running(learned, SiteSettings()) as daemon:
        learned.baseline.write_text("{ oops")
        assert len(daemon.hears(connection(3600, PLC, C2, 443))) == 1
    assert caplog.text.count("keeping the baseline in use") == 1
    assert learned.baseline.read_text() == "{ oops"
