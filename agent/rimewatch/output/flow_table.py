"""Finished flow records as CICFlowMeter's CSV. No cell can hold a comma or a quote, so none is quoted."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec
import numpy as np

from rimewatch.detect.seam import Samples
from rimewatch.meter.layout import Rows, address

IDENTITY = ("Flow ID", "Src IP", "Src Port", "Dst IP", "Dst Port", "Protocol", "Timestamp")
LABEL = "NeedManualLabel"

_address = lru_cache(maxsize=16384)(address)


def header(features: Sequence[str]) -> bytes:
    return ",".join((*IDENTITY, *features, "Label")).encode() + b"\n"


def lines(records: Samples) -> bytes:
    """At least one record."""
    end = f",{LABEL}\n".encode()
    cells = zip(_identities(records.rows), _numbers(records.values), strict=True)
    return b"".join([identity.encode() + numbers + end for identity, numbers in cells])


def _identities(rows: Rows) -> list[str]:
    def ends(side: str, other: str) -> zip:
        hi, lo, port = (
            np.where(rows["reversed"], rows[f"{other}_{part}"], rows[f"{side}_{part}"]).tolist()
            for part in ("hi", "lo", "port")
        )
        return zip(map(_address, hi, lo), port, strict=True)

    starts = [text.replace("T", " ") for text in np.datetime_as_string(rows["start"].astype("datetime64[us]")).tolist()]
    return [
        f"{src}-{dst}-{src_port}-{dst_port}-{proto},{src},{src_port},{dst},{dst_port},{proto},{start},"
        for (src, src_port), (dst, dst_port), proto, start in zip(
            ends("src", "dst"), ends("dst", "src"), rows["proto"].tolist(), starts, strict=True
        )
    ]


def _numbers(values: Rows) -> list[bytes]:
    """A JSON array of numbers is a CSV row between brackets, and msgspec writes the shortest exact digits fast."""
    whole = values.astype(np.int64)
    cells, fractional = whole.astype(object), whole != values  # so that a count is written without ".0"
    cells[fractional] = values[fractional]
    return msgspec.json.encode(cells.tolist())[2:-2].split(b"],[")
