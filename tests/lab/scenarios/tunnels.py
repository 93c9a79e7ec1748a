"""Real tunnels between hosts of the scene, carrying pings and random bytes, and honest DNS and pings beside them."""

import os
import random
import socket

from tests.lab.catalogue import attack, benign

PASSWORD = "lab"
CARRIED_PORT = 7000
TUNNEL_SERVER = "10.254.253.1"  # the server's own address on its tunnel interface
DOMAIN = "t.lab.test"


def echo_server(scene, host):
    scene.launch(host, "socat", f"TCP-LISTEN:{CARRIED_PORT},bind=127.0.0.1,fork,reuseaddr", "EXEC:cat")


def carry(scene, client):
    """Send messages through the tunnel's local port, and read them back."""
    period, size = scene.spread("period", 0.2, 4.0), scene.draw("size", 20, 2000)
    echoed = []

    def talk():
        with socket.create_connection(("127.0.0.1", CARRIED_PORT), timeout=30) as link:
            for _ in scene.ticks(period, 0.5):
                link.sendall(os.urandom(random.randint(size // 2, size)))
                echoed.append(link.recv(65536))

    scene.pause(2)
    scene.spawn(client, talk)
    scene.pause(scene.seconds)
    scene.check(lambda: any(echoed), "data came back through the tunnel")


def resolver(scene, server):
    """A dnsmasq that passes the tunnel's domain on to its server, and nothing else to anyone."""
    host = scene.device()
    options = "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--edns-packet-max=4096"
    scene.launch(host, "dnsmasq", *options, f"--server=/{DOMAIN}/{server.address}")
    return host


@attack("tunnel", (50, 80), ["null", "txt", "cname", "relayed"])
def iodine(scene, variant):
    client, server = scene.devices(2)
    scene.launch(server, "iodined", "-f", "-c", "-P", PASSWORD, TUNNEL_SERVER, DOMAIN)
    asked = resolver(scene, server) if variant == "relayed" else server
    scene.has_bystanders = variant == "relayed"
    scene.pause(2)
    scene.begin_attack([client], [asked.address])
    kind = "TXT" if variant == "relayed" else variant.upper()
    scene.launch(client, "iodine", "-f", "-r", "-T", kind, "-P", PASSWORD, asked.address, DOMAIN)
    scene.pause(15)
    period, size = scene.spread("period", 0.3, 4.0), scene.draw("size", 56, 900)
    scene.launch(
        client, "ping", "-i", str(period), "-s", str(size), "-w", str(scene.seconds), TUNNEL_SERVER, log="ping"
    )
    scene.pause(scene.seconds)
    scene.check(lambda: "bytes from" in scene.log("ping"), "pings crossed the tunnel")
    scene.expect_attack("udp dst port 53", 40)


@attack("tunnel", (50, 80), ["txt", "key"])
def dns2tcp(scene, variant):
    client, server = scene.devices(2)
    echo_server(scene, server)
    settings = f"listen = {server.address}\nport = 53\ndomain = {DOMAIN}\nresources = echo:127.0.0.1:{CARRIED_PORT}\n"
    scene.launch(server, "dns2tcpd", "-F", "-f", scene.write("dns2tcpd.conf", settings))
    scene.pause(2)
    scene.begin_attack([client], [server.address])
    options = "-z", DOMAIN, "-r", "echo", "-T", variant.upper(), "-l", str(CARRIED_PORT)
    scene.launch(client, "dns2tcpc", *options, server.address)
    carry(scene, client)
    scene.expect_attack("udp dst port 53", 40)


@attack("tunnel", (50, 80), ["kernel_answers", "kernel_silent"])
def ptunnel(scene, variant):
    client, server = scene.devices(2)
    server.sysctl(f"net.ipv4.icmp_echo_ignore_all={int(variant == 'kernel_silent')}")
    echo_server(scene, server)
    target = "-r127.0.0.1", f"-R{CARRIED_PORT}"
    scene.launch(server, "ptunnel-ng", *target)
    scene.pause(2)
    scene.begin_attack([client], [server.address])
    scene.launch(client, "ptunnel-ng", f"-p{server.address}", f"-l{CARRIED_PORT}", *target)
    carry(scene, client)
    scene.expect_attack("icmp", 20)


@benign("lookups", (50, 80), ["hashes", "verdicts", "hosts", "dead"])
def dig(scene, variant):
    """Runs of look-ups that dig makes of a dnsmasq: file hashes, their verdicts, an inventory, dead domains."""
    client, server = scene.devices(2)
    options = "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/"
    scene.launch(server, "dnsmasq", *options, f"--address=/lab.test/{server.address}")
    scene.pause(2)

    def ask():
        name, kind = {
            "hashes": (f"{os.urandom(20).hex()}.av.lab.test", "A"),
            "verdicts": (f"{os.urandom(16).hex()}.av.other.test", "TXT"),
            "hosts": (f"host{random.randrange(500)}.lab.test", "A"),
            "dead": (f"tracker{random.randrange(20)}.net", "A"),
        }[variant]
        client.run("dig", "+tries=1", f"@{server.address}", name, kind)

    scene.repeat(client, scene.spread("period", 0.5, 2.0), ask, jitter=0.5)
    scene.expect("udp dst port 53", 20)


@benign("pings", (50, 80), ["large", "pattern", "sizes", "fping"])
def odd_pings(scene, variant):
    """Pings that are large, patterned, of growing size, or filled at random."""
    client, server = scene.devices(2)
    period, limit = scene.spread("period", 0.5, 2.0), str(scene.seconds)
    if variant == "sizes":

        def probe():
            client.run("ping", "-c1", "-s", str(random.randrange(16, 1472)), server.address)

        scene.repeat(client, period, probe)
    elif variant == "fping":
        count = str(round(scene.seconds / period))
        scene.launch(client, "fping", "--random", "-c", count, "-p", str(round(1000 * period)), server.address)
    else:
        option = ("-s", str(scene.draw("size", 1000, 4000))) if variant == "large" else ("-p", os.urandom(16).hex())
        scene.launch(client, "ping", "-i", str(period), "-w", limit, *option, server.address)
    scene.expect("icmp", 30)
