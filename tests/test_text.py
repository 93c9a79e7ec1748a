import time

import pytest

from rimewatch import text


def test_outside_text_stays_on_one_line_and_steers_no_terminal():
    assert text.printable("pump\n\x1b[2J\u202e") == r"pump\n\x1b[2J\u202e"
    assert text.printable("Kühlraum 3") == "Kühlraum 3"


@pytest.mark.parametrize("cell", ["=1+1", " +1", "-1", "@SUM(A1)"])
def test_a_cell_is_never_a_formula(cell):
    assert text.csv_text(cell) == f"'{cell}"


def test_columns_line_up_after_cleaning():
    assert list(text.columns([["a\n", "x"], ["b", ""]])) == [r"a\n  x", "b"]


def test_sizes_and_spans():
    assert [text.size(count) for count in (999, 1500, 2.5e9)] == ["999 bytes", "1.5 kB", "2.5 GB"]
    assert [text.span(seconds) for seconds in (1, 119, 150, 3 * 86400)] == [
        *("1 second", "119 seconds", "2.5 minutes", "3 days")
    ]


def test_local_time_shows_its_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1")
        time.tzset()
        shown = text.local_time(0)
    time.tzset()
    assert shown == "1970-01-01 01:00:00 CET"
