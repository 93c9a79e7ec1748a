import pytest

from rimewatch.output.storm import MAX_SOURCES, StormControl
from tests.support.alerts import alert, settings


def control(**others):
    return StormControl(settings(storm={"burst": 100, "per_minute": 10}, **others))


def summaries(storm, now):
    return [tally.summary(tally.last_timestamp) for tally in storm.due(now)]


def test_updates_run_out_first_and_high_severities_last():
    storm = control()
    kinds = [("update", 1), ("open", 4), ("open", 3), ("open", 2), ("open", 1)]
    passed = [sum(storm.admit(alert(n, state, severity=severity), 0) for n in range(200)) for state, severity in kinds]
    assert passed == [40, 15, 15, 15, 15]


def test_every_alert_passes_or_is_in_a_summary():
    storm, passed, counted = control(), 0, []
    for number in range(6000):
        counted += summaries(storm, number / 10)
        passed += storm.admit(alert(number, src=f"10.0.{number // 250}.{number % 250}"), number / 10)
    counted += summaries(storm, float("inf"))
    assert passed == pytest.approx(85 + 100, abs=1) and len(counted) == 10
    assert passed + sum(each["rimewatch"]["summary"]["incidents"] for each in counted) == 6000
    assert storm.counts == {"alerts": 6000, "passed": passed, "summarised": 6000 - passed, "folded": 0}


def test_a_storm_hides_neither_another_attack_nor_the_end_of_a_known_one():
    storm = control()
    for number in range(500):
        storm.admit(alert(number, severity=1), 0)
    assert storm.admit(alert(900, family="brute_force", severity=3), 0)
    assert storm.admit(alert(0, "close"), 0)
    assert not storm.admit(alert(499, "close"), 0)


def test_scans_from_outside_become_one_low_summary_an_hour():
    storm = control(home_networks=["10.0.0.0/8"])
    assert not any(storm.admit(alert(n, src=f"198.18.{n // 250}.{n % 250}", src_outside=True), n) for n in range(3000))
    assert summaries(storm, 3599) == []
    [summary] = summaries(storm, 3600)
    assert summary["alert"]["severity"] == 3
    assert summary["rimewatch"]["sources"] == MAX_SOURCES
    assert summary["rimewatch"]["reasons"][0]["text"] == (
        "3,000 alerts held back, with 3,000 new incidents, from at least 1,024 sources"
    )


@pytest.mark.parametrize(
    "event",
    [
        alert(family="flood", src="198.18.0.1", src_outside=True),
        alert(family="brute_force", src="198.18.0.1", src_outside=True),
        alert(src="10.1.2.3"),
        alert(src="198.18.0.1", src_outside=True) | {"proto": "ARP"},
        alert(src="2001:db8::5", dest="2001:db8::9", src_outside=True),
    ],
    ids=["flood", "guessing", "inside", "ARP", "no IPv6 home given"],
)
def test_what_is_not_background_noise_still_alerts(event):
    assert control(home_networks=["10.0.0.1/8"]).admit(event, 0)
