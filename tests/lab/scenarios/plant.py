"""Machines at work: fast, regular and many, but benign."""

import contextlib
import random
import socket
import subprocess

from tests.lab.catalogue import benign
from tests.lab.scene import play_dead
from tests.lab.services import Coap, Dns, Modbus, Mqtt, Nginx
from tests.lab.services.base import udp_socket
from tests.support.netns import run

SYN = "tcp[tcpflags] == tcp-syn"


def hold(scene, host, opener):
    """Open a connection on a host, and keep it until the scene is taken down."""
    with host.entered():
        return scene.enter_context(opener())


@benign("industrial", (25, 45), ["modbus", "http"], takes=3)
def fast_polling(scene, protocol):
    """Fast polling on lasting connections."""
    period = 1 / scene.spread("polls_per_s", 10.0, 200.0)
    server = Modbus(scene) if protocol == "modbus" else Nginx(scene, port=scene.pick("port", 80, 8080))
    for client in scene.devices(scene.pick("clients", 1, 1, 2)):
        if protocol == "modbus":
            scene.repeat(
                client, period, server.read, hold(scene, client, server.connect), scene.draw("registers", 1, 120)
            )
        else:
            scene.repeat(client, period * 2, server.get, hold(scene, client, server.session), "status.json")


@benign("industrial", (30, 60), ["modbus", "http", "mqtt"], takes=3)
def connection_per_poll(scene, protocol):
    """A new connection for every poll."""
    period = 1 / scene.spread("polls_per_s", 1.0, 30.0)
    for client in scene.devices(scene.pick("clients", 1, 1, 2)):
        if protocol == "modbus":
            scene.repeat(client, period, Modbus(scene).visit, scene.draw("registers", 1, 120))
        elif protocol == "http":
            scene.repeat(client, period, Nginx(scene).fetch, "status.json")
        else:
            scene.repeat(client, period, Mqtt(scene).report_once)
    scene.expect(SYN, scene.seconds / period / 4)


@benign("industrial", (40, 70), takes=3)
def polling_many_devices(scene):
    """One master polls many meters in turn, a connection each."""
    meters, master = Modbus(scene, scene.device(scene.spread("meters", 8, 60))), scene.device()

    def poll_all():
        for address in meters.host.addresses:
            meters.visit(address=address)

    scene.repeat(master, scene.draw("period", 2.0, 10.0), poll_all)


def stream(scene, sender, receiver, port, period, sizes, burst=1):
    """Datagrams on one five-tuple, to a socket that is open for them."""
    hold(scene, receiver, lambda: udp_socket(port=port))
    source = hold(scene, sender, lambda: udp_socket(port=port))

    def send():
        for _ in range(burst):
            source.sendto(bytes(random.randint(*sizes)), (receiver.address, port))

    scene.repeat(sender, period, send)
    scene.expect(f"udp and src host {sender.address} and dst port {port}", 100)


@benign("industrial", (20, 30), ["two_way", "one_way"], takes=3)
def cyclic_io(scene, direction):
    """Cyclic UDP I/O between a controller and its drives."""
    controller, port = scene.device(), scene.pick("port", 2222, 34980, 17224)
    rate, drives = scene.spread("cycles_per_s", 50.0, 1000.0), scene.pick("drives", 1, 2, 4)
    for drive in scene.devices(drives if rate < 300 else 1):
        size = scene.draw("size", 16, 400)
        stream(scene, drive, controller, port, 1 / rate, (size, size))
        if direction == "two_way":
            stream(scene, controller, drive, port, 1 / rate, (size // 2, size // 2))


@benign("industrial", (40, 60), takes=3)
def cell_powers_up(scene):
    """A whole machine cell powers up while its master keeps calling."""
    broker, master = Mqtt(scene), scene.device()
    resolver, within = Dns(scene, broker.host), scene.draw("boot_spread_s", 0.5, 8.0)

    def boot(machine):
        scene.pause(4 + random.uniform(0, within))
        run("arping", "-U", "-c", 1, "-I", "eth0", machine.address, check=False)
        Modbus(scene, machine)
        resolver.visit()
        with broker.session() as session:
            broker.subscribe(session)
            for _ in scene.ticks(2):
                broker.publish(session, 60)

    def poll(machine):
        for _ in scene.ticks(1):
            with contextlib.suppress(ConnectionRefusedError), socket.create_connection((machine.address, 502)) as link:
                for _ in scene.ticks(0.5):
                    Modbus.read(link)

    machines = scene.devices(scene.spread("machines", 10, 36))
    for machine in machines:
        scene.spawn(machine, boot, machine)
        scene.spawn(master, poll, machine)
    scene.expect("tcp src port 502 and tcp[tcpflags] & tcp-push != 0", len(machines) * 5)


@benign("iot", (100, 150), ["mqtt_devices", "mqtt_gateway", "http_pool", "tcp_keepalive"], takes=3)
def idle_connections(scene, variant):
    """Many connections that are open, healthy and nearly silent."""
    server = {"http_pool": Nginx, "tcp_keepalive": Modbus}.get(variant, Mqtt)(scene)
    interval = scene.draw("keepalive_s", 10, 60)
    if variant == "mqtt_devices":
        clients = scene.devices(scene.spread("devices", 12, 40))
        for client in clients:
            scene.launch(client, *server.client("mosquitto_sub", "-t", f"orders/{client.address}", "-k", interval))
        scene.expect(SYN, len(clients))
        return
    count = scene.spread("connections", 15, 120)

    def keep_open():
        with contextlib.ExitStack() as pool:
            sessions = [pool.enter_context(open_one()) for _ in range(count)]
            for turn, _ in enumerate(scene.ticks(interval / count)):
                keep_alive(sessions[turn % count])

    def open_one():
        scene.pause(random.uniform(0, 0.1))
        if variant == "mqtt_gateway":
            server.subscribe(session := server.session(interval * 2))
            server.publish(session, 40)
        elif variant == "http_pool":
            return server.session()
        else:
            server.read(session := server.connect())
            session.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            session.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, interval)
        return session

    def keep_alive(session):
        if variant == "mqtt_gateway":
            server.ping(session)
        elif variant == "http_pool":
            server.get(session, "status.json")

    scene.spawn(scene.device(), keep_open)
    scene.expect(SYN, count)


@benign("iot", (30, 50), takes=4)
def mqtt_telemetry(scene):
    """MQTT telemetry at tens of messages a second, with a subscriber."""
    broker, rate = Mqtt(scene), scene.spread("messages_per_s", 10.0, 90.0)
    size, quality = scene.draw("size", 10, 400), scene.pick("qos", 0, 1, 2)
    scene.launch(scene.device(), *broker.client("mosquitto_sub", "-t", "line/#"), log="subscriber")

    def report(publisher):
        publisher.stdin.write(b"7" * random.randint(size, size + 8) + b"\n")

    for sensor in scene.devices(scene.pick("sensors", 1, 2, 3)):
        command = broker.client("mosquitto_pub", "-t", "line/values", "-q", quality, "-l")
        scene.repeat(sensor, 1 / rate, report, scene.launch(sensor, *command, stdin=subprocess.PIPE, bufsize=0))
    scene.check(lambda: scene.log("subscriber").count("\n") > 100, "the subscriber got the messages")


@benign("iot", (30, 50))
def coap_polling(scene):
    """CoAP polls, each from a new port."""
    hub, period = scene.device(), 1 / scene.spread("polls_per_s", 0.5, 4.0)
    for _ in range(scene.pick("sensors", 1, 3)):
        scene.repeat(hub, period, Coap(scene).visit)


@benign("industrial", (60, 90), takes=4)
def ping_monitoring(scene):
    """A monitor pings its few known devices, one of them down."""
    monitor, devices, down = scene.device(), scene.device(scene.spread("devices", 2, 14)), scene.device()
    play_dead(down)
    period_ms = scene.draw("period_ms", 200, 5000)
    options = ["-q", "-c", scene.seconds * 1000 // period_ms, "-p", period_ms, "-b", scene.pick("size", 32, 56, 1000)]
    scene.launch(monitor, "fping", *options, *devices.addresses, down.address)
    scene.expect("icmp[icmptype] == icmp-echoreply", 10)


@benign("industrial", (20, 30))
def tftp_boot(scene):
    """Devices fetch firmware by TFTP, which answers from a new port each time."""
    server = Dns(scene)
    scene.write("firmware", "x" * scene.spread("bytes", 20_000, 700_000))
    for device in scene.devices(scene.pick("devices", 1, 2, 4)):
        scene.repeat(device, 10, run, "busybox", "tftp", "-g", "-r", "firmware", "-l", "/dev/null", server.address)


@benign("industrial", (1, 1), takes=1, collection="smoke")
def tiny_polling(scene):
    """A few Modbus polls."""
    scene.repeat(scene.device(), 0.1, Modbus(scene).visit)
