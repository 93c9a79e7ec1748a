"""Spoofing as the common tools do it, and the honest traffic that looks like it. Nothing here is sent."""

import csv
import struct
from socket import inet_aton

import pytest
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.inet import ICMP, IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from rimewatch.capture.files import read_frames
from rimewatch.detect.arp.watch import MAX_ADDRESSES, ArpWatch
from rimewatch.detect.detector import Site
from rimewatch.meter.decode import Decoder
from rimewatch.meter.meter import Meter
from tests.support.captures import at, frames
from tests.support.needs import shared

ALL, NOBODY = "ff:ff:ff:ff:ff:ff", "00:00:00:00:00:00"
GATEWAY = "10.0.0.1", "a4:2b:b0:11:22:33"
VICTIM = "10.0.0.20", "3c:52:82:44:55:66"
OTHER = "10.0.0.66", "00:e0:4c:77:88:99"  # the spoofer, the standby or the proxy


def arp(op, sender, target, to, frame_from=None, vlan=0):
    macs = [bytes.fromhex(mac.replace(":", "")) for mac in (to, frame_from or sender[1], sender[1], target[1])]
    tag = struct.pack("!HH", 0x8100, vlan) if vlan else b""
    message = (
        struct.pack("!HHBBH", 1, 0x800, 6, 4, op) + macs[2] + inet_aton(sender[0]) + macs[3] + inet_aton(target[0])
    )
    return macs[0] + macs[1] + tag + b"\x08\x06" + message


def ask(asker, address, to=ALL, **more):
    return arp(1, asker, (address, NOBODY), to, **more)


def reply(sender, target, **more):
    return arp(2, sender, target, target[1], **more)


def announce(sender, op=1):
    return arp(op, sender, (sender[0], NOBODY if op == 1 else ALL), ALL)


def exchange(time, asker, owner, **more):
    return [(time, ask(asker, owner[0], **more)), (time + 0.001, reply(owner, asker, **more))]


def posing(host, as_host):
    return as_host[0], host[1]


def every(gap, count, *packets, start=20):
    return [(start + gap * turn + 0.01 * place, each) for turn in range(count) for place, each in enumerate(packets)]


def datagram(host, to, address=None):
    return bytes(Ether(src=host[1], dst=to[1]) / IP(src=host[0], dst=address or to[0]) / UDP(sport=5000, dport=5001))


def ping(host, to):
    return bytes(Ether(src=host[1], dst=to[1]) / IP(src=host[0], dst=to[0]) / ICMP())


def lease(host):
    grant = BOOTP(op=2, yiaddr=host[0], chaddr=bytes.fromhex(host[1].replace(":", "")))
    head = Ether(src=GATEWAY[1], dst=host[1]) / IP(src=GATEWAY[0], dst=host[0]) / UDP(sport=67, dport=68)
    return bytes(head / grant / DHCP(options=[("message-type", "ack"), "end"]))


def new_watch():
    return ArpWatch(Site([]))


def new_meter():
    meter = Meter((), snapshots=True, finished=False, memory_mb=4)
    meter.subscribe(ArpWatch.events)
    return meter


def watch_batches(batches, watch=None, meter=None):
    watch, decoder, found = watch or new_watch(), Decoder(), []
    meter = meter or new_meter()
    for batch in batches:
        for step in meter.feed(batch.data, decoder.decode(batch)):
            watch.site.devices.observe(step)
            found += watch.observe(step)
    return found


def findings(timed, size=10_000, watch=None, meter=None):
    packets = [at(*pair) for pair in sorted(timed, key=lambda pair: pair[0])]
    return watch_batches((frames(packets[i : i + size]) for i in range(0, len(packets), size)), watch, meter)


KNOWN = [*exchange(0, VICTIM, GATEWAY), *exchange(1, OTHER, VICTIM)]
AS_GATEWAY, AS_VICTIM = posing(OTHER, GATEWAY), posing(OTHER, VICTIM)
FORGED = reply(AS_GATEWAY, VICTIM)
OWNER_GOES_ON = every(7, 8, ask(GATEWAY, "10.0.0.77"), start=21)

SPOOFING = {
    "two forged replies": [*KNOWN, *every(2, 2, FORGED)],
    "one way, owner never in ARP": [*exchange(1, OTHER, VICTIM), *every(2, 5, FORGED)],
    "one way, owner known from IP alone": [(0, datagram(GATEWAY, VICTIM)), *every(2, 3, FORGED)],
    "one way, nothing known but the victim": [(0, datagram(VICTIM, GATEWAY, "8.8.8.8")), *every(2, 10, FORGED)],
    "one way, after a forged ping": [*KNOWN, (19.9, ping(AS_GATEWAY, VICTIM)), *every(10, 3, FORGED)],
    "both ways, two packets and nothing else": every(1, 1, FORGED, reply(AS_VICTIM, GATEWAY)),
    "every 30 s, own address unseen": [*exchange(0, VICTIM, GATEWAY), *every(30, 3, FORGED)],
    "request then reply": [(5, ask(AS_GATEWAY, VICTIM[0], VICTIM[1])), (5.1, FORGED), (15, ask(OTHER, GATEWAY[0]))],
    "requests, one way": [*KNOWN, *every(10, 5, ask(AS_GATEWAY, VICTIM[0], VICTIM[1]))],
    "requests, both ways": every(1, 3, ask(AS_GATEWAY, VICTIM[0], VICTIM[1]), ask(AS_VICTIM, GATEWAY[0], GATEWAY[1])),
    "broadcast requests": [*KNOWN, *every(2, 20, ask(AS_GATEWAY, VICTIM[0]), reply(VICTIM, AS_GATEWAY))],
    "broadcast replies": [*KNOWN, *every(2, 15, arp(2, AS_GATEWAY, ("0.0.0.0", ALL), ALL))],
    "a reply for the victim, broadcast": [*KNOWN, *every(1, 3, arp(2, AS_GATEWAY, (VICTIM[0], ALL), ALL))],
    "gratuitous, while the owner goes on": [*KNOWN, *every(5, 8, announce(AS_GATEWAY)), *OWNER_GOES_ON],
    "gratuitous, endlessly": [*KNOWN, *every(1, 20, announce(AS_GATEWAY, 2))],
    "gratuitous, while the owner goes on announcing": [
        *KNOWN,
        *every(1, 40, announce(AS_GATEWAY)),
        *every(15, 4, announce(GATEWAY), start=5),
    ],
    "a MAC that does not exist": [
        *KNOWN,
        *every(2, 3, reply((GATEWAY[0], "02:de:ad:00:00:01"), VICTIM, frame_from=OTHER[1])),
    ],
    "one way, the victim heard only by its MAC": [
        (0, bytes(Ether(src=VICTIM[1], dst="33:33:00:00:00:02") / IPv6(src="fe80::20", dst="ff02::2") / UDP())),
        *every(1, 10, FORGED),
    ],
    "while answering for it too": [*KNOWN, *exchange(10, VICTIM, AS_GATEWAY), *every(2, 15, FORGED)],
}

SPARE = "10.0.0.50", "b8:27:eb:00:00:07"
PORT_TWO = VICTIM[0], "3c:52:82:44:55:67"
VIRTUAL = GATEWAY[0], "00:00:5e:00:01:07"
BEHIND = [(f"10.0.0.{100 + number}", OTHER[1]) for number in range(4)]

HONEST = {
    "one stray reply": [*KNOWN, (20, FORGED)],
    "frames that the air has damaged, each in its own way": [
        *KNOWN,
        *exchange(2, ("10.0.0.2", GATEWAY[1]), VICTIM),
        *((20 + n, reply((GATEWAY[0], f"a4:2b:b0:11:7{n}:e1"), VICTIM, frame_from=GATEWAY[1])) for n in range(9)),
        *every(1, 9, reply(("255.255.255.255", VICTIM[1]), OTHER), start=30),
        *every(1, 9, reply(VICTIM, GATEWAY, frame_from="a3:52:82:44:55:66"), start=40),
    ],
    "a client answers a gateway whose questions are not heard": [
        (0, ask(GATEWAY, "10.0.0.77")),
        *every(1, 60, reply(VICTIM, GATEWAY)),
    ],
    "DHCP gives an address to another": [
        *KNOWN,
        (20, lease(AS_VICTIM)),
        *every(1, 3, announce(AS_VICTIM), start=21),
        *every(10, 20, reply(AS_VICTIM, GATEWAY), start=25),
    ],
    "the same, DHCP unseen": [*KNOWN, *every(1, 3, announce(AS_VICTIM)), *exchange(30, GATEWAY, AS_VICTIM)],
    "failover by gratuitous ARP": [
        *KNOWN,
        *exchange(2, OTHER, GATEWAY),
        *every(5, 2, *[announce(AS_GATEWAY)] * 5),
        *every(10, 30, announce(AS_GATEWAY), start=35),
        *exchange(40, VICTIM, AS_GATEWAY),
    ],
    "failover and back": [
        *KNOWN,
        *exchange(3, ("10.0.0.2", GATEWAY[1]), VICTIM),
        *every(1, 5, announce(AS_GATEWAY), announce(AS_GATEWAY, 2)),
        *every(1, 5, announce(GATEWAY), announce(GATEWAY, 2), start=28),
        *exchange(35, VICTIM, GATEWAY),
    ],
    "a cluster address that each holder announces": [
        *KNOWN,
        *every(3, 6, announce(GATEWAY), start=2),
        *every(3, 100, announce(AS_GATEWAY)),
    ],
    "a cluster address that its old holder only answered for": [
        *KNOWN,
        *exchange(3, ("10.0.0.2", GATEWAY[1]), VICTIM),
        *every(1, 100, announce(AS_GATEWAY, 2)),
    ],
    "failover that also tells each client": [*KNOWN, (19, announce(AS_GATEWAY)), *every(1, 5, FORGED)],
    "failover, then asking for the dead master": [
        *KNOWN,
        *exchange(18, ("10.0.0.2", GATEWAY[1]), VICTIM),
        (19, announce(AS_GATEWAY)),
        *every(1, 60, ask(AS_GATEWAY, "10.0.0.2")),
    ],
    "VRRP": [
        *exchange(1, OTHER, VICTIM),
        *every(1, 10, arp(1, VIRTUAL, (GATEWAY[0], NOBODY), ALL, frame_from=GATEWAY[1]), start=2),
        *every(1, 40, arp(1, VIRTUAL, (GATEWAY[0], NOBODY), ALL, frame_from=OTHER[1])),
    ],
    "proxy ARP for both sides": [
        *KNOWN,
        *exchange(2, OTHER, GATEWAY),
        *every(3, 20, ask(VICTIM, GATEWAY[0]), FORGED, ask(GATEWAY, VICTIM[0]), reply(AS_VICTIM, GATEWAY)),
    ],
    "proxy ARP with a request lost": [
        *KNOWN,
        *(pair for host in BEHIND for pair in exchange(5, VICTIM, host)),
        (10, ask(OTHER, "10.0.0.200")),
        (20, reply(("10.0.0.200", OTHER[1]), VICTIM)),
    ],
    "a host with many addresses": [*KNOWN, *every(1, 20, *map(announce, BEHIND))],
    "two ports that both answer": [
        *KNOWN,
        *every(4, 20, ask(GATEWAY, VICTIM[0]), reply(VICTIM, GATEWAY), reply(AS_VICTIM, GATEWAY)),
        *every(25, 8, ask(AS_VICTIM, GATEWAY[0], GATEWAY[1])),
    ],
    "a balancing bond": [*KNOWN, *every(2, 30, reply(PORT_TWO, GATEWAY), reply(VICTIM, OTHER))],
    "a balancing bond of unlike ports": [
        *KNOWN,
        *every(2, 30, reply(VICTIM, OTHER), reply((VICTIM[0], SPARE[1]), GATEWAY)),
    ],
    "a bond fails over": [*KNOWN, *every(1, 30, announce(PORT_TWO))],
    "a sleep proxy": [
        *KNOWN,
        *exchange(2, OTHER, VICTIM),
        *every(2, 6, announce(AS_VICTIM)),
        *exchange(60, GATEWAY, AS_VICTIM),
        *every(1, 3, announce(VICTIM), start=90),
    ],
    "roaming behind a Wi-Fi extender": [
        *KNOWN,
        (19, datagram(AS_VICTIM, GATEWAY)),
        *every(10, 30, reply(AS_VICTIM, GATEWAY), ask(AS_VICTIM, GATEWAY[0], GATEWAY[1])),
        *every(1, 60, ask(AS_VICTIM, "10.0.0.77")),
    ],
    "a Wi-Fi keep-alive": [*KNOWN, *every(2, 60, reply(VICTIM, GATEWAY))],
    "only the answers are mirrored": every(1, 60, reply(GATEWAY, VICTIM)),
    "two hosts set to one address": every(3, 30, ask(VICTIM, GATEWAY[0]), ask((VICTIM[0], SPARE[1]), GATEWAY[0])),
    "the same addresses on two VLANs": [
        *(pair for time in range(0, 60, 2) for pair in exchange(time, VICTIM, GATEWAY, vlan=10)),
        *exchange(1, OTHER, SPARE, vlan=20),
        *exchange(3, AS_GATEWAY, SPARE, vlan=20),
        *every(2, 20, reply(AS_GATEWAY, SPARE, vlan=20)),
    ],
}


@pytest.mark.parametrize("name", SPOOFING)
def test_spoofing_is_blamed_on_the_spoofer(name):
    found = findings(SPOOFING[name])
    assert {(finding.src_mac, finding.key) for finding in found} == {(OTHER[1], OTHER[1])}
    assert {finding.src_ip for finding in found} <= {OTHER[0], "0.0.0.0"}


@pytest.mark.parametrize("name", HONEST)
def test_honest_changes_are_quiet(name):
    assert [finding.reasons() for finding in findings(HONEST[name])] == []


@pytest.mark.parametrize("name", SPOOFING)
@pytest.mark.parametrize("frame_from", [None, OTHER[1]])
def test_restoring_the_bindings_does_not_accuse_their_owners(name, frame_from):
    end = max(time for time, _ in SPOOFING[name]) + 1
    second_address = exchange(end - 0.5, ("10.0.0.2", GATEWAY[1]), VICTIM)
    restored = reply(GATEWAY, VICTIM, frame_from=frame_from), reply(VICTIM, GATEWAY, frame_from=frame_from)
    found = findings([*SPOOFING[name], *second_address, *every(1, 5, *restored, start=end)])
    assert {finding.src_mac for finding in found} == {OTHER[1]}


def test_the_reasons_name_the_claim_the_owner_and_the_spoofers_address():
    (finding,) = findings(SPOOFING["two forged replies"])
    assert (finding.family.name, finding.family.signature_id) == ("arp_spoof", 1000101)
    assert (finding.src_ip, finding.dest_ip) == (OTHER[0], VICTIM[0])
    assert [reason.text for reason in finding.reasons()] == [
        f"{OTHER[1]} told 10.0.0.20, unasked, that 10.0.0.1 is at {OTHER[1]}, 2 times in 2 s",
        f"10.0.0.1 belongs to {GATEWAY[1]}",
        "its own address is 10.0.0.66",
    ]


@pytest.mark.parametrize("speaks", [False, True])
def test_a_spoofer_that_poisons_everyone_by_requests_is_never_given_a_forged_address(speaks):
    hosts = [GATEWAY, VICTIM, SPARE, ("10.0.0.51", "b8:27:eb:00:01:08")]
    lies = [ask(posing(OTHER, one), other[0], other[1]) for one in hosts for other in hosts if one != other]
    relayed = every(1, 5, datagram(AS_VICTIM, GATEWAY, "8.8.8.8"), start=20.5)
    own = [(20.6, datagram(OTHER, GATEWAY, "8.8.8.8"))] * speaks
    found = findings([*every(1, 6, *lies), *relayed, *own])
    assert {finding.src_ip for finding in found} == {OTHER[0] if speaks else "0.0.0.0"}


def test_batch_size_changes_nothing():
    traffic = SPOOFING["gratuitous, while the owner goes on"]
    assert [f.time for f in findings(traffic, size=1)] == [f.time for f in findings(traffic)] != []


def test_a_flood_of_invented_hosts_is_bounded_and_hides_no_spoofer():
    invented = [(f"10.{1 + n // 250}.{n % 250}.9", f"02:00:00:00:{n >> 8:02x}:{n & 255:02x}") for n in range(20_000)]
    flood = [(10 + number / 1000, ask(host, GATEWAY[0])) for number, host in enumerate(invented)]
    watch, meter = new_watch(), new_meter()
    found = findings([*KNOWN, *flood, *every(1, 5, FORGED, reply(AS_VICTIM, GATEWAY))], watch=watch, meter=meter)
    assert {finding.src_mac for finding in found} == {OTHER[1]}
    assert watch.counters()["addresses"] <= 3 * MAX_ADDRESSES
    assert meter.counters()["parsers"]["arp_claims_shed"] > 15_000


def test_the_public_captures():
    for side, wanted in (("attack", 4), ("benign", 0)):
        folder, caught = shared("corpus", side), 0
        with open(folder / "MANIFEST.csv", newline="", encoding="utf-8") as manifest:
            for row in csv.DictReader(manifest):
                if side == "benign" or row["family"] == "arp_spoof":
                    blamed = {finding.src_mac for finding in watch_batches(read_frames([folder / row["file"]]))}
                    assert blamed == ({row["attackers"]} if wanted else set()), row["file"]
                    caught += len(blamed)
        assert caught == wanted
