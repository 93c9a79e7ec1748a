import random
import struct

import pytest
from scapy.layers.inet import TCP, UDP

from rimewatch.site.device import Arrival, Takeover
from rimewatch.site.table import MAX_DEVICES
from tests.support.captures import START
from tests.support.lan import (
    HMI,
    INTRUDER,
    LAPTOP,
    PLC,
    ROUTER,
    Host,
    advert,
    arp,
    connection,
    discover,
    host,
    lease,
    link_frame,
    lldp,
    offer,
    packet,
    present,
    solicitation,
    tagged,
    watch,
)

SERVER = ROUTER.forwarding("203.0.113.9")


def listing(traffic):
    return {each["mac"] or each["addresses"][0]: each["addresses"] for each in watch(traffic).devices.describe()}


def own(*hosts):
    return {each.mac: [each.ip] for each in hosts}


def takeovers(traffic):
    news = watch(traffic).news
    return [(each.how, each.address, each.before.id, each.now.id) for each in news if isinstance(each, Takeover)]


def test_devices_that_send_only_arp_lldp_or_profinet_are_listed():
    switch, drive = host(200).mac, host(201).mac
    traffic = arp(0, PLC) + lldp(1, switch, switch) + link_frame(2, drive, 0x8892, bytes(46), PLC.mac)
    assert listing(traffic) == own(PLC) | {switch: [], drive: []}


@pytest.mark.parametrize("first", [True, False])
def test_a_devices_ports_are_no_devices(first):
    ports = [frame for number in (201, 202) for frame in lldp(0 if first else 9, host(number).mac, PLC.mac, "press")]
    (device,) = watch(ports + present(5, PLC)).devices.describe()
    assert (device["mac"], device["name"], device["addresses"]) == (PLC.mac, "press", [PLC.ip])
    assert sorted(device["port_macs"]) == [host(201).mac, host(202).mac]


@pytest.mark.parametrize("sender", [ROUTER, PLC])
@pytest.mark.parametrize("inbound_first", [True, False])
def test_a_mirror_that_tags_one_direction_gives_no_second_identity(sender, inbound_first):
    traffic = connection(0 if inbound_first else 2000, SERVER, PLC, 502) + connection(1000, PLC, SERVER, 443)
    traffic += present(3000, PLC, ROUTER)
    theirs = [frame for frame in traffic if frame[1][6:12].hex(":") == sender.mac]
    seen = watch(tagged(7, theirs) + [frame for frame in traffic if frame not in theirs])
    assert [each["addresses"] for each in seen.devices.describe()] == [[ROUTER.ip], [PLC.ip]]
    assert seen.devices.at(0, PLC.ip) is seen.devices.at(7, PLC.ip) is not None
    assert [type(each) for each in seen.news] == [Arrival, Arrival]


@pytest.mark.parametrize("vlan", [0, 10])
def test_two_vlans_that_reuse_an_address_stay_apart(vlan):
    twin = host(120).at(PLC.ip)
    seen = watch((tagged(vlan, present(0, PLC)) if vlan else present(0, PLC)) + tagged(20, present(5, twin)))
    assert (seen.devices.at(vlan, PLC.ip).id, seen.devices.at(20, PLC.ip).id) == (PLC.mac, twin.mac)
    assert [type(each) for each in seen.news] == [Arrival, Arrival]


def test_ipv4_and_ipv6_addresses_belong_together():
    far = ROUTER.forwarding("2a00:1450::5")
    traffic = present(0, LAPTOP) + solicitation(3, LAPTOP.at("fe80::50"), "fe80::1")
    traffic += connection(5, LAPTOP.at("2001:db8:1::abcd"), far, 443) + advert(9, ROUTER.at("fe80::1"))
    assert listing(traffic) == {LAPTOP.mac: [LAPTOP.ip, "2001:db8:1::abcd", "fe80::50"], ROUTER.mac: ["fe80::1"]}


@pytest.mark.parametrize("router_first", [True, False])
def test_hosts_behind_a_router_are_known_by_address_and_the_internet_not_at_all(router_first):
    one, two = ROUTER.forwarding("10.2.0.5"), ROUTER.forwarding("10.2.0.6")
    traffic = connection(10, one, PLC, 502) + connection(20, HMI, two, 80) + connection(30, HMI, SERVER, 443)
    seen = watch(traffic + present(0 if router_first else 40, ROUTER))
    found = {each["addresses"][0]: (each["mac"], each["via"]) for each in seen.devices.describe()}
    hidden = {each.ip: (None, ROUTER.mac) for each in (one, two)}
    assert found == hidden | {each.ip: (each.mac, None) for each in (ROUTER, HMI, PLC)}
    assert seen.devices.find(0, SERVER.ip, seen.devices.at(0, ROUTER.ip).mac) is None


def test_a_host_seen_on_both_sides_of_a_router_is_one():
    client = host(105, "10.2.0")
    far_side = tagged(10, connection(0, ROUTER.forwarding(client.ip), PLC, 502) + present(0, ROUTER))
    assert listing(far_side + tagged(20, present(50, client))) == own(ROUTER, PLC, client)


def test_hosts_behind_a_wifi_extender_are_told_apart():
    behind = [LAPTOP.at(f"10.1.0.{last}") for last in (51, 52, 53)]
    traffic = present(0, LAPTOP) + [frame for number, each in enumerate(behind) for frame in present(5 + number, each)]
    assert listing(traffic) == own(LAPTOP) | {each.ip: [each.ip] for each in behind}


def test_a_relayed_lease_gives_a_routed_host_its_mac_and_name():
    camera = host(77, "10.2.0")
    traffic = discover(0, camera, ("hostname", "gate"), sender=ROUTER, relay="10.2.0.1")
    traffic += offer(0.1, HMI, camera, kind=5) + connection(2, HMI, SERVER, 443)
    device = watch(traffic + connection(9, ROUTER.forwarding(camera.ip), HMI, 80)).devices.at(0, camera.ip)
    assert (device.id, device.name, device.confirmed) == (camera.mac, "gate", True)


def test_two_ports_that_send_from_one_address_are_one_device_but_a_spare_of_the_same_batch_is_not():
    second = host(22).at(PLC.ip)
    usual = present(0, HMI, PLC)
    teamed = usual + [frame for time in range(1, 40) for frame in connection(time, HMI, (PLC, second)[time % 2], 502)]
    assert listing(teamed) == own(HMI, PLC) and takeovers(teamed) == []
    for replaced in (connection(60, HMI, second, 502), present(1.5, second)):
        assert takeovers(usual + replaced) == [("moved", PLC.ip, PLC.mac, second.mac)]


@pytest.mark.parametrize("mac", ["00:00:5e:00:01:07", "00:00:0c:07:ac:01", "00:07:b4:00:01:02"])
def test_a_virtual_router_does_not_take_its_members_address(mac):
    group, member = Host("01:00:5e:00:00:02", "224.0.0.2"), host(2)
    hellos = [frame for time in range(3) for frame in packet(time, Host(mac, member.ip), group, UDP(dport=1985))]
    traffic = hellos + present(5, member, Host(mac, ROUTER.ip))
    assert listing(traffic) == own(member, Host(mac, ROUTER.ip)) and takeovers(traffic) == []


def test_a_device_that_gets_new_leases_stays_one():
    moves = [LAPTOP.at(f"10.1.0.{last}") for last in (101, 102, 103, 104)]
    traffic = [
        frame
        for number, each in enumerate(moves)
        for frame in lease(60 * number, each) + present(60 * number + 1, each)
    ]
    assert listing(traffic)[LAPTOP.mac] == [each.ip for each in reversed(moves)]


def test_public_addresses_on_the_link_are_inside():
    client, server = host(83, "141.81.0"), host(10, "141.81.0")
    proxied = arp(9, Host(ROUTER.mac, "8.8.8.8"), reply_to=client)
    devices = watch(connection(0, client, server, 502) + connection(5, client, SERVER, 443) + proxied).devices
    outside = [ip for ip in (client.ip, "141.81.0.200", "10.9.9.9", SERVER.ip, "8.8.8.8") if devices.is_outside(ip)]
    assert outside == [SERVER.ip, "8.8.8.8"]


def test_a_known_address_under_another_mac_is_news_about_that_address():
    spare, usual = host(120).at(PLC.ip), present(0, HMI, PLC, INTRUDER)
    assert takeovers(usual + present(60, spare)) == [("moved", PLC.ip, PLC.mac, spare.mac)]
    assert takeovers(usual + lease(60, spare) + present(61, spare)) == [("lease", PLC.ip, PLC.mac, spare.mac)]
    forged = connection(60, INTRUDER.at(HMI.ip), PLC, 502)
    assert set(takeovers(usual + forged)) == {("borrowed", HMI.ip, HMI.mac, INTRUDER.mac)}
    assert listing(usual + forged) == own(HMI, PLC, INTRUDER)


def test_the_holder_as_of_an_earlier_time_can_be_asked_for():
    spare = host(120).at(PLC.ip)
    seen = watch(present(0, PLC) + present(60, spare))
    moved = next(each.time for each in seen.news if isinstance(each, Takeover))
    assert [seen.devices.at(0, PLC.ip, time).id for time in (moved - 1, moved)] == [PLC.mac, spare.mac]


def test_first_and_last_seen_are_those_of_its_packets():
    device = watch(present(5, PLC) + arp(47.25, PLC) + arp(90, HMI)).devices.at(0, PLC.ip)
    assert (device.first_seen, device.last_seen) == ((START + 5) * 10**6, (START + 47.25) * 10**6)


def forged(count, seconds, frame, with_macs, repeats=1):
    rng = random.Random(2)
    for number in range(count):
        mac = b"\x00" + rng.randbytes(5) if with_macs else frame[6:12]
        source = b"\x0a\x09" + rng.randbytes(2)
        for repeat in range(repeats):
            time = 3600 + seconds * number / count + repeat / 50
            yield time, frame[:6] + mac + frame[12:18] + struct.pack(">H", repeat) + frame[20:26] + source + frame[30:]


def test_forged_sources_are_no_devices():
    flood = forged(20_000, 20, packet(0, INTRUDER, PLC, TCP(dport=502))[0][1], with_macs=False)
    seen = watch([*present(0, PLC, INTRUDER), *flood])
    assert {each["mac"]: each["addresses"] for each in seen.devices.describe()} == own(PLC, INTRUDER)
    assert {alert["rimewatch"]["src_vendor"] for alert in seen.alerts} == {"Siemens AG"}


@pytest.mark.parametrize("repeats", [1, 2])
def test_forged_macs_push_out_no_device_and_hide_no_newcomer(repeats):
    flood = forged(12_000, 150, packet(0, INTRUDER, PLC, UDP(dport=9))[0][1], with_macs=True, repeats=repeats)
    seen = watch([*present(0, PLC), *present(3000, PLC), *flood, *connection(3740, LAPTOP, PLC, 502)])
    assert seen.devices.use()["used"] <= MAX_DEVICES and all(seen.devices.counters().values())
    assert seen.devices.at(0, PLC.ip).first_seen == START * 10**6
    assert seen.devices.at(0, LAPTOP.ip).confirmed
    if repeats == 1:
        assert [each["mac"] for each in seen.devices.describe()] == [PLC.mac, LAPTOP.mac]
