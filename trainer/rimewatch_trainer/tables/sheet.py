"""Reads one CSV or Parquet file in blocks of cells, whatever its separator, and without holding it in memory."""

import bz2
import csv
import gzip
import io
import lzma
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

import polars as pl

from rimewatch.errors import InputError

BLOCK_CELLS = 2_000_000
HEAD_ROWS = 2_000
MAX_LINE = 1 << 20
MAX_TITLE_LINES = 50
MAX_FOOTER_LINES = 3
CAPTURE_NAME = re.compile(r"\.(pcap|pcapng|cap|dmp)(\.(gz|xz|bz2|zst))?\s*$", re.IGNORECASE)

_SEPARATORS = ",;\t|"
_JOIN = "\x1f"  # between the cells of a checked row, so that polars needs no quoting rules
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
_TABLE_NAME = re.compile(r"\.(parquet|pq|zip|[ct]sv(\.(gz|xz|bz2))?)$", re.IGNORECASE)
_WORD = re.compile(r"(?!(inf|infinity|nan)$)[^\W\d].*", re.IGNORECASE)


def fold(text: str) -> str:
    """Text without its letter case, and with one encoding for each accented letter."""
    return unicodedata.normalize("NFKC", text).casefold()


def squash(text: str) -> str:
    """A name without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", fold(text))


class Block(NamedTuple):
    cells: pl.DataFrame  # each column is named by its position in the file
    lines: pl.Series  # where each row stands in the file

    def column(self, position: int) -> pl.Series:
        return self.cells[str(position)]


class Sheet:
    """A table in a file."""

    header: list[str]
    separator = ","
    unterminated: int | None = None  # the last line's number, if that has no line ending

    def __init__(self, path: Path, member: str = "") -> None:
        self.path, self.member = path, member
        self.name = f"{path}/{member}" if member else str(path)
        self.cut_off: list[int] = []  # the incomplete lines at the end, once the file has been read

    def blocks(self, positions: Sequence[int], rows: int | None = None) -> Iterator[Block]:
        raise NotImplementedError

    @cached_property
    def head(self) -> Block:
        """The first rows, by which the kind of table and of each column is judged."""
        positions = range(len(self.header))
        empty = Block(pl.DataFrame(schema={str(i): pl.String for i in positions}), pl.Series(dtype=pl.Int64))
        return next(self.blocks(positions, HEAD_ROWS), empty)


class ParquetSheet(Sheet):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._scan() as scan:
            self._schema = scan.collect_schema()
        self.header = [name.strip() for name in self._schema]

    def blocks(self, positions: Sequence[int], rows: int | None = None) -> Iterator[Block]:
        rows = rows or 10 * BLOCK_CELLS // len(self.header)  # larger, as each slice decodes whole row groups
        types = self._schema.dtypes()
        wanted = [pl.nth(i).cast(pl.Float64 if types[i].is_numeric() else pl.String).alias(str(i)) for i in positions]
        with self._scan() as scan:
            for start in range(0, scan.select(pl.len()).collect().item(), rows):
                cells = scan.slice(start, rows).select(wanted).collect()
                yield Block(cells, pl.int_range(start + 1, start + 1 + len(cells), eager=True))

    @contextmanager
    def _scan(self) -> Iterator[pl.LazyFrame]:
        try:
            yield pl.scan_parquet(self.path.absolute(), glob=False)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{self.name}: not a readable Parquet table: {str(error).splitlines()[0]}") from None


class TextSheet(Sheet):
    def __init__(self, path: Path, member: str = "") -> None:
        super().__init__(path, member)
        with self._lines() as lines:
            top = list(islice(lines, MAX_TITLE_LINES))
        if any("\0" in line for line in top):
            raise InputError(f"{self.name}: not UTF-8 text; give a CSV file saved as UTF-8, or a Parquet file")
        self._header_line, self.separator, self.header = self._find_header(top)
        self._header_ending = top[self._header_line - 1][-8:]

    def blocks(self, positions: Sequence[int], rows: int | None = None) -> Iterator[Block]:
        schema = {str(i): pl.String for i in range(len(self.header))}
        checked = self._rows()
        while batch := list(islice(checked, rows or BLOCK_CELLS // len(self.header))):
            numbers, lines = zip(*batch, strict=True)
            text = "".join(chain([_JOIN.join(schema), "\n"], lines)).encode()
            columns = sorted(set(positions))
            cells = pl.read_csv(text, separator=_JOIN, quote_char=None, infer_schema=False, columns=columns)
            yield Block(cells, pl.Series(numbers))

    def _find_header(self, top: list[str]) -> tuple[int, str, list[str]]:
        """The header is the first line that some separator splits into the most names."""
        best: tuple[int, str, list[str]] = (0, ",", [])
        most = 0
        for number, line in enumerate(top, 1):
            for separator in _SEPARATORS:
                split = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
                cells = [cell.strip() for cell in next(split, [])]
                names = sum(bool(_WORD.fullmatch(cell.lstrip("#_ "))) for cell in cells)
                unsplit = len(cells) == 1 and any(mark in line for mark in _SEPARATORS)
                if names > most and names > 0.8 * sum(map(bool, cells)) and not unsplit:
                    best, most = (number, separator, cells), names
        if not most:
            cause = "has no header that names the columns" if "".join(top).strip() else "is empty"
            raise InputError(f"{self.name}: the file {cause}")
        while not best[2][-1]:
            best[2].pop()
        return best

    def _rows(self) -> Iterator[tuple[int, str]]:
        """Each row of data, with its line number. Only a line that is unusual in some way is split here."""
        separator, gaps, blank = self.separator, len(self.header) - 1, (self.separator * 2, "\n", "#")
        self.cut_off = []
        with self._lines() as lines:
            numbered = islice(enumerate(lines, 1), self._header_line, None)
            for number, line in numbered:
                if line[-1] != "\n":
                    self.unterminated, line = number, line + "\n"
                usual = line.count(separator) == gaps and '"' not in line and _JOIN not in line
                if usual and not line.startswith(blank) and not line.endswith(self._header_ending):
                    row: str | None = line.replace(separator, _JOIN)
                else:
                    row = self._unusual_row(number, chain([line], (more for _, more in numbered)))
                if len(self.cut_off) > (0 if row else MAX_FOOTER_LINES):
                    raise InputError(f"{self.name}: line {self.cut_off[0]} has fewer cells than the header")
                if row:
                    yield number, row

    def _unusual_row(self, number: int, lines: Iterator[str]) -> str | None:
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            cells = [" ".join(cell.split()) for cell in next(reader)]
        except csv.Error as error:
            if reader.line_num > 1 or self.unterminated != number:
                raise InputError(f"{self.name}: line {number} has a misplaced quotation mark ({error})") from None
            self.cut_off.append(number)
            return None
        width = len(self.header)
        if not any(cells) or list(map(squash, cells[:width])) == self._keys:
            return None
        if cells[0].startswith("#") and (len(cells) < width or not any(cells[1:])):  # a comment, not an ID like #7
            return None
        if any(cells[width:]):
            raise InputError(
                f"{self.name}: line {number} has {len(cells)} cells, but the header has {width}; "
                f"a cell that holds {self.separator!r} needs quotation marks"
            )
        if len(cells) < width:
            self.cut_off.append(number)
            return None
        return _JOIN.join(cells[:width]) + "\n"

    @cached_property
    def _keys(self) -> list[str]:
        return [squash(name) for name in self.header]

    @contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        try:
            # CIC-IDS2017 has a cp1252 dash in some labels, so bad bytes are judged where a cell is used.
            with io.TextIOWrapper(self._open(), encoding="utf-8-sig", errors="replace") as stream:
                yield map(self._bounded, iter(partial(stream.readline, MAX_LINE), ""))
        except (EOFError, OSError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, RuntimeError) as error:
            cause = getattr(error, "strerror", None) or f"cannot be unpacked: {error}"
            raise InputError(f"{self.name}: {cause}") from None

    def _bounded(self, line: str) -> str:
        if len(line) == MAX_LINE:
            raise InputError(f"{self.name}: a line is longer than the limit of {MAX_LINE:,} characters")
        return line

    def _open(self) -> IO[bytes]:
        if not self.member:
            return _OPENERS.get(self.path.suffix.lower(), open)(self.path, "rb")
        with zipfile.ZipFile(self.path) as archive:
            return archive.open(self.member)


def find_sheets(paths: Sequence[Path]) -> list[Sheet]:
    """The tables in these files, archives and folders, each once."""
    files = {file.resolve(): file for path in paths for file in _files(Path(path))}
    return [sheet for file in files.values() for sheet in _sheets(file)]


def _visible(path: PurePath) -> bool:
    return not any(part.startswith((".", "__MACOSX")) for part in path.parts) and path.name.lower() != "manifest.csv"


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    named = (file for file in path.rglob("*") if _TABLE_NAME.search(file.name) and file.is_file())
    if files := sorted(file for file in named if _visible(file.relative_to(path))):
        return files
    raise InputError(f"{path}: the folder holds no CSV or Parquet file")


def _sheets(path: Path) -> list[Sheet]:
    if not path.is_file():
        raise InputError(f"{path}: not a regular file; a table is read more than once, so save it first")
    if CAPTURE_NAME.search(path.name):
        raise InputError(f"{path}: a capture carries no labels; list it in a manifest (see docs/training/datasets.md)")
    if path.suffix.lower() in (".parquet", ".pq"):
        return [ParquetSheet(path)]
    if path.suffix.lower() != ".zip":
        return [TextSheet(path)]
    try:
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if name.lower().endswith((".csv", ".tsv"))]
    except zipfile.BadZipFile as error:
        raise InputError(f"{path}: cannot be unpacked: {error}") from None
    if not (members := sorted(name for name in members if _visible(PurePath(name)))):
        raise InputError(f"{path}: the archive holds no CSV file")
    return [TextSheet(path, member) for member in members]
