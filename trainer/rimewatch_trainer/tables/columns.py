"""What a column is, judged by its name: a label, or something that only identifies."""

import re

import numpy as np

from rimewatch.detect.model.headings import words
from rimewatch.meter.layout import Rows
from rimewatch_trainer.tables.sheet import squash

# The finest of a dataset's label columns comes first, but the vague names come after `label`.
LABELS = [
    "attacktype",
    "attackcat",
    "attackcategory",
    "cat",
    "label",
    "labels",
    "class",
    "attack",
    "category",
    "target",
]
_OTHER_LABELS = {"subcat", "subcategory", "attacklabel", "attemptedcategory", "detailedlabel", "isattack", "type"}
_IDENTIFIERS = {"", "id", "no", "row", "index", "flowid", "uid", "pkseqid", "indexlevel0", "simillarhttp"}
_IDENTIFIERS |= {"stcpb", "dtcpb"}  # UNSW-NB15's initial sequence numbers
_ADDRESSES = {"srcip", "dstip", "saddr", "daddr", "idorigh", "idresph", "inbound"}  # Inbound follows from the address
_TIMES = {"ts", "time", "start", "end", "stime", "ltime", "starttime", "endtime", "datetime", "frametime"}
# Such as NFStream's src2dst_first_seen_ms, NetFlow's LAST_SWITCHED and IPFIX's flowEndSeconds.
_MOMENT = re.compile(
    r"\b((first|last) (seen|switched)|(start|end) (time|ts|offset|[mun]?s|(milli|micro|nano)?seconds))\b"
)
_ADDRESS_LISTS = re.compile(r"(MAC|IP)s\s*$|[_ ](macs|ips|addresses)\s*$")
_EPOCH_S = (9e8, 2.3e9)  # from 1998 to 2042
_PORTS = {"sport", "dport", "dsport", "srcport", "dstport", "idorigp", "idrespp"}


def role(heading: str) -> str | None:
    """Why a column is no measurement, in the plural; None if it may be one."""
    key, last = squash(heading), ["", *words(heading)][-1]
    if key in LABELS or key in _OTHER_LABELS or last == "label":
        return "other label columns"
    if key in _IDENTIFIERS or key.startswith("unnamed") or last in ("id", "uuid"):
        return "identifiers"
    if key in _ADDRESSES or last in ("ip", "addr", "address", "mac", "oui") or _ADDRESS_LISTS.search(heading):
        return "addresses"
    if key in _TIMES or last in ("timestamp", "date") or _MOMENT.search(" ".join(words(heading))):
        return "timestamps"
    if key in _PORTS or last == "port":
        return "ports"
    return None


def are_moments(values: Rows) -> bool:
    """Whether numbers under any heading are dates: time since 1970 in some unit, within ten years, or 0 for none."""
    given = values[np.isfinite(values) & (values != 0)]
    if len(np.unique(given)) < 3 or given.max() > 1.25 * given.min():
        return False
    return any(_EPOCH_S[0] < given.min() / unit < _EPOCH_S[1] for unit in (1, 1e3, 1e6, 1e9))
