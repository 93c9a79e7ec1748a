"""People and their gadgets: bursts, fan-out and bulk."""

import contextlib
import random
import select
import socket
from concurrent.futures import ThreadPoolExecutor

from tests.lab.catalogue import benign
from tests.lab.sandbox import PASSWORD, USER
from tests.lab.scenarios.plant import SYN, hold, stream
from tests.lab.scene import firewall, throttle
from tests.lab.services import Dns, Ftp, Nginx
from tests.lab.services.base import udp_socket
from tests.lab.services.web import LARGE_PAGE, PAGES

DISCOVERY = {"ssdp": ("239.255.255.250", 1900), "mdns": ("224.0.0.251", 5353), "broadcast": (None, 47808)}


@benign("office", (30, 50), ["one_site", "many_sites"], takes=3, snap=600)
def page_loads(scene, variant):
    """A web page's burst of connections, a few of them opened and never used."""
    browser, connections = scene.device(), scene.spread("connections", 8, 70)
    gateway, sites = scene.far_side(1 if variant == "one_site" else connections // 2, browser)
    web, resolver = Nginx(scene, gateway, scene.pick("port", 80, 443)), Dns(scene)
    throttle(gateway, scene.draw("kbit_per_s", 8000, 100_000))

    def fetch(site):
        if random.random() < 0.1:
            with web.connect(site):
                return scene.pause(3)
        if len(sites) > 1:
            resolver.visit()
        web.fetch(*random.choices(sorted(PAGES), k=random.randint(1, 3)), address=site)

    def load_page():
        with ThreadPoolExecutor(6 if len(sites) == 1 else 24) as pool:
            list(pool.map(fetch, random.choices(sites, k=connections)))

    scene.repeat(browser, scene.draw("period", 6.0, 15.0), load_page, jitter=0.5)
    scene.expect(SYN, connections)


@benign("office", (25, 45), ["clients", "upstream"], takes=3)
def busy_resolver(scene, side):
    """A busy resolver: its clients' queries, or its own to many servers."""
    rate = scene.spread("queries_per_s", 10.0, 200.0)
    if side == "clients":
        resolver, clients = Dns(scene), scene.devices(scene.pick("clients", 1, 3, 10))
        for client in clients:
            scene.repeat(client, len(clients) / rate, resolver.visit, jitter=0.9)
    else:
        resolver = scene.device()
        gateway, servers = scene.far_side(scene.draw("servers", 20, 200), resolver)
        upstream = Dns(scene, gateway)

        def ask():
            upstream.visit(servers[int(len(servers) * random.random() ** 3)])  # a few servers get most queries

        scene.repeat(resolver, 2 / rate, ask, jitter=0.9)


def answer(scene, listeners, reply):
    """Call `reply(listener, sender)` for each datagram from the scene's own subnet."""
    poller, by_number = select.poll(), {listener.fileno(): listener for listener in listeners}
    for number in by_number:
        poller.register(number, select.POLLIN)
    while not scene.over.is_set():
        for number, _ in poller.poll(1000):
            sender = by_number[number].recvfrom(2000)[1]
            if sender[0].startswith(f"{scene.subnet}."):
                reply(by_number[number], sender)


@benign("iot", (40, 70), list(DISCOVERY), takes=2)
def discovery(scene, protocol):
    """Discovery chatter: searches from changing ports, and many replies from changing ports."""
    group, port = DISCOVERY[protocol]
    group = group or f"{scene.subnet}.255"
    gadgets = scene.devices(scene.spread("gadgets", 4, 20))

    def describe(listener, asker):
        for _ in range(random.randint(1, 5) if protocol == "ssdp" else 1):
            with udp_socket() if protocol == "ssdp" else contextlib.nullcontext(listener) as source:
                source.sendto(bytes(random.randint(120, 420)), asker)

    def search(asker):
        with udp_socket() as source:
            source.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            source.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(asker.address))
            source.sendto(bytes(random.randint(40, 170)), (group, port))
            scene.pause(patience)  # replies that come later meet a closed port

    for gadget in gadgets:
        listener = hold(scene, gadget, lambda: udp_socket(port=port))
        if protocol != "broadcast":
            membership = socket.inet_aton(group) + socket.inet_aton(gadget.address)
            listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
        scene.spawn(gadget, answer, scene, [listener], describe)
    patience, period = scene.pick("patience_s", 0, 1, 1), scene.draw("period", 1.0, 10.0)
    for asker in scene.devices(scene.pick("askers", 1, 3)):
        scene.repeat(asker, period, search, asker, jitter=0.3)
        scene.expect(f"udp and dst host {asker.address}", len(gadgets))


@benign("office", (30, 50), ["passive", "active"], takes=3, snap=600)
def ftp_mirror(scene, mode):
    """FTP fetches many files, each on a new port."""
    server, files = Ftp(scene), scene.spread("files", 15, 250)
    throttle(server.host, scene.draw("kbit_per_s", 2000, 50_000))
    scene.repeat(scene.device(), 25, server.login, PASSWORD, USER, files, mode == "passive")
    scene.expect(SYN, files)


@benign("office", (20, 30), takes=3, snap=200)
def video(scene):
    """Cameras stream to a recorder over UDP, a burst for each frame."""
    recorder, burst = scene.device(), scene.spread("packets_per_frame", 3, 35)
    for number, camera in enumerate(scene.devices(scene.pick("cameras", 1, 2))):
        stream(scene, camera, recorder, scene.draw("port", 5000, 60000) + number, 1 / 25, (1100, 1400), burst)


@benign("office", (25, 40), snap=200)
def voip(scene):
    """Telephone calls through one exchange."""
    exchange, size = scene.device(), scene.pick("size", 32, 172)
    for number, phone in enumerate(scene.devices(scene.spread("calls", 1, 10))):
        for sender, receiver in [(phone, exchange), (exchange, phone)]:
            stream(scene, sender, receiver, 16384 + 2 * number, 0.02, (size, size))


@benign("office", (12, 18), ["upload", "download", "parallel", "udp"], takes=2, snap=200)
def bulk(scene, variant):
    """A bulk transfer, by iperf3."""
    client, server, rate = scene.device(), scene.device(), scene.spread("kbit_per_s", 4000, 90_000)
    port = scene.pick("port", 5201, 443, 445, 873)
    scene.launch(server, "iperf3", "-s", "-1", "-p", port)
    server.wait_for_port(port)
    throttle(server if variant == "download" else client, rate)
    udp = ["-u", "-b", f"{min(rate, 20_000) * 0.9}K"]
    options = {"upload": [], "download": ["-R"], "parallel": ["-P", 8], "udp": udp}[variant]
    seconds = max(3, min(scene.seconds - 2, 300_000 // rate))
    scene.launch(client, "iperf3", "-c", server.address, "-p", port, "-t", seconds, "--repeating-payload", *options)
    scene.expect("greater 1000", 1000)


@benign("office", (60, 90), takes=3, snap=600)
def slow_link(scene):
    """Downloads and uploads crawl over a poor link."""
    web, client = Nginx(scene), scene.device()
    for host in (web.host, client):
        throttle(host, scene.spread("kbit_per_s", 100, 1000))

    def upload():
        with web.session() as session:
            web.request(session, "upload", bytes(60_000))

    for _ in range(scene.draw("downloads", 2, 6)):
        scene.launch(client, "curl", "-s", "-o", "/dev/null", f"http://{web.address}/{LARGE_PAGE}")
    scene.repeat(client, 10, upload, may_fail=True)


@benign("office", (50, 80), ["tcp", "udp"], takes=3, snap=600)
def peer_to_peer(scene, protocol):
    """Peer-to-peer fan-out: many far peers on as many ports, some of them gone."""
    client, count = scene.device(), scene.spread("peers", 30, 250)
    gateway, addresses = scene.far_side(count, client)
    peers = [(address, scene.rng.choice([6881, *scene.rng.sample(range(10000, 65000), 4)])) for address in addresses]
    gone = round(count * scene.draw("share_gone", 0.15, 0.5))
    firewall(gateway, f"ip daddr {{ {', '.join(addresses[: gone * 2 // 3])} }} drop")
    opener = socket.create_server if protocol == "tcp" else lambda peer: udp_socket(*peer)
    listeners = {peer: hold(scene, gateway, lambda peer=peer: opener(peer)) for peer in peers[gone:]}
    own = hold(scene, client, lambda: udp_socket(port=scene.draw("own_port", 10000, 60000)))

    def trade():
        peer = random.choice(peers)
        with socket.create_connection(peer, timeout=1.5) as near, listeners[peer].accept()[0] as far:
            for sender, receiver, size in [(near, far, 68), (far, near, 300), (near, far, 17), (far, near, 16000)]:
                sender.sendall(bytes(random.randint(size // 2, size)))
                receiver.recv(65536)
                scene.pause(random.uniform(0.02, 0.3))

    def look_up():
        own.sendto(bytes(random.randint(60, 110)), random.choice(peers))

    if protocol == "tcp":
        for _ in range(scene.draw("at_once", 2, 8)):
            scene.repeat(client, 1, trade, jitter=0.8, may_fail=True)
    else:
        scene.spawn(gateway, answer, scene, listeners.values(), lambda peer, asker: peer.sendto(bytes(290), asker))
        scene.repeat(client, 1 / scene.draw("lookups_per_s", 2.0, 20.0), look_up, jitter=0.9)
    scene.expect(f"src net 198.18.0.0/15 and {protocol} and greater 150", 15)
