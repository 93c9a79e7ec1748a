"""Turns the labels of a table, however they are spelt, into classes."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePath

from rimewatch.errors import InputError
from rimewatch_trainer.tables.options import TableOptions
from rimewatch_trainer.tables.sheet import Sheet, squash

BENIGN = 0  # the benign class's number
ATTACK = "attack"  # the other class under --binary
MAX_CLASSES = 200
UNLABELLED = {"", "needmanuallabel", "nolabel", "nan", "na", "null"}

_BENIGN_NAMES = {"benign", "normal", "benigntraffic", "benignfinal", "normaltraffic"}
_BENIGN_NAMES |= {"mqttpublish", "thingspeak", "wiprobulb", "amazonalexa"}  # RT-IoT2022's ordinary devices
_NO, _YES = {"0", "false"}, {"1", "true"}
ANY_ATTACK = {ATTACK, *_YES}


def tidy(label: str) -> str:
    """One spelling for a label's dash, which reaches us as U+FFFD where the file had it in cp1252."""
    label = re.sub(r"\x1b\[[\d;]*m", "", label)  # a terminal's colours
    label = unicodedata.normalize("NFC", label)  # as it is typed for --map
    label = " ".join(re.sub(r"(?<=\s)(\ufffd|ï¿½|\x96)(?=\s)|[\u2010-\u2015]", "-", label).split())
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", "".join(filter(str.isprintable, label)))


def class_key(label: str) -> str:
    """Labels with one key are one class."""
    label = tidy(label)
    return label if re.fullmatch(r"-?[\d.,]+", label) else squash(label)


def label_from_name(sheet: Sheet) -> str:
    """`DDoS-ICMP_Flood12.pcap.csv` holds DDoS-ICMP_Flood."""
    stem = re.sub(r"(\.(pcap|pcapng|csv|tsv|parquet|pq|gz|xz|bz2))+$", "", PurePath(sheet.name).name, flags=re.I)
    return re.sub(r"(?<=[^\W\d_])[-_ ]?\d+$", "", stem)


class Classes:
    """Numbers the classes as their labels turn up. All benign labels share one class."""

    def __init__(self, options: TableOptions, known: Sequence[str] = ()) -> None:
        """`known` are attack classes that get the first numbers, and keep their spelling."""
        self._options = options
        self._benign = _BENIGN_NAMES | ({class_key(name) for name in options.benign} or _NO)
        self._numbers = {class_key(name): number for number, name in enumerate(known, 1)}
        self.attacks = list(known)
        self.seen: dict[str, str] = {}  # each label's key and first spelling
        self.attempted: set[str] = set()

    def number(self, label: str) -> int:
        key, name = class_key(label), tidy(label)
        if "\ufffd" in name:
            raise ValueError(f"the label {name!r} is not UTF-8 text; save the file as CSV UTF-8")
        self.seen.setdefault(key, name)
        if len(self.seen) > MAX_CLASSES:
            raise ValueError(f"more than {MAX_CLASSES} different labels; name the column of classes with --label")
        if key.endswith("attempted") and not self._options.keep_attempted:
            self.attempted.add(key)
            return BENIGN
        if key in self._benign:
            return BENIGN
        if self._options.binary:
            key = name = ATTACK
        if key not in self._numbers:
            self.attacks.append(name)
            self._numbers[key] = len(self.attacks)
        return self._numbers[key]

    @property
    def benign_labels(self) -> list[str]:
        return sorted(name for key, name in self.seen.items() if key in self._benign)

    @property
    def names(self) -> list[str]:
        labels = self.benign_labels
        return [labels[0] if len(labels) == 1 else "benign", *self.attacks]

    def check_benign(self, where: str, given: Sequence[str]) -> None:
        """Refuse a --benign that names nothing, and a guess that 0 is benign among numbered classes."""
        found = ", ".join(sorted(self.seen.values())[:20])
        for name in given:
            if class_key(name) not in self.seen:
                raise InputError(f"{where}: no row has the label {name!r} given with --benign; the labels are {found}")
        if not self._options.benign and _NO & set(self.seen) and set(self.seen) - _NO - _YES:
            raise InputError(f"{where}: the classes are numbered ({found}); say which is benign with --benign")
