"""The catalogue's name for a column, however a dataset spells it."""

import re
from collections.abc import Iterable

from rimewatch.detect.model.classes import squashed
from rimewatch.meter.flow.catalogue import FEATURES, ORIGINAL, PADDED

_SYNONYMS = {
    "packet": "packets pkt pkts",
    "bytes": "byts",
    "length": "len",
    "total": "tot",
    "fwd": "forward",
    "bwd": "backward",
    "src": "source",
    "dst": "destination dest",
    "count": "cnt",
    "avg": "average",
    "segment": "seg",
    "variance": "var",
    "bulk": "b blk",
    "cwr": "cwe",
    "flag": "flags",
    "": "of",
}
_STANDARD = {spelling: word for word, spellings in _SYNONYMS.items() for spelling in spellings.split()}


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name).lower()
    return re.findall(r"[^\W_]+", spaced.replace("totlen", "tot len"))


def _meaning(name: str) -> tuple[str, ...]:
    """The datasets abbreviate and reorder the words of a CICFlowMeter column, but keep the same ones."""
    return tuple(sorted(filter(None, (_STANDARD.get(word, word) for word in words(name)))))


_BY_MEANING = {_meaning(name): name for name in FEATURES}
_ABBREVIATED_IN_2017 = squashed("act_data_pkt_fwd")
_BY_KEY = {squashed(name): name for name in FEATURES}


def meter_name(heading: str) -> str | None:
    """The catalogue's name for any spelling of a CICFlowMeter column."""
    return _BY_KEY.get(squashed(heading)) or _BY_MEANING.get(_meaning(heading))


def counting_of(headings: Iterable[str]) -> str | None:
    """The dataset's, where some heading is not the catalogue's. CSE-CIC-IDS2018 abbreviates, and has no padding."""
    foreign = [heading for heading in headings if squashed(heading) not in _BY_KEY]
    used = {word for heading in foreign if squashed(heading) != _ABBREVIATED_IN_2017 for word in words(heading)}
    return None if not foreign else ORIGINAL if used & {"pkt", "pkts", "byts", "cnt", "len"} else PADDED
