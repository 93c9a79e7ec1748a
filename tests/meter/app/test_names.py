from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.dns import DNS, DNSQR, DNSRR, dns_compress
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Ether

from rimewatch.meter.app.link.dhcp import HostName, Lease
from rimewatch.meter.app.names.dns import Resolved
from tests.support.scenes import app_events

HEAD = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") / IP(src="10.0.0.1", dst="10.0.0.2")
RECORDS = [
    DNSRR(rrname="mqtt.Example.com", type="CNAME", rdata="edge.cdn.net"),
    DNSRR(rrname="edge.cdn.net", rdata="198.51.100.7"),
    DNSRR(rrname="edge.cdn.net", type="AAAA", rdata="2001:db8::7"),
]
ANSWER = bytes(dns_compress(DNS(qr=1, qd=DNSQR(qname="mqtt.Example.com"), an=RECORDS)))
OPTIONS = [("message-type", 5), ("hostname", b"<Cam\n1>"), "end"]
REQUEST, REPLY = (
    bytes(BOOTP(op=op, chaddr=bytes(5) + b"\7", yiaddr="10.0.0.2") / DHCP(options=OPTIONS)) for op in (1, 2)
)


def udp(port, payload):
    return HEAD / UDP(sport=port, dport=40000 if port == 53 else 67) / payload


def test_addresses_get_the_name_that_was_asked_for():
    for packet in (udp(53, ANSWER), HEAD / TCP(sport=53, flags="PA") / (len(ANSWER).to_bytes(2) + ANSWER)):
        found = {event.address: event.name for event in app_events([packet], Resolved)}
        assert found == {"198.51.100.7": "mqtt.example.com", "2001:db8::7": "mqtt.example.com"}


def test_a_host_name_is_reduced_to_plain_letters():
    assert [(event.mac, event.name) for event in app_events([udp(68, REQUEST)], HostName)] == [(7, "_cam_1")]


def test_a_lease_says_who_got_which_address():
    assert [(event.mac, event.address) for event in app_events([udp(67, REPLY)], Lease)] == [(7, 0x0A000002)]


def test_a_cut_message_gives_only_its_whole_records():
    found = [len(app_events([udp(53, ANSWER[:size])], Resolved)) for size in range(len(ANSWER) + 1)]
    assert found == sorted(found) and found[-2:] == [1, 2]


@given(st.sampled_from([(53, ANSWER), (67, REPLY), (68, REQUEST)]), st.data())
def test_damaged_messages_give_only_plain_names(message, data):
    port, payload = message[0], bytearray(message[1])
    for _ in range(4):
        payload[-data.draw(st.integers(1, min(len(payload), 100)))] = data.draw(st.integers(0, 255))
    events = app_events([udp(port, bytes(payload))], Resolved, HostName)
    assert all(event.name.isascii() and event.name.isprintable() for event in events)
