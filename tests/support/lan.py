"""Frames of what hosts say on a LAN, each as (seconds, bytes), and an engine to show them to. None is ever sent."""

import struct
from typing import NamedTuple

from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import (
    ICMPv6ND_NA,
    ICMPv6ND_NS,
    ICMPv6ND_RA,
    ICMPv6NDOptDstLLAddr,
    ICMPv6NDOptPrefixInfo,
    ICMPv6NDOptRDNSS,
    ICMPv6NDOptSrcLLAddr,
    IPv6,
)
from scapy.layers.l2 import ARP, Ether
from scapy.layers.netbios import NBNS_ADD_ENTRY, NBNSHeader, NBNSQueryResponse, NBNSRegistrationRequest

from rimewatch.config import Config
from rimewatch.sensor import Options, assemble
from tests.support.captures import START, frames


class Host(NamedTuple):
    mac: str
    ip: str
    ttl: int = 64

    def at(self, ip):
        return self._replace(ip=ip)

    def forwarding(self, ip):
        return Host(self.mac, ip, 57)


def host(number, network="10.1.0"):
    return Host(f"00:1b:1b:00:{number >> 8:02x}:{number & 255:02x}", f"{network}.{number & 255}")


ROUTER, HMI, PLC, LAPTOP, INTRUDER = map(host, (1, 10, 20, 50, 66))
EVERYONE = Host("ff:ff:ff:ff:ff:ff", "255.255.255.255")
ALL_NODES = Host("33:33:00:00:00:01", "ff02::1")
MDNS = Host("01:00:5e:00:00:fb", "224.0.0.251")


def packet(time, sender, receiver, payload):
    ends = {"src": sender.ip, "dst": receiver.ip}
    ip = IPv6(hlim=sender.ttl, **ends) if ":" in sender.ip else IP(ttl=sender.ttl, id=round(time * 997) % 65536, **ends)
    return [(time, bytes(Ether(src=sender.mac, dst=receiver.mac) / ip / payload))]


def tagged(vlan, traffic):
    return [(time, frame[:12] + struct.pack(">HH", 0x8100, vlan) + frame[12:]) for time, frame in traffic]


def link_frame(time, mac, ethertype, body, to="01:80:c2:00:00:0e"):
    return [(time, bytes(Ether(src=mac, dst=to, type=ethertype) / body))]


def arp(time, sender, wanted="10.1.0.254", reply_to=None):
    body = ARP(op=2 if reply_to else 1, hwsrc=sender.mac, psrc=sender.ip, pdst=reply_to.ip if reply_to else wanted)
    return link_frame(time, sender.mac, 0x0806, body, (reply_to or EVERYONE).mac)


def present(time, *hosts):
    return [frame for each in hosts for pause in (0, 1) for frame in arp(time + pause, each)]


def connection(time, client, server, port):
    own = 20000 + round(time * 10) % 40000
    turns = [("S", 0, 0, b""), ("SA", 0, 1, b""), ("PA", 1, 1, b"ask"), ("PA", 1, 4, b"answer"), ("FA", 4, 7, b"")]
    traffic = []
    for number, (flags, seq, ack, data) in enumerate([*turns, ("FA", 7, 5, b"")]):
        ends, ports = ((server, client), (port, own)) if number % 2 else ((client, server), (own, port))
        segment = TCP(sport=ports[0], dport=ports[1], flags=flags, seq=seq, ack=ack) / data
        traffic += packet(time + number / 100, *ends, segment)
    return traffic


def _bootp(time, sender, ports, client, kind, options, **fields):
    message = BOOTP(chaddr=bytes.fromhex(client.mac.replace(":", "")), xid=int(time), **fields)
    body = UDP(sport=ports[0], dport=ports[1]) / message / DHCP(options=[("message-type", kind), *options, "end"])
    return packet(time, sender, EVERYONE, body)


def discover(time, client, *options, sender=None, relay="0.0.0.0"):
    return _bootp(time, sender or client.at("0.0.0.0"), (68, 67), client, 1, options, giaddr=relay)


def offer(time, server, client, router=ROUTER.ip, resolvers=(ROUTER.ip,), kind=2, relay=None, more=()):
    options = [("server_id", server.ip), ("router", router), ("name_server", *resolvers), *more]
    fields = {"op": 2, "yiaddr": client.ip, "giaddr": relay.ip if relay else "0.0.0.0"}
    return _bootp(time, relay or server, (67, 68), client, kind, options, **fields)


def choose(time, client, server):
    """A client's broadcasts as it takes a lease, which is all that a switch shows to others."""
    options = [("server_id", server.ip), ("requested_addr", client.ip)]
    return discover(time, client) + _bootp(time + 0.2, client.at("0.0.0.0"), (68, 67), client, 3, options)


def lease(time, client, name=None):
    return discover(time, client, *([("hostname", name)] if name else [])) + offer(time + 0.1, ROUTER, client, kind=5)


def _record(name, address, **fields):
    return DNSRR(rrname=name, type="AAAA" if ":" in address else "A", rdata=address, ttl=120, **fields)


def question(time, client, server, name, port=53):
    own = port if port == 5353 else 40000 + int(time)
    return packet(time, client, server, UDP(sport=own, dport=port) / DNS(id=int(time), qd=DNSQR(qname=name)))


def answer(time, server, client, name, *addresses, port=53):
    body = DNS(id=int(time), qr=1, qd=DNSQR(qname=name), an=[_record(name, each) for each in addresses])
    return packet(time, server, client, UDP(sport=port, dport=40000 + int(time)) / body)


def mdns(time, sender, name, address=None, defended=True):
    body = DNS(qr=1, aa=1, qd=[], an=[_record(f"{name}.local", address or sender.ip, cacheflush=defended)])
    return packet(time, sender, MDNS, UDP(sport=5353, dport=5353) / body.compress())


def netbios(time, sender, name, address=None, asker=None, group=False):
    if asker:
        entry = NBNS_ADD_ENTRY(NB_ADDRESS=address or sender.ip, G=group)
        body = NBNSHeader() / NBNSQueryResponse(RR_NAME=name, SUFFIX=0x4141, ADDR_ENTRY=[entry])
    else:
        body = NBNSHeader() / NBNSRegistrationRequest(QUESTION_NAME=name, NB_ADDRESS=address or sender.ip, G=group)
    return packet(time, sender, asker or EVERYONE, UDP(sport=137, dport=137) / body)


def lldp(time, port, chassis, name=None, address=None, capabilities=0):
    fields = [(1, b"\x04" + bytes.fromhex(chassis.replace(":", ""))), (2, b"\x07port-001"), (3, b"\0\x78")]
    fields += [(5, name.encode())] if name else []
    fields += [(7, struct.pack(">HH", capabilities, capabilities))]
    fields += [(8, b"\x05\x01" + bytes(map(int, address.split("."))) + bytes(6))] if address else []
    body = b"".join(struct.pack(">H", kind << 9 | len(value)) + value for kind, value in [*fields, (0, b"")])
    return link_frame(time, port, 0x88CC, body)


def advert(time, router, prefix="2001:db8:1::", resolver=None, lifetime=1800, preference=0):
    body = ICMPv6ND_RA(routerlifetime=lifetime, prf=preference) / ICMPv6NDOptPrefixInfo(prefix=prefix)
    return packet(time, router, ALL_NODES, body / ICMPv6NDOptRDNSS(dns=[resolver]) if resolver else body)


def solicitation(time, sender, wanted):
    return packet(time, sender, ALL_NODES, ICMPv6ND_NS(tgt=wanted) / ICMPv6NDOptSrcLLAddr(lladdr=sender.mac))


def neighbour(time, sender, address, to=ALL_NODES, solicited=False, override=True):
    body = ICMPv6ND_NA(tgt=address, R=0, S=solicited, O=override) / ICMPv6NDOptDstLLAddr(lladdr=sender.mac)
    return packet(time, sender, to, body)


def stamped(traffic):
    return [(START + time, frame) for time, frame in sorted(traffic, key=lambda entry: entry[0])]


class Seen(NamedTuple):
    devices: object
    news: list
    alerts: list


def watch(traffic, config=None, batch=4096, **options):
    alerts, news, ordered = [], [], stamped(traffic)
    engine = assemble(config or Config(), Options(), alerts.append, **options)
    observe = engine.devices.observe
    engine.devices.observe = lambda step: (observe(step), news.extend(engine.devices.news))
    for first in range(0, len(ordered), batch):
        engine.feed(frames(ordered[first : first + batch]))
    engine.finish()
    engine.close()
    return Seen(engine.devices, news, [event for event in alerts if event["event_type"] == "alert"])
