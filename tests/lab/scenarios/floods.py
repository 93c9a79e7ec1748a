"""Floods. Each sender uses its own address, so many sources means many hosts."""

import re
import socket

from tests.lab.catalogue import attack
from tests.lab.scene import MANY_SOURCES, firewall, require, throttle
from tests.lab.services import Dns, Mqtt, Nginx
from tests.support.netns import wait_until

PACKETS = 24_000  # leaves room in a capture for a reply to each
# hping3's options, and the packets that they should make.
KINDS = {
    "syn": (["-S"], "tcp[tcpflags] == tcp-syn"),
    "ack": (["-A"], "tcp[tcpflags] == tcp-ack"),
    "rst": (["-R"], "tcp[tcpflags] == tcp-rst"),
    "udp": (["--udp"], "udp"),
    "icmp": (["--icmp"], "icmp[icmptype] == icmp-echo"),
    "udp_fragment": (["--udp"], "ip[6:2] & 0x3fff != 0"),
    "icmp_fragment": (["--icmp"], "ip[6:2] & 0x3fff != 0"),
}


def gather(scene, service, sources):
    attackers = scene.devices(sources)
    if sources < MANY_SOURCES:  # `*` in a manifest would take in the bystanders
        scene.bystanders(service)
    scene.begin_attack(attackers, [service.address])
    return attackers


def hping(scene, kind, sources, one_tuple):
    web, rate = Nginx(scene), scene.spread("packets_per_s", 200 if sources < MANY_SOURCES else 600, 20_000)
    options, made = KINDS[kind]
    port = scene.pick("port", *([53, 123, 9999, 80] if "udp" in kind else [80, 80, 502, 443]))
    if port == 53:
        Dns(scene, web.host)
    if scene.pick("victim", "answers", "answers", "silent") == "silent":
        firewall(web.host, "ct state established accept", "tcp dport 80 tcp option maxseg exists accept", "drop")
    if "fragment" in kind:
        size = scene.draw("size", 1600, 8000)
    else:
        size = scene.pick("size", *([0, 18, 56, 512, 1200, 1400] if kind in ("udp", "icmp") else [0, 0, 0, 120]))
    pieces = size // 1480 + 1
    options = [*options, "-p", port, "-d", size, "-w", scene.pick("window", 512, 8192, 64240), *["-k"] * one_tuple]
    count = min(PACKETS, rate * scene.seconds) // sources // pieces
    pace = ["-c", count, "-i", f"u{1_000_000 * sources * pieces // rate}"]
    senders = [
        scene.launch(attacker, "hping3", "-n", "-q", "-I", "eth0", *options, *pace, web.address)
        for attacker in gather(scene, web, sources)
    ]
    for sender in senders:
        sender.wait(scene.seconds * 5 + 60)
    scene.expect_attack(made, count * sources * 0.4)


@attack("flood", (12, 30), list(KINDS), takes=3, snap=200)
def packet_flood(scene, kind):
    hping(scene, kind, scene.pick("sources", 1, 1, 1, 3), one_tuple=False)


@attack("flood", (12, 30), ["syn", "ack", "rst", "udp"], snap=200)
def one_tuple_flood(scene, kind):
    hping(scene, kind, 1, one_tuple=True)


@attack("flood", (12, 25), ["syn", "ack", "udp", "icmp"], snap=200)
def crowd_flood(scene, kind):
    hping(scene, kind, scene.draw("sources", MANY_SOURCES, 30), scene.pick("one_tuple", False, False, True))


@attack("flood", (10, 20), ["new_connections", "keep_alive", "post"], takes=3, snap=600)
def http_flood(scene, variant):
    web = Nginx(scene, port=scene.pick("port", 80, 80, 8080))
    rate, sources = scene.spread("requests_per_s", 120, 2500), scene.pick("sources", 1, 1, 1, 3, MANY_SOURCES)
    requests = min(rate * scene.seconds, 14_000 if variant == "keep_alive" else 4500) // sources
    body = ["-p", scene.write("body", "x" * 200)]
    options = {"new_connections": [], "keep_alive": ["-k"], "post": body}[variant]
    page = "upload" if variant == "post" else scene.pick("page", "status.json", "index.html", "missing")
    at_once = max(2, min(scene.draw("at_once", 10, 200) // sources, rate // sources // 8))
    senders = []
    for attacker in gather(scene, web, sources):
        # ab has no pace of its own, so the attacker's link sets it.
        throttle(attacker, rate * (2 if variant == "keep_alive" else 5) // sources)
        command = ["ab", "-r", "-t", scene.seconds * 2, "-n", requests, "-c", at_once, *options]
        senders.append(scene.launch(attacker, *command, f"http://{web.address}:{web.port}/{page}", log="ab"))
    for sender in senders:
        sender.wait(scene.seconds * 2 + 60)
    done = sum(map(int, re.findall(r"Complete requests: +(\d+)", scene.log("ab"))))
    require(done >= requests * sources / 2, f"ab sent its requests: {scene.log('ab')}")


@attack("flood", (10, 20), ["connect", "publish", "large_publish"], takes=3, snap=600)
def mqtt_flood(scene, variant):
    broker, sources = Mqtt(scene), scene.pick("sources", 1, 1, 2)
    rate = scene.spread("per_s", *{"connect": (100, 600), "publish": (800, 6000), "large_publish": (150, 600)}[variant])
    size = scene.draw("size", *((4000, 15000) if variant == "large_publish" else (10, 900)))
    count = min(rate * scene.seconds, 25_000 if variant == "publish" else 4000) // sources
    finished = []

    def flood():
        with broker.session() as session:
            session.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for _ in zip(range(count), scene.ticks(sources / rate), strict=False):
                broker.session().close() if variant == "connect" else broker.publish(session, size)
        finished.append(True)

    for attacker in gather(scene, broker, sources):
        scene.spawn(attacker, flood)
    wait_until(lambda: len(finished) == sources, "the flood to end", timeout=200)
    scene.expect_attack("tcp", count * sources / 4)
