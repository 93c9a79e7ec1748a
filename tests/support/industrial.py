"""Industrial messages, built from the specifications. Each function gives a request and its answer."""

from struct import pack

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Ether

from tests.support import more_industrial as more
from tests.support.captures import at

PORTS = {"Modbus": 502, "S7comm": 102, "EtherNet/IP": 44818, "DNP3": 20000, "IEC 104": 2404, "BACnet": 47808}
PORTS |= {"MQTT": 1883}
HMI, PLC, ROUTER_MAC = "10.1.0.10", "10.1.0.21", "02:00:00:00:00:01"
PORTS |= more.PORTS


def modbus(pdu, answer=None, unit=1):
    return tuple(pack("!HHHB", 7, 0, len(body) + 1, unit) + body for body in (pdu, answer or pdu))


def modbus_read(address=0, unit=1, exception=0):
    return modbus(pack("!BHH", 3, address, 1), bytes([0x83, exception]) if exception else b"\x03\x02\0\0", unit)


def modbus_write(address=40, function=6):
    return modbus(pack("!BHH", function, address, 0xFF00))


def cotp(pdu, last=True):
    return pack("!HHBBB", 0x300, len(pdu) + 7, 2, 0xF0, 0x80 * last) + pdu


def s7(parameters, data=b"", result=b"", error=0):
    job = pack("!BBHHHH", 0x32, 1, 0, 9, len(parameters), len(data)) + parameters + data
    return cotp(job), cotp(pack("!BBHHHHH", 0x32, 3, 0, 9, 2, len(result), error) + parameters[:2] + result)


def s7_stop(error=0):
    return s7(b"\x29" + bytes(5) + b"\x09P_PROGRAM", error=error)


def s7_service(name, argument=b""):
    return s7(b"\x28" + bytes(6) + b"\xfd" + pack("!H", len(argument)) + argument + bytes([len(name)]) + name)


def s7_download(block=b"0800001"):
    return s7(b"\x1a\0\x01\0\0\0\0\0\x09_" + block + b"P")


def s7_items(function, *places, result=0xFF):
    items = b"".join(pack("!BBBBHHI", 0x12, 10, 0x10, 2, 1, db, 0x84 << 24 | byte << 3) for db, byte in places)
    values = b"\0\x04\0\x08\x01\0" * len(places) * (function == 5)
    return s7(bytes([function, len(places)]) + items, values, bytes([result]) * len(places))


def s7_plus(function, body, result=b"\0"):
    bodies = (
        pack("!BHHHHIB", 0x31, 0, function, 0, 5, 1, 0x34) + body,
        pack("!BHHHHB", 0x32, 0, function, 0, 5, 0x34) + result,
    )
    return tuple(
        cotp(pack("!BBHB", 0x72, 3, len(each) + 33, 32) + bytes(32) + each + b"\x72\x03\0\0") for each in bodies
    )


def s7_identity():
    records = pack("!H20sHHH", 1, b"6ES7 315-2EH14-0AB0 ", 0, 0, 0) + pack("!H20sHBBBB", 7, b"", 0, 86, 3, 2, 6)
    asked = b"\0\x01\x12\x04\x11\x44\x01\0", b"\xff\x09\0\x04\0\x11\0\0"
    told = b"\0\x01\x12\x08\x12\x84\x01\0\0\0\0\0", pack("!BBHHHHH", 255, 9, 64, 0x11, 0, 28, 2) + records
    return tuple(
        cotp(pack("!BBHHHH", 0x32, 7, 0, 9, len(head), len(data)) + head + data) for head, data in (asked, told)
    )


def cip(service, path, data=b"", status=0, result=b""):
    return bytes([service, len(path) // 2]) + path + data, bytes([service | 128, 0, status, 0]) + result


def cip_several(*exchanges):
    def listed(parts):
        starts = [2 + 2 * len(parts) + sum(map(len, parts[:number])) for number in range(len(parts))]
        return pack(f"<{len(parts) + 1}H", len(parts), *starts) + b"".join(parts)

    requests, answers = zip(*exchanges, strict=True)
    return cip(0x0A, b"\x20\x02\x24\x01", listed(requests), result=listed(answers))


def cip_routed(exchange):
    request, answer = exchange
    return cip(0x52, b"\x20\x06\x24\x01", pack("<HH", 0xF00A, len(request)) + request + b"\x01\0\x01\0")[0], answer


def enip(exchange, connected=False):
    def wrapped(body):
        items = pack("<HHIHHH", 0xA1, 4, 77, 0xB1, len(body) + 2, 3) if connected else pack("<IHH", 0, 0xB2, len(body))
        return pack("<HHI16xIHH", 0x6F + connected, 8 + len(items + body), 1, 0, 0, 2) + items + body

    return tuple(map(wrapped, exchange))


def dnp3_frame(control, to, sender, data=b""):
    def checked(block):
        total = 0
        for bit in range(8 * len(block)):
            total = total >> 1 ^ 0xA6BC * ((total ^ block[bit // 8] >> bit % 8) & 1)
        return block + pack("<H", total ^ 0xFFFF)

    blocks = [data[start : start + 16] for start in range(0, len(data), 16)]
    return b"".join(map(checked, [pack("<HBBHH", 0x6405, len(data) + 5, control, to, sender), *blocks]))


def dnp3(function, objects=b"", result=b"", flags=0, station=4):
    request, answer = bytes([0xC0, 0xC3, function]) + objects, bytes([0xC0, 0xC3, 129, 0, flags]) + result
    return dnp3_frame(0xC4, station, 3, request), dnp3_frame(0x44, 3, station, answer)


def dnp3_operate(point, status=0):
    block = pack("<BBBHHBBII", 12, 1, 0x28, 1, point, 0x81, 1, 100, 0)
    return dnp3(5, block + b"\0", block + bytes([status]))


def iec104(kind, point=0, value=b"\x01", cause=7, station=1):
    asdus = (pack("<BBHH", kind, 1, why, station) + point.to_bytes(3, "little") + value for why in (6, cause))
    return tuple(bytes([0x68, len(asdu) + 4, 0, 0, 0, 0]) + asdu for asdu in asdus)


def bacnet(service, arguments=b"", answer=None, route=(b"\x04", b"\0")):
    apdus = bytes([0, 5, 9, service]) + arguments, answer or bytes([0x20, 9, service])
    npdus = (b"\x01" + way + apdu for way, apdu in zip(route, apdus, strict=True))
    return tuple(pack("!HH", 0x810A, len(npdu) + 4) + npdu for npdu in npdus)


def bacnet_object(kind, instance):
    return pack("!BI", 0x0C, kind << 22 | instance)


def mqtt(first, body):
    size = len(body)
    return bytes([first, size] if size < 128 else [first, size & 127 | 128, size >> 7]) + body


def mqtt_publish(topic, payload=b"1", reason=b"", qos=1):
    request = mqtt(0x30 | qos << 1, pack("!H", len(topic)) + topic + b"\0\x07" * qos + payload)
    return request, mqtt(0x40, b"\0\x07" + reason) if qos else None


def mqtt_subscribe(*filters, codes=b"\0", properties=b""):
    listed = b"".join(pack("!H", len(each)) + each + b"\0" for each in filters)
    return mqtt(0x82, b"\0\x08" + properties + listed), mqtt(0x90, b"\0\x08" + properties + codes)


def search(client, hosts, protocols=("Modbus", "S7comm"), now=0.0):
    """Lines on which each host refuses each protocol."""
    lines = (Line(protocol, client, f"10.1.0.{host}", now=now + host / 10) for host in hosts for protocol in protocols)
    return [line.send(0, b"", "S").send(1, b"", "RA") for line in lines]


class Line:
    """The packets between a client and a device, on a connection that is older than the capture."""

    def __init__(self, protocol, client=HMI, server=PLC, port=None, now=0.0, is_udp=False):
        self.packets, self.now, self.is_udp = [], now, is_udp or protocol == "BACnet"
        self.ends = (client, 50000), (server, port or PORTS[protocol])
        self.sequence = [1000, 9000]

    def send(self, side, data, flags="PA"):
        (source, sport), (target, dport) = self.ends[side], self.ends[1 - side]
        numbers = {"seq": self.sequence[side], "ack": self.sequence[1 - side], "flags": flags}
        transport = UDP(sport=sport, dport=dport) if self.is_udp else TCP(sport=sport, dport=dport, **numbers)
        header = Ether(src=_mac(source), dst=_mac(target)) / IP(src=source, dst=target, ttl=_ttl(source))
        self.now += 0.002
        self.packets.append(at(self.now, bytes(header / transport / data)))
        self.sequence[side] += len(data)
        return self

    def exchange(self, *exchanges, pause=0.0):
        for request, answer in exchanges:
            self.send(0, request)
            if answer:
                self.send(1, answer)
            self.wait(pause)
        return self

    def wait(self, seconds):
        self.now += seconds
        return self


def _mac(address):
    return f"02:00:00:00:01:{int(address.split('.')[3]):02x}" if address.startswith("10.1.0.") else ROUTER_MAC


def _ttl(address):
    return 64 if address.startswith("10.1.0.") else 53


STOP_CIP = cip(0x07, b"\x20\x8e\x24\x01")
READ_TAG = cip(0x4C, b"\x91\x04Temp", b"\x01\0")
WRITE_TAG = cip(0x4D, b"\x91\x05Speed\0\x28\x02", b"\xc3\0\x01\0\x05\0")
PCCC = b"\x07\x4d\0\x01\x02\x03\x04"
TO_DH_PLUS, FROM_DH_PLUS = b"\0\0\5\0\0\0\0\0\x0f\0\1\0\x3a\x02", b"\0\0\0\0\0\0\5\0\x4f\xf0\1\0"
AUTHENTICATED = b"\x78\x03\x07\x01\x01\0\0\0\x01\0"
IDENTITY = pack("<HHHBBHIB", 1, 0x0E, 54, 20, 11, 0, 1, 10) + b"1756-L61/B"
PRESENT_VALUE = b"\x19\x55\x3e\x44\0\0\0\0\x3f"
TWO_WRITES = b"".join(bacnet_object(kind, 3) + b"\x1e\x09\x55\x2e\x44\x0c\x0c\x0c\x0c\x2f\x1f" for kind in (1, 2))
VIA_ROUTER = b"\x24\0\x07\x01\x05\xff", b"\x08\0\x07\x01\x05"

# The protocol, an exchange, and what it is: its class, what the device is told to do, and whether it accepts.
EXAMPLES = [
    ("Modbus", modbus_write(), "WRITE", "write holding register 40", True),
    ("Modbus", modbus(b"\x05\0\x03\xff\0", b"\x85\x02", unit=9), "SWITCH", "write coil 3 of unit 9", False),
    ("Modbus", modbus(b"\x17\0\0\0\x01\x01\x2c\0\x01\x02\0\0"), "WRITE", "write holding register 300", True),
    ("Modbus", (modbus(b"\x08\0\x04\0\0")[0], None), "CONTROL", "stop answering", None),
    ("Modbus", modbus(b"\x08\0\x01\0\0"), "CONTROL", "restart its communications", True),
    ("Modbus", modbus(b"\x5a\x01\x41\xff\0", b"\x5a\x01\xfd"), "CONTROL", "stop", False),
    ("Modbus", modbus(b"\x5a\x01\x33\0\x01", b"\x5a\x01\xfe"), "PROGRAM", "hand over its program", True),
    ("S7comm", s7_stop(), "CONTROL", "stop", True),
    ("S7comm", s7_stop(error=0xD241), "CONTROL", "stop", False),
    ("S7comm", s7_service(b"P_PROGRAM", b"C "), "CONTROL", "start", True),
    ("S7comm", s7_service(b"_DELE", b"\x01\x000A00012B"), "PROGRAM", "delete block DB12", True),
    ("S7comm", s7_download(), "PROGRAM", "take a new block OB1", True),
    ("S7comm", s7_items(5, (7, 130), result=5), "WRITE", "write DB7 byte 130", False),
    ("S7comm", s7_plus(0x4F2, b"\0\0\0\x34\x01\x90\x77\0\x08\x01"), "CONTROL", "stop", True),
    (
        "S7comm",
        s7_plus(0x4CA, b"\0\0\0\3\0\4" + bytes(6) + b"\xa1\x8a\x32\0\1"),
        "PROGRAM",
        "take new block OB 1",
        True,
    ),
    ("S7comm", s7_plus(0x4D4, b"\x8a\x0e\0\x09\0"), "PROGRAM", "delete block DB 9", True),
    ("S7comm", s7_plus(0x4BB, b"\x8a\x12\0\2\0\1\1\0\0\2\x81\x69\x94\x14"), "PROGRAM", "hand over block FB 2", True),
    ("S7comm", s7_plus(0x542, bytes(8), b"\x83\xff\x7f"), "WRITE", "write variables", False),
    ("EtherNet/IP", enip(STOP_CIP, connected=True), "CONTROL", "stop", True),
    ("EtherNet/IP", enip(cip_routed(cip(5, b"\x21\0\x01\0\x24\x01", status=0x0F))), "CONTROL", "reset", False),
    ("EtherNet/IP", enip(cip_routed(cip_several(READ_TAG, STOP_CIP))), "CONTROL", "stop", True),
    ("EtherNet/IP", enip(cip_several(READ_TAG, WRITE_TAG), True), "WRITE", "write tag Speed", True),
    ("EtherNet/IP", enip(cip(8, b"\x20\x68\x24\x01\x20\x6d\x24\0")), "PROGRAM", "change its program", True),
    (
        "EtherNet/IP",
        enip(cip(0x4B, b"\x20\x67\x24\x01", PCCC + b"\x0f\0\x01\0\x80\x01", result=PCCC + b"\x4f\xf0\x01\0")),
        *("CONTROL", "stop", False),
    ),
    ("EtherNet/IP", enip(cip(0x4C, b"\x20\x67\x24\x01", TO_DH_PLUS, result=FROM_DH_PLUS)), "CONTROL", "start", False),
    (
        "DNP3",
        dnp3(5, AUTHENTICATED + b"\x0c\x01\x17\x01\x07" + bytes(11)),
        "OPERATE",
        "operate output 7 of station 4",
        True,
    ),
    ("DNP3", dnp3(13), "CONTROL", "restart", True),
    ("DNP3", dnp3(18, flags=1), "CONTROL", "stop", False),
    ("DNP3", dnp3_operate(300), "OPERATE", "operate output 300 of station 4", True),
    ("DNP3", dnp3_operate(2, status=7), "OPERATE", "operate output 2 of station 4", False),
    ("DNP3", dnp3(5, b"\x29\x02\x17\x01\x06\x10\0\0"), "WRITE", "set analog output 6 of station 4", True),
    ("DNP3", dnp3(25, b"\x46\x03\x5b\x01" + bytes(22) + b"\x02\0" + bytes(8)), "PROGRAM", "take a file", True),
    ("IEC 104", iec104(105), "CONTROL", "reset", True),
    ("IEC 104", iec104(46, 70000, cause=0x47), "OPERATE", "operate point 70000 of station 1", False),
    ("IEC 104", iec104(45, 5, b"\x81"), "WRITE", "select or release point 5 of station 1", True),
    ("IEC 104", iec104(50, 9, bytes(5)), "WRITE", "set point 9 of station 1", True),
    ("BACnet", bacnet(20, b"\x09\0", b"\x50\x09\x14\x91\x04\x91\x1a"), "CONTROL", "restart", False),
    ("BACnet", bacnet(20, b"\x09\x02"), "PROGRAM", "hand over a backup", True),
    ("BACnet", bacnet(17, b"\x09\x05\x19\x01"), "CONTROL", "stop communicating", True),
    ("BACnet", bacnet(17, b"\x09\x05\x19\0"), "CONTROL", "communicate again", True),
    (
        "BACnet",
        bacnet(15, bacnet_object(16, 1) + b"\x19\x5a\x3e\x91\x03\x3f"),
        "CONTROL",
        "load, run or halt program 1",
        True,
    ),
    (
        "BACnet",
        bacnet(15, bacnet_object(1, 4) + PRESENT_VALUE, route=VIA_ROUTER),
        *("WRITE", "write analog-output 4 of station 5 on network 7", True),
    ),
    ("MQTT", mqtt_publish(b"hall/temp", bytes(200)), "PUBLISH", "publish to topic hall/temp", True),
    ("MQTT", mqtt_publish(b"hall/door/set", reason=b"\x87"), "WRITE", "publish to topic hall/door/set", False),
    ("MQTT", mqtt_publish(b"cmnd/pump/POWER", qos=0), "WRITE", "publish to topic cmnd/pump/POWER", None),
    ("MQTT", mqtt_subscribe(b"#"), "SUBSCRIBE", "send it every message that matches topic #", True),
    (
        "MQTT",
        mqtt_subscribe(b"+/temp", b"hall/door", codes=b"\x87\0", properties=b"\x02\x0b\x01"),
        *("SUBSCRIBE", "send it every message that matches topic +/temp", False),
    ),
]
MODEL = b"\x30\x09\x0c" + bacnet_object(8, 1) + b"\x19\x46\x3e\x75\x06\0AHU-1\x3f"
IDENTITIES = [  # the protocol, an exchange, and the maker, model and firmware that it states
    (
        "Modbus",
        modbus(b"\x2b\x0e\x01\0", b"\x2b\x0e\x01\x01\0\0\x03\0\x04Acme\x01\x04P\n34\x02\x03v2."),
        ("Acme", "P\\n34", "v2."),
    ),
    ("S7comm", s7_identity(), ("", "6ES7 315-2EH14-0AB0", "3.2.6")),
    ("EtherNet/IP", enip(cip(1, b"\x20\x01\x24\x01", result=IDENTITY)), ("", "1756-L61/B", "20.011")),
    ("DNP3", dnp3(1, b"\0\xfe\x06", b"\0\xfa\0\0\0\x01\x03RTU\0\xf2\0\0\0\x01\x031.4"), ("", "RTU", "1.4")),
    ("BACnet", bacnet(12, bacnet_object(8, 1) + b"\x19\x46", MODEL), ("", "AHU-1", "")),
]
EXAMPLES += more.EXAMPLES
IDENTITIES += more.IDENTITIES
