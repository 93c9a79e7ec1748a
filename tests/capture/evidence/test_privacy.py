"""What default evidence holds of each kind of packet."""

import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.inet import GRE, ICMP, IP, TCP, UDP
from scapy.layers.inet6 import ICMPv6DestUnreach, ICMPv6EchoRequest, IPv6
from scapy.layers.l2 import ARP, Ether

from rimewatch.capture.evidence.history import History
from rimewatch.meter.decode import Decoder
from tests.support.captures import frames

SECRET = b"hunter22"
ETHER = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
V4, V6 = IP(src="10.0.0.1", dst="10.0.0.2"), IPv6(src="fd00::1", dst="fd00::2")


def tcp(port, payload, client=50000):
    return ETHER / V4 / TCP(sport=client, dport=port, flags="PA") / payload


def udp(port, payload, client=50000):
    return ETHER / V4 / UDP(sport=client, dport=port) / payload


def iso(data):
    return tcp(102, struct.pack("!HH", 0x0300, len(data) + 7) + b"\x02\xf0\x80" + data)


def bacnet(request, network=b"\x01\x04"):
    message = network + b"\x00\x05\x01" + request
    return udp(47808, struct.pack("!HH", 0x810A, len(message) + 4) + message)


def kept(packet, payloads=False):
    history, batch = History(payloads), frames([(1, packet)])
    history.keep(batch, Decoder().decode(batch))
    return b"".join(history.spared.frame(entry["at"], entry["kept"]) for entry in history.spared.since(0))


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
    "mqtt publish": (tcp(1883, b"\x30\x0d\0\x03a/b" + SECRET), b"a/b"),
    "s7 password": (iso(bytes.fromhex("3207000000010008000c 0001120411450100 ff090008") + SECRET), b"\x45\x01\0"),
    "mms association": (iso(b"\x0d\x20" + SECRET), b"\x02\xf0\x80"),
    "opc ua session": (tcp(4840, b"MSGF\x28\0\0\0" + bytes(16) + b"\x01\0\xd3\x01" + SECRET), b"\xd3\x01"),
    "dnp3 file": (tcp(20000, bytes.fromhex("056414c4010002000000c0c01d") + SECRET), b"\x1d"),
    "bacnet restart": (bacnet(b"\x14\x09\x01\x1d" + PASSWORD_TAG), b"\x14\x09\x01"),
    "bacnet disable, routed": (
        bacnet(b"\x11\x09\x05\x19\x01\x2d" + PASSWORD_TAG, network=b"\x01\x24\0\x07\x01\x03\xff"),
        b"\x19\x01",
    ),
}

WHOLE = {
    "arp": ETHER / ARP(hwsrc="02:00:00:00:00:01", psrc="10.0.0.1", pdst="10.0.0.2"),
    "dhcp": udp(67, bytes(240), client=68),
    "dns": udp(53, b"\0\1\1\0\0\1" + bytes(6) + b"\x07example\0\0\1\0\1"),
    "dns over tcp": tcp(53, b"\0\x0c" + bytes(12)),
    "echo": ETHER / V4 / ICMP() / b"tunnelled",
    "echo over IPv6": ETHER / V6 / ICMPv6EchoRequest(data=b"tunnelled"),
    "modbus on another port": tcp(5020, bytes.fromhex("000100000006 01060001002a")),
    "s7 stop": iso(bytes.fromhex("32010000000100100000 29000000000009") + b"P_PROGRAM"),
    "dnp3": tcp(20000, bytes.fromhex("056408c4010002000000c0c00d0000")),
    "iec 104": tcp(2404, bytes.fromhex("680e00000000 2d010600010001000001")),
    "ethernet/ip": tcp(44818, b"\x6f\0\x02\0" + bytes(22)),
    "bacnet write": bacnet(b"\x0f\x0c\0\x80\0\x01\x19\x55"),
}


@pytest.mark.parametrize("name", WITH_A_PASSWORD)
def test_a_password_is_cut_off(name):
    packet, ending = WITH_A_PASSWORD[name]
    frame = kept(packet)
    assert SECRET[:2] not in frame and frame.endswith(ending) and len(frame) >= 34
    assert kept(packet, payloads=True) == bytes(packet)


@pytest.mark.parametrize("name", WHOLE)
def test_what_is_the_evidence_stays_whole(name):
    assert kept(WHOLE[name]) == bytes(WHOLE[name])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.sampled_from([bytes(each[0]) for each in WITH_A_PASSWORD.values()]), st.integers(0, 99), st.binary(max_size=9)
)
def test_whatever_a_frame_holds_only_its_start_is_kept(frame, length, tail):
    frame = frame[:length] + tail
    assert frame.startswith(kept(frame))
