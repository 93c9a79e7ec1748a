"""A home and an office in which real programs run together, are restarted, and change their leases and MACs.

Every upset comes once in each half, so that the first half can be learned and the second judged.
"""

import random
import re
import socket
import string
import time
from functools import partial

from tests.lab.catalogue import benign
from tests.lab.scene import play_dead
from tests.lab.services import programs
from tests.lab.services.machine import Machine

SECONDS = 1200
POOL = range(100, 140)
INTEL, REALTEK, RASPBERRY, SYNOLOGY, BROTHER, SAMSUNG = "3c:a9:f4 00:e0:4c dc:a6:32 00:11:32 00:80:77 8c:79:f5".split()  # noqa: SIM905
RANDOM = "da:a1:19"
SEARCH = b'M-SEARCH * HTTP/1.1\r\nHOST: 239.255.255.250:1900\r\nMAN: "ssdp:discover"\r\nMX: 1\r\nST: ssdp:all\r\n\r\n'
everyday = benign("everyday", (SECONDS, SECONDS), takes=1, collection="everyday", packets=500_000)


class World:
    """One host behind the routers, which holds every far address: names, time, and sites full of advertisers."""

    def __init__(self, scene, *routers):
        rng = scene.rng

        def names(count, form):
            return [
                form.format("".join(rng.choices(string.ascii_lowercase, k=rng.randint(5, 11)))) for _ in range(count)
            ]

        self.sites, stores, self.advertisers = names(24, "www.{}.test"), names(8, "cdn.{}.test"), names(60, "{}.test")
        served = [*self.sites, *stores, "check.phone.test", "api.tv.test", *["pool.time.test"] * 3, "dns.test"]
        addresses = [f"198.{18 + n % 2}.{n}.{rng.randrange(1, 255)}" for n in rng.sample(range(1, 250), len(served))]
        self.resolver = addresses[-1]
        world = Machine(scene, "world", plugged=False)
        world.host.add_addresses(*(f"{each}/32" for each in addresses), interface="lo")
        for number, router in enumerate(routers):
            near, far = f"198.19.255.{4 * number + 1}", f"198.19.255.{4 * number + 2}"
            scene.cable(router.host, f"{near}/30", world.host, f"{far}/30")
            router.host.sysctl("net.ipv4.ip_forward=1")
            router.settle(far, self.resolver)
            world.host.ip(f"route add {scene.subnet}.0/24 via {near} metric {number}")
        for number, site in enumerate(self.sites):
            sources = [*rng.sample(stores, 3), *rng.sample(self.advertisers, rng.randint(2, 9)), site]
            images = "".join(f'<img src="https://{each}/{rng.randrange(8)}.png?{number}">' for each in sources)
            after = (number + 1) % len(self.sites)
            onward = (
                f"{rng.randint(12, 45)};url={rng.choice(['http', 'https', 'https'])}://{self.sites[after]}/{after}.html"
            )
            world.write(f"web/{number}.html", f'<meta http-equiv="refresh" content="{onward}">{images}')
            world.write(f"web/{number}.png", "x" * rng.randint(500, 30_000))
        records = [f"--host-record={name},{address}" for name, address in zip(served, addresses, strict=True)]
        programs.dnsmasq(world, "--local=/#/", "--local-ttl=60", *records)
        programs.web_server(world, world.folder / "web")
        programs.chrony(world, "")
        self.first_page = f"https://{self.sites[0]}/0.html"


def keep_the_pool(scene):
    """Peers go on asking for a lease that has been left, so every address of the pool is also a silent host's."""
    host = scene.host("pool")
    host.sysctl("net.ipv6.conf.default.disable_ipv6=1")
    play_dead(host)
    scene.switch.plug(host, *(f"{scene.subnet}.{number}/24" for number in POOL))


def habit(machine, period, action, *arguments):
    def when_here():
        if machine.away:
            raise RuntimeError("away")
        action(machine, *arguments)

    when_here.__name__ = f"{action.__name__} on {machine.name}"
    period *= machine.scene.rng.uniform(0.7, 1.4)
    machine.scene.repeat(machine.host, period, when_here, jitter=0.5, may_fail=True)


def fetch(machine, url):
    machine.run("curl", "-sfk", "-m", 20, "-o", "/dev/null", url)


def play_media(machine):
    """Find the media server by SSDP, and seek about in its track."""
    with socket.socket(type=socket.SOCK_DGRAM) as seeker:
        seeker.settimeout(5)
        seeker.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(machine.address))
        seeker.sendto(SEARCH, ("239.255.255.250", 1900))
        server = re.search(r"http://[\d.:]+", seeker.recv(1500).decode())[0]
    fetch(machine, f"{server}/rootDesc.xml")
    for start in random.sample(range(0, 900_000, 1000), random.randint(2, 8)):
        machine.run("curl", "-sf", "-r", f"{start}-{start + 40_000}", "-o", "/dev/null", f"{server}/MediaItems/22.mp3")


def edit_a_paper(machine):
    machine.write(f"synced/{random.randrange(5)}-{machine.name}.txt", random.randbytes(20_000).hex())


def ping_everyone(machine, others):
    """As Home Assistant's presence detection does."""
    import icmplib

    for other in others:
        icmplib.ping(other.address, count=5, interval=0.2, timeout=1)


def workstation(scene, name, client, share, printer, clock):
    machine = Machine(scene, name, maker=INTEL)
    machine.join(client)
    programs.avahi(machine)
    programs.chrony(machine, f"server {clock} iburst")
    habit(machine, 70, programs.use_share, share)
    habit(machine, 150, programs.print_letter, printer)
    return machine


def phone(scene, name):
    machine = Machine(scene, name, maker=RANDOM)
    machine.join("udhcpc", "-V", "android-dhcp-14")
    habit(machine, 60, fetch, "http://check.phone.test/generate_204")
    return machine


def upset(scene, machines, *upsets):
    """Restart each program, renew each lease and do each of `upsets`, in a drawn order in each half."""
    for machine in machines:
        upsets += tuple(partial(machine.restart, name) for name in machine.programs if name != "dhcp")
        upsets += (machine.renew,) * ("dhcp" in machine.programs)
        scene.check(lambda machine=machine: not machine.stopped_programs(), f"the programs of {machine.name} all run")
    orders = [scene.rng.sample(upsets, len(upsets)) for _ in range(2)]

    def play():
        began = time.monotonic()
        for half, order in enumerate(orders):
            for number, action in enumerate(order):
                share = (half + 0.1 + 0.7 * number / len(order)) / 2
                scene.pause(began + share * scene.seconds - time.monotonic())
                action()
        done.append(True)

    done = []
    scene.spawn(machines[0].host, play)
    scene.check(lambda: done, "every upset was played")
    for traffic in ("port 445", "port 631", "port 22000", "port 5353", "port 123", "port 67", "port 443", "icmp"):
        scene.expect(traffic, 20)


@everyday
def home(scene):
    """A home with a filtering resolver, a NAS, a printer, a hub, a TV, a laptop and two phones."""
    router, hub = Machine(scene, "router", 1, "3c:a6:2f"), Machine(scene, "hub", 2, RASPBERRY)
    nas, printer = Machine(scene, "nas", 10, SYNOLOGY), Machine(scene, "printer", 20, BROTHER)
    world = World(scene, router)
    keep_the_pool(scene)
    router.host.add_addresses("fd00:17::1/64")
    adverts = "--enable-ra", "--dhcp-range=fd00:17::,ra-only", "--dhcp-authoritative"
    programs.dhcp_server(router, POOL[0], POOL[-1], router.address, hub.address, options=adverts)
    blocked_as = scene.pick("blocked_as", "", "#", hub.address)  # NXDOMAIN, 0.0.0.0, or its own address
    programs.dnsmasq(
        hub, f"--server={world.resolver}", *(f"--address=/{each}/{blocked_as}" for each in world.advertisers)
    )
    for machine in (hub, nas, printer):
        machine.settle(router.address, hub.address)
    programs.avahi(hub, home_assistant=(8123, "version=2025.1.4"))
    programs.avahi(nas, smb=(445,))
    programs.samba(nas)
    programs.minidlna(nas)
    programs.chrony(nas, "pool pool.time.test iburst")
    programs.cups(printer)
    laptop = workstation(scene, "kims-laptop", "dhclient", nas, printer, "pool.time.test")
    programs.browser(laptop, world.first_page)
    programs.syncthing(laptop, nas)
    phones = phone(scene, "pixel-8"), phone(scene, "galaxy-s23")
    tv = Machine(scene, "living-room-tv", maker=SAMSUNG)
    tv.join("udhcpc")
    habit(laptop, 90, edit_a_paper)
    habit(tv, 45, fetch, "https://api.tv.test/0.png")
    habit(tv, 80, play_media)
    habit(phones[0], 120, play_media)
    habit(hub, 30, ping_everyone, [router, nas, printer, tv, laptop, *phones])
    scene.expect("port 8200", 100)
    upset(
        scene,
        [router, hub, nas, printer, laptop, tv, *phones],
        partial(laptop.reconnect, 5, REALTEK),
        partial(laptop.reboot, 15),
        partial(tv.reboot, 20),
        partial(phones[0].reconnect, 10, RANDOM),
        partial(phones[1].reconnect, 50),
    )


@everyday
def office(scene):
    """An office with two routers under VRRP, which split the DHCP pool, two resolvers, a file server and three PCs."""
    routers = [Machine(scene, f"gateway-{number}", 1 + number, "00:0d:b9") for number in (1, 2)]
    files, spare = Machine(scene, "files", 10, "18:66:da"), Machine(scene, "monitor", 11, "18:66:da")
    printer = Machine(scene, "printer", 20, BROTHER)
    world, gateway = World(scene, *routers), f"{scene.subnet}.1"
    keep_the_pool(scene)
    virtual_mac = scene.pick("virtual_mac", False, True)
    for router, scope, priority in zip(routers, (POOL[:20], POOL[20:]), (150, 100), strict=True):
        programs.keepalived(router, 1, gateway, priority, virtual_mac)
        programs.dhcp_server(router, scope[0], scope[-1], gateway, files.address, spare.address)
        programs.chrony(router, "pool pool.time.test iburst")
    for machine in (files, spare, printer):
        machine.settle(gateway, files.address, spare.address)
    for server in (files, spare):
        programs.unbound(server, world.resolver, world.advertisers)
    programs.samba(files)
    programs.avahi(files, smb=(445,))
    programs.lldpd(files)
    programs.cups(printer)
    clients = {"anna-pc": "dhclient", "ben-laptop": "dhclient", "front-desk": "udhcpc"}
    pcs = [workstation(scene, name, client, files, printer, routers[0].address) for name, client in clients.items()]
    programs.browser(pcs[0], world.first_page)
    programs.syncthing(pcs[1], files)
    visitor = phone(scene, "pixel-7")
    habit(pcs[1], 90, edit_a_paper)
    for number, pc in enumerate(pcs[1:], 1):
        habit(pc, 40, fetch, f"https://{world.sites[number]}/{number}.html")
    habit(spare, 30, ping_everyone, [*routers, files, printer, *pcs])
    scene.expect("vrrp", 100)
    upset(
        scene,
        [*routers, files, spare, printer, *pcs, visitor],
        partial(routers[0].restart, "keepalived", 25),
        partial(pcs[1].reconnect, 5, REALTEK),
        partial(pcs[0].reboot, 15),
        partial(pcs[2].reboot, 30),
        partial(visitor.reconnect, 20, RANDOM),
    )
