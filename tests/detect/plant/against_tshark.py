"""Compare our count of industrial requests, by function, with tshark's. It only reads files."""

import argparse
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

from rimewatch.capture.files import read_batches
from rimewatch.meter.app.ics.iso import IsoTransport
from rimewatch.meter.app.ics.requests import EVENTS
from rimewatch.meter.decode import Decoder
from rimewatch.meter.meter import Meter

FIELDS = (
    *("tcp.dstport", "udp.dstport", "modbus.func_code", "cip.service", "dnp3.al.func", "mqtt.msgtype"),
    *("s7comm.header.rosctr", "s7comm.param.func", "s7comm.param.userdata.type"),
    *("s7comm.param.userdata.funcgroup", "s7comm.param.userdata.subfunc"),
    *("iec60870_asdu.typeid", "iec60870_asdu.causetx"),
    *("bacapp.type", "bacapp.confirmed_service", "bacapp.unconfirmed_service"),
    *("opcua.servicenodeid.numeric", "mms.confirmedServiceRequest", "omron.icf.dtb", "omron.command"),
    *("ams.cmdid", "ams.state_response", "pn_dcp.service_id", "pn_dcp.service_type", "goose.stNum"),
)
SHOWN = "(modbus || cip || dnp3 || s7comm || iec60870_asdu || bacapp || mqtt || opcua || mms || omron || ams)"
SHOWN = f"({SHOWN} && (ip || ipv6) && !icmp) || pn_dcp || goose"
ODD_PORTS = {503: "mbtcp", 505: "mbtcp", 48010: "opcua"}  # of the public captures, where tshark does not look
AS_ON_THE_WIRE = {  # our codes also tell sub-functions and objects apart. None is what tshark has no dissector for.
    "Modbus": lambda code: code if code < 0x100 else 8 if code < 0x200 else 90,
    "S7comm": lambda code: code if code < 0x300 else 0x28 if code < 0x310 else None,
    "EtherNet/IP": lambda code: code & 127,
    "DNP3": lambda code: code & 255,
    "IEC 104": lambda code: code,
    "BACnet": lambda code: code,
    "MQTT": lambda code: code & 15,
    **dict.fromkeys(("OPC UA", "MMS", "FINS", "PROFINET", "GOOSE"), lambda code: code),
    "ADS": lambda code: code if code < 10 else None,
    **dict.fromkeys(("SLMP", "MELSOFT", "CSP"), lambda code: None),
}


def ours(path):
    meter, decoder, counts = Meter((), snapshots=True, finished=False, memory_mb=32), Decoder(), Counter()
    meter.subscribe(EVENTS)
    for batch in read_batches([path]):
        for _ in meter.feed(batch.frames.data, decoder.decode(batch.frames)):
            pass
    listed = meter._table.parsers.parsers
    [iso] = (parser for parser in listed if isinstance(parser, IsoTransport))
    for parser in (*listed, iso.s7, iso.mms):
        for code, count in parser.requests().items() if hasattr(parser, "requests") else ():
            if (function := AS_ON_THE_WIRE[parser.title](code)) is not None:
                counts[parser.title, function] += count
    return counts


@cache
def opc_ua_requests():
    """The types that Wireshark calls requests."""
    values = subprocess.run(["tshark", "-G", "values"], capture_output=True, text=True, check=True).stdout
    return {int(each) for each in re.findall(r"^V\topcua.servicenodeid.numeric\t(\d+)\t\w+Request$", values, re.M)}


def theirs(path):
    command = ["tshark", "-n", "-r", path, "-Y", SHOWN, "-T", "fields", *(f"-e{field}" for field in FIELDS)]
    command += [f"-dtcp.port=={port},{protocol}" for port, protocol in ODD_PORTS.items()]
    counts, services = Counter(), opc_ua_requests()
    for line in subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines():
        columns = [[int(value, 0) for value in column.split(",") if value] for column in line.split("\t")]
        counts.update(_requests(*columns[:16]))
        counts.update(_more_requests(*columns[16:], services))
    return counts


def _requests(tcp, udp, modbus, cip, dnp3, mqtt, roles, jobs, ways, groups, subs, types, causes, pdu, asked, told):
    if {502, 503, 505} & {*tcp, *udp}:
        yield from (("Modbus", function) for function in modbus)
    if 1883 in tcp:
        yield from (("MQTT", kind) for kind in mqtt if kind in (3, 8))
    yield from (("EtherNet/IP", service) for service in cip if not any(each > 127 for each in cip))
    yield from (("DNP3", function) for function in dnp3 if function < 129)
    for role, job in zip([role for role in roles if role in (1, 3)], jobs, strict=False):
        yield from [("S7comm", job)] * (role == 1)
    for way, group, sub in zip(ways, groups, subs, strict=False):
        yield from [("S7comm", 0x100 + 32 * group + sub)] * (way in (4, 7))
    yield from (("IEC 104", kind) for kind, cause in zip(types, causes, strict=True) if cause in (6, 8))
    if pdu[:1] == [0]:
        yield from (("BACnet", service) for service in asked[:1])
    yield from (("BACnet", 0x100 + service) for service in told[:1])


def _more_requests(opcua, mms, fins_ways, fins, ads, ads_ways, dcp, dcp_ways, goose, services):
    yield from (("OPC UA", kind) for kind in opcua if kind in services - {446, 452})  # those two are the channel's
    yield from (("MMS", service) for service in mms)
    for title, codes, ways in ("FINS", fins, fins_ways), ("ADS", ads, ads_ways), ("PROFINET", dcp, dcp_ways):
        yield from ((title, code) for code, is_answer in zip(codes, ways, strict=False) if not is_answer)
    yield from [("GOOSE", 0)] * len(goose)


def agreement(one, other):
    """The share of requests that both count."""
    return (one & other).total() / (one | other).total()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.detect.plant.against_tshark", description=__doc__)
    parser.add_argument("captures", type=Path, nargs="+")
    shares = []
    for path in parser.parse_args().captures:
        mine, other = ours(path), theirs(path)
        if mine or other:
            shares.append(agreement(mine, other))
            print(f"{shares[-1]:8.2%} of {other.total():6,}  {path.name}", flush=True)
        for key in sorted(key for key in mine | other if mine[key] != other[key]):
            print(f"{'':20}{key[0]} {key[1]:#x}: ours {mine[key]:,}, tshark {other[key]:,}")
    sys.exit(not shares or min(shares) < 0.99)


if __name__ == "__main__":
    main()
