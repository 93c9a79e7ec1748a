"""The CSV of `rimewatch flows` with its columns' types."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from rimewatch.output.flow_table import IDENTITY


def schema(features: Sequence[str]) -> dict[str, pl.DataType]:
    text, whole = pl.String(), pl.Int32()
    identity = dict(zip(IDENTITY, (text, text, whole, text, whole, whole, pl.Datetime("us")), strict=True))
    return identity | dict.fromkeys(features, pl.Float64()) | {"Label": text}


def from_csv(table: Path, features: Sequence[str], out: Path) -> None:
    """Write Parquet, without holding the table in memory."""
    pl.scan_csv(table, schema=schema(features), glob=False).sink_parquet(out)
