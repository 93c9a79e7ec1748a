"""What a backup holds, and which are refused."""

import io
import random
import shutil
import tarfile

import pytest

from rimewatch.config import load_config
from rimewatch.detect.model.bundle import default_bundle
from tests.golden.outputs import CASES
from tests.support.kept import State


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    shutil.copytree(default_bundle(), folder / "elsewhere/my model", ignore=shutil.ignore_patterns("*.npz", "*.py*"))
    (folder / "etc").mkdir()
    (folder / "etc/bad.txt").write_text("203.0.113.9\n")
    (folder / "etc/unrelated.txt").write_text("private")
    (folder / "etc/site.yaml").write_text(f"# mine\nmodel: '{folder}/elsewhere/my model'\nindicators: [bad.txt]\n")
    state = State(folder / "state")
    state.run("replay", CASES / "scan.pcap.gz", "--config", folder / "etc/site.yaml")
    (folder / "state/console").mkdir()
    (folder / "state/console/users.json").write_text("{}")
    (folder / "state/planted").symlink_to(folder / "etc/unrelated.txt")
    state.run("backup", folder / "backup")
    shutil.rmtree(folder / "elsewhere")
    return folder / "backup"


def test_a_restore_brings_the_configuration_with_its_model_and_keeps_what_it_replaces(backup, tmp_path):
    state, config = State(tmp_path / "state"), tmp_path / "etc/rimewatch.yaml"
    state.run("replay", CASES / "ordinary.pcap.gz")
    fresh = (state.folder / "state.db").read_bytes()
    state.run("restore", backup, "--config", config)
    assert state.listed("devices") == State(backup.parent / "state").listed("devices") and state.incidents()
    assert config.read_text().startswith("# mine") and load_config(config).model.startswith(str(config.parent))
    assert "scan" in State(tmp_path / "trial").run("replay", CASES / "scan.pcap.gz", "--config", config)
    assert next(state.folder.glob("before-restore/*/state.db")).read_bytes() == fresh
    assert (state.folder / "console/users.json").stat().st_mode & 0o077 == 0
    assert not [*tmp_path.rglob("unrelated.txt"), *tmp_path.rglob("planted")]


def with_member(data, name, kind=tarfile.REGTYPE, content=b"x"):
    with tarfile.open(fileobj=io.BytesIO(data)) as old, tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as new:
        for member in old:
            if member.name != name:
                new.addfile(member, old.extractfile(member))
        member = tarfile.TarInfo(name)
        member.type, member.linkname, member.size = kind, "..", len(content) * (kind == tarfile.REGTYPE)
        new.addfile(member, io.BytesIO(content))
    return out.getvalue()


def flipped(data, seed):
    place = random.Random(seed).randrange(100, len(data))
    return data[:place] + bytes([data[place] ^ 0x10]) + data[place + 1 :]


BAD = {
    "empty": lambda data, folder: b"",
    "text": lambda data, folder: b"version: 1\n",
    "cut": lambda data, folder: data[: len(data) // 2],
    "cut by a byte": lambda data, folder: data[:-1],
    **{f"flipped {seed}": lambda data, folder, seed=seed: flipped(data, seed) for seed in range(4)},
    "upwards": lambda data, folder: with_member(data, "state/../../../escaped"),
    "absolute": lambda data, folder: with_member(data, f"{folder}/escaped"),
    "stranger": lambda data, folder: with_member(data, "escaped"),
    "link": lambda data, folder: with_member(data, "state/escaped", tarfile.SYMTYPE),
    "hard link": lambda data, folder: with_member(data, "state/escaped", tarfile.LNKTYPE),
    "bad store": lambda data, folder: with_member(data, "state/state.db", content=b"x" * 9999),
    "newer": lambda data, folder: with_member(data, "backup.json", content=b'{"format": 9}'),
    "named upwards": lambda data, folder: with_member(data, "backup.json", content=b'{"format":1,"config":"../x"}'),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_backup_is_refused_and_changes_nothing(backup, tmp_path, fault):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/state.db").write_text("in use")
    (tmp_path / "bad").write_bytes(BAD[fault](backup.read_bytes(), tmp_path))
    assert f"{tmp_path}/bad: " in State(tmp_path / "state").refuses("restore", tmp_path / "bad")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["bad", "state", "state.db"]
    assert (tmp_path / "state/state.db").read_text() == "in use"
