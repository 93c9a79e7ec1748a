from rimewatch.config import TelemetrySettings
from rimewatch.daemon.health import Health, Reading


def changes(seconds, state=lambda t: "up", packets=lambda t: 1000 * t, drops=lambda t: 0):
    health = Health(TelemetrySettings())
    return [
        (t, change.kind, change.active)
        for t in range(seconds)
        for change in health.observe(Reading(t, {"eth0": state(t)}, {"eth0": packets(t)}, drops(t)))
    ]


def test_a_healthy_sensor_says_nothing():
    assert changes(1000) == []


def test_silence_is_reported_once_and_so_is_its_end():
    assert changes(1000, packets=lambda t: max(t - 800, 0)) == [(300, "silence", True), (801, "silence", False)]


def test_a_dead_link_is_one_trouble_and_a_blink_is_none():
    found = changes(600, state=lambda t: "down" if t == 5 or 10 <= t < 500 else "up", packets=lambda t: min(t, 10))
    assert found == [(13, "interface", True), (500, "interface", False)]


def test_drops_must_be_sustained_and_more_than_a_trace():
    assert changes(100, drops=lambda t: 50_000 * (t >= 10)) == []
    assert changes(100, drops=lambda t: t // 5) == []
    assert changes(100, drops=lambda t: 100 * min(max(t - 10, 0), 20)) == [(13, "drops", True), (60, "drops", False)]
