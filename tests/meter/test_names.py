from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.dns import DNS, DNSQR, DNSRR, dns_compress
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Ether

from rimewatch.meter.events import Claims
from rimewatch.meter.names import Names
from tests.support.captures import decoded

HEAD = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") / IP(src="10.0.0.1", dst="10.0.0.2")
RECORDS = [
    DNSRR(rrname="mqtt.Example.com", type="CNAME", rdata="edge.cdn.net"),
    DNSRR(rrname="edge.cdn.net", rdata="198.51.100.7"),
    DNSRR(rrname="edge.cdn.net", type="AAAA", rdata="2001:db8::7"),
]
ANSWER = bytes(dns_compress(DNS(qr=1, qd=DNSQR(qname="mqtt.Example.com"), an=RECORDS)))
REQUEST = bytes(BOOTP(chaddr=bytes(5) + b"\7") / DHCP(options=[("message-type", 5), ("hostname", b"<Cam\n1>"), "end"]))


def names_in(*packets, limit=100):
    names = Names(limit)
    names.read(*decoded(packets))
    return names


def udp(port, payload):
    return HEAD / UDP(sport=port, dport=67) / payload


def test_addresses_get_the_domain_that_was_asked_for():
    for packet in (udp(53, ANSWER), HEAD / TCP(sport=53, flags="PA") / (len(ANSWER).to_bytes(2) + ANSWER)):
        assert names_in(packet).domains == {"198.51.100.7": "example.com", "2001:db8::7": "example.com"}


def test_a_host_name_is_reduced_to_plain_letters():
    assert names_in(udp(68, REQUEST)).hosts == {7: "_cam_1"}


def test_the_oldest_names_make_room():
    answers = [DNS(qr=1, qd=DNSQR(qname="a.org"), an=DNSRR(rdata=f"9.9.9.{last}")) for last in range(40)]
    domains = names_in(*(udp(53, answer) for answer in answers), limit=16).domains
    assert len(domains) <= 16 and "9.9.9.39" in domains and "9.9.9.0" not in domains


def test_a_cut_message_gives_only_its_whole_records():
    found = [len(names_in(udp(53, ANSWER[:size])).domains) for size in range(len(ANSWER) + 1)]
    assert found == sorted(found) and found[-2:] == [1, 2]


@given(st.sampled_from([(53, ANSWER), (67, REQUEST), (68, REQUEST)]), st.data())
def test_damaged_messages_are_read_within_their_bounds(message, data):
    port, payload = message[0], bytearray(message[1])
    for _ in range(4):
        payload[-data.draw(st.integers(1, min(len(payload), 100)))] = data.draw(st.integers(0, 255))
    packet = udp(port, bytes(payload))
    names = names_in(packet)
    assert all(name.isascii() and name.isprintable() for name in (*names.domains.values(), *names.hosts.values()))
    assert len(Claims().read(*decoded([packet]))) <= 1
