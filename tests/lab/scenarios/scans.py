"""Port scans and sweeps. Every target address is assigned to a host of the scene."""

import ipaddress

from tests.lab.catalogue import attack
from tests.lab.scene import firewall, play_dead, require
from tests.lab.services import Dns, Ftp, Mqtt, Nginx, Ssh

# nmap's idle and decoy scans are left out, as they forge their source.
TECHNIQUES = {
    "syn": ["-sS"],
    "connect": ["-sT"],
    "fin": ["-sF"],
    "null": ["-sN"],
    "xmas": ["-sX"],
    "ack": ["-sA"],
    "window": ["-sW"],
    "maimon": ["-sM"],
    "udp": ["-sU"],
    "sctp_init": ["-sY"],
    "sctp_cookie": ["-sZ"],
    "fragmented": ["-sS", "-f"],
}
COMMON_PORTS = [22, 23, 80, 443, 445, 502, 1883, 2323, 5555, 8080]


def nmap(scene, scanner, targets, *options):
    six = ["-6"] * (":" in targets[0])
    report = scanner.run("nmap", "-n", *six, *options, *targets, timeout=scene.seconds * 3 + 200).stdout
    require(f"Nmap done: {len(targets)} IP address" in report, f"nmap finished: {report}")
    return report


def paced(rate, retries=1):
    return ["--min-rate", rate, "--max-rate", rate, "--max-retries", retries]


def aim_at_server(scene, ipv6=False):
    """A server with a few open ports, its bystanders and a scanner. Returns the scanner and the address to scan."""
    target, scanner = scene.device(ipv6=ipv6), scene.device(ipv6=ipv6)
    services = [Nginx(scene, target), Mqtt(scene, target)]
    closed = scene.pick("closed_ports", "answer", "answer", "drop", "reject")
    if closed != "answer":
        firewall(target, "tcp dport { 80, 1883 } accept", "meta l4proto ipv6-icmp accept", closed)
    scene.bystanders(*services)
    scene.begin_attack([scanner], [target.address])
    return scanner, [target.address]


def scan_ports(scene, technique, rate, ipv6=False):
    scanner, targets = aim_at_server(scene, ipv6)
    count = max(20, min(round(rate * scene.seconds / 2), 2000 if technique == "fragmented" else 9000))
    common = count <= 1000 and "sctp" not in technique and scene.pick("ports", "common", "common", "range") == "common"
    ports = ["--top-ports", count] if common else ["-p", f"1-{count}"]
    order = scene.pick("order", "--randomize-hosts", "--randomize-hosts", "-r")
    nmap(scene, scanner, targets, "-Pn", *TECHNIQUES[technique], *ports, order, *paced(rate, int(rate > 5)))
    scene.expect_attack("ip or ip6", count)


@attack("scan", (15, 40), list(TECHNIQUES))
def port_scan(scene, technique):
    scan_ports(scene, technique, scene.spread("probes_per_s", 8, 5000))


@attack("scan", (15, 40), ["syn", "connect", "udp", "xmas"])
def port_scan_ipv6(scene, technique):
    scan_ports(scene, technique, scene.spread("probes_per_s", 8, 5000), ipv6=True)


@attack("scan", (300, 380), ["syn", "connect", "udp", "fin"])
def slow_port_scan(scene, technique):
    scan_ports(scene, technique, scene.spread("probes_per_s", 0.2, 2.0), scene.pick("ipv6", False, False, False, True))


@attack("scan", (10, 20))
def protocol_scan(scene):
    scanner, targets = aim_at_server(scene)
    nmap(scene, scanner, targets, "-Pn", "-sO", *paced(scene.spread("probes_per_s", 20, 1000)))
    scene.expect_attack("ip", 250)


@attack("scan", (30, 60), ["version", "os"])
def fingerprint(scene, what):
    target, scanner = scene.device(), scene.device()
    services = [kind(scene, target) for kind in (Nginx, Ssh, Ftp, Dns)]
    scene.bystanders(services[0])
    scene.begin_attack([scanner], [target.address])
    options = ["-sV", "--version-light"] if what == "version" else ["-O", "--max-os-tries", 2]
    report = nmap(scene, scanner, [target.address], *options, "--top-ports", scene.spread("ports", 50, 1000))
    require("OpenSSH" in report if what == "version" else "OS detection performed" in report, f"nmap saw: {report}")


def sweep_hosts(scene, probe, rate, count):
    ipv6 = probe == "ipv6"
    scanner, alive = scene.device(ipv6=ipv6), max(2, round(count * scene.draw("share_alive", 0.05, 0.7)))
    if probe not in ("arp", "ipv6") and scene.pick("where", "near", "far", "far") == "far":
        host, targets = scene.far_side(count, scanner)
        firewall(host, f"ip daddr {{ {', '.join(targets[alive:])} }} drop")
    else:
        host, asleep = scene.device(alive, ipv6), scene.device(count - alive, ipv6)
        play_dead(asleep)
        targets = host.addresses + asleep.addresses
    scene.bystanders(Nginx(scene, host))
    if scene.pick("order", "rising", "random") == "rising":
        targets.sort(key=ipaddress.ip_address)
    else:
        scene.rng.shuffle(targets)
    scene.begin_attack([scanner], targets)
    if probe == "fping":
        report = scanner.run("fping", "-r", 1, "-i", 1000 / rate, *targets, check=False, timeout=600).stdout
        require("is alive" in report, "fping found a host")
    else:
        nmap(scene, scanner, targets, *sweep_options(scene, probe), *paced(rate, int(rate > 5)))
    scene.expect_attack("ip or ip6 or arp", count * 0.8)


def sweep_options(scene, probe):
    if probe in ("arp", "ipv6"):
        return ["-sn"]
    direct = ["--disable-arp-ping", "--send-ip"]
    if probe == "icmp":
        return ["-sn", scene.pick("request", "-PE", "-PE", "-PP"), *direct]
    ports = scene.rng.sample(
        [53, 123, 161, 1900, 47808] if probe == "udp" else COMMON_PORTS, scene.pick("ports", 1, 1, 2)
    )
    return ["-Pn", *TECHNIQUES[probe], "-p", ",".join(map(str, ports)), "--min-hostgroup", 256, *direct]


@attack("scan", (20, 60), ["icmp", "fping", "syn", "connect", "udp", "arp", "ipv6"], takes=3)
def sweep(scene, probe):
    rate = scene.spread("probes_per_s", 4, 800)
    sweep_hosts(scene, probe, rate, min(scene.draw("addresses", 60, 240), rate * 20))


@attack("scan", (130, 170), ["fping", "syn", "connect", "arp"])
def slow_sweep(scene, probe):
    rate = scene.spread("probes_per_s", 0.3, 1.5)
    sweep_hosts(scene, probe, rate, round(rate * scene.seconds * 0.7))


@attack("scan", (20, 50), takes=3)
def subnet_port_scan(scene):
    scanner, hosts = scene.device(), scene.device(scene.draw("addresses", 5, 30))
    scene.bystanders(Nginx(scene, hosts))
    scene.begin_attack([scanner], hosts.addresses)
    ports = scene.spread("ports", 8, 200)
    nmap(scene, scanner, hosts.addresses, "--top-ports", ports, *paced(max(20, ports * 4)))
    scene.expect_attack("tcp", ports * len(hosts.addresses))


@attack("scan", (1, 1), takes=1, collection="smoke")
def tiny_scan(scene):
    web, scanner = Nginx(scene), scene.device()
    scene.begin_attack([scanner], [web.address])
    require("80/tcp open" in nmap(scene, scanner, [web.address], "-p", "1-100"), "nmap found the web server")
    scene.expect_attack("tcp[tcpflags] == tcp-syn", 100)
