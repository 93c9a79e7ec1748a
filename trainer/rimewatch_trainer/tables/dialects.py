"""Tells which tool wrote a table, and which of its columns mean what they mean in our meter."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rimewatch.detect.model.headings import counting_of, meter_name
from rimewatch.meter.flow import catalogue
from rimewatch.meter.flow.catalogue import CONTEXT, FEATURES
from rimewatch.meter.layout import SECOND, Rows
from rimewatch_trainer.tables.columns import role
from rimewatch_trainer.tables.numbers import Numbers
from rimewatch_trainer.tables.sheet import Sheet, squash

TCP = 6
BARE_SEGMENT = 40  # bytes of IP and TCP headers
ENOUGH_ROWS = 20
PADDING, PADDED_SHARE = 6, 0.03


class Dialect(NamedTuple):
    name: str
    remark: str
    shared: frozenset[str] = frozenset()  # the columns that our meter computes in the same way
    cicflowmeter: bool = False  # its headings are spellings of the catalogue's names
    counting: str | None = None  # how the meter imitates it

    @property
    def deployable(self) -> bool:
        return bool(self.shared)


def _named(*parts: str) -> frozenset[str]:
    return frozenset(name for name in FEATURES if any(part in name for part in parts))


_LATEST_ONLY = _named("Retrans.", "Bwd Act Data", "Bwd Seg Size Min", "Total Connection")
_CORRECTED_ONLY = {"fwdrstflags", "bwdrstflags", "icmpcode", "icmptype", "totaltcpflowtime", "attemptedcategory"}
_EVERY_BUILD = frozenset(
    {"Src Port", "Dst Port", "Protocol", "Flow Duration", "Flow Bytes/s", "Flow Packets/s"}
    | {"Packet Length Min", "Packet Length Max", "Total Fwd Packet", "Total Bwd packets"}
    | {f"Active {kind}" for kind in ("Mean", "Std", "Max", "Min")}
    | {f"{side} Packets/s" for side in ("Fwd", "Bwd")}
    | {f"Total Length of {side} Packet" for side in ("Fwd", "Bwd")}
    | _named(" IAT ", "wd Packet Length", "Segment Size Avg")
)

METER = Dialect(
    "cicflowmeter-latest",
    "as `rimewatch flows` and the latest corrected CICFlowMeter write it",
    frozenset(FEATURES),
    cicflowmeter=True,
)
CORRECTED = Dialect(
    "cicflowmeter-corrected",
    "the corrected CICFlowMeter of 2022, which cuts flows as our meter does",
    # Its header lengths wrap at 16 bits, so a model would know a long flow by a sum that the meter never gives.
    frozenset(FEATURES) - _LATEST_ONLY - _named("Bulk", "Subflow", "Bwd Init Win", "Fwd Act Data", "Header Length"),
    cicflowmeter=True,
)
ORIGINAL = Dialect(
    "cicflowmeter-original",
    "the original CICFlowMeter, or a few columns of any build, so only those are used that all builds share",
    _EVERY_BUILD,
    cicflowmeter=True,
)
DATASET = ORIGINAL._replace(
    remark="the build of the CIC datasets, which ends a flow at its first FIN and leaves out single packets. "
    "The meter will do so too for this model",
    counting=catalogue.ORIGINAL,
)
PADDED = DATASET._replace(
    remark=f"{DATASET.remark}, and count Ethernet's padding as payload", counting=catalogue.PADDED
)
IOTID20 = Dialect("iotid20", "its rows are slices of flows, a tenth of a second long", cicflowmeter=True)
RESCALED = Dialect("cicflowmeter-rescaled", "its durations are not microseconds", cicflowmeter=True)
PYPI = Dialect(
    "cicflowmeter-pypi",
    "the Python package of that name, which counts whole frames and not payloads",
    cicflowmeter=True,
)
CICIOT2023 = Dialect("ciciot2023", "its rows are windows of packets, not flows")
OTHER = Dialect("other", "its columns are not CICFlowMeter's")

_MARKED = {
    Dialect("rt-iot2022", "its columns come from Zeek"): {"fwdpktspersec", "fwdpktspayloadavg", "flowpktspayloadavg"},
    Dialect("unsw-nb15", "its columns come from Argus and Bro"): {"ctsrvsrc", "ctstatettl"},
    Dialect("icsflow", "its columns come from ICSFlowGenerator"): {"sbytessum", "sinterpacketavg"},
    Dialect("nfstream", "its columns come from NFStream"): {"bidirectionalpackets", "src2dstpackets"},
    Dialect("netflow", "its columns are NetFlow's fields"): {"inpkts", "l4srcport"},
    CICIOT2023: {"synflagnumber", "totsum"},
}


def shared_by(dialects: Collection[Dialect]) -> frozenset[str]:
    """The columns that mean the same in all of these, and in the meter."""
    shared = frozenset.intersection(*(dialect.shared for dialect in dialects))
    is_mixed = PADDED in dialects and len(set(dialects)) > 1
    return shared - _named("Length", "Bytes", "Size") if is_mixed else shared


def counting_for(dialects: Collection[Dialect]) -> str | None:
    countings = {dialect.counting for dialect in dialects}
    return None if None in countings else min(map(str, countings))  # a mixture keeps no column that padding touches


def detect(sheet: Sheet) -> Dialect:
    keys = {squash(heading) for heading in sheet.header}
    for dialect, marks in _MARKED.items():
        if marks & keys:
            return dialect
    names = [meter_name(heading) for heading in sheet.header if not role(heading)]
    if sum(map(bool, names)) <= len(names) * 2 / 3:
        return OTHER
    if _counts_frames(sheet):
        return PYPI
    duration, idle = _first_values(sheet, "Flow Duration"), _first_values(sheet, "Idle Max")
    if np.any(duration % 1) and np.abs(duration).max() < 1000:
        return RESCALED
    # IoTID20 shares its headings with CSE-CIC-IDS2018, but no other build calls a gap under a second idle.
    if "subcat" in keys or np.count_nonzero((idle >= 1) & (idle < SECOND)) > len(idle) / 2:
        return IOTID20
    if _LATEST_ONLY.intersection(names) or any(feature.name in names for feature in CONTEXT):
        return METER
    if _CORRECTED_ONLY & keys:
        return CORRECTED
    if not counting_of(heading for heading in sheet.header if meter_name(heading) and not role(heading)):
        return ORIGINAL
    return PADDED if _counts_padding(sheet) else DATASET


def _counts_padding(sheet: Sheet) -> bool:
    """A bare ACK or RST is padded with six bytes. Real payloads of that length are rare."""
    lengths = [_head_values(sheet, f"{side} Packet Length {end}") for side in ("Fwd", "Bwd") for end in ("Min", "Max")]
    shares = [np.mean(each == PADDING) for each in lengths if len(each)]
    return max(shares, default=0) >= PADDED_SHARE


def _counts_frames(sheet: Sheet) -> bool:
    """The Python package has its own order of columns. Should that be lost, none of its TCP packets is empty."""
    if "flow_duration,flow_byts_s,flow_pkts_s,fwd_pkts_s" in ",".join(sheet.header).lower():
        return True
    protocols, smallest = (_head_values(sheet, name) for name in ("Protocol", "Packet Length Min"))
    tcp = smallest[protocols == TCP] if len(protocols) == len(smallest) else smallest[:0]
    return len(tcp) >= ENOUGH_ROWS and bool((tcp >= BARE_SEGMENT).all())


def _first_values(sheet: Sheet, name: str) -> Rows:
    values = _head_values(sheet, name)
    return values[np.isfinite(values)]


def _head_values(sheet: Sheet, name: str) -> Rows:
    positions = [i for i, heading in enumerate(sheet.header) if meter_name(heading)]
    for position in positions:
        if meter_name(sheet.header[position]) == name:
            return Numbers(sheet, positions).read(sheet.head, position).to_numpy()
    return np.empty(0)
