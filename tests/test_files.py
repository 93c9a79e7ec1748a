import os
from pathlib import Path

import pytest

from rimewatch.errors import InputError
from rimewatch.files import RotatingFile, refuse_overwrite, write_atomically
from tests.support.disks import small_disk


def test_rotation_keeps_the_newest_whole_lines_under_the_cap(tmp_path):
    log = RotatingFile(tmp_path / "log", max_bytes=30, keep=2, header=b"head\n")
    lines = [b"line %04d\n" % number for number in range(20)]
    log.write(b"".join(lines[:13]))
    for line in lines[13:]:
        log.write(line)
    log.close()
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        name: b"head\n" + b"".join(lines[start : start + 2])
        for name, start in [("log", 18), ("log.1", 16), ("log.2", 14)]
    }


def test_a_line_longer_than_the_cap_is_kept_whole(tmp_path):
    log = RotatingFile(tmp_path / "log", max_bytes=5, keep=2)
    log.write(b"a\nmuch too long\nb\n")
    log.close()
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == [b"b\n", b"much too long\n", b"a\n"]


@pytest.mark.parametrize(
    ("before", "kept"),
    [(b"h\none\ntw", b"h\none\n"), (b"h\none\n" + bytes(200_000), b"h\none\n"), (bytes(4096), b"h\n"), (b"", b"h\n")],
    ids=["torn", "zero tail", "all zeros", "empty"],
)
def test_a_log_is_continued_after_a_power_cut(tmp_path, before, kept):
    (tmp_path / "log").write_bytes(before)
    log = RotatingFile(tmp_path / "log", 1 << 20, 1, header=b"h\n")
    log.write(b"next\n")
    log.close()
    assert (tmp_path / "log").read_bytes() == kept + b"next\n"


def test_a_deleted_log_comes_back(tmp_path):
    log = RotatingFile(tmp_path / "log", 100, 1)
    (tmp_path / "log").unlink()
    log.write(b"again\n")
    log.close()
    assert (tmp_path / "log").read_bytes() == b"again\n"


def test_a_pipe_is_never_rotated():
    reading, writing = os.pipe()
    log = RotatingFile(Path(f"/dev/fd/{writing}"), 5, 1, header=b"h\n")
    log.write(b"one\ntwo\nthree\n")
    log.close()
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert pipe.read() == b"h\none\ntwo\nthree\n"


def test_standard_output_is_added_to_even_when_it_is_a_file(tmp_path):
    with open(tmp_path / "out", "wb", buffering=0) as redirected:
        name = Path(f"/dev/fd/{redirected.fileno()}")
        redirected.write(b"earlier ")
        write_atomically(name, b"stats\n")
        log = RotatingFile(name, 5, 1)
        log.write(b"one\ntwo\n")
        log.close()
    assert (tmp_path / "out").read_bytes() == b"earlier stats\none\ntwo\n"


def test_a_full_disk_leaves_old_content_and_no_fragments(tmp_path):
    with small_disk(tmp_path) as disk:
        write_atomically(tmp_path / "state", b"old")
        log = RotatingFile(tmp_path / "log", 1 << 20, 1)
        log.write(b"one\n")
        disk.fill()
        with pytest.raises(OSError, match=r"No space left.*state'"):
            write_atomically(tmp_path / "state", b"new")
        with pytest.raises(OSError, match=r"No space left.*log'"):
            log.write(b"x" * 100_000 + b"\n")
        disk.free()
        log.write(b"two\n")
        log.close()
        assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"state": b"old", "log": b"one\ntwo\n"}


def test_an_atomic_write_follows_a_link_and_is_private(tmp_path):
    (tmp_path / "link").symlink_to("real")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "real").read_bytes() == b"new"
    assert not (tmp_path / "real").stat().st_mode & 0o007


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_refused_as_output_under_any_name(tmp_path, link):
    (tmp_path / "in").touch()
    link(tmp_path / "in", tmp_path / "alias")
    refuse_overwrite(tmp_path / "new", [tmp_path / "in"])
    with pytest.raises(InputError, match="alias: is also an input"):
        refuse_overwrite(tmp_path / "alias", [tmp_path / "missing", tmp_path / "in"])
