"""Things that break and recover, and the ARP that goes with them."""

import contextlib
import itertools
import socket

from tests.lab.catalogue import benign
from tests.lab.scenarios.plant import SYN
from tests.lab.scene import firewall, play_dead
from tests.lab.services import Modbus, Mqtt, Nginx
from tests.lab.services.base import udp_socket
from tests.support.netns import run


@benign("iot", (60, 120), ["refused", "dead", "unplugged", "udp"], takes=3)
def retrying(scene, fault):
    """Devices keep trying a server that is gone."""
    server, port = scene.device(), scene.pick("port", 22, 80, 443, 502, 1883, 8883, 4840)
    period = 1 / scene.spread("tries_per_s", 0.2, 12.0 if fault in ("refused", "udp") else 3.0)
    if fault == "dead":
        firewall(server, "drop")
    elif fault == "unplugged":
        play_dead(server)

    def connect():
        with contextlib.suppress(OSError):
            socket.create_connection((server.address, port), timeout=period).close()

    def send():
        with udp_socket() as client:
            client.sendto(bytes(48), (server.address, udp_port))

    udp_port = scene.rng.choice([53, 123, 161, 514])
    for device in scene.devices(scene.pick("devices", 1, 1, 3, 6)):
        scene.repeat(device, period, send if fault == "udp" else connect)
    scene.expect({"udp": "udp", "unplugged": "arp"}.get(fault, SYN), 8)


@benign("iot", (45, 70), ["mqtt", "http"], takes=3)
def crowd_reconnects(scene, protocol):
    """A server stops and comes back, and all its clients return at once."""
    server = Mqtt(scene) if protocol == "mqtt" else Nginx(scene)
    clients, outage = scene.devices(scene.spread("clients", 12, 45)), scene.draw("outage_s", 5.0, 20.0)

    def poll():
        for _ in scene.ticks(1):
            with contextlib.suppress(OSError), server.session() as session:
                server.get(session, "index.html")
                for _ in scene.ticks(2):
                    server.get(session, "status.json")

    def restart():
        scene.pause(10)
        server.stop()
        scene.pause(outage)
        server.start()

    for client in clients:
        if protocol == "mqtt":
            scene.launch(client, *server.client("mosquitto_sub", "-t", "orders/#", "-k", 15))
        else:
            scene.spawn(client, poll)
    scene.spawn(server.host, restart)
    scene.expect("tcp[tcpflags] == tcp-syn|tcp-ack", len(clients) * 1.5)


@benign("industrial", (50, 70), takes=3)
def address_takeover(scene):
    """A standby takes over a shared address and announces it, as in a VRRP failover, then hands it back."""
    primary, standby = scene.device(addresses=2), scene.device()
    shared, announcements = primary.addresses[1], scene.spread("announcements", 2, 6)
    servers = [Modbus(scene, host) for host in (primary, standby)]
    for client in scene.devices(scene.pick("clients", 2, 5)):
        scene.repeat(client, 1, servers[0].visit, 10, shared, may_fail=True)

    def fail_over():
        for old, new in [(primary, standby), (standby, primary)]:
            scene.pause(scene.seconds / 3 - announcements)
            old.ip("link set eth0 down")
            scene.pause(3)
            new.ip(f"address add {shared}/24 dev eth0")
            old.ip(f"address del {shared}/24 dev eth0", "link set eth0 up")
            new.run("arping", "-U", "-c", announcements, "-I", "eth0", shared)

    scene.spawn(standby, fail_over)
    scene.expect(f"arp src host {shared} and ether src {standby.mac}", announcements)


@benign("industrial", (40, 60))
def proxy_arp(scene):
    """A router answers ARP for the controllers behind it."""
    router, behind, client = scene.device(), scene.host(), scene.device()
    hidden = [f"{scene.subnet}.{number}" for number in scene.take_numbers(scene.spread("hidden", 4, 16))]
    for host in (router, behind):
        host.sysctl("net.ipv6.conf.default.disable_ipv6=1")
    scene.cable(router, "192.0.2.1/30", behind, "192.0.2.2/30")
    behind.add_addresses(*(f"{address}/32" for address in hidden))
    behind.ip(f"route add {client.address} via 192.0.2.1")
    router.ip(*(f"route add {address} via 192.0.2.2" for address in hidden))
    router.sysctl("net.ipv4.ip_forward=1", "net.ipv4.conf.eth0.proxy_arp=1")
    server = Modbus(scene, behind)
    for address in hidden:
        scene.repeat(client, 3, server.visit, 10, address)
    scene.expect(f"arp src host {hidden[0]} and ether src {router.mac}", 1)


@benign("office", (30, 50), ["udp", "icmp", "tcp"], takes=2)
def traceroute(scene, probe):
    """Someone traces the route to a host a few routers away."""
    client, hops = scene.device(), [scene.device(), *(scene.host() for _ in range(scene.spread("hops", 2, 8)))]
    for number, (near, far) in enumerate(itertools.pairwise(hops)):
        scene.cable(near, f"198.18.{number}.1/30", far, f"198.18.{number}.2/30")
        near.sysctl("net.ipv4.ip_forward=1")
        near.ip(f"route add 198.18.0.0/16 via 198.18.{number}.2")
        far.ip(f"route add {client.address} via 198.18.{number}.1")
    client.ip(f"route add 198.18.0.0/16 via {hops[0].address}")
    options = {"udp": [], "icmp": ["-I"], "tcp": ["-T"]}[probe]
    scene.repeat(client, scene.draw("period", 15.0, 40.0), run, "traceroute", "-n", *options, hops[-1].address)
    scene.expect("icmp[icmptype] == icmp-timxceed", len(hops) - 1)
