"""The words of a baseline: how services and outside peers are named, and what makes a device steady."""

from functools import lru_cache
from socket import AF_INET6, inet_ntop, inet_pton

from rimewatch.detect.baseline.baseline import Profile, Verdict
from rimewatch.ports import INDUSTRIAL, TITLES
from rimewatch.site.device import Device
from rimewatch.site.kinds import PERSONAL

TCP, UDP, SCTP = 6, 17, 132
PROTOCOLS = {1: "icmp", TCP: "tcp", UDP: "udp", 58: "icmp", SCTP: "sctp"}
FIRST_EPHEMERAL = 32768

# Any host may turn to any server for these: pools, fallbacks, reachability tests and name look-ups.
COMMONS = {"icmp", "udp/53", "tcp/53", "udp/123", "udp/137", "udp/1900", "udp/5351", "udp/5353", "udp/5355"}
COMMONS |= {"ip/2", "ip/88", "ip/89", "ip/103", "ip/112"}  # IGMP, and what routers say to each other
# These agree on further ports as they go: FTP, TFTP, ONC and Microsoft RPC, RTSP and SIP.
NEGOTIATING = {"tcp/21", "udp/69", "tcp/111", "udp/111", "tcp/135", "tcp/554", "udp/5060", "tcp/5060"}
# These give a shell, a desktop or the files.
REMOTE_CONTROL = {"tcp/22", "tcp/23", "tcp/445", "tcp/2323", "tcp/3389", "tcp/5555", "tcp/5900", "tcp/5985", "tcp/5986"}
OF_PLANTS = {f"{protocol}/{port}" for protocol in ("tcp", "udp") for port in INDUSTRIAL}
TELNET = {"tcp/23", "tcp/2323"}
# Nor should these answer the internet: FTP, TFTP, SNMP, RTSP, plain MQTT and CoAP, databases and printers.
PRIVATE = {
    *("tcp/21", "udp/69", "udp/161", "tcp/554", "tcp/1883", "udp/5683"),
    *("tcp/1433", "tcp/3306", "tcp/5432", "tcp/6379", "tcp/27017", "tcp/631", "tcp/9100"),
}
# PCs and phones open these among themselves, unasked: ident, UPnP, AirPlay, WSD, Windows updates, casting and syncing.
CHATTER = {f"tcp/{port}" for port in (113, 1716, 2869, 3689, 5000, 5357, 7000, 7100, 7680, 8009, 17500, 22000, 27036)}

# People open these on their own devices: web pages, printing, scanning, video and casting.
HOUSEHOLD = (
    CHATTER | {f"tcp/{port}" for port in (80, 443, 515, 554, 631, 1400, 8000, 8008, 8080, 8443, 9100)} | {"udp/161"}
)
# Devices turn to these resolvers to see whether they are online, or when their own fails.
LANDMARKS = {"8.8.8.8", "8.8.4.4", "1.1.1.1", "1.0.0.1", "9.9.9.9", "114.114.114.114", "223.5.5.5", "208.67.222.222"}
MEDIA_KINDS = ("tv", "speaker", "game_console")  # they go wherever their owner's taste leads

WEB_PORTS = (80, 443)
VIRTUAL_MACHINES = (0x5254, 0x0242)  # QEMU and Docker assign local MACs that are no phone's

MAX_SERVICES = 48  # used, and as many offered
MAX_PEERS = 254  # of one service
MAX_NETWORKS = 32  # outside ones, of one service
NAMED_NETWORKS = 12  # kept beside domains, for when a device has cached an answer that the sensor missed
ROAMING_NETWORKS = 4  # this many with no name mean that a service may be anywhere
VARIED_PEERS = 20  # more domains and nameless networks than this mean a person's browsing

LEAST_SPAN_S = 180
LEAST_ACTIVE_MINUTES = 3
LEAST_TALKING_S = 480  # to be taken for a device that always talks, and also ...
PAUSES_IN_SPAN = 8  # ... this many times its longest pause
LEAST_STAY_S = 3600  # before that, a host that is no part of a plant may be a phone, which comes and goes
SURE_SPAN_S = 86400  # after this long, a late new habit is a weekly job and not a sign of more to come


@lru_cache(maxsize=2048)
def service_of(proto: int, port: int) -> str:
    if proto not in (TCP, UDP, SCTP):
        return PROTOCOLS.get(proto) or f"ip/{proto}"
    return f"{PROTOCOLS[proto]}/{'high' if port >= FIRST_EPHEMERAL and port not in INDUSTRIAL else port}"


def title_of(proto: int, port: int) -> str:
    if proto not in (TCP, UDP, SCTP):
        return "ping" if service_of(proto, port) == "icmp" else f"IP protocol {proto}"
    plain = f"{PROTOCOLS[proto].upper()} port {port}"
    return f"{plain} ({TITLES[port]})" if port in TITLES else plain


def is_industrial(service: str) -> bool:
    return service in OF_PLANTS


def is_sensitive(service: str) -> bool:
    return service in REMOTE_CONTROL or service in OF_PLANTS


def is_visitor(device: Device | None) -> bool:
    """It has a random MAC, as phones do."""
    return device is not None and device.random_mac and device.mac >> 32 not in VIRTUAL_MACHINES


def mac_number(text: str | None) -> int:
    return int(text.replace(":", ""), 16) if text else 0


def network_of(address: str) -> str:
    """The block in which a provider is likely to move a service about."""
    if ":" in address:
        return _ipv6_network(address, 4)
    return address.rsplit(".", 2)[0] + ".0.0/16"


@lru_cache(maxsize=256)
def _ipv6_network(address: str, octets: int) -> str:
    return f"{inet_ntop(AF_INET6, inet_pton(AF_INET6, address)[:octets].ljust(16, bytes(1)))}/{8 * octets}"


def host_network(address: str) -> str:
    """One outside address, written so that it is not taken for one of the site's."""
    return f"{address}/{128 if ':' in address else 32}"


def is_network(peer: str) -> bool:
    return "/" in peer


def is_domain(peer: str) -> bool:
    return ":" not in peer and peer[-1:].isalpha()


def is_outside(peer: str) -> bool:
    return is_network(peer) or is_domain(peer)


def roams(peers: list[str]) -> bool:
    networks = sum(map(is_network, peers))
    return networks >= (MAX_NETWORKS if any(map(is_domain, peers)) else ROAMING_NETWORKS)


def is_personal(known: Device | None) -> bool:
    """Whether a person steers it, so that it has no habits to speak of."""
    return known is not None and (known.is_pc or known.kind in MEDIA_KINDS)


def verdict_on(device: Profile, known: Device | None) -> Verdict:
    if is_personal(known) or device.overflowed or device.browses or turns_anywhere(device):
        return "varied"
    span = device.last_s - device.first_s
    if span < LEAST_SPAN_S or device.active_minutes < LEAST_ACTIVE_MINUTES:
        return "too little seen"
    is_idle = COMMONS.issuperset((*device.uses, *device.offers)) and "udp/53" not in device.offers
    may_be_a_pc = is_idle and (known is None or known.kind in ("", "computer", *PERSONAL))
    settled = span >= SURE_SPAN_S or (not may_be_a_pc and device.last_s - device.changed_s >= span / 4)
    return "steady" if settled else "too little seen"


def always_talks(device: Profile) -> bool:
    if device.verdict != "steady" or device.relearn_s or not device.longest_pause_s:
        return False
    return device.last_s - device.first_s >= max(LEAST_TALKING_S, PAUSES_IN_SPAN * device.longest_pause_s)


def would_be_missed(device: Profile) -> bool:
    return always_talks(device) and (is_in_plant(device) or device.last_s - device.first_s >= LEAST_STAY_S)


def is_in_plant(device: Profile) -> bool:
    return not (OF_PLANTS.isdisjoint(device.uses) and OF_PLANTS.isdisjoint(device.offers))


def stays_in_plant(device: Profile) -> bool:
    return is_in_plant(device) and not goes_outside(device)


def goes_outside(device: Profile) -> bool:
    return device.browses or any(any(map(is_outside, peers)) for peers in device.uses.values())


def dials_addresses(device: Profile) -> bool:
    """Whether it finds servers without DNS, as from a list that its maker sends."""
    lists = (peers for service, peers in device.uses.items() if service.startswith("tcp/") and service not in COMMONS)
    return sum(sum(map(is_network, peers)) for peers in lists if not any(map(is_domain, peers))) >= 2


def turns_anywhere(device: Profile) -> bool:
    if sum(map(len, device.uses.values())) <= VARIED_PEERS:
        return False
    found: set[str] = set()
    for service, peers in device.uses.items():
        if service not in COMMONS and not service.endswith("/high"):
            domains, networks = list(filter(is_domain, peers)), list(filter(is_network, peers))
            found.update(domains, networks[NAMED_NETWORKS if domains else 0 :])
    return len(found) > VARIED_PEERS
