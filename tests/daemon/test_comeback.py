import os
import time

import pytest

from rimewatch.daemon import comeback
from rimewatch.daemon.comeback import Comeback
from tests.support.schema import conforming


def died(folder, seconds_ago):
    Comeback(folder, folder / "pulse")
    (folder / "pulse").touch()
    os.utime(folder / "pulse", (0, time.time() - seconds_ago))
    os.utime(folder / comeback.FILE_NAME, (0, 0))


def test_a_first_start_and_one_after_a_clean_stop_say_nothing(tmp_path):
    first = Comeback(tmp_path, tmp_path / "pulse")
    assert first.news() is None
    first.stop()
    assert Comeback(tmp_path, tmp_path / "pulse").news() is None


def test_a_crash_is_told_once_and_a_loop_of_them_only_now_and_then(tmp_path):
    died(tmp_path, 3 * 3600)
    back = Comeback(tmp_path, tmp_path / "pulse")
    ours = conforming(back.news())["rimewatch"]
    assert "after a crash" in ours["message"] and "away for up to 3 hours" in ours["message"]
    assert ours["away_s"] == pytest.approx(3 * 3600, abs=60) and back.news() is None
    assert Comeback(tmp_path, tmp_path / "pulse").news() is None


def test_after_a_power_cut_it_waits_for_the_clock_to_be_set(tmp_path, monkeypatch):
    died(tmp_path, 10)
    (tmp_path / "boot").write_text("another")
    monkeypatch.setattr(comeback, "BOOT_ID", tmp_path / "boot")
    monkeypatch.setattr(time, "clock_gettime", lambda _: 30.0)
    back = Comeback(tmp_path, tmp_path / "pulse")
    assert back.news() is None
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 5 * 86400)
    message = back.news()["rimewatch"]["message"]
    assert "power cut" in message and "5 days" in message
