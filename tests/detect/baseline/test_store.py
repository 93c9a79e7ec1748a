"""The site as the daemon holds it: across restarts, clock steps, power cuts and `rimewatch accept`."""

import json

import pytest

from rimewatch.config import Config
from rimewatch.detect.baseline.detector import BaselineDetector
from rimewatch.detect.baseline.settings import SiteSettings
from rimewatch.errors import InputError
from tests.detect.baseline.plant import (
    CAMERA,
    HMI,
    MONITOR,
    PLC,
    ROUTER,
    STRANGER,
    Workbench,
    arrival,
    connection,
    outside,
    probes,
    repeated,
    routine,
    stamped,
)
from tests.support.kept import Kept, State

DAY = 86400
HALF_AN_HOUR = SiteSettings(learn=True, learn_days=1800 / DAY)
C2 = outside("203.0.113.9")


class Daemon(Kept):
    def __init__(self, bench, settings, baseline=None):
        super().__init__(bench.folder, Config(site=settings), model=bench.model, baseline=baseline)

    def hears(self, packets):
        """The reasons of the incidents that these packets open."""
        alerts = [each["rimewatch"] for each in self.hear(stamped(packets), then=45)]
        return [each["reasons"][0]["text"] for each in alerts if each["state"] == "open"]

    @property
    def troubles(self):
        return {kind for detector, kind in self.engine.troubles() if detector == "baseline"}

    @property
    def section(self):
        return self.engine.site.detector(BaselineDetector).section_of("toy")

    @property
    def status(self):
        return self.engine.site.detector(BaselineDetector).status()


def running(bench, settings=HALF_AN_HOUR):
    return Daemon(bench, settings)


def stored(bench):
    """Put the store's baseline where `bench` looks for it."""
    State(bench.folder).run("accept", "--export", bench.folder / "export.json")
    export = Workbench(bench.folder, bench.model)
    export.baseline = bench.folder / "export.json"
    return export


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
        assert not json.loads(stored(bench).baseline.read_text())["learning"]
        assert daemon.hears(connection(32 * DAY, PLC, C2, 25)) == []
        assert len(daemon.hears(connection(32 * DAY + 60, PLC, C2, 23))) == 1


def test_eight_days_take_in_a_weekly_job(bench):
    def day(number):
        return repeated(range(number * DAY, (number + 1) * DAY, 540), connection, CAMERA, PLC, 502)

    for number in range(9):
        with running(bench, SiteSettings(learn=True)) as daemon:
            assert daemon.status["learning"]
            assert daemon.hears(day(number) + connection(number * DAY + 9, PLC, CAMERA, 25) * (number == 6)) == []
    with running(bench, SiteSettings(learn=True)) as daemon:
        assert (daemon.status["learning"], daemon.status["steady"]) == (False, 2)
        assert daemon.hears(day(13) + connection(13 * DAY + 9, PLC, CAMERA, 25)) == []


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
        assert "first connection outside" in daemon.run(
            "accept",
        )
        daemon.run("accept", PLC.address)
        daemon.run("accept", "--relearn", CAMERA.address, "--for", "10m")
        assert daemon.hears(connection(2 * DAY, PLC, C2, 443)) == []
        assert daemon.status["changes"] == 0
        later = range(2 * DAY + 60, 2 * DAY + 900, 30)
        assert (
            daemon.hears(repeated(later, connection, CAMERA, C2, 8883) + repeated(later, connection, HMI, PLC, 502))
            == []
        )
        assert stored(learned).device(CAMERA)["uses"] == {"tcp/8883": ["203.0.0.0/16"]}
        assert len(daemon.hears(connection(3 * DAY, CAMERA, C2, 23))) == 1


def test_accepting_a_rule_while_learning_loses_nothing_on_either_side(bench):
    def sweeps(start):
        return repeated(range(start, start + 700, 60), probes, MONITOR, PLC, range(1, 30))

    with running(bench, SiteSettings(learn=True)) as daemon:
        assert len(daemon.hears(routine(0, 12) + sweeps(5) + connection(690, PLC, C2, 25))) == 1
        daemon.run("accept", "--rule", 1)
        assert daemon.hears(sweeps(2000)) == []
        assert daemon.engine.site.rules.status()[0]["hidden"] > 0
    assert "tcp/25" in stored(bench).device(PLC)["uses"]
    assert len(json.loads(stored(bench).baseline.read_text())["rules"]) == 1


def test_a_bad_edit_leaves_the_baseline_in_force(learned):
    with running(learned, SiteSettings()) as daemon:
        learned.baseline.write_text("{ oops")
        assert len(daemon.hears(connection(3600, PLC, C2, 443))) == 1
        assert "keeping the baseline in use" in daemon.keeper.troubles()["baseline_file"]
    assert learned.baseline.read_text() == "{ oops"


def test_the_hours_between_a_quiet_devices_reports_count(bench):
    with running(bench, SiteSettings()) as daemon:
        daemon.hears(repeated(range(0, 7 * DAY // 2 + 1, 21 * 3600), connection, CAMERA, C2, 443))
        assert daemon.status["observed_s"] == pytest.approx(3.5 * DAY, abs=100)


def test_a_device_that_comes_just_after_learning_is_new_however_the_packets_are_cut(bench):
    with running(bench) as daemon:
        (reason,) = daemon.hears(routine(0, 40) + connection(2100, STRANGER, C2, 443))
        assert reason.startswith(STRANGER.address)


def test_time_spent_blind_is_neither_learning_nor_silence(bench):
    with running(bench) as daemon:
        daemon.hears(routine(0, 31))
        coverage = daemon.engine.devices.coverage
        daemon.engine.devices.after_step.append(lambda step: setattr(coverage, "is_blind", True))
        assert daemon.hears(repeated(range(1900, 4000, 30), arrival, ROUTER)) == []
    (afresh := bench.folder / "afresh").mkdir()
    with running(Workbench(afresh, bench.model)) as daemon:
        coverage = daemon.engine.devices.coverage
        daemon.engine.devices.after_step.append(lambda step: setattr(coverage, "is_blind", True))
        daemon.hears(routine(0, 40))
        assert (daemon.status["observed_s"], daemon.status["learning"]) == (0, True)


def test_the_end_of_learning_is_one_notice(bench):
    with running(bench) as daemon:
        daemon.hears(routine(0, 40))
        assert [event["rimewatch"]["kind"] for event in daemon.events] == ["learned"]


def test_after_its_first_day_a_devices_first_contact_with_the_outside_is_news_and_no_habit(bench):
    polls = repeated(range(0, 2 * DAY, 540), connection, HMI, PLC, 502)
    outings = connection(DAY // 2, HMI, C2, 443) + connection(DAY + 4000, HMI, C2, 80)
    with running(bench, SiteSettings()) as daemon:
        (reason,) = daemon.hears(polls + outings + connection(DAY + 5000, PLC, C2, 443))
        assert reason.startswith("10.1.0.10 made its first connection outside") and daemon.status["learning"]
    assert "uses" not in stored(bench).device(PLC)


def test_an_exposure_is_reported_while_learning_and_stays_listed(bench):
    with running(bench) as daemon:
        (reason,) = daemon.hears(routine(0, 31) + repeated((100, 200), connection, C2, CAMERA, 23))
        assert "1 service open to the outside" in daemon.status["summary"]
    assert reason.startswith("10.1.0.12 answers the outside on TCP port 23 (Telnet)") and reason in daemon.run(
        "accept",
    )


def test_the_configuration_names_a_baseline(learned):
    config = learned.folder / "site.yaml"
    config.write_text("site: {baseline: baseline.json}")
    capture = learned.capture(connection(3600, PLC, C2, 443))
    assert "first connection outside" in learned.run("replay", capture, "--json", "--config", config)
    learned.baseline.unlink()
    with pytest.raises(FileNotFoundError):  # and it is not quietly learned instead
        Daemon(learned, SiteSettings(baseline=str(learned.baseline)))


def test_hearing_none_of_the_devices_is_a_trouble_until_they_are_back(bench):
    bench.learn(routine(-600, 65))
    with running(bench, SiteSettings()) as daemon:
        chatter = repeated(range(3600, 6000, 30), arrival, ROUTER)
        assert daemon.hears(chatter) == []
        assert daemon.troubles == {"outage"}
        assert daemon.hears(routine(6030, 15)) == []
        assert not daemon.troubles


def test_a_section_is_saved_judged_offered_and_relearned(bench):
    key = f"writes {HMI.mac} {PLC.mac}"
    with running(bench) as daemon:
        daemon.section.put(key, [1])
        assert daemon.section.learns(HMI.mac)
        daemon.hears(routine(0, 31))
    with running(bench) as daemon:
        assert (daemon.section.get(key), daemon.section.learns(HMI.mac)) == ([1], False)
        daemon.section.offer(key, (1, 2), device=PLC.mac, text="wrote to area 2", severity=2, stamp=0)
        daemon.hears(routine(3600, 1))
        assert "wrote to area 2" in daemon.run("accept", PLC.address)
        daemon.hears(routine(3700, 1))
        assert (daemon.section.get(key), daemon.status["changes"]) == ([1, 2], 0)
        daemon.run("accept", "--relearn", HMI.address)
        daemon.hears(routine(3800, 1))
        assert (daemon.section.get(key), daemon.section.learns(HMI.mac)) == (None, True)


def test_a_full_section_makes_room_for_another_device(bench):
    with running(bench) as daemon:
        for number in range(9000):
            daemon.section.put(f"calls laptop {number}", "x" * 200)
        daemon.section.put("calls plc 1", "x" * 300)
        assert (daemon.section.get("calls plc 1"), daemon.troubles) == ("x" * 300, {"toy"})


def test_an_edit_of_the_file_is_taken_in_and_spares_what_was_decided_since(learned):
    with running(learned, SiteSettings()) as daemon:
        daemon.hears(connection(3600, PLC, C2, 443))
        daemon.run("accept", PLC.address)
        edited = json.loads(learned.baseline.read_text())
        next(each for each in edited["devices"] if each["id"] == HMI.mac)["uses"]["tcp/23"] = ["203.0.0.0/16"]
        learned.baseline.write_text(json.dumps(edited))
        daemon.settle()
        assert daemon.hears(connection(2 * DAY, PLC, C2, 443) + connection(2 * DAY, HMI, C2, 23)) == []


def test_the_daemons_own_baseline_comes_back_when_no_other_is_named(bench, tmp_path_factory):
    other = Workbench(tmp_path_factory.mktemp("etc"), bench.model)
    other.learn(routine(0, 5))
    with running(bench) as daemon:
        daemon.hears(routine(0, 12))
    own = daemon.status["observed_s"]
    with running(bench, SiteSettings(baseline=str(other.baseline))) as daemon:
        assert not daemon.status["learning"]
        daemon.settle()
        daemon.run("accept", "--baseline", other.baseline, "--relearn", HMI.address)
        assert other.device(HMI)["relearn_s"] and daemon.section.learns(HMI.mac)
    with running(bench) as daemon:
        assert (daemon.status["learning"], daemon.status["observed_s"]) == (True, own)
