import re
import struct

import pytest
from scapy.contrib.cdp import CDPMsgCapabilities, CDPMsgDeviceID, CDPMsgPlatform, CDPMsgSoftwareVersion, CDPv2_HDR
from scapy.layers.dhcp6 import VENDOR_CLASS_DATA, DHCP6_Solicit, DHCP6OptVendorClass
from scapy.layers.dns import DNS, DNSRR
from scapy.layers.inet import TCP, UDP
from scapy.layers.l2 import LLC, SNAP, Dot3
from scapy.layers.netbios import NBTDatagram

from rimewatch.site.directory import Directory
from rimewatch.site.kind_rules import RULES, read
from rimewatch.site.kinds import BY_ROLE, KINDS
from rimewatch.site.record import Notes
from tests.support.lan import (
    EVERYONE,
    HMI,
    MDNS,
    ROUTER,
    Host,
    connection,
    discover,
    lease,
    link_frame,
    packet,
    present,
    watch,
)

IT = Host("02:00:00:00:00:07", "10.1.0.7")
MAC = 0x020000000007
WINDOWS = [1, 3, 6, 15, 31, 33, 43, 44, 46, 47, 119, 121, 249, 252]


def dhcp(vendor, asked, client=IT, **options):
    return discover(5, client, *[("vendor_class_id", vendor)] * bool(vendor), ("param_req_list", asked), **options)


def dhcp6():
    vendor = DHCP6OptVendorClass(enterprisenum=311, vcdata=[VENDOR_CLASS_DATA(data=b"MSFT 5.0")])
    return packet(
        5,
        IT.at("fe80::7"),
        Host("33:33:00:01:00:02", "ff02::1:2"),
        UDP(sport=546, dport=547) / DHCP6_Solicit() / vendor,
    )


def broadcast(port, payload):
    return packet(5, IT, EVERYONE, UDP(sport=port, dport=port) / payload)


def ssdp(*lines):
    return broadcast(1900, "\r\n".join([*lines, "", ""]))


def service(name, *texts, sender=IT, address=IT.ip, time=6):
    records = [DNSRR(rrname=name.partition(".")[2], type="PTR", rdata=name), DNSRR(rrname="it.local", rdata=address)]
    records += [DNSRR(rrname=name, type="TXT", rdata=list(texts))] * bool(texts)
    return packet(time, sender, MDNS, UDP(sport=5353, dport=5353) / DNS(qr=1, qd=[], an=records).compress())


def request(agent, port=40000):
    ends = {"sport": port, "dport": 80}
    opening = packet(5, IT, HMI, TCP(flags="S", seq=0, **ends))
    return opening + packet(
        5.1, IT, HMI, TCP(flags="PA", seq=1, **ends) / f"GET / HTTP/1.1\r\nUser-Agent: {agent}\r\n\r\n"
    )


def announcement(offers, comment):
    body = (
        b"\xffSMB%" + bytes(64) + b"\\MAILSLOT\\BROWSE\0" + struct.pack("<BBI16sBBII", 1, 0, 0, b"IT", 10, 0, offers, 0)
    )
    return broadcast(138, NBTDatagram(Type=17, SourceIP=IT.ip) / (body + comment + b"\0"))


def lldp(description, capabilities):
    fields = [
        (1, b"\4" + MAC.to_bytes(6)),
        (2, b"\7p1"),
        (3, b"\0\x78"),
        (6, description),
        (7, capabilities.to_bytes(2) * 2),
    ]
    return link_frame(
        5, IT.mac, 0x88CC, b"".join(struct.pack(">H", kind << 9 | len(value)) + value for kind, value in fields)
    )


def cdp():
    fields = [CDPMsgDeviceID(val="Hall.example"), CDPMsgCapabilities(cap=0x28), CDPMsgPlatform(val="cisco WS-C2960X")]
    fields += [CDPMsgSoftwareVersion(val="Cisco IOS Software, Version 15.2(7)E4, RELEASE")]
    return [
        (
            5,
            bytes(
                Dot3(src=IT.mac, dst="01:00:0c:cc:cc:cc") / LLC() / SNAP(OUI=12, code=0x2000) / CDPv2_HDR(msg=fields)
            ),
        )
    ]


def fields(form, values):
    return bytes(4) + b"".join(struct.pack(form, kind, len(value)) + value for kind, value in values.items())


def it(*traffic):
    return watch(present(0, IT, HMI, ROUTER) + [frame for each in traffic for frame in each]).devices.by_mac(MAC)


SAYINGS = [
    (dhcp("MSFT 5.0", WINDOWS), ("pc", None, None)),
    (dhcp("MSFT 5.0", [1, 3, 6, 15, 43, 44, 46, 47, 33, 121, 249]), ("", None, None)),  # a TP-Link router's
    (dhcp("", [1, 121, 3, 6, 15, 119, 252, 95, 44, 46]), ("pc", None, None)),
    (dhcp("android-dhcp-14", [1, 3, 6]), ("phone", None, None)),
    (dhcp6(), ("pc", None, None)),
    (lease(5, IT, "BRW0080771A2B3C"), ("printer", None, None)),
    (ssdp("NOTIFY * HTTP/1.1", "NT: roku:ecp", "Server: Roku/10.0.2 UPnP/1.0"), ("tv", None, "10.0.2")),
    (ssdp("M-SEARCH * HTTP/1.1", "ST: urn:schemas-upnp-org:device:InternetGatewayDevice:1"), ("", None, None)),
    (ssdp("M-SEARCH * HTTP/1.1", "USER-AGENT: Google Chrome/123.0.1 Windows"), ("pc", None, None)),
    (service("Office._ipp._tcp.local", "rp=ipp", "ty=HP LaserJet M110"), ("printer", "HP LaserJet M110", None)),
    (service("Office @ desk._ipp._tcp.local", "ty=HP LaserJet M110"), ("computer", None, None)),
    (service("Den._googlecast._tcp.local", "id=1", "md=Google Home"), ("speaker", "Google Home", None)),
    (service("Den._googlecast._tcp.local", "md=Chromecast", address=HMI.ip), ("", None, None)),  # a proxy's
    (request("Mozilla/5.0 (Linux; Android 9; SM-A505F Build/PPR1)"), ("phone", "SM-A505F", None)),
    (announcement(0x11003, b""), ("pc", None, None)),
    (announcement(0x9003, b""), ("server", None, None)),
    (announcement(0x819A03, b"Samba 4.17"), ("", None, None)),
    (
        lldp(b"Siemens, SIMATIC S7, CPU-1200, 6ES7 215, HW: 10, FW: V.4.3.1, S", 128),
        ("controller", "CPU-1200", "V.4.3.1"),
    ),
    (lldp(b"GS1900-24", 4), ("switch", None, None)),
    (lldp(b"Desk", 4 | 32), ("telephone", None, None)),
    (cdp(), ("switch", "WS-C2960X", "15.2(7)E4")),
    (
        broadcast(5678, fields(">HH", {5: b"Hall", 7: b"7.8 (stable)", 12: b"RB750Gr3"})),
        ("router", "RB750Gr3", "7.8"),
    ),
    (
        broadcast(10001, fields(">BH", {11: b"Hall", 12: b"U7PG2", 3: b"BZ.6.5"})),
        ("access_point", "U7PG2", "BZ.6.5"),
    ),
    (connection(5, HMI, IT, 502), ("controller", None, None)),
]


@pytest.mark.parametrize(("says", "expected"), SAYINGS, ids=[expected[0] for _, expected in SAYINGS])
def test_a_device_is_what_it_says(says, expected):
    device = it(says)
    assert (device.kind, device.facts.get("model"), device.facts.get("firmware")) == expected
    assert bool(device.best_guess().basis) == bool(device.kind)


def test_cdp_gives_a_name_and_the_list_says_how_we_know():
    line = it(cdp()).record([]).describe()
    assert (line["name"], line["kind_basis"], line["model"]) == ("hall", 'its CDP says "WS-C2960X"', "WS-C2960X")


def test_the_maker_counts_when_nothing_else_does():
    brother = Host("00:80:77:00:00:01", "10.1.0.9")
    assert watch(present(0, brother)).devices.at(0, brother.ip).kind == "printer"
    assert watch(present(0, brother) + connection(5, HMI, brother, 554)).devices.at(0, brother.ip).kind == "camera"


@pytest.mark.parametrize("time", [3, 6])
def test_a_product_counts_for_more_than_its_system_in_either_order(time):
    device = it(dhcp("android-dhcp-11", [1]), service("TV._googlecast._tcp.local", "md=BRAVIA", time=time))
    assert (device.kind, device.is_pc) == ("tv", False)


def test_a_camera_cannot_earn_a_browsers_excuses_by_its_user_agent():
    browser = request("Mozilla/5.0 (Windows NT 10.0)")
    assert not it(browser).is_pc and it(browser, connection(2, HMI, IT, 554)).kind == "camera"


def test_a_router_is_not_what_it_repeats():
    routes = connection(2, HMI, IT.forwarding("198.18.0.1"), 443)
    assert it(routes, service("a._device-info._tcp.local", "model=MacBookAir7,2")).kind == "router"


def test_a_client_behind_a_relay_has_its_kind_once_it_has_a_lease():
    far = Host("02:00:00:00:00:99", "10.2.0.9")
    traffic = present(0, ROUTER) + dhcp("MSFT 5.0", WINDOWS, far, sender=ROUTER, relay=ROUTER.ip)
    assert watch(traffic + lease(6, far)[1:]).devices.at(0, far.ip).is_pc


def test_the_kind_outlasts_a_restart_and_the_operator_has_the_last_word():
    devices = Directory()
    devices.restore([it(dhcp("MSFT 5.0", WINDOWS)).record([])])
    device = devices.by_mac(MAC)
    assert (device.kind, device.is_pc) == ("pc", True)
    devices.note(device, Notes(kind="hmi"))
    assert (device.kind, device.is_pc, devices.record(device).describe()["kind"]) == ("hmi", False, "hmi")


def test_words_off_the_wire_stay_short_and_printable():
    device = it(service("a._ipp._tcp.local", "ty=\x1b[2J\n" + "x" * 200))
    assert device.facts["model"].isprintable() and len(device.facts["model"]) == 64


def test_a_host_that_keeps_changing_its_story_is_heard_only_a_few_times():
    read.cache_clear()
    it(*(request(f"Nikto (Test:{number})", 40000 + number) for number in range(100)))
    assert 1 < read.cache_info().misses <= 10


def test_every_rule_is_sound():
    rules = [rule for _, each in RULES.values() for rule in each]
    assert all(re.compile(pattern).groupindex.keys() <= {"model", "firmware"} for pattern, _, _ in rules)
    assert {kind for _, kind, _ in rules} | {guess.kind for guess in BY_ROLE.values()} == {"", *KINDS}
