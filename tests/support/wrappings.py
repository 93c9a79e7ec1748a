"""Every link type, tag and tunnel that the decoder opens, each as a function that wraps an IP packet."""

import struct

from scapy.contrib.erspan import ERSPAN_II, ERSPAN_III
from scapy.contrib.geneve import GENEVE
from scapy.contrib.mpls import MPLS
from scapy.layers.dot11 import Dot11, Dot11QoS, RadioTap
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import GRE, LLC, SNAP, CookedLinux, CookedLinuxV2, Dot1AD, Dot1Q, Dot3, Ether
from scapy.layers.ppp import PPP, PPPoE
from scapy.layers.vxlan import VXLAN

SENDER, RECEIVER, RELAY = "02:00:00:00:00:0a", "02:00:00:00:00:0b", "02:00:00:00:00:0c"
TUNNEL = 1 << 31
_SENDER = bytes.fromhex("02000000000a")


def ether(src=SENDER, dst=RECEIVER, **fields):
    return Ether(src=src, dst=dst, **fields)


def outer():
    return ether(RELAY, RELAY) / IP(src="172.16.2.1", dst="172.16.2.2")


def _type(ip):
    return 0x0800 if ip.version == 4 else 0x86DD


def _ppp(ip):
    return b"\x00\x21" if ip.version == 4 else b"\x00\x57"


def _wifi(ip, **fields):
    addresses = {"addr1": RELAY, "addr2": SENDER, "addr3": RECEIVER, "FCfield": 1} | fields
    return Dot11(type=2, subtype=8, **addresses) / Dot11QoS() / LLC() / SNAP(code=_type(ip)) / bytes(ip)


def _nflog(ip, order):
    header = struct.pack(f"{order}HH", 18, 16) + bytes(ether(type=_type(ip))) + bytes(2)
    return bytes([2, 0, 0, 0]) + header + struct.pack(f"{order}HH", 4 + len(ip), 9) + bytes(ip)


def _switched(ip, tag):
    frame = bytes(ether() / ip)
    return frame[:12] + tag + frame[12:]


def mirrored(header, frame, port):
    return outer() / UDP(sport=40000, dport=port) / (header + bytes(frame))


TZSP, HP = b"\x01\x00\x00\x01\x01", bytes(12)

# name: (link type, segment, whether the sender's MAC is known, wrap)
WRAPPINGS = {
    "ethernet": (1, 0, True, lambda ip: ether() / ip),
    "vlan": (1, 7, True, lambda ip: ether() / Dot1Q(vlan=7, prio=5) / ip),
    "priority tag": (1, 0, True, lambda ip: ether() / Dot1Q(vlan=0, prio=5) / ip),
    "qinq": (1, 7 | 9 << 12, True, lambda ip: ether() / Dot1AD(vlan=7) / Dot1Q(vlan=9) / ip),
    "three tags": (1, 7 | 9 << 12, True, lambda ip: ether() / Dot1Q(vlan=7) / Dot1Q(vlan=9) / Dot1Q(vlan=3) / ip),
    "vn-tag": (1, 7, True, lambda ip: _switched(Dot1Q(vlan=7) / ip, b"\x89\x26\x80\x05\0\x09")),
    "802.1br": (1, 0, True, lambda ip: _switched(ip, b"\x89\x3f\0\0\0\x09\0\0")),
    "hsr": (1, 0, True, lambda ip: ether(type=0x892F) / (struct.pack("!IH", 1, _type(ip)) + bytes(ip))),
    "snap": (1, 0, True, lambda ip: Dot3(src=SENDER, dst=RECEIVER) / LLC() / SNAP(code=_type(ip)) / bytes(ip)),
    "pppoe": (1, 0, True, lambda ip: ether() / PPPoE() / (_ppp(ip) + bytes(ip))),
    "mpls": (1, 0, True, lambda ip: ether() / MPLS(s=0) / MPLS(s=1) / ip),
    "pseudowire": (1, 0, True, lambda ip: ether(RELAY) / MPLS(s=1) / (bytes(4) + bytes(ether() / ip))),
    "raw": (101, 0, False, lambda ip: ip),
    "null": (0, 0, False, lambda ip: struct.pack("<I", 2 if ip.version == 4 else 30) + bytes(ip)),
    "loop": (108, 0, False, lambda ip: struct.pack("!I", 2 if ip.version == 4 else 24) + bytes(ip)),
    "ppp": (9, 0, False, lambda ip: PPP() / ip),
    "ppp in hdlc": (50, 0, False, lambda ip: b"\xff\x03" + _ppp(ip) + bytes(ip)),
    "cisco hdlc": (104, 0, False, lambda ip: struct.pack("!HH", 0x0F00, _type(ip)) + bytes(ip)),
    "sll": (113, 0, True, lambda ip: CookedLinux(lladdrlen=6, src=_SENDER, proto=_type(ip)) / ip),
    "sll2": (276, 0, True, lambda ip: CookedLinuxV2(lladdrlen=6, src=_SENDER, proto=_type(ip)) / ip),
    "nflog": (239, 0, True, lambda ip: _nflog(ip, "<")),
    "nflog big-endian": (239, 0, True, lambda ip: _nflog(ip, ">")),
    "wifi": (105, 0, True, _wifi),
    "wifi from the ap": (105, 0, True, lambda ip: _wifi(ip, FCfield=2, addr1=RECEIVER, addr2=RELAY, addr3=SENDER)),
    "wifi bridge": (105, 0, True, lambda ip: _wifi(ip, FCfield=3, addr2=RELAY, addr4=SENDER)),
    "radiotap": (127, 0, True, lambda ip: bytes(RadioTap()) + bytes(_wifi(ip))),
    "ppi": (192, 0, True, lambda ip: struct.pack("<HHI", 0, 8, 105) + bytes(_wifi(ip))),
    "prism": (119, 0, True, lambda ip: struct.pack("<II136x", 0x44, 144) + bytes(_wifi(ip))),
    "avs": (163, 0, True, lambda ip: struct.pack("!II56x", 0x80211001, 64) + bytes(_wifi(ip))),
    "broadcom tag": (281, 0, True, lambda ip: _switched(ip, b"\0\0\x20\x01")),
    "broadcom tag in front": (282, 0, True, lambda ip: b"\0\0\x20\x01" + bytes(ether() / ip)),
    "dsa": (284, 0, True, lambda ip: _switched(ip, b"\xc0\x08\0\x01")),
    "dsa with a vlan": (284, 7, True, lambda ip: _switched(ip, b"\xe0\x08\0\x07")),
    "edsa": (285, 7, True, lambda ip: _switched(ip, b"\x12\x34\0\0\xe0\x08\0\x07")),
    "edsa as ethernet": (1, 0, True, lambda ip: _switched(ip, b"\xda\xda\0\0\xc0\x08\0\0")),
    "realtek tag": (1, 0, True, lambda ip: _switched(ip, b"\x88\x99\x04\0\0\0\0\x02")),
    "tzsp": (1, 0, True, lambda ip: mirrored(TZSP, ether() / ip, 37008)),
    "tzsp with tags, on another port": (
        1,
        7,
        True,
        lambda ip: mirrored(b"\x01\0\0\x01\0\x29\x02\0\x40\x01", ether() / Dot1Q(vlan=7) / ip, 9000),
    ),
    "tzsp of wifi": (1, 0, True, lambda ip: mirrored(b"\x01\0\0\x12\x0a\x01\xc0\x01", _wifi(ip), 37008)),
    "hp remote mirror": (1, 0, True, lambda ip: mirrored(HP, ether() / ip, 7932)),
    "hp remote mirror of a vlan": (1, 7, True, lambda ip: mirrored(HP, ether() / Dot1Q(vlan=7) / ip, 10999)),
    "gre": (1, 0, False, lambda ip: outer() / GRE(proto=_type(ip)) / ip),
    "gre with options": (
        1,
        TUNNEL | 5,
        True,
        lambda ip: outer() / GRE(chksum_present=1, key_present=1, key=5, seqnum_present=1, proto=0x6558) / ether() / ip,
    ),
    "erspan 1": (1, 0, True, lambda ip: outer() / GRE(proto=0x88BE) / bytes(ether() / ip)),
    "erspan 2": (
        1,
        TUNNEL | 5,
        True,
        lambda ip: outer() / GRE(seqnum_present=1) / ERSPAN_II(session_id=5) / ether() / ip,
    ),
    "erspan 3": (1, 7, True, lambda ip: outer() / GRE(seqnum_present=1) / ERSPAN_III(vlan=7) / ether() / ip),
    "vxlan": (1, TUNNEL | 5, True, lambda ip: outer() / UDP(dport=4789) / VXLAN(flags=8, vni=5) / ether() / ip),
    "vlan in vxlan": (1, 7, True, lambda ip: outer() / UDP(dport=4789) / VXLAN(flags=8) / ether() / Dot1Q(vlan=7) / ip),
    "geneve over ipv6": (
        1,
        TUNNEL | 5,
        True,
        lambda ip: (
            ether(RELAY) / IPv6(src="2001:db8::1", dst="2001:db8::2") / UDP(dport=6081) / GENEVE(vni=5) / ether() / ip
        ),
    ),
}
