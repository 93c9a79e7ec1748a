import time

from rimewatch.capture.evidence.store import DAY_S, Store, file_name

KB = 1024


def name(family, number):
    return file_name(f"2030-01-01T00:{number // 60:02}:{number % 60:02}.000000+0000", family, f"{number:024x}")


def test_a_plague_of_one_family_pushes_out_only_its_own_files_also_after_a_restart(tmp_path):
    (tmp_path / "notes.txt").write_text("the operator's")
    Store(tmp_path, 100 * KB, rotates=True).write(name("ics_command", 0), bytes(20 * KB), new=True)
    for restart in range(2):
        store = Store(tmp_path, 100 * KB, rotates=True)
        for number in range(50 * restart, 50 * restart + 50):
            store.write(name("scan", number), bytes(7 * KB), new=True)
    kept = {name("ics_command", 0), *(name("scan", number) for number in range(90, 100))}
    assert {path.name for path in tmp_path.iterdir()} == kept | {"notes.txt"}


def test_each_family_may_write_so_much_in_a_day(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: now)
    now, scan = 0, name("scan", 1)
    store = Store(tmp_path, 100 * KB, rotates=True)
    store.spend(scan, 0, 80 * KB)
    assert (store.allowance(scan), store.allowance(name("flood", 2))) == (20 * KB, 100 * KB)
    now = DAY_S / 2
    assert store.allowance(scan) == 70 * KB


def test_a_family_cannot_name_a_path():
    assert name("../a-b\n", 1) == f"20300101T000001Z-___a_b_-{1:024x}.pcapng"
