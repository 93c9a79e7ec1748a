import csv
import json
import random
from pathlib import Path

import pytest
from scapy.layers.dhcp6 import DHCP6_Advertise, DHCP6_Solicit, DHCP6OptDNSServers, DHCP6OptIA_NA, DHCP6OptIAAddress
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import UDP
from scapy.layers.inet6 import ICMPv6ND_NA

from rimewatch.cli import main
from rimewatch.detect.detector import Site
from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch.engine import Engine
from tests.support.captures import frames
from tests.support.lan import (
    HMI,
    INTRUDER,
    LAPTOP,
    MDNS,
    PLC,
    ROUTER,
    Host,
    advert,
    answer,
    arp,
    choose,
    connection,
    discover,
    host,
    lease,
    mdns,
    neighbour,
    netbios,
    offer,
    packet,
    present,
    question,
    solicitation,
    stamped,
    tagged,
    watch,
)

SECOND_SERVER, PHONE = host(2), host(101)
ROUTER6, INTRUDER6, LAPTOP6, PEER6 = (
    each.at(f"fe80::{each.ip[7:]}") for each in (ROUTER, INTRUDER, LAPTOP, SECOND_SERVER)
)
PUBLIC_DNS = ROUTER.forwarding("9.9.9.9")
NAMES = ["wpad", "fileserv", "printer2", "intranet", "scanner"]
RECORDINGS = Path(__file__).with_name("recordings")  # by `python -m tests.lab lan`
SITES = [f"www.site{number}.org" for number in range(10)]


def each_of(items, make):
    return [frame for number, item in enumerate(items) for frame in make(number, item)]


def at_times(times, make, *arguments, **options):
    return [frame for time in times for frame in make(time, *arguments, **options)]


def clients(count, first_bytes):
    rng = random.Random(3)
    macs = [(first_bytes + rng.randbytes(6 - len(first_bytes))).hex(":") for _ in range(count)]
    return [Host(mac, f"10.1.0.{100 + number}") for number, mac in enumerate(macs)]


def offered(number, client, **options):
    return discover(10 + number / 5, client, **options) + offer(10.1 + number / 5, ROUTER, client)


def false_offer(time, **options):
    return offer(time, INTRUDER, PHONE, **({"router": INTRUDER.ip} | options))


def dhcp6(time, server=None, address="2001:db8:1::9"):
    asked = packet(time, LAPTOP6, Host("33:33:00:01:00:02", "ff02::1:2"), UDP(sport=546, dport=547) / DHCP6_Solicit())
    if not server:
        return asked
    body = UDP(sport=547, dport=546) / DHCP6_Advertise() / DHCP6OptDNSServers(dnsservers=[server.ip])
    body /= DHCP6OptIA_NA(ianaopts=[DHCP6OptIAAddress(addr=address)])
    return asked + packet(time + 0.1, server, LAPTOP6, body)


def lookups(server, address_of, names=SITES):
    return each_of(
        names,
        lambda n, name: question(10 + n, LAPTOP, server, name) + answer(10.1 + n, server, LAPTOP, name, address_of(n)),
    )


def raced(time, name, first, second, sender=PUBLIC_DNS, server=PUBLIC_DNS):
    traffic = question(time, LAPTOP, server, name) + answer(time + 0.1, sender, LAPTOP, name, *first)
    return traffic + answer(time + 0.3, server, LAPTOP, name, *second)


def asked_by_mdns(number, name, **options):
    return question(10 + 5 * number, LAPTOP, MDNS, f"{name}.local", 5353) + mdns(
        10.1 + 5 * number, name=name, **options
    )


def routes():
    return present(0, ROUTER) + connection(2, LAPTOP, ROUTER.forwarding("203.0.113.9"), 443)


ATTACKS = {
    "dhcp: the true router, and a default route through itself": (
        1,
        lambda: (
            lease(0, LAPTOP)
            + false_offer(60.1, router=ROUTER.ip, more=[(121, bytes([1, 0, 10, 1, 0, 66, 1, 128, 10, 1, 0, 66]))])
            + offer(60.2, ROUTER, PHONE)
        ),
    ),
    "dhcp: faster than the relay, and with a likelier router": (
        7,
        lambda: (
            false_offer(0.1, router="10.1.0.1")
            + offer(0.2, host(5, "10.9.0"), PHONE, "10.1.0.254", relay=host(254), resolvers=["10.9.0.5"])
        ),
    ),
    "dhcp: grants what the gateway refuses": (
        7,
        lambda: false_offer(0.1, router=ROUTER.ip, kind=5) + offer(0.2, ROUTER, PHONE, kind=6),
    ),
    "dhcp: only the requests that name it are heard": (
        1,
        lambda: (
            present(0, INTRUDER.at("10.99.0.1"), ROUTER)
            + each_of((HMI, PLC), lambda n, c: choose(5 + n, c, ROUTER))
            + each_of((HMI, PLC), lambda n, c: choose(900 + n, c.at(f"10.99.0.{20 + n}"), INTRUDER.at("10.99.0.1")))
            + arp(1000, ROUTER)
        ),
    ),
    "dns: forged by a host that poisons ARP, for a third host": (
        6,
        lambda: (
            routes()
            + present(0, INTRUDER, HMI)
            + at_times((6, 7, 8), arp, INTRUDER.at(ROUTER.ip), reply_to=LAPTOP)
            + connection(8.5, LAPTOP, INTRUDER.forwarding("203.0.113.8"), 443)
            + raced(9, "bank.example", ["203.0.113.5"], [HMI.ip], server=INTRUDER.forwarding("9.9.9.9"))
        ),
    ),
    "dhcp: answers first": (1, lambda: lease(0, LAPTOP) + false_offer(60.1) + offer(60.2, ROUTER, PHONE)),
    "dhcp: answers second": (1, lambda: lease(0, LAPTOP) + offer(60.1, ROUTER, PHONE) + false_offer(60.2)),
    "dhcp: there from the start": (7, lambda: false_offer(0.1) + offer(0.2, ROUTER, PHONE)),
    "dhcp: takes turns": (1, lambda: lease(0, LAPTOP) + false_offer(60) + lease(120, HMI)),
    "dhcp: only the resolver": (
        1,
        lambda: (
            lease(0, PHONE)
            + lease(60, PHONE)
            + false_offer(60.2, router=ROUTER.ip, resolvers=["198.51.100.7", ROUTER.ip])
        ),
    ),
    "dhcp: only the resolver, from the start": (
        7,
        lambda: offer(0.1, ROUTER, PHONE) + false_offer(0.2, router=ROUTER.ip, resolvers=["198.51.100.7"]),
    ),
    "dhcp: a spare router, in its own subnet": (
        1,
        lambda: lease(0, LAPTOP) + lease(60, PHONE) + offer(60.2, INTRUDER, PHONE.at("192.168.0.9"), "192.168.0.1"),
    ),
    "dhcp: in the true server's name": (
        1,
        lambda: lease(0, LAPTOP) + lease(60, PHONE) + offer(60.2, INTRUDER.at(ROUTER.ip), PHONE, INTRUDER.ip),
    ),
    "starvation: from one MAC": (
        2,
        lambda: (
            each_of(clients(70, b"\x00\x16\x36"), lambda n, c: offered(n, c, sender=INTRUDER.at("0.0.0.0")))
            + arp(60, HMI)
        ),
    ),
    "router: outranks the first": (
        3,
        lambda: advert(0, ROUTER6) + advert(20, INTRUDER6, "2001:db8:bad::", resolver=INTRUDER6.ip, preference=1),
    ),
    "router: another prefix": (
        3,
        lambda: advert(0, ROUTER6) + at_times(range(150, 200, 5), advert, INTRUDER6, "2001:db8:bad::"),
    ),
    "router: on an IPv4 LAN": (8, lambda: routes() + advert(2000, INTRUDER6)),
    "router: only a resolver": (3, lambda: routes() + advert(2000, INTRUDER6, resolver=INTRUDER6.ip, lifetime=0)),
    "router: by DHCPv6": (3, lambda: dhcp6(0) + dhcp6(100, INTRUDER6)),
    "router: by DHCPv6, leasing a link-local address": (3, lambda: dhcp6(0, INTRUDER6, "fe80::7:1")),
    "router: many under one MAC, from the start": (
        3,
        lambda: each_of(range(50), lambda n, _: advert(n / 50, INTRUDER.at(f"fe80::1:{n:x}"), f"2a01:{n:x}::")),
    ),
    "dhcp: was there before the true one answered": (
        7,
        lambda: routes() + false_offer(5) + false_offer(60.1) + offer(60.2, ROUTER, PHONE),
    ),
    "names: LLMNR for the proxy and one more": (
        5,
        lambda: each_of(NAMES[:2], lambda n, name: answer(n, INTRUDER, LAPTOP, name, INTRUDER.ip, port=5355)),
    ),
    "neighbour: pushed on one host": (
        4,
        lambda: (
            solicitation(0, ROUTER6, LAPTOP6.ip) + at_times((10, 15, 20), neighbour, INTRUDER6, ROUTER6.ip, LAPTOP6)
        ),
    ),
    "neighbour: races the owner": (
        4,
        lambda: (
            at_times((0, 30, 60), solicitation, LAPTOP6, ROUTER6.ip)
            + at_times((0.1, 30.1, 60.1), neighbour, ROUTER6, ROUTER6.ip, LAPTOP6, solicited=True)
            + at_times((0.2, 30.2, 60.2), neighbour, INTRUDER6, ROUTER6.ip, LAPTOP6, solicited=True)
        ),
    ),
    "names: LLMNR": (
        5,
        lambda: each_of(NAMES, lambda n, name: answer(60 * n, INTRUDER, LAPTOP, name, INTRUDER.ip, port=5355)),
    ),
    "names: NetBIOS, to a third host": (
        5,
        lambda: each_of(NAMES, lambda n, name: netbios(n, INTRUDER, name, HMI.ip, LAPTOP)),
    ),
    "names: mDNS": (
        5,
        lambda: each_of(range(8), lambda n, _: asked_by_mdns(n, f"pc{n}", sender=INTRUDER, defended=False)),
    ),
    "dns: raced from the LAN": (
        6,
        lambda: (
            routes()
            + present(0, INTRUDER)
            + raced(9, "bank.example", ["198.51.100.7"], ["203.0.113.5"], INTRUDER.at("9.9.9.9"))
        ),
    ),
    "dns: raced, leading inside": (
        6,
        lambda: present(0, INTRUDER) + raced(9, "bank.example", [INTRUDER.ip], ["203.0.113.5"]),
    ),
    "dns: raced by one who held the server's address first": (
        6,
        lambda: (
            present(0, INTRUDER.at(HMI.ip), INTRUDER.at(LAPTOP.ip), INTRUDER)
            + present(3, HMI)
            + raced(9, "bank.example", [INTRUDER.ip], [PLC.ip], INTRUDER.at(HMI.ip), HMI)
        ),
    ),
    "dns: every name to itself": (6, lambda: present(0, INTRUDER) + lookups(INTRUDER, lambda n: INTRUDER.ip)),
}

INNOCENTS = {
    "dhcp: a pair behind one relay, with different pools": lambda: each_of(
        ("10.1.0.1", "10.1.0.254"), lambda n, way: offer(n / 5, host(5 + n, "10.9.0"), PHONE, way, relay=ROUTER)
    ),
    "dhcp: one server, whose clients move through a large pool": lambda: (
        lease(0, HMI)
        + each_of((HMI, PLC), lambda n, c: choose(5 + n, c, ROUTER))
        + each_of((HMI, PLC), lambda n, c: choose(20_000 + n, c.at(f"10.1.2.{20 + n}"), ROUTER))
        + arp(21_000, ROUTER)
    ),
    "dhcp: a split scope, whose second half starts later": lambda: (
        at_times((0, 90.1), offer, HMI, PHONE, resolvers=[HMI.ip])
        + offer(90.2, SECOND_SERVER, PHONE, resolvers=[SECOND_SERVER.ip])
    ),
    "dhcp: a pair that is known only by the requests": lambda: each_of(
        range(20), lambda n, _: choose(60 * n, host(100 + n), (ROUTER, SECOND_SERVER)[n in (8, 15)])
    ),
    "dhcp: a new router with another subnet, known only by the requests": lambda: (
        present(0, ROUTER)
        + each_of((HMI, PLC), lambda n, c: choose(5 + n, c, ROUTER))
        + each_of((HMI, PLC), lambda n, c: choose(900 + n, c.at(f"10.99.0.{20 + n}"), host(2, "10.99.0")))
        + arp(1000, host(2, "10.99.0"))
    ),
    "neighbour: a bond's second port confirms that it can be reached": lambda: (
        at_times((0, 20, 40, 60), solicitation, ROUTER6, LAPTOP6.ip)
        + at_times((5, 25, 45, 65), packet, INTRUDER.at(ROUTER6.ip), LAPTOP6, ICMPv6ND_NA(tgt=ROUTER6.ip, S=1))
    ),
    "dhcp: failover pair": lambda: (
        lease(0, LAPTOP) + lease(60, PHONE) + offer(60.2, SECOND_SERVER, PHONE.at("10.1.0.201"))
    ),
    "dhcp: failover pair, each its own resolver": lambda: (
        offer(0.1, HMI, PHONE, resolvers=[HMI.ip]) + offer(0.2, SECOND_SERVER, PHONE, resolvers=[SECOND_SERVER.ip])
    ),
    "dhcp: two relays": lambda: each_of(
        (ROUTER, SECOND_SERVER), lambda n, relay: offer(n / 5, host(5, "10.9.0"), PHONE, relay.ip, relay=relay)
    ),
    "dhcp: the router is replaced": lambda: (
        lease(0, LAPTOP) + at_times((300, 400), offer, SECOND_SERVER, PHONE, SECOND_SERVER.ip)
    ),
    "dhcp: two LANs": lambda: (
        at_times((0, 100), lease, LAPTOP) + at_times((50, 150), offer, host(2, "10.2.0"), host(9, "10.2.0"), "10.2.0.2")
    ),
    "dhcp: two VLANs with one subnet": lambda: (
        tagged(1, at_times((0, 100), lease, LAPTOP))
        + tagged(2, at_times((50, 150), offer, SECOND_SERVER, PHONE, SECOND_SERVER.ip))
    ),
    "dhcp: another router for one client": lambda: lease(0, LAPTOP) + offer(9, ROUTER, PHONE, HMI.ip) + lease(20, HMI),
    "dhcp: a failover pair, and a filter for one client": lambda: (
        lease(0, LAPTOP)
        + offer(60, SECOND_SERVER, PHONE)
        + lease(120, HMI)
        + offer(180, SECOND_SERVER, host(102), resolvers=["198.51.100.7"])
    ),
    "dhcp: a telephone moves to its VLAN": lambda: (
        tagged(1, lease(0, PHONE)) + tagged(2, offer(0.5, host(2, "10.2.0"), PHONE.at("10.2.0.9"), "10.2.0.2"))
    ),
    "router: replaced": lambda: (
        routes()
        + at_times((3, 1500), advert, ROUTER6)
        + present(2400, SECOND_SERVER.at(ROUTER.ip))
        + advert(2405, PEER6, "2001:db8:2::")
    ),
    "router: the site's resolver turns DHCPv6 on": lambda: (
        offer(0, ROUTER, LAPTOP, resolvers=[SECOND_SERVER.ip])
        + present(1, SECOND_SERVER)
        + dhcp6(5)
        + dhcp6(100, PEER6)
    ),
    "neighbour: VRRP, under its own and the virtual MAC": lambda: (
        at_times((0, 20, 40, 60), neighbour, Host("00:00:5e:00:02:01", ROUTER6.ip), ROUTER6.ip, LAPTOP6, solicited=True)
        + at_times((5, 25, 45, 65), solicitation, ROUTER6, LAPTOP6.ip)
    ),
    "names: a renamed PC": lambda: each_of(
        NAMES[1:3], lambda n, name: answer(600 * n, HMI, LAPTOP, name, HMI.ip, port=5355)
    ),
    "starvation: the power comes back": lambda: (
        arp(90, HMI) + each_of(clients(70, b"\x00\x1b\x1b"), lambda n, c: offered(n, c) + arp(12 + n / 5, c))
    ),
    "starvation: phones find the server down": lambda: (
        arp(90, HMI) + each_of(clients(70, b"\x02"), lambda n, c: discover(n / 5, c))
    ),
    "router: the site's own turns IPv6 on": lambda: routes() + advert(2000, ROUTER6, resolver=ROUTER6.ip, preference=1),
    "router: a standby takes over": lambda: at_times((0, 1000), advert, ROUTER6) + advert(2000, PEER6),
    "router: VRRP": lambda: advert(0, ROUTER6) + advert(1900, Host("00:00:5e:00:02:01", "fe80::200"), preference=1),
    "router: two from the start": lambda: (
        at_times(range(0, 2400, 200), advert, ROUTER6) + at_times(range(300, 2400, 400), advert, PEER6, "2001:db8:2::")
    ),
    "router: Thread border router": lambda: (
        advert(0, ROUTER6) + at_times(range(2000, 2100, 10), advert, PEER6, "fd11:22::", lifetime=0)
    ),
    "router: the site's DHCPv6 server": lambda: at_times((0, 100), dhcp6, PEER6),
    "neighbour: failover": lambda: (
        neighbour(0, ROUTER6, "fe80::100") + at_times((60, 60.1, 60.2, 65, 65.1, 70, 75), neighbour, PEER6, "fe80::100")
    ),
    "neighbour: sleep proxy": lambda: (
        at_times((0, 600, 1200), neighbour, LAPTOP6, LAPTOP6.ip)
        + at_times((39, 41, 45, 639, 641, 1239), neighbour, PEER6, LAPTOP6.ip)
    ),
    "neighbour: proxy": lambda: (
        at_times((0, 30, 60), neighbour, ROUTER6, ROUTER6.ip, LAPTOP6, solicited=True)
        + at_times((1, 31, 61), neighbour, PEER6, ROUTER6.ip, LAPTOP6, solicited=True, override=False)
    ),
    "names: sleep proxy or reflector": lambda: each_of(
        NAMES, lambda n, name: asked_by_mdns(n, name, sender=ROUTER, address=host(30 + n).ip, defended=False)
    ),
    "names: WINS": lambda: each_of(NAMES, lambda n, name: netbios(n, HMI, name, host(30 + n).ip, LAPTOP)),
    "names: a few careless aliases": lambda: each_of(
        NAMES, lambda n, name: asked_by_mdns(n, name, sender=HMI, defended=False)
    ),
    "names: published aliases": lambda: each_of(NAMES, lambda n, name: asked_by_mdns(n, name, sender=HMI)),
    "names: registered aliases": lambda: each_of(
        NAMES, lambda n, name: netbios(n, HMI, name) + netbios(60 + n, HMI, name, asker=LAPTOP)
    ),
    "dns: a retry gets another answer": lambda: each_of(
        SITES,
        lambda n, name: raced(9 + n, name, [HMI.ip], ["203.0.113.5"]) + question(9.05 + n, LAPTOP, PUBLIC_DNS, name),
    ),
    "dns: an answer comes twice, reordered": lambda: each_of(
        SITES, lambda n, name: raced(9 + n, name, [HMI.ip, "203.0.113.5"], ["203.0.113.5", HMI.ip])
    ),
    "dns: ad blocker": lambda: lookups(HMI, lambda n: HMI.ip if n else "203.0.113.5"),
    "dns: ad blocker that answers in the router's name": lambda: (
        present(0, ROUTER, HMI)
        + lookups(ROUTER, lambda n: "203.0.113.5", ["news.example"])
        + [(time + 5, frame) for time, frame in lookups(HMI.at(ROUTER.ip), lambda n: HMI.ip)]
    ),
    "dns: portal on the router": lambda: lookups(ROUTER, lambda n: ROUTER.ip),
    "dns: portal that DHCP appoints": lambda: (
        offer(0, ROUTER, LAPTOP, resolvers=[HMI.ip]) + lookups(HMI, lambda n: HMI.ip)
    ),
    "dns: one domain behind a proxy": lambda: lookups(
        HMI, lambda n: HMI.ip, [f"app{n}.home.example" for n in range(20)]
    ),
}


def is_opening(alert):
    return (alert["rimewatch"]["family"], alert["rimewatch"]["state"]) == ("spoof", "open")


def opened(traffic, **options):
    return list(filter(is_opening, watch(traffic, **options).alerts))


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_opens_one_incident_that_names_the_senders_mac(name):
    number, make = ATTACKS[name]
    traffic = make()
    (alert,), (one_by_one,) = opened(traffic), opened(traffic, batch=1)
    assert (alert["alert"]["signature_id"], alert["rimewatch"]["src_mac"]) == (1000300 + number, INTRUDER.mac)
    assert (":" in alert["src_ip"]) == (":" in alert["dest_ip"])
    assert [one_by_one["timestamp"], one_by_one["src_ip"], one_by_one["rimewatch"]["reasons"]] == [
        alert["timestamp"],
        alert["src_ip"],
        alert["rimewatch"]["reasons"],
    ]


def test_a_poisoner_is_not_called_by_a_name_that_it_forged():
    (alert,) = opened(ATTACKS["names: mDNS"][1]())
    assert "src_name" not in alert["rimewatch"]


@pytest.mark.parametrize("name", INNOCENTS)
def test_an_innocent_stays_quiet(name):
    assert opened(INNOCENTS[name]()) == []


@pytest.mark.parametrize("first_bytes", [b"", b"\xde\xad"])
def test_starvation_under_forged_macs_is_one_incident(first_bytes):
    (alert,) = opened(each_of(clients(70, first_bytes), offered) + arp(60, HMI))
    assert alert["alert"]["signature_id"] == 1000302 and "src_mac" not in alert["rimewatch"]


def test_a_flood_of_routers_is_few_incidents_and_does_not_unseat_the_true_one():
    flood = each_of(
        clients(300, b"\x00\x18"), lambda n, c: advert(2000 + n / 50, c.at(f"fe80::1:{n:x}"), f"2a01:{n:x}::")
    )
    alerts = opened(at_times((0, 1500, 2100), advert, ROUTER6) + flood)
    assert 1 <= len(alerts) <= 10 and ROUTER6.ip not in [each["src_ip"] for each in alerts]


def test_the_reason_says_what_each_server_hands_out():
    (alert,) = opened(ATTACKS["dhcp: answers first"][1]())
    assert alert["src_ip"] == INTRUDER.ip
    expected = "a second DHCP server hands out 10.1.0.66 as router, where 10.1.0.1 hands out 10.1.0.1"
    assert [reason["text"] for reason in alert["rimewatch"]["reasons"]] == [expected]


def test_a_forged_neighbour_is_never_named_as_the_source():
    forged = at_times((10, 15, 20), neighbour, INTRUDER.at(ROUTER6.ip), ROUTER6.ip, LAPTOP6)
    (alert,) = opened(solicitation(0, ROUTER6, LAPTOP6.ip) + forged)
    assert (alert["src_ip"], alert["rimewatch"]["src_mac"]) == ("::", INTRUDER.mac)


def heard_twice(before, after):
    """The severities of what opens before and after a restart, which keeps only the watches' memory."""
    memory, severities = {}, []
    for traffic in (before, after):
        events, site = [], Site([Bundle(default_bundle())])
        site.memory.update(json.loads(json.dumps(memory)))
        engine = Engine(site, events.append)
        engine.feed(frames(stamped(traffic)))
        engine.finish()
        memory = site.memory
        severities.append([(each["alert"]["severity"], each["src_ip"]) for each in filter(is_opening, events)])
    return severities


BOTH_ANSWER = at_times((0.1, 50_000.1), false_offer) + at_times((0.2, 50_000.2), offer, ROUTER, PHONE)
FILTER = advert(0, ROUTER6) + at_times(range(150, 200, 5), advert, PEER6, resolver=PEER6.ip, preference=1)
RESTARTS = {
    "two servers from the start are asked about once": (BOTH_ANSWER, BOTH_ANSWER, [(3, INTRUDER.ip)], []),
    "one that came during the restart is loud": (lease(0, LAPTOP), BOTH_ANSWER[::2], [], [(1, INTRUDER.ip)]),
    "a false one is not remembered as the site's": (
        *[lease(0, LAPTOP) + false_offer(60.1) + offer(60.2, ROUTER, PHONE)] * 2,
        *[[(1, INTRUDER.ip)]] * 2,
    ),
    "a newcomer that competes unheard is loud": (
        lease(0, LAPTOP),
        choose(0, HMI, INTRUDER) + choose(60, PLC, ROUTER),
        [],
        [(2, INTRUDER.ip)],
    ),
    "a server that takes over is quiet": (
        lease(0, LAPTOP),
        at_times((0, 60), offer, SECOND_SERVER, PHONE, resolvers=[SECOND_SERVER.ip])
        + choose(60, PHONE, SECOND_SERVER)
        + arp(200, ROUTER),
        [],
        [],
    ),
    "both halves of a pair behind a relay are remembered": (
        each_of((5, 6), lambda n, each: offer(n, host(each, "10.9.0"), PHONE, relay=ROUTER)),
        each_of((5, 6, 5, 6), lambda n, each: choose(60 * n, host(100 + n), host(each, "10.9.0"))),
        [],
        [],
    ),
    "a filter that advertises itself is asked about once": (FILTER, FILTER, [(3, PEER6.ip)], []),
    "an IPv6 router that came during the restart is loud": (
        at_times((0, 1000, 2000), advert, ROUTER6),
        advert(0, ROUTER6) + advert(9, INTRUDER6, "2001:db8:bad::"),
        [],
        [(2, INTRUDER6.ip)],
    ),
}


@pytest.mark.parametrize("name", RESTARTS)
def test_the_sites_servers_are_remembered_across_a_restart(name):
    before, after, *expected = RESTARTS[name]
    assert heard_twice(before, after) == expected


def test_a_resolver_that_overrides_a_public_domain_with_itself_is_a_mild_question():
    def overrides(name, ttl):
        body = DNS(qr=1, aa=1, qd=DNSQR(qname=name), an=[DNSRR(rrname=name, rdata=HMI.ip, ttl=ttl)])
        return present(0, HMI) + packet(5, HMI, LAPTOP, UDP(sport=53, dport=40000) / body)

    assert heard_twice(*[overrides("www.bank.fr", 0)] * 2) == [[(3, HMI.ip)], []]
    assert not opened(overrides("bank.fr", 600) + overrides("nas.lan", 0) + overrides("cloud.family.fr", 0))


def recordings(side):
    rows = csv.DictReader((RECORDINGS / side / "MANIFEST.csv").read_text().splitlines())
    return [pytest.param(RECORDINGS / side / row["file"], row.get("attackers"), id=row["file"]) for row in rows]


@pytest.mark.parametrize(("capture", "attacker"), recordings("attack") + recordings("benign"))
def test_real_servers_are_judged_as_recorded(capture, attacker, capsys):
    assert not main(["replay", str(capture), "--json"])
    alerts = map(json.loads, capsys.readouterr().out.splitlines())
    assert [each["src_ip"] for each in alerts if is_opening(each)] == ([attacker] if attacker else [])
