"""Messages of OPC UA, MMS, FINS, SLMP, MELSOFT, ADS, CSP, PROFINET and GOOSE, as (request, answer) or as frames."""

from struct import pack

from tests.support.captures import at


def ber(tag, *parts):
    value = b"".join(parts)
    size = bytes([len(value)]) if len(value) < 128 else b"\x82" + pack("!H", len(value))
    return tag.to_bytes(1 + (tag > 255)) + size + value


def _presented(pdu):
    data = b"\x02\xf0\x80\x01\0\x01\0" + ber(0x61, ber(0x30, b"\x02\x01\x03", ber(0xA0, pdu)))
    return pack("!HH", 0x300, 4 + len(data)) + data


def mms(service, result=None):
    """With no result, it is refused."""
    answer = ber(0xA1, b"\x02\x01\x09", result) if result else ber(0xA2, b"\x80\x01\x09\xa2\x05\xa0\x03\x87\x01\x03")
    return _presented(ber(0xA0, b"\x02\x01\x09", service)), _presented(answer)


def _variables(*names):
    return ber(0xA0, *(ber(0x30, ber(0xA0, ber(0xA1, ber(0x1A, b"Q1"), ber(0x1A, name)))) for name in names))


def mms_read(name):
    return mms(ber(0xA4, ber(0xA1, _variables(name))), b"\xa4\x05\xa1\x03\x83\x01\x01")


def mms_write(*names, value=b"\x83\x01\x01", result=b"\x81\0"):
    return mms(ber(0xA5, _variables(*names), ber(0xA0, value * len(names))), ber(0xA5, result))


def ua_text(text):
    return pack("<I", len(text)) + text


def ua_node(name):
    return pack("<BBH", 1, 2, name) if isinstance(name, int) else b"\x03\x02\0" + ua_text(name)


def opcua(kind, *items, status=0, token=b"\x01\0\x09\0"):
    """Only its header, if there are no items."""
    header = token + bytes(16) + b"\xff" * 4 + bytes(7)
    result = bytes(17) + b"\xff" * 4 + bytes(3) + pack("<II", 1, status) + bytes(12)
    bodies = pack("<HH", 1, kind) + header + pack("<I", len(items)) + b"".join(items), pack("<HH", 1, kind + 3) + result
    return tuple(b"MSGF" + pack("<5I", 24 + len(body), 1, 1, 7, 7) + body for body in bodies)


def ua_written(name, value=b"\x01\x06\x05\0\0\0"):
    return ua_node(name) + pack("<Ii", 13, -1) + value


def fins(command, data=b"", end_code=0, result=b"", over_tcp=True):
    asked = pack("!10BH", 0x80, 0, 2, 0, 1, 0, 0, 9, 0, 7, command) + data
    answer = pack("!10BHH", 0xC0, 0, 2, 0, 9, 0, 0, 1, 0, 7, command, end_code) + result
    return tuple((b"FINS" + pack("!3I", 8 + len(each), 2, 0)) * over_tcp + each for each in (asked, answer))


def slmp(command, data=b"", end_code=0, result=b"", serial=None):
    starts = (b"\x50\0", b"\xd0\0") if serial is None else (pack("<HI", each, serial) for each in (0x54, 0xD4))
    bodies = pack("<3H", 4, command, 0) + data, pack("<H", end_code) + result
    return tuple(a + b"\0\xff\xff\x03\0" + pack("<H", len(b)) + b for a, b in zip(starts, bodies, strict=True))


def slmp_text(command, data=b""):
    return b"500000FF03FF00%04X0004%04X0000" % (12 + len(data), command) + data, b"D00000FF03FF0000040000"


def melsoft(command, data=b"", end_code=0, result=b"", extension=8):
    """A Q series' extension has 8 bytes, and an iQ-F's 20."""
    asked = bytes([0x1C, 8, extension + 2, extension]) + bytes(extension) + pack("!HI", command, 1 << 24) + data
    answer = bytes([0x9C, 0, extension + 4, extension]) + bytes(extension) + pack("<H", end_code)
    answer += pack("!HI", command, 1 << 24) + result
    route = bytes.fromhex("000000001111070000ffff030000fe030000")
    return tuple(bytes([body[0] & 0x80 | 0x57]) + route + pack("<H", len(body)) + body for body in (asked, answer))


def ads(command, data=b"", port=851, result=0):
    ends = b"\x05\1\1\1\1\1" + pack("<H", port), b"\x0a\1\0\x32\1\1\x09\x80"
    parts = (ends, 4, data), (ends[::-1], 5, pack("<I", result))
    return tuple(
        pack("<HI", 0, 32 + len(body)) + b"".join(way) + pack("<HHIII", command, flags, len(body), 0, 7) + body
        for way, flags, body in parts
    )


def ads_write(group, offset=0, value=b"\x01\0", **more):
    return ads(3, pack("<3I", group, offset, len(value)) + value, **more)


def ads_route(password=b"1", result=0):
    start = pack("<3I", 0x71146603, 0, 6), pack("<3I", 0x71146603, 0, 0x80000006)
    fields = pack("<HH", 2, len(password)) + password, pack("<HHI", 1, 4, result)
    return tuple(a + b"\x0a\1\0\x32\1\1\x10\x27\1\0\0\0" + b for a, b in zip(start, fields, strict=True))


def csp(pccc, status=0):
    bodies = b"\0\x05\0\0" + pccc, b"\0\x05\0\0" + bytes([pccc[0] | 0x40, status]) + pccc[2:4]
    return tuple(pack("!BBHI", side + 1, 7, len(body), 1) + bytes(20) + body for side, body in enumerate(bodies))


def frame(time, source, target, ether_type, payload):
    return at(time, bytes.fromhex((target + source).replace(":", "")) + pack("!H", ether_type) + payload)


def dcp(service, *blocks, is_answer=False):
    """A block is its option and suboption, and its value with any flags."""
    data = b"".join(pack("!HH", kind, len(value)) + value + bytes(len(value) % 2) for kind, value in blocks)
    frame_id = 0xFEFC if service == 6 else 0xFEFD if service != 5 else 0xFEFF if is_answer else 0xFEFE
    return pack("!HBBIHH", frame_id, service, is_answer, 7, 0, len(data)) + data


def dcp_address(last, flags=0):
    return 0x0102, pack("!H4BII", flags, *((10, 1, 0, last) if last else bytes(4)), 0xFFFFFF00, 0)


def goose(state, count, value=0, simulated=False, name=b"Q1/LLN0$GO$trip"):
    numbers = ber(0x85, pack("!I", state)), ber(0x86, pack("!I", count)), ber(0x87, bytes([simulated]))
    fields = ber(0x80, name), b"\x81\x02\x07\xd0", ber(0x82, b"Q1/LLN0$set"), ber(0x84, bytes(8)), *numbers
    pdu = ber(0x61, *fields, b"\x88\x01\x01\x8a\x01\x01", ber(0xAB, ber(0x85, bytes([value]))))
    return pack("!HHI", 1, 8 + len(pdu), 0) + pdu


PORTS = {"MMS": 102, "OPC UA": 4840, "FINS": 9600, "SLMP": 5000, "MELSOFT": 5007, "ADS": 48898, "CSP": 2222}
POLLS = {
    "MMS": mms_read(b"XCBR1$ST$Pos"),
    "OPC UA": opcua(631),
    "FINS": fins(0x0101, b"\x82\0\x64\0\0\1", result=b"\0\7"),
    "SLMP": slmp(0x0401, b"\x64\0\0\xa8\1\0", result=b"\7\0"),
    "MELSOFT": melsoft(0x0401, bytes(8)),
    "ADS": ads(4),
    "CSP": csp(b"\x0f\0\1\0\xa2\2\7\x89\0\0"),
}
_STOP = ber(0xBF29, ber(0x80, b"Main"))
_TEXTS = b"\x05\x8c\x02\0\0\0" + ua_text(b"a") + ua_text(b"bc") + bytes(8)  # an array, with its time
EXAMPLES = [
    ("MMS", mms(_STOP, b"\x9f\x29\0"), "CONTROL", "stop", True),
    ("MMS", mms(ber(0xBA, ber(0x80, b"Main"), b"\xa1\0\x82\x01\0")), "PROGRAM", "take a new program", False),
    ("MMS", mms_write(b"CSWI1$CO$Pos$Oper"), "OPERATE", "operate Q1/CSWI1$CO$Pos$Oper", True),
    ("MMS", mms_write(b"CSWI1$CO$Pos$SBOw"), "WRITE", "select or release Q1/CSWI1$CO$Pos$SBOw", True),
    ("MMS", mms_write(b"LLN0$GO$trip$GoEna", result=b"\x80\x01\x03"), "WRITE", "write Q1/LLN0$GO$trip$GoEna", False),
    ("OPC UA", opcua(712, b"\1\0\xcd\x08\1\0\x56\x32" + bytes(4)), "CONTROL", "change its operating state", True),
    ("OPC UA", opcua(673, ua_written(b"Line1.Speed")), "WRITE", "write node Line1.Speed", True),
    ("OPC UA", opcua(673, ua_written(7, _TEXTS), status=0x801F0000), "WRITE", "write namespace 2 node 7", False),
    ("OPC UA", opcua(712, ua_node(1) + ua_node(b"Purge") + bytes(4)), "WRITE", "run method Purge", True),
    ("FINS", fins(0x0402, b"\xff\xff", end_code=0x0040), "CONTROL", "stop", True),
    ("FINS", fins(0x0308, b"\xff\xff\0", end_code=0x2201), "PROGRAM", "erase its program", False),
    ("FINS", fins(0x0102, b"\x82\x01\x2c\0\0\1\0\7"), "WRITE", "write DM word 300", True),
    ("SLMP", slmp(0x1002, b"\1\0"), "CONTROL", "stop", True),
    ("SLMP", slmp(0x1001, b"\1\0\0\0", end_code=0x4013, serial=9), "CONTROL", "start", False),
    ("SLMP", slmp_text(0x1006, b"0001"), "CONTROL", "reset", True),
    ("SLMP", slmp(0x1401, b"\x1f\0\0\x9d\1\0\1\0"), "WRITE", "write Y 1F", True),
    ("SLMP", slmp_text(0x1401, b"D*00014000010007"), "WRITE", "write D 140", True),
    ("MELSOFT", melsoft(0x1002, b"\1\0"), "CONTROL", "stop", True),
    ("MELSOFT", melsoft(0x1869, bytes(12), end_code=0x4010, extension=20), "PROGRAM", "take a file", False),
    ("ADS", ads(5, pack("<HHI", 6, 0, 0)), "CONTROL", "stop", True),
    ("ADS", ads(5, pack("<HHI", 2, 0, 0), port=10000, result=0x704), "CONTROL", "reset", False),
    ("ADS", ads_write(0x4021, 8 * 130), "WRITE", "write flag byte 130", True),
    ("ADS", ads_write(801, port=10000, value=b""), "PROGRAM", "add a route", True),
    ("ADS", ads(9, pack("<4I", 120, 0x40012, 4, 0), port=10000), "PROGRAM", "take or delete a file", True),
    ("CSP", csp(b"\x0f\0\1\0\x80\x01"), "CONTROL", "stop", True),
    ("CSP", csp(b"\x07\0\1\0\0", status=0x10), "CONTROL", "switch off its outputs", False),
]
_NAMES = ber(0xA2, ber(0x80, b"Acme"), ber(0x81, b"REL670"), ber(0x82, b"2.1"))
_OMRON = b"CJ2M-CPU31\0\0\0\0\0\0    02.01".ljust(92, b"\0")
IDENTITIES = [
    ("MMS", mms(b"\x82\0", _NAMES), ("Acme", "REL670", "2.1")),
    ("FINS", fins(0x0501, b"\0", result=_OMRON), ("", "CJ2M-CPU31", "02.01")),
    ("SLMP", slmp(0x0101, result=b"R04CPU          \0\x48"), ("", "R04CPU", "")),
    ("MELSOFT", melsoft(0x0101, result=b"Q03UDECPU       \x68\x02"), ("", "Q03UDECPU", "")),
]
