"""Turns cells into numbers, with either decimal mark, and refuses what could be read in two ways."""

from collections.abc import Sequence

import polars as pl

from rimewatch.errors import InputError
from rimewatch_trainer.tables.sheet import Block, Sheet

# Spellings of "no value" that polars does not read by itself, as it does NaN and Infinity.
MISSING = ["", "-", "?", "na", "n/a", "#n/a", "null", "none", "#div/0!", "#num!", "∞", "-∞"]

_SPACES = "[ \u00a0\u202f'\u2019]"


def _proof(mark: str) -> str:
    """Matches a number in which `mark` cannot be a thousands separator."""
    other = "[, ]" if mark == "[.]" else "[. ]"
    shapes = rf"\d*{mark}(\d\d?|\d{{4,}})|(0|\d{{4,}}){mark}\d+|\d+{mark}\d+[eE][-+]?\d+|\d+({other}\d{{3}})+{mark}\d+"
    return rf"^\s*[-+]?({shapes})\s*$"


def _grouped(separator: str, mark: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}({separator}\d{{3}})+({mark}\d*)?$"


class Numbers:
    """Reads the given columns of one sheet. Their first rows settle the decimal mark for all of it."""

    def __init__(self, sheet: Sheet, positions: Sequence[int]) -> None:
        self._sheet = sheet
        columns = [column for i in positions if (column := sheet.head.column(i)).dtype == pl.String]
        cells = pl.concat(columns) if columns else pl.Series(dtype=pl.String)
        points, commas = (cells.str.contains(_proof(mark)).sum() for mark in ("[.]", ","))
        self._proven = bool(points or commas)
        # Spreadsheets write semicolons where the comma is the decimal mark.
        self._comma = commas > points if self._proven else sheet.separator == ";"

    def read(self, block: Block, position: int) -> pl.Series:
        """Float64 values, which are null where a cell holds none."""
        cells = block.column(position)
        if cells.dtype != pl.String:
            return cells
        if not self._comma:
            values = cells.cast(pl.Float64, strict=False)
            if values.null_count() == cells.null_count():
                return values
        tidy = cells.str.strip_chars().str.replace("\u2212", "-", literal=True)
        values = tidy.to_frame("cell").select(self._plain(pl.col("cell"))).to_series().cast(pl.Float64, strict=False)
        unread = values.is_null() & ~tidy.str.to_lowercase().is_in(MISSING).fill_null(True)
        if unread.any():
            row = unread.arg_true()[0]
            raise self._refusal(block.lines[row], position, tidy[row])
        return values

    def _plain(self, cell: pl.Expr) -> pl.Expr:
        mark, thousands = (",", "[.]") if self._comma else ("[.]", ",")
        separators = f"({thousands}|{_SPACES})" if self._proven else _SPACES
        bare = pl.when(cell.str.contains(_grouped(separators, mark))).then(cell.str.replace_all(separators, ""))
        cell = bare.otherwise(cell)
        if not self._comma:
            return cell
        # With nothing proven, a later 0.5 can still mean only one thing.
        readable = ~cell.str.contains(".", literal=True) | (cell.str.contains(_proof("[.]")) & (not self._proven))
        return pl.when(readable).then(cell.str.replace(",", ".", literal=True))

    def _refusal(self, line: int, position: int, cell: str) -> InputError:
        cause = "is not a number"
        if cell.lstrip("+-").replace(",", "").replace(".", "").isdigit():
            doubt = "does not fit the file's decimal mark" if self._proven else "could hold a decimal mark or thousands"
            cause = f"{doubt}; save the file with commas between cells, decimal points and no thousands separators"
        return InputError(
            f"{self._sheet.name}: line {line}, column {self._sheet.header[position]}: {cell[:40]!r} {cause}"
        )
