"""Finished flow records as CICFlowMeter's CSV. Only a label can hold a comma or a quote."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import repeat

import msgspec
import numpy as np

from rimewatch.meter.layout import Rows, Samples, address
from rimewatch.text import csv_text

IDENTITY = ("Flow ID", "Src IP", "Src Port", "Dst IP", "Dst Port", "Protocol", "Timestamp")
LABEL = "NeedManualLabel"

_CHUNK = 256  # rows at a time: they stay in the cache, and are too few objects to start a garbage collection
_address = lru_cache(maxsize=32768)(address)


def header(features: Sequence[str]) -> bytes:
    return ",".join((*IDENTITY, *features, "Label")).encode() + b"\n"


def lines(records: Samples, labels: Sequence[str] | None = None) -> bytes:
    """At least one record."""
    values = records.values
    numbers = [row for start in range(0, len(values), _CHUNK) for row in _numbers(values[start : start + _CHUNK])]
    cells = zip(_identities(records.rows), numbers, map(_cell, labels) if labels else repeat(LABEL), strict=False)
    return "".join([f"{identity},{row},{label}\n" for identity, row, label in cells]).encode()


@lru_cache(maxsize=256)
def _cell(label: str) -> str:
    text = csv_text(label)
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text


def _identities(rows: Rows) -> list[str]:
    def ends(side: str, other: str) -> list[Iterable[str]]:
        hi, lo, port = (
            np.where(rows["reversed"], rows[f"{other}_{part}"], rows[f"{side}_{part}"]).tolist()
            for part in ("hi", "lo", "port")
        )
        return [map(_address, hi, lo), _texts(port)]

    starts = "|".join(np.datetime_as_string(rows["start"].astype("datetime64[us]")).tolist()).replace("T", " ")
    columns = *ends("src", "dst"), *ends("dst", "src"), _texts(rows["proto"].tolist()), starts.split("|")
    return [
        f"{src}-{dst}-{src_port}-{dst_port}-{proto},{src},{src_port},{dst},{dst_port},{proto},{start}"
        for src, src_port, dst, dst_port, proto, start in zip(*columns, strict=True)
    ]


def _texts(numbers: list[int]) -> list[str]:
    return msgspec.json.encode(numbers).decode()[1:-1].split(",")


def _numbers(values: Rows) -> list[str]:
    """A JSON array of numbers is a CSV row between brackets, and msgspec writes the shortest exact digits fast."""
    whole = values.astype(np.int64)
    cells, fractional = whole.astype(object), whole != values  # so that a count is written without ".0"
    cells[fractional] = values[fractional]
    return msgspec.json.encode(cells.tolist()).decode()[2:-2].split("],[")
