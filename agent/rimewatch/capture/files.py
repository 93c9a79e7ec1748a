"""Read pcap and pcapng files, folders and pipes as one stream of frame batches."""

import gzip
import io
import logging
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from rimewatch.capture.batch import Batch
from rimewatch.capture.walkers import Damage, Walker, walker_for
from rimewatch.errors import InputError
from rimewatch.meter.layout import FRAME, Frames

log = logging.getLogger(__name__)

STDIN = Path("-")
BUFFER_BYTES = 2 << 20  # more than the largest record
BATCH_FRAMES = 16384  # Python meets cold caches at each batch, so few large ones are cheaper

_PACKED = {b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zX": "xz", b"BZh": "bzip2", b"\x04\x22\x4d\x18": "lz4", b"PK": "zip"}


class NotACapture(InputError):
    """A file that is empty or of another kind, as opposed to a damaged capture."""


def read_frames(paths: Sequence[Path], on_read: Callable[[int, int], None] | None = None) -> Iterator[Frames]:
    """The frames of files and folders, earliest file first. `-` is standard input.

    Unusable files are refused by this call, before any frame is delivered. `on_read` is told how many bytes
    have been read, and of how many (0 if there is a pipe among the paths).
    """
    return _read_all(capture_files(paths), on_read)


def read_batches(paths: Sequence[Path], on_read: Callable[[int, int], None] | None = None) -> Iterator[Batch]:
    """`read_frames` as a source."""
    return map(Batch, read_frames(paths, on_read))


def capture_files(paths: Sequence[Path]) -> list[Path]:
    """The files behind `paths`, in the order of their first packets: rotated names such as cap10, cap2 do not sort."""
    starts: list[tuple[int, Path]] = []
    for path in map(Path, paths):
        if _is_pipe(path):
            starts.append((0, path))
        else:
            starts += _folder(path) if path.is_dir() else [(_first_stamp(path), path)]
    if not any(_is_pipe(path) for _, path in starts):  # a pipe cannot be read twice, so its time is unknown
        starts.sort(key=lambda start: start[0])
    return [path for _, path in starts]


def _is_pipe(path: Path) -> bool:
    return path == STDIN or path.is_fifo() or path.is_char_device()


def _folder(folder: Path) -> list[tuple[int, Path]]:
    starts, others = [], []
    for path in sorted(folder.iterdir()):
        if path.is_file() and not path.name.startswith("."):
            try:
                starts.append((_first_stamp(path), path))
            except NotACapture:
                others.append(path.name)
    if not starts:
        raise InputError(f"{folder}: the folder holds no pcap or pcapng file")
    if others:
        log.warning("%s: left out %d file(s) that are not captures, such as %r", folder, len(others), others[0])
    return starts


def _first_stamp(path: Path) -> int:
    with closing(_Reader(path, batch_frames=1, fill=False)) as reader:
        return next((int(frames.index["stamp"][0]) for frames in reader), 0)


def _read_all(files: list[Path], on_read: Callable[[int, int], None] | None) -> Iterator[Frames]:
    total = 0 if any(map(_is_pipe, files)) else sum(path.stat().st_size for path in files)
    done = 0
    for path in files:
        with closing(_Reader(path, BATCH_FRAMES, fill=not _is_pipe(path))) as reader:
            for frames in reader:
                if on_read:
                    on_read(done + reader.progress(), total)
                yield frames
            done += reader.progress()
            if reader.cut_off:
                log.warning(
                    "%s: the capture is cut off; read the %d whole packets before the cut", reader.name, reader.packets
                )


class _Reader:
    """One capture, read through one reused buffer. Without `fill`, whatever has arrived is delivered at once."""

    def __init__(self, path: Path, batch_frames: int, fill: bool) -> None:
        self.name = "standard input" if path == STDIN else str(path)
        self.packets = 0
        self.cut_off = False
        self._fill = fill
        self._buffer = memoryview(np.empty(BUFFER_BYTES, np.uint8).data)
        self._index = np.empty(batch_frames, FRAME)
        self._held = 0  # bytes in the buffer
        self._passed = 0  # bytes of the capture before the buffer
        self._file = self._open(path)
        self._stream: io.BufferedIOBase = self._file

    def _open(self, path: Path) -> io.BufferedReader:
        if path == STDIN and (sys.stdin is None or sys.stdin.isatty()):
            raise InputError("standard input: pipe a capture in, as in `tcpdump -U -w - | rimewatch replay -`")
        try:
            return open(sys.stdin.fileno(), "rb", closefd=False) if path == STDIN else open(path, "rb")
        except OSError as error:
            raise InputError(f"{self.name}: {error.strerror}") from None

    def close(self) -> None:
        self._file.close()

    def progress(self) -> int:
        return self._file.tell() if self._file.seekable() else self._passed + self._held

    def __iter__(self) -> Iterator[Frames]:
        walker = self._recognise()
        while True:
            while count := self._walk(walker):
                self.packets += count
                yield Frames(self._buffer[: self._held], self._index[:count])
            self._discard(walker)
            if not self._read():
                break
        if not walker.started:
            raise NotACapture(f"{self.name}: cut off within the capture's header")
        self.cut_off |= walker.blank or walker.at != self._held

    def _recognise(self) -> Walker:
        if self._file.peek(1)[:1] == b"\x1f":
            arrived: Any = SimpleNamespace(read=self._file.read1)  # `read` would wait for a pipe to fill a block
            self._stream = gzip.GzipFile(fileobj=arrived, mode="rb")
        while self._held < 4 and self._read():
            pass
        magic = bytes(self._buffer[: min(self._held, 4)])
        if walker := walker_for(magic):
            return walker
        if not magic:
            raise NotACapture(f"{self.name}: empty, so not a capture")
        for start, packer in _PACKED.items():
            if magic.startswith(start):
                raise NotACapture(f"{self.name}: packed with {packer}; unpack it first (only gzip is read directly)")
        raise NotACapture(f"{self.name}: not a pcap or pcapng capture")

    def _walk(self, walker: Walker) -> int:
        try:
            return walker.walk(self._buffer[: self._held], self._index)
        except Damage as damage:
            raise InputError(f"{self.name}: damaged at byte {self._passed + walker.at:,}: {damage}") from None

    def _discard(self, walker: Walker) -> None:
        """Move the unfinished record to the front of the buffer."""
        used = min(walker.at, self._held)
        self._buffer[: self._held - used] = self._buffer[used : self._held]
        self._held -= used
        self._passed += used
        walker.at -= used

    def _read(self) -> bool:
        before = self._held
        try:
            if self._fill:
                while self._held < BUFFER_BYTES and (size := self._stream.readinto1(self._buffer[self._held :])):
                    self._held += size
            else:
                arrived = self._stream.read1(BUFFER_BYTES - self._held)
                self._held += len(arrived)
                self._buffer[before : self._held] = arrived
        except EOFError:
            self.cut_off = True
        except (gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self.name}: damaged gzip data ({error})") from None
        return self._held > before
