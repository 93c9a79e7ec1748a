import os
import time

import pytest

from rimewatch.errors import InputError
from rimewatch.eve import notice
from rimewatch.output.importance import rank
from rimewatch.output.spool import Spool
from tests.support.alerts import alert


def filled(path, count=10):
    spool = Spool(1 << 20, path)
    for number in range(1, count + 1):
        spool.add(1, b'{"number": %d}' % number)
    return spool


def waiting(spool):
    return [message.sequence for message in spool.take(10_000)]


def test_a_clean_restart_repeats_nothing_and_numbers_on(tmp_path):
    spool = filled(tmp_path / "a.spool")
    spool.confirm(spool.take(8))
    spool.close()
    spool = Spool(1 << 20, tmp_path / "a.spool")
    spool.add(1, b"{}")
    assert [each[:3] for each in spool.take(9)] == [
        (9, 1, b'{"number": 9}'),
        (10, 1, b'{"number": 10}'),
        (11, 1, b"{}"),
    ]
    assert spool.lost == 0


@pytest.mark.parametrize("ending", ["break", "stop", "kill"])
def test_what_had_no_receipt_is_sent_again_until_it_is_known_to_be_read(tmp_path, ending):
    spool = filled(tmp_path / "a.spool", 1000)
    spool.confirm(spool.take(3), for_certain=False)
    spool.settle(before=time.monotonic())
    spool.confirm(spool.take(995), for_certain=False)
    if ending == "stop":
        spool.close()
    spool = spool if ending == "break" else Spool(1 << 20, tmp_path / "a.spool")
    spool.rewind()
    assert waiting(spool) == list(range(4, 1001))
    spool.confirm(spool.take(1000))
    assert (spool.resent, spool.lost) == (995, 0)


def test_what_had_no_receipt_and_no_room_is_lost_only_if_the_link_breaks():
    for read, lost in (True, 0), (False, 40):
        spool = Spool(1000)
        for _ in range(50):
            spool.add(1, bytes(100))
            spool.confirm(spool.take(1), for_certain=False)
        if read:
            spool.settle(before=0)
        spool.rewind()
        assert (spool.lost, len(spool)) == (lost, 10)


def test_a_full_spool_drops_the_least_important_first():
    by_importance = [alert(severity=1), notice("warning", ""), alert(severity=3), alert(state="close")]
    by_importance += [alert(state="update", severity=1), notice("heartbeat", "")]
    for room in range(1, 7):
        spool = Spool(room * 100 + 99)
        for event in reversed(by_importance):
            spool.add(rank(event), bytes(100))
        assert [each.sequence for each in spool.undelivered()] == list(range(7 - room, 7))
        assert spool.lost == 6 - room


def test_the_file_stays_capped_and_losses_outlive_a_kill(tmp_path):
    path = tmp_path / "a.spool"
    spool = Spool(20_000, path)
    for _ in range(300):
        spool.add(1, b"x" * 1000)
        spool.maintain()
        assert path.stat().st_size <= 2 * 20_000 + 65_536
    spool = Spool(20_000, path)
    kept = [message.sequence for message in spool.undelivered()]
    assert kept[:19] == list(range(1, 20))
    assert spool.unreported == 300 - len(kept)


def test_what_is_added_during_a_rewrite_is_kept(tmp_path, monkeypatch):
    spool = filled(tmp_path / "a.spool", 3000)
    spool.confirm(spool.take(2999))
    arriving = [b"{}"]
    monkeypatch.setattr(os, "fsync", lambda _: arriving and spool.add(1, arriving.pop()))
    spool.maintain()
    assert (tmp_path / "a.spool").stat().st_size < 200
    assert waiting(Spool(1 << 20, tmp_path / "a.spool")) == [3000, 3001]


def test_a_file_torn_anywhere_keeps_every_whole_record(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    path = tmp_path / "a.spool"
    filled(path, 3)
    content = path.read_bytes()
    for length in range(len(content)):
        for tail in b"", bytes(len(content) - length):
            path.write_bytes(content[:length] + tail)
            spool = Spool(1 << 20, path)
            whole = content[:length].count(b"}\n" if tail else b"}")
            assert waiting(spool) == list(range(1, whole + 1))
            assert spool.lost == 1 or not tail
            spool.close()


def test_damage_in_the_middle_costs_only_what_it_touches(tmp_path):
    path = tmp_path / "a.spool"
    filled(path, 5)
    lines = path.read_bytes().replace(b": 4}", b": 7}").splitlines(keepends=True)
    path.write_bytes(b"".join(bytes(len(line)) if b": 2}" in line else line for line in lines))
    spool = Spool(1 << 20, path)
    assert (waiting(spool), spool.lost) == ([1, 3, 5], 2)


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / "a.spool").write_bytes(b"rimewatch spool 2\n")
    with pytest.raises(InputError, match=r"a\.spool: spool format 2; this release reads format 1"):
        Spool(1000, tmp_path / "a.spool")
    assert (tmp_path / "a.spool").read_bytes() == b"rimewatch spool 2\n"
