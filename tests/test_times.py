import time
from datetime import datetime

import pytest

from rimewatch import times


@pytest.fixture(autouse=True)
def berlin(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def at(text):
    return datetime.fromisoformat(text).timestamp()


NOW = "2030-01-16 10:00"  # a Wednesday


def test_durations():
    typed = ("90", "1.5h", " 2 D ", "30min", "1h30m", "2 days")
    assert [times.duration(text) for text in typed] == [90, 5400, 172800, 1800, 5400, 172800]
    for text in ("", "0s", "-1h", "2 eons", "nan", "1.2.3"):
        with pytest.raises(times.TimeError):
            times.duration(text)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2d", "2030-01-14 10:00"),
        ("4 hours ago", "2030-01-16 06:00"),
        ("now", NOW),
        ("an hour ago", "2030-01-16 09:00"),
        ("last week", "2030-01-09 10:00"),
        ("the past 2 months", "2029-11-17 10:00"),
        ("last wednesday", "2030-01-09"),
        ("last monday at noon", "2030-01-14 12:00"),
        ("today", "2030-01-16"),
        ("Yesterday at 14:00", "2030-01-15 14:00"),
        ("2pm yesterday", "2030-01-15 14:00"),
        ("9:30", "2030-01-16 09:30"),
        ("14:00", "2030-01-15 14:00"),
        ("monday", "2030-01-14"),
        ("thu 8am", "2030-01-10 08:00"),
        ("2030-01-02", "2030-01-02"),
        ("20300102", "2030-01-02"),
        ("2030/01/02 14:00", "2030-01-02 14:00"),
        ("2030-01-02T14:00", "2030-01-02 14:00"),
        ("2030-01-02T14:00:00.000000+0000", "2030-01-02 15:00"),
        ("2030-01-02 14:00 UTC", "2030-01-02 15:00"),
        ("2030-01-02 14:00:00 CET", "2030-01-02 14:00"),
        ("2.1.2030", "2030-01-02"),
        ("13/01/2030", "2030-01-13"),
        ("1/13/2030", "2030-01-13"),
        ("Jan 2, 2030", "2030-01-02"),
        ("24 dec", "2029-12-24"),
    ],
)
def test_looking_back(typed, meant):
    assert times.since(typed, at(NOW)) == at(meant)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("4h", "2030-01-16 14:00"),
        ("9:30", "2030-01-17 09:30"),
        ("monday", "2030-01-22"),
        ("next wednesday", "2030-01-24"),
        ("tomorrow 6:00", "2030-01-17 06:00"),
        ("2030-03-31", "2030-04-01"),  # a day of 23 hours
        ("2 jan", "2031-01-03"),
    ],
)
def test_looking_ahead(typed, meant):
    assert times.until(typed, at(NOW)) == at(meant)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("02/01/2030", "2 January or 1 February"),
        ("2030-10-27 02:30", "clocks changed"),
        ("14:00 PST", "zone"),
        ("14", "needs a unit"),
        *[(text, "is not a time") for text in ("", "soon", "march", "2030-02-30", "today monday", "25:00", "9" * 9999)],
    ],
)
def test_refusals_name_their_cause(typed, cause):
    with pytest.raises(times.TimeError, match=cause):
        times.since(typed, at(NOW))
