"""A sensor's configuration, state and models in one file, and the way back from it."""

import contextlib
import gzip
import io
import os
import re
import shutil
import tarfile
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import msgspec

from rimewatch.config import INSTALLED, load_config, texts_in
from rimewatch.daemon import offline
from rimewatch.daemon.places import SOCKET_NAME, Places, claim
from rimewatch.detect.baseline.settings import BASELINE_NAME
from rimewatch.detect.model.bundle import default_bundle
from rimewatch.errors import InputError
from rimewatch.files import create, hand_over, make_folder, sync_folder
from rimewatch.store import database
from rimewatch.yamlfile import read_mapping

FORMAT = 1
MANIFEST = "backup.json"
MAX_FILES, MAX_BYTES = 10_000, 4 << 30
SET_ASIDE = "before-restore"
CONSOLE = "console"  # its users and key, which only the console may read
LEFT_OUT = (".*", "state.db*", SOCKET_NAME, SET_ASIDE, "spool", "evidence", "eve.json*", "stats.json*", "samples.csv*")


class Manifest(msgspec.Struct):
    format: int
    config: str | None = None  # the name of the file, in `config/`


def back_up(output: Path, places: Places, config: Path | None) -> list[str]:
    """Returns notes on what the configuration names, but the backup does not hold."""
    text, files, notes = _configuration(config.absolute(), places.state) if config else (b"", {}, [])
    draft = output.with_name(f".{output.name}.new")
    draft.unlink(missing_ok=True)
    with contextlib.ExitStack() as stack:
        stack.callback(draft.unlink, missing_ok=True)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=output.parent, prefix=".")))
        with offline.reading(places) as db:
            database.copy(db, copy := scratch / database.FILE_NAME)
        with database.reading(scratch) as db:
            database.check(db)
        files[f"state/{copy.name}"] = copy
        for top in sorted(places.state.iterdir()):
            if not any(map(top.match, LEFT_OUT)) and not top.is_symlink():
                files |= _files_in(top, f"state/{top.name}", follow=False)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3, dereference=True) as archive:
                _add_bytes(archive, MANIFEST, msgspec.json.encode(Manifest(FORMAT, config.name if config else None)))
                if config:
                    _add_bytes(archive, f"config/{config.name}", text)
                for name, path in files.items():
                    if path.resolve() not in (output.resolve(), config and config.resolve()):
                        archive.add(path, name)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(output)
    sync_folder(output.parent)
    return notes


def restore(backup: Path, state: Path, config: Path) -> Path | None:
    """Nothing is replaced until the whole backup has proved sound. Returns the configuration, if it held one."""
    make_folder(state)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(claim(state))
        except BlockingIOError:
            raise InputError(f"{state}: a sensor is using it; stop it first (`systemctl stop rimewatch`)") from None
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=state, prefix=".")))
        name = _unpack(backup, scratch).config
        if name:
            make_folder(config.parent)
            beside = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=config.parent, prefix=".")))
            shutil.copytree(scratch / "config", beside, dirs_exist_ok=True)
            (beside / name).rename(beside / config.name)
            _move_in(beside, config.parent, [])
        _move_in(scratch / "state", state, [*state.glob("state.db*"), state / BASELINE_NAME])
    return config if name else None


def _configuration(path: Path, state: Path) -> tuple[bytes, dict[str, Path], list[str]]:
    """Its text and its files. A model, baseline or list that lies elsewhere is moved in, and the text says so."""
    config, folder, text = load_config(path), path.parent, path.read_bytes()
    wanted = {Path(each).resolve() for each in texts_in([config.model, config.site.baseline, config.indicators])}
    files, notes = _files_in(folder, "config", follow=True) if folder == INSTALLED.parent else {}, []
    named = {Path(each).resolve() for each in texts_in(msgspec.to_builtins(config)) if each.startswith("/")}
    for number, typed in enumerate(dict.fromkeys(texts_in(read_mapping(path)))):
        source = Path(os.path.abspath(folder / typed))
        if source.resolve() not in named - {default_bundle().resolve()} or not (source.is_file() or source.is_dir()):
            continue
        inside = source.is_relative_to(folder) and source != folder
        if not inside and source.resolve() not in wanted:
            notes += [f"{source} is not in the backup"] * (not source.is_relative_to(state.absolute()))
            continue
        name = source.relative_to(folder).as_posix() if inside else f"restored/{number}/{source.name}"
        files |= _files_in(source, f"config/{name}", follow=True)
        whole = rb"(?<![^\s\"'\[,])" + re.escape(typed.encode()) + rb"(?![^\s\"'\],}])"
        text = re.sub(whole, name.encode().replace(b"\\", b"\\\\"), text)
    return text, files, notes


def _files_in(top: Path, name: str, *, follow: bool) -> dict[str, Path]:
    """A link in the state is not followed: root makes the backup, but the service could have made the link."""
    if top.is_dir():
        inside = (
            each for each in sorted(top.iterdir()) if each.name != SET_ASIDE and (follow or not each.is_symlink())
        )
        return {
            key: path for each in inside for key, path in _files_in(each, f"{name}/{each.name}", follow=follow).items()
        }
    return {name: top} if top.is_file() else {}


def _add_bytes(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = len(data), 0o600, int(time.time())
    archive.addfile(member, io.BytesIO(data))


def _unpack(backup: Path, scratch: Path) -> Manifest:
    try:
        with gzip.open(backup) as stream:
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                for member, path in _members(archive, backup, scratch):
                    path.parent.mkdir(0o700, parents=True, exist_ok=True)
                    with open(create(path, 0o600), "wb") as file:
                        shutil.copyfileobj(archive.extractfile(member), file)  # type: ignore[arg-type]
            if len(stream.read(1 << 20)) == 1 << 20:  # only at its end is the checksum of the whole tested
                raise EOFError("it goes on past its last file")
        manifest = msgspec.json.decode((scratch / MANIFEST).read_bytes(), type=Manifest)
        if manifest.format > FORMAT:
            raise InputError(f"{backup}: has format {manifest.format}, from a newer Rimewatch")
        if manifest.config and manifest.config not in os.listdir(scratch / "config"):
            raise EOFError("its configuration is missing")
        if [path.name for path in (scratch / "state").glob("state.db*")] != [database.FILE_NAME]:
            raise EOFError("it holds no state")
        with database.reading(scratch / "state") as db:
            database.check(db)
            db.execute("SELECT count(*) FROM decisions, sensor")
    except (EOFError, gzip.BadGzipFile, zlib.error, tarfile.TarError, msgspec.DecodeError, database.Damaged) as error:
        raise InputError(f"{backup}: damaged, or not a backup: {str(error).rpartition(str(scratch))[2]}") from None
    except (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError):
        if not backup.is_file():
            raise
        raise InputError(f"{backup}: not a backup of Rimewatch") from None
    return manifest


def _members(archive: tarfile.TarFile, backup: Path, scratch: Path) -> Iterator[tuple[tarfile.TarInfo, Path]]:
    room = min(MAX_BYTES, shutil.disk_usage(scratch).free)
    for number, member in enumerate(archive):
        parts = PurePosixPath(member.name).parts
        inside = parts == (MANIFEST,) or (len(parts) > 1 and parts[0] in ("config", "state") and ".." not in parts)
        if not inside or not member.isreg() or parts[1:2] == (SET_ASIDE,):
            raise InputError(f"{backup}: refused, as {member.name!r} is no plain file within its folders")
        if (room := room - member.size) < 0 or number >= MAX_FILES:
            raise InputError(f"{backup}: holds more than {MAX_FILES:,} files or 4 GiB, or than this disk has room for")
        yield member, scratch.joinpath(*parts)


def _move_in(source: Path, folder: Path, also: list[Path]) -> None:
    """What is replaced is kept, in a folder of its own for each restore."""
    for path in source.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
        if path.relative_to(source).parts[0] != CONSOLE:
            path.chmod(0o750 if path.is_dir() else 0o640)
            hand_over(path, folder)
    os.sync()
    old = {path for path in (*also, *(folder / name for name in os.listdir(source))) if os.path.lexists(path)}
    if old:
        make_folder(folder / SET_ASIDE)
        aside = Path(tempfile.mkdtemp(dir=folder / SET_ASIDE, prefix=time.strftime("%Y%m%d-%H%M%S-")))
        for path in old:
            path.rename(aside / path.name)
    for path in source.iterdir():
        path.rename(folder / path.name)
    sync_folder(folder)
