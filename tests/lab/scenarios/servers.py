"""Second DHCP servers, IPv6 routers and resolvers: false ones, and those that a site runs on purpose.

Each host speaks under its own MAC and addresses, and a lease is always of the address that its client already has.
"""

from functools import partial

from tests.lab.catalogue import attack, benign
from tests.support.netns import run, stop

false_server = partial(attack, "spoof", takes=1, collection="lan")
second_server = partial(benign, "lan", takes=1, collection="lan")
DNSMASQ = "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"
NAMES = ["boiler-plc", "hmi-1", "gate-camera"]
SITES = [f"www.site{number}.test" for number in range(12)]


def dnsmasq_dhcp(scene, host, clients, router, resolver):
    options = [f"--dhcp-range={scene.subnet}.0,static", "--port=0", "--no-ping", "--leasefile-ro"]
    options += [f"--dhcp-option=3,{router.address}", f"--dhcp-option=6,{resolver.address}"]
    server = scene.launch(host, *DNSMASQ, *options, *(f"--dhcp-host={each.mac},{each.address}" for each in clients))
    host.wait_for_port(67, "udp")
    return server


def udhcpd(scene, host, clients, router, resolver):
    lines = ["interface eth0", f"lease_file {scene.write(f'{host.name}.leases', '')}", "opt subnet 255.255.255.0"]
    lines += [f"start {clients[0].address}", f"end {clients[0].address}"]
    lines += [f"opt router {router.address}", f"opt dns {resolver.address}"]
    lines += [f"static_lease {each.mac} {each.address}" for each in clients]
    scene.launch(host, "busybox", "udhcpd", "-f", scene.write(f"{host.name}.conf", "\n".join(lines) + "\n"))
    host.wait_for_port(67, "udp")


def ask_for_lease(client, name):
    options = "-i", "eth0", "-f", "-q", "-n", "-t", 5, "-s", "/bin/true", "-x", f"hostname:{name}"
    client.run("busybox", "udhcpc", *options)


def leasing_site(scene):
    """A router that serves DHCP, and clients that keep asking."""
    router, clients = scene.device(numbers=[1]), scene.devices(len(NAMES))
    server = dnsmasq_dhcp(scene, router, clients, router, router)
    for client, name in zip(clients, NAMES, strict=True):
        scene.repeat(client, 8, ask_for_lease, client, name, jitter=0.4, may_fail=True)
    scene.has_bystanders = True
    scene.pause(12)
    return router, clients, server


@false_server((20, 30), ["router", "resolver", "udhcpd"])
def second_dhcp(scene, variant):
    router, clients, _ = leasing_site(scene)
    intruder = scene.device()
    scene.begin_attack([intruder], [each.address for each in clients])
    serve = udhcpd if variant == "udhcpd" else dnsmasq_dhcp
    serve(scene, intruder, clients, router if variant == "resolver" else intruder, intruder)
    scene.pause(scene.seconds)
    scene.expect_attack("udp src port 67", 2)


@second_server((20, 30), ["standby", "replacement"])
def dhcp(scene, variant):
    """A second DHCP server that agrees with the first, or takes its place."""
    router, clients, first = leasing_site(scene)
    second = scene.device()
    if variant == "replacement":
        stop(first)
        scene.pause(12)
        router = second
    udhcpd(scene, second, clients, router, router)
    scene.expect(f"udp src port 67 and src host {second.address}", 2)


def radvd(scene, host, network, options=""):
    host.sysctl("net.ipv6.conf.all.forwarding=1")
    timing = "MinRtrAdvInterval 3; MaxRtrAdvInterval 4;"
    text = f"interface eth0 {{ AdvSendAdvert on; {timing} {options} prefix fd00:{network}::/64 {{ }}; }};\n"
    settings = scene.write(f"{host.name}.conf", text)
    scene.launch(host, "radvd", "-n", "-m", "stderr", "-C", settings, "-p", scene.folder / f"{host.name}.pid")


def link_local(host):
    return host.run("ip", "-brief", "-6", "address", "show", "eth0", "scope", "link").stdout.split()[-1].split("/")[0]


def advertising_site(scene, lead_in):
    router, client, newcomer = (scene.device(ipv6=True) for _ in range(3))
    radvd(scene, router, 1, "AdvDefaultLifetime 1800;")
    scene.pause(lead_in)
    return client, newcomer


@false_server((25, 35), ["preferred", "other_prefix"])
def second_router(scene, variant):
    client, intruder = advertising_site(scene, 10 if variant == "preferred" else 70)
    intruder.addresses.insert(0, link_local(intruder))
    scene.has_bystanders = True
    scene.begin_attack([intruder], [link_local(client)])
    preferred = f"AdvDefaultPreference high; RDNSS {intruder.address} {{ }};"
    radvd(scene, intruder, *((1, preferred) if variant == "preferred" else (2, "")))
    scene.pause(scene.seconds)
    scene.expect_attack("icmp6 and ip6[40] == 134", 5)


@second_server((25, 35), ["standby", "thread"])
def router(scene, variant):
    """A second IPv6 router for the same prefix, or one that leads only to a network of its own."""
    _, newcomer = advertising_site(scene, 70)
    thread = "AdvDefaultLifetime 0; route fd00:3::/64 { };"
    radvd(scene, newcomer, *((2, thread) if variant == "thread" else (1, "AdvDefaultPreference low;")))
    scene.expect(f"icmp6 and ip6[40] == 134 and ether src {newcomer.mac}", 5)


def look_up(scene, client, server, *rules):
    scene.launch(server, *DNSMASQ, *rules)
    server.wait_for_port(53, "udp")

    def browse():
        for site in SITES:
            run("busybox", "nslookup", "-type=a", site, server.address)
            scene.pause(0.3)

    scene.spawn(client, browse)
    scene.expect(f"udp src port 53 and src host {server.address}", len(SITES))


@false_server((10, 15))
def every_name(scene):
    intruder, client = scene.device(numbers=[66]), scene.device()
    scene.begin_attack([intruder], [client.address])
    look_up(scene, client, intruder, f"--address=/#/{intruder.address}")
    scene.pause(scene.seconds)


@second_server((10, 15), ["ad_blocker", "portal"])
def resolver(scene, variant):
    """A resolver that gives its own address for most names, or for all if DHCP names it."""
    router, server = scene.device(numbers=[1]), scene.device(numbers=[66])
    client = scene.device()
    rules = [f"--address=/#/{server.address}"]
    if variant == "portal":
        dnsmasq_dhcp(scene, router, [client], router, server)
        ask_for_lease(client, NAMES[0])
    else:
        _, (far,) = scene.far_side(1)
        rules += [f"--address=/{site}/{far}" for site in SITES[::4]]
    look_up(scene, client, server, *rules)
