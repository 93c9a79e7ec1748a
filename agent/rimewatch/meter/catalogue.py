"""The one catalogue of features. The meter writes its values in this order."""

from typing import NamedTuple


class Feature(NamedTuple):
    name: str
    unit: str
    meaning: str
    phrase: str = ""  # how an alert words a value; {} stands for it


_SPREADS = {"Max": "Largest", "Min": "Smallest", "Mean": "Mean", "Std": "Sample standard deviation of the"}
_SIDES = {"Fwd": "forward", "Bwd": "backward"}


def _spread(prefix: str, order: str, unit: str, what: str) -> list[Feature]:
    return [Feature(f"{prefix} {kind}", unit, f"{_SPREADS[kind]} {what}") for kind in order.split()]


def _both(name: str, unit: str, meaning: str) -> list[Feature]:
    return [Feature(name.format(side), unit, meaning.format(word)) for side, word in _SIDES.items()]


def _gaps(side: str) -> list[Feature]:
    return [
        Feature(f"{side} IAT Total", "µs", f"Sum of the gaps between {_SIDES[side]} packets"),
        *_spread(f"{side} IAT", "Mean Std Max Min", "µs", f"gap between {_SIDES[side]} packets"),
    ]


def _bulks(side: str) -> list[Feature]:
    return [
        Feature(f"{side} Bytes/Bulk Avg", "bytes", f"Payload per {_SIDES[side]} bulk (4 or more data packets in a row)"),
        Feature(f"{side} Packet/Bulk Avg", "packets", f"Packets per {_SIDES[side]} bulk"),
        Feature(f"{side} Bulk Rate Avg", "bytes/s", f"Payload rate within {_SIDES[side]} bulks"),
    ]


def _subflows(side: str) -> list[Feature]:
    per_gap = "divided by the number of gaps over 1 s; 0 without one"
    return [
        Feature(f"Subflow {side} Packets", "packets", f"{_SIDES[side].title()} packets {per_gap}"),
        Feature(f"Subflow {side} Bytes", "bytes", f"{_SIDES[side].title()} payload {per_gap}"),
    ]


# The record's numeric identity, which CICFlowMeter writes among the addresses.
IDENTITY = [
    Feature("Src Port", "port", "Port of the forward side"),
    Feature("Dst Port", "port", "Port of the backward side"),
    Feature("Protocol", "number", "IP protocol number"),
]

# CICFlowMeter's columns 8 to 93.
MEASUREMENTS = [
    Feature("Flow Duration", "µs", "Time from the first packet to the last"),
    Feature("Total Fwd Packet", "packets", "Forward packets"),
    Feature("Total Bwd packets", "packets", "Backward packets"),
    *_both("Total Length of {} Packet", "bytes", "Total {} payload"),
    *_spread("Fwd Packet Length", "Max Min Mean Std", "bytes", "forward payload"),
    *_spread("Bwd Packet Length", "Max Min Mean Std", "bytes", "backward payload"),
    Feature("Flow Bytes/s", "bytes/s", "Payload over the duration; -1 when that is 0"),
    Feature("Flow Packets/s", "packets/s", "Packets over the duration; -1 when that is 0"),
    *_spread("Flow IAT", "Mean Std Max Min", "µs", "gap between packets"),
    *_gaps("Fwd"),
    *_gaps("Bwd"),
    *_both("{} PSH Flags", "packets", "Number of {} packets with PSH"),
    *_both("{} URG Flags", "packets", "Number of {} packets with URG"),
    *_both("{} RST Flags", "packets", "Number of {} packets with RST"),
    *_both("{} Header Length", "bytes", "Sum of the {} transport headers"),
    *_both("{} Packets/s", "packets/s", "Rate of {} packets; 0 when the duration is 0"),
    *_spread("Packet Length", "Min Max Mean Std", "bytes", "payload"),
    Feature("Packet Length Variance", "bytes²", "Sample variance of the payload"),
    *(
        Feature(f"{flag} Flag Count", "packets", f"Number of packets with {flag}")
        for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "CWR", "ECE")
    ),
    Feature("Down/Up Ratio", "ratio", "Backward packets per forward packet"),
    Feature("Average Packet Size", "bytes", "Payload per packet"),
    *_both("{} Segment Size Avg", "bytes", "Payload per {} packet"),
    *_bulks("Fwd"),
    *_bulks("Bwd"),
    *_subflows("Fwd"),
    *_subflows("Bwd"),
    Feature("FWD Init Win Bytes", "bytes", "Unscaled window of the first packet, if that is forward"),
    Feature("Bwd Init Win Bytes", "bytes", "First backward window above 0, unscaled"),
    *_both("{} Act Data Pkts", "packets", "Number of {} packets with payload"),
    *_both("{} Seg Size Min", "bytes", "Smallest {} transport header, if the first packet went that way"),
    *_spread("Active", "Mean Std Max Min", "µs", "burst that ended in a gap over 5 s"),
    *_spread("Idle", "Mean Std Max Min", "µs", "gap over 5 s"),
    Feature("ICMP Code", "number", "ICMP code of the first packet, or -1"),
    Feature("ICMP Type", "number", "ICMP type of the first packet, or -1"),
    *_both("{} TCP Retrans. Count", "packets", "Number of {} packets that repeat an earlier one"),
    Feature("Total TCP Retrans. Count", "packets", "Number of packets that repeat an earlier one"),
    Feature("Total Connection Flow Time", "µs", "Age of the TCP or UDP connection, across its records"),
]

CONTEXT: list[Feature] = []

FEATURES = {feature.name: feature for feature in (*IDENTITY, *MEASUREMENTS, *CONTEXT)}
