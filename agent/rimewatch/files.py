"""Writing files so that a crash, a power cut or a full disk leaves them usable."""

import contextlib
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from rimewatch.errors import InputError

PRIVATE = 0o640  # state and logs name the site's hosts
_BLOCK = 1 << 16


def check_output(output: Path, inputs: Iterable[Path] = ()) -> None:
    """Find out now, and not after hours of work, that a result has nowhere to go or would replace an input.

    An input that is a folder stands for the files in it, other than pages: an earlier report may lie among the logs.
    """
    for source in inputs:
        inside = (file for file in source.rglob("*") if file.suffix != ".html")
        refuse_overwrite(output, inside if source.is_dir() else [source])
    if output.is_dir():
        raise InputError(f"{output}: is a folder")
    stream = _inherited_stream(output) is not None or output.is_char_device() or output.is_fifo()
    if not stream and not (output.parent.is_dir() and os.access(output.parent, os.W_OK)):
        raise InputError(f"{output}: its folder does not exist or is not writable")


def make_folder(folder: Path) -> None:
    """A folder to write private files into."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is not a folder")
    if not folder.exists():
        folder.mkdir(0o750, parents=True)
        hand_over(folder, folder.parent)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{folder}: is not writable")


def refuse_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is one of the inputs under any name: a link, or another spelling of the path."""
    for source in inputs:
        with contextlib.suppress(OSError):  # what does not exist cannot be overwritten
            same = os.path.samestat(os.fstat(0) if str(source) == "-" else os.stat(source), os.stat(output))
            if same and os.path.isfile(output):
                raise InputError(f"{output}: is also an input, and would be overwritten")


def write_atomically(path: Path, data: bytes, mode: int = PRIVATE) -> None:
    """Replace `path`, so that whatever happens it holds either its old content or all of the new."""
    if (stream := _inherited_stream(path)) is not None:
        write_all(stream, data)
        return
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():  # renaming over /dev/null would destroy it
        target.write_bytes(data)
        return
    draft = target.with_name(f".{target.name}.new")
    try:
        with open(create(draft, mode), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
        sync_folder(target.parent)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None


def _inherited_stream(path: Path) -> int | None:
    """The descriptor that a name such as /dev/stdout stands for. A file behind it is not ours to replace or rotate."""
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d{1,6})", str(path)):
        return int(numbered[1])
    return {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}.get(str(path))


def create(path: Path, mode: int = PRIVATE) -> int:
    """A descriptor for a new, empty file. What a crash left under that name is removed, and no link is followed."""
    path.unlink(missing_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, mode)
    _hand_over(descriptor, path.parent)
    return descriptor


def hand_over(path: Path, folder: Path) -> None:
    """Give what root has made to the owner and group of a folder, so that `sudo` does not lock the service out."""
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        _hand_over(descriptor, folder)
        os.close(descriptor)


def _hand_over(descriptor: int, folder: Path) -> None:
    with contextlib.suppress(OSError):  # some file systems have no owners
        home = folder.stat()
        if os.geteuid() == 0 and (home.st_uid or home.st_gid):
            os.fchown(descriptor, home.st_uid, home.st_gid)
            mode = os.fstat(descriptor).st_mode
            os.fchmod(descriptor, mode | (0o050 if stat.S_ISDIR(mode) else 0o040))


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def sync_folder(folder: Path) -> None:
    """Make the names in a folder last through a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class RotatingFile:
    """A log of whole lines in files of at most `max_bytes`: `path`, and `keep` older ones from `path.1` on.

    An existing file is continued, less any line that a power cut tore. Each file starts with `header`.
    A write that fails raises OSError and leaves no part of a line behind; later writes may succeed.
    """

    def __init__(self, path: Path, max_bytes: int, keep: int, header: bytes = b"") -> None:
        self.path = path
        self.max_bytes = max_bytes
        self.keep = keep
        self._header = header
        self._stream = _inherited_stream(path)
        self._descriptor = -1
        self._open()

    def write(self, lines: bytes) -> None:
        """Append whole lines, unbuffered."""
        while lines:
            size = self._size()
            room = len(lines) if size is None else max(self.max_bytes - size, 0)
            end = len(lines) if len(lines) <= room else lines.rfind(b"\n", 0, room) + 1
            if not end and (size or 0) > len(self._header):
                self._rotate()
                continue
            end = end or lines.find(b"\n") + 1 or len(lines)  # a line longer than the cap gets a file to itself
            self._append(lines[:end], size)
            lines = lines[end:]

    def sync(self) -> None:
        """Wait until what was written is on the disk."""
        if self._size() is not None:
            os.fsync(self._descriptor)

    def close(self) -> None:
        if self._descriptor >= 0:
            descriptor, self._descriptor = self._descriptor, -1
            os.close(descriptor)

    def _size(self) -> int | None:
        """The size of the current file, which is opened anew if it was moved or deleted. None for a pipe or device."""
        if self._stream is not None:
            return None
        if self._descriptor < 0 or not self._is_current():
            self._open()
        status = os.fstat(self._descriptor)
        return status.st_size if stat.S_ISREG(status.st_mode) else None

    def _is_current(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.stat(self.path))
        except FileNotFoundError:
            return False

    def _open(self) -> None:
        self.close()
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        self._descriptor = os.open(self.path, flags, PRIVATE) if self._stream is None else os.dup(self._stream)
        try:
            size = self._cut_torn_line() if self._stream is None and self.path.is_file() else None
            if not size:
                self._append(self._header, size)
        except OSError:
            self.close()
            raise

    def _cut_torn_line(self) -> int:
        with open(self.path, "rb") as file:
            size = end = file.seek(0, os.SEEK_END)
            while end:
                start = file.seek(max(end - _BLOCK, 0))
                whole = file.read(end - start).rfind(b"\n") + 1
                end = start + whole
                if whole:
                    break
        if end < size:
            os.ftruncate(self._descriptor, end)
        return end

    def _append(self, lines: bytes, size: int | None) -> None:
        try:
            write_all(self._descriptor, lines)
        except OSError as error:
            if size is not None:
                os.ftruncate(self._descriptor, size)
            raise OSError(error.errno, error.strerror, str(self.path)) from None

    def _rotate(self) -> None:
        self.sync()
        self.close()
        names = [self.path, *(Path(f"{self.path}.{age}") for age in range(1, self.keep + 1))]
        names[-1].unlink(missing_ok=True)
        for age in range(self.keep, 0, -1):
            with contextlib.suppress(FileNotFoundError):
                names[age - 1].rename(names[age])
        self._open()
        sync_folder(self.path.parent)
