"""What default evidence holds of each kind of packet."""

import re
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.inet import GRE, ICMP, IP, TCP, UDP
from scapy.layers.inet6 import ICMPv6DestUnreach, ICMPv6EchoRequest, ICMPv6ND_RA, ICMPv6NDOptRDNSS, IPv6
from scapy.layers.l2 import ARP, Ether

from rimewatch.capture.evidence.history import History
from rimewatch.capture.files import read_frames
from rimewatch.meter.decode import Decoder
from rimewatch.meter.layout import AppEvent
from rimewatch.meter.meter import Meter
from tests.support import industrial as wire
from tests.support import more_industrial as more
from tests.support.captures import frames
from tests.support.needs import shared

SECRET = b"hunter22"
ETHER = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
V4, V6 = IP(src="10.0.0.1", dst="10.0.0.2"), IPv6(src="fd00::1", dst="fd00::2")


def tcp(port, payload, client=50000):
    return ETHER / V4 / TCP(sport=client, dport=port, flags="PA") / payload


def udp(port, payload, client=50000):
    return ETHER / V4 / UDP(sport=client, dport=port) / payload


def link(ether_type, payload):
    return bytes(ETHER)[:12] + struct.pack("!H", ether_type) + payload


def iso(data):
    return tcp(102, struct.pack("!HH", 0x0300, len(data) + 7) + b"\x02\xf0\x80" + data)


def bacnet(request, network=b"\x01\x04"):
    message = network + b"\x00\x05\x01" + request
    return udp(47808, struct.pack("!HH", 0x810A, len(message) + 4) + message)


def kept_of(batches, payloads=False):
    """Each frame as the history holds it."""
    meter, decoder = Meter((), snapshots=True, finished=False, memory_mb=4), Decoder()
    meter.subscribe(AppEvent.__subclasses__())
    meter.mark_harmless()
    for batch in batches:
        history, packets = History(payloads), decoder.decode(batch)
        for _ in meter.feed(batch.data, packets):
            pass
        history.keep(batch, packets)
        entries = [(entry, ring) for ring in (history.spared, history.bulk) for rows in ring.since(0) for entry in rows]
        for entry, ring in sorted(entries, key=lambda each: each[0]["serial"]):
            yield ring.frame(entry["at"], entry["kept"])


def kept(packet, payloads=False):
    return b"".join(kept_of([frames([(1, packet)])], payloads))


def dhcp(options, file=b""):
    return udp(68, b"\x02\x01\x06" + bytes(105) + file.ljust(128, b"\0") + b"c\x82Sc" + options + b"\xff\0", client=67)


def answer(kind, value):
    start = b"\0\1\x81\x80\0\1\0\1" + bytes(4) + b"\x07example\0"
    return start + struct.pack("!5HIH", kind, 1, 0xC00C, kind, 1, 9, len(value)) + value


PASSWORD_TAG = b"\x09\x00" + SECRET
WITH_A_PASSWORD = {  # and what must be left at the end
    "telnet": (tcp(23, SECRET), b""),
    "ftp from EtherNet/IP's port": (tcp(21, b"PASS " + SECRET, client=44818), b""),
    "telnet from IEC 104's port": (tcp(23, SECRET, client=2404), b""),
    "snmp from BACnet's port": (udp(161, b"\x30\x26\x02\x01\x01\x04\x08" + SECRET, client=47808), b""),
    "quoted by ICMP": (ETHER / V4 / ICMP(type=3, code=3) / V4 / UDP(dport=161, chksum=7) / SECRET, b"\0\x07"),
    "quoted by ICMPv6": (ETHER / V6 / ICMPv6DestUnreach() / V6 / UDP(dport=161, chksum=7) / SECRET, b"\0\x07"),
    "in a tunnel": (ETHER / V4 / GRE() / V4 / TCP(dport=23, urgptr=7) / SECRET, b"\0\x07"),
    "a later fragment": (ETHER / IP(src="10.0.0.1", dst="10.0.0.2", proto=17, frag=9) / SECRET, b""),
    "mqtt connect": (tcp(1883, b"\x10\x19\0\x04MQTT\x04\xc2\0\x3c\0\0\0\x01u\0\x08" + SECRET), b""),
    "mqtt publish": (tcp(1883, b"\x30\x0d\0\x03a/b" + SECRET), b"\x30\x0d"),
    "mqtt topic": (tcp(1883, b"\x30\x0d\0\x0aa/" + SECRET + b"1"), b"\x30\x0d"),
    "s7 password": (iso(bytes.fromhex("3207000000010008000c 0001120411450100 ff090008") + SECRET), b"\x45\x01\0"),
    "s7 login to a numerical control": (tcp(102, wire.s7_service(b"_N_LOGIN_", SECRET)[0]), b"\x28"),
    "s7 block": (tcp(102, wire.s7(b"\x1b\0", b"\0\x08\0\xfb" + SECRET)[0]), b"\x1b\0"),
    "mms association": (iso(b"\x0d\x20" + SECRET), b""),
    "mms association behind a stop": (tcp(102, wire.s7_stop()[0] + wire.cotp(b"\x0d\x20" + SECRET)), b"\x02\xf0\x80"),
    "opc ua session": (tcp(4840, b"MSGF\x24\0\0\0" + bytes(16) + b"\x01\0\xd3\x01" + SECRET), b"\xd3\x01"),
    "opc ua token": (tcp(4840, more.opcua(673, more.ua_written(7), token=more.ua_node(SECRET))[0]), b"\xa1\x02"),
    "opc ua address": (tcp(4840, b"HELF\x28\0\0\0" + bytes(20) + more.ua_text(SECRET)), b"\x28\0\0\0"),
    "mms string": (tcp(102, more.mms_write(b"GGIO1$SP$Key", value=more.ber(0x8A, SECRET))[0]), b"Key\xa0\x0a"),
    "mms file": (tcp(102, more.mms(b"\x82\0", more.ber(0xBF49, more.ber(0x80, SECRET)))[1]), b"\xbf\x49\x0a"),
    "fins lock": (udp(9600, more.fins(0x0304, bytes(3) + SECRET, over_tcp=False)[0]), b"\x03\x04"),
    "fins text": (tcp(9600, more.fins(0x0102, b"\x82\0\0\0\0\4" + SECRET)[0]), b"\0\4"),
    "slmp unlock": (tcp(5000, more.slmp(0x1630, b"\x08\0" + SECRET)[0]), b"\x30\x16\0\0"),
    "slmp unlock as text": (tcp(5000, more.slmp_text(0x1630, b"0008" + SECRET)[0]), b"16300000"),
    "melsoft unlock": (udp(5006, more.melsoft(0x1630, SECRET)[0]), b"\x16\x30\x01"),
    "ads route": (udp(48899, more.ads_route(SECRET)[0]), b"\x01\0\0\0"),
    "ads registry": (tcp(48898, more.ads_write(200, value=SECRET[:5], port=10000)[0]), b"\x05\0\0\0"),
    "ads string": (tcp(48898, more.ads_write(0xF005, value=SECRET)[0]), b"\x08\0\0\0"),
    "ads wide string": (
        tcp(48898, more.ads_write(0xF005, value=SECRET.decode().encode("utf-16-le"))[0]),
        b"\x10\0\0\0",
    ),
    "pccc data": (tcp(2222, more.csp(b"\x0f\0\1\0\xaa\x02" + SECRET[:4])[0]), b"\xaa\x02"),
    "dcp maker's block": (link(0x8892, more.dcp(4, (0x0503, bytes(4)), (0x8001, SECRET))), b"\x05\x03\0\x04\0\0\0\0"),
    "profinet's cyclic data": (link(0x8892, b"\x80\0" + SECRET), b"\x88\x92"),
    "goose trailer": (link(0x88B8, more.goose(1, 1, 7) + SECRET), b"\x85\x01\x07"),
    "dnp3 file": (tcp(20000, wire.dnp3(29, SECRET)[0]), b"\x1d"),
    "dnp3 file behind a read": (tcp(20000, wire.dnp3(1, b"\x3c\1\6")[0] + wire.dnp3(29, SECRET)[0]), b"\x1d"),
    "text in registers": (tcp(502, wire.modbus(b"\x10\0\1\0\4\x08" + SECRET)[0]), b"\0\4\x08"),
    "a string tag": (tcp(44818, wire.enip(wire.cip(0x4D, b"\x91\x02Pw", b"\xd0\0\1\0\x08\0" + SECRET))[0]), b"\x08\0"),
    "sql with the length of Modbus": (tcp(3306, b"\x10\0\0\0\0\x0aSE" + SECRET), b""),
    "text on IEC 104's port": (tcp(2404, b"h\x0epppp" + SECRET + b"pp"), b""),
    "http on the port of DNS": (tcp(53, b"GET /?" + SECRET + b" HTTP/1.1\r\n\r\n"), b""),
    "text on the port of DNS": (udp(53, b"login admin " + SECRET), b""),
    "dns text": (udp(50000, answer(16, b"\x08" + SECRET), client=53), b"\0\x09"),
    "dhcp option": (dhcp(b"\x35\x01\x05\x42\x08" + SECRET), b"\x35\x01\x05"),
    "dhcp boot file": (dhcp(b"\x35\x01\x05", file=b"ftp://a:" + SECRET), b""),
    "in a ping": (ETHER / V4 / ICMP(seq=7) / SECRET, b"\0\x07"),
    "in a ping over IPv6": (ETHER / V6 / ICMPv6EchoRequest(seq=7, data=SECRET), b"\0\x07"),
    "behind the packet": (bytes(ETHER / V4 / TCP(urgptr=7)) + SECRET, b"\0\x07"),
    "bacnet string": (bacnet(b"\x0f\x0c\0\x80\0\x01\x19\x55\x3e\x75" + PASSWORD_TAG), b"\x3e"),
    "bacnet restart": (bacnet(b"\x14\x09\x01\x1d" + PASSWORD_TAG), b"\x14\x09\x01"),
    "bacnet disable, routed": (
        bacnet(b"\x11\x09\x05\x19\x01\x2d" + PASSWORD_TAG, network=b"\x01\x24\0\x07\x01\x03\xff"),
        b"\x19\x01",
    ),
}

WHOLE = {
    "arp": ETHER / ARP(hwsrc="02:00:00:00:00:01", psrc="10.0.0.1", pdst="10.0.0.2"),
    "padded": bytes(ETHER / V4 / TCP()) + bytes(6),
    "dhcp": dhcp(b"\x35\x01\x02\x03\x04\x0a\0\0\x42\x06\x04\x0a\0\0\x42"),
    "dns": udp(53, b"\0\1\1\0\0\1" + bytes(6) + b"\x07example\0\0\1\0\1"),
    "dns over tcp": tcp(50000, b"\0\x29" + answer(1, b"\x0a\0\0\1"), client=53),
    "router advertisement": ETHER / V6 / ICMPv6ND_RA() / ICMPv6NDOptRDNSS(dns=["fd00::1"]),
    "subscription to everything": tcp(1883, wire.mqtt_subscribe(b"#")[0]),
    "modbus on another port": tcp(5020, bytes.fromhex("000100000006 01060001002a")),
    "s7 stop": iso(bytes.fromhex("32010000000100100000 29000000000009") + b"P_PROGRAM"),
    "dnp3": tcp(20000, wire.dnp3(13)[0]),
    "iec 104": tcp(2404, bytes.fromhex("680e00000000 2d010600010001000001")),
    "ethernet/ip": tcp(44818, wire.enip(wire.cip_routed(wire.cip_several(wire.WRITE_TAG, wire.STOP_CIP)))[0]),
    "bacnet write": bacnet(b"\x0f\x0c\0\x80\0\x01\x19\x55"),
}


@pytest.mark.parametrize("name", WITH_A_PASSWORD)
def test_a_password_is_cut_off(name):
    packet, ending = WITH_A_PASSWORD[name]
    frame = kept(packet)
    assert SECRET[:2] not in frame and frame.endswith(ending) and len(frame) >= 14
    assert kept(packet, payloads=True) == bytes(packet)


@pytest.mark.parametrize("name", WHOLE)
def test_what_is_the_evidence_stays_whole(name):
    assert kept(WHOLE[name]) == bytes(WHOLE[name])


def test_a_stop_in_two_segments_stays_whole():
    stop = wire.s7_stop()[0]
    line = wire.Line("S7comm").exchange(wire.s7_identity()).send(0, stop[:20]).send(0, stop[20:])
    assert list(kept_of([frames(line.packets)]))[-2:] == [frame for _, frame in line.packets[-2:]]


def test_no_secret_of_the_shared_case_is_kept():
    held = list(kept_of(read_frames([shared("cases/hidden/secrets.pcap.gz")])))
    assert len(held) > 8000 and not [frame for frame in held if re.search(rb"Zq\d\d|\dSec", frame)]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.sampled_from([bytes(each[0]) for each in WITH_A_PASSWORD.values()]), st.integers(0, 99), st.binary(max_size=9)
)
def test_whatever_a_frame_holds_only_its_start_is_kept(frame, length, tail):
    frame = frame[:length] + tail
    assert frame.startswith(kept(frame))
