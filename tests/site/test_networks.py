import ipaddress
import random

import msgspec
import pytest
from scapy.layers.inet import TCP

from rimewatch.config import Config
from rimewatch.meter.layout import halves
from rimewatch.output.settings import OutputSettings
from rimewatch.output.storm import StormControl
from rimewatch.site.networks import Networks
from tests.support.lan import INTRUDER, PLC, ROUTER, host, packet, present, watch

PRIVATE = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16", "fc00::/7", "fe80::/10"]
NO_HOSTS = ["0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "ff00::/8"]
LISTED = ["141.81.0.0/16", "198.51.100.64/27", "2001:db8:17::/48", "2001:db8:99::10/124"]


def test_the_answer_is_that_of_ipaddress_at_the_edges_of_every_range():
    networks, chance = Networks(), random.Random(1)
    networks.configure(LISTED)
    learned = [f"{chance.randrange(11, 100)}.{chance.randrange(256)}.7.0/24" for _ in range(50)] + ["2a00:1:2:3::/64"]
    ranges = [ipaddress.ip_network(text) for text in PRIVATE + NO_HOSTS + LISTED + learned]
    for each in ranges[-len(learned) :]:
        networks.learn(str(each[9]))
    restored = Networks()
    restored.configure(LISTED)
    restored.restore(networks.learned)
    for each in ranges:
        for number in (int(each[0]) - 1, int(each[0]), int(each[-1]), int(each[-1]) + 1):
            address = type(each[0])(number % 2**each.max_prefixlen)
            inside = address.is_unspecified or any(address in other for other in ranges)
            assert (str(address) in networks, str(address) in restored) == (inside, inside), address


def test_traffic_teaches_what_is_held_but_never_what_is_listed():
    networks = watch(present(0, host(5, "141.81.0"))).devices.networks
    assert networks.holds(*halves("141.81.0.77")) and not networks.is_listed(*halves("141.81.0.77"))


@pytest.mark.parametrize(
    ("scanner", "pages"),
    [(INTRUDER, True), (host(66, "141.81.0"), True), (ROUTER.forwarding("198.18.0.1"), False)],
    ids=["private", "on the link", "outside"],
)
def test_listing_one_public_range_leaves_inside_scans_inside(scanner, pages):
    output = OutputSettings(home_networks=("203.0.113.0/24",))
    scan = [frame for port in range(1, 200) for frame in packet(100 + port / 20, scanner, PLC, TCP(dport=port))]
    heard = present(0, ROUTER, PLC, *([scanner] if pages else []))
    opened = watch(heard + scan, msgspec.structs.replace(Config(), output=output)).alerts[0]
    assert opened["rimewatch"]["family"] == "scan"
    assert StormControl(output).admit(opened, 0) == pages
