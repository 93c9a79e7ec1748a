import random

import pytest

from rimewatch.site.link_counts import HistorySettings
from rimewatch.store import database, traffic, traffic_writer
from rimewatch.times import DAY, HOUR
from tests.support.history import MONDAY, busy_site, row, side


@pytest.fixture
def db(tmp_path):
    db = database.connect(tmp_path / "state.db")
    db.execute("BEGIN")
    return db


def id_of(number):
    return side(number)[0].key


def test_an_empty_history_answers(db):
    assert traffic.kept(db) is None
    assert traffic.links(db) == list(traffic.hours(db)) == traffic.volume(db, MONDAY, MONDAY + DAY).points == []


def test_any_period_adds_up_to_its_hours(db):
    chance = random.Random(1)
    rows = [row(2, 3, "tcp/502", MONDAY + hour * HOUR + 9, 1, chance.randint(1, 999), lasts=60) for hour in range(1700)]
    traffic_writer.add(db, [*rows, row(4, 5, "icmp", MONDAY + 9, 1, 7)])
    traffic_writer.prune(db, HistorySettings())
    for _ in range(150):
        length = chance.choice([1, 5, 30, 200, 1000]) * HOUR
        since = MONDAY + chance.randrange(1700) * HOUR
        [link] = traffic.links(db, since, since + length, id_of(3))
        assert link in traffic.links(db, since, since + length)
        counted = [each.counts for each in rows if link.counts.first <= each.counts.first <= link.counts.last]
        assert link.counts.to_server == sum(each.to_server for each in counted)
        assert since - length / 24 <= link.counts.first <= since + 9
        assert min(since + length, rows[-1].counts.last) - HOUR <= link.counts.last <= since + length * 25 / 24


def test_links_tell_what_is_new_writes_or_leaves_and_volumes_have_a_direction(db):
    later = MONDAY + 3 * DAY
    traffic_writer.add(db, [row(2, 3, "tcp/502", moment, 1, 10, 500, 7) for moment in (MONDAY, later)])
    traffic_writer.add(
        db, [row(4, 3, "tcp/502", later, 1, 1, 2, 0, 1), row("example.com", 3, "tcp/80", later, 1, 5, 6)]
    )
    assert [(link.is_new, link.changes, link.is_outside) for link in traffic.links(db)] == [
        (True, True, False),
        (True, False, True),
        (False, False, False),
    ]
    assert not any(link.is_new for link in traffic.links(db, later + HOUR))
    assert traffic.volume(db, later, later + DAY, outside=True).points == [(later, 6, 5)]
    assert traffic.volume(db, MONDAY, later + DAY).points == [(MONDAY, 10, 500), (later, 16, 508)]
    volume, links = traffic.around(db, id_of(3), later + 5)
    assert (volume.points, len(links)) == ([(later, 508, 16)], 3)


def test_history_follows_a_device_that_turns_out_to_be_another(db):
    traffic_writer.add(db, [row(2, 3, "tcp/80", MONDAY, 1, 10), row(9, 3, "tcp/80", MONDAY + 5, 1, 1)])
    traffic_writer.merge(db, gone=id_of(9), kept=id_of(2))
    assert [link.counts.to_server for link in traffic.links(db, device=id_of(2))] == [11]
    assert {each.client_address for each in traffic.hours(db, device=id_of(2))} == {"10.1.0.2", "10.1.0.9"}
    assert traffic.volume(db, MONDAY, MONDAY + HOUR, id_of(2)).points == [(MONDAY, 11, 0)]
    assert not traffic.links(db, device=id_of(9))


def test_old_days_go_and_a_wrong_clock_costs_one_day(db):
    traffic_writer.add(db, [row(2, 3, f"tcp/{day}", MONDAY + day * DAY, 1, 1) for day in [*range(100), 9000]])
    traffic_writer.prune(db, HistorySettings())
    assert {link.service for link in traffic.links(db)} == {f"tcp/{day}" for day in [*range(10, 100), 9000]}
    assert len(list(traffic.hours(db))) == db.execute("SELECT count(*) FROM links WHERE service != ''").fetchone()[0]


def test_at_the_size_cap_hours_give_way_before_days(db):
    for rows in busy_site(3, 12):
        traffic_writer.add(db, rows)
    before = traffic.links(db)
    traffic_writer.prune(db, HistorySettings(max_mb=0.25))
    assert MONDAY - 11 * DAY < traffic.hourly_since(db) < MONDAY - DAY
    assert traffic.links(db) == before
    assert traffic.links(db, MONDAY - 12 * DAY, MONDAY - 12 * DAY + HOUR)
    assert traffic.volume(db, MONDAY - 12 * DAY, MONDAY - 10 * DAY).step_s == DAY
