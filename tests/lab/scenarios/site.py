"""One site on three occasions, for trying a baseline and its rules. None of this is training data."""

import random
import socket

from tests.lab.catalogue import attack, benign
from tests.lab.scenarios.guessing import hydra
from tests.lab.scenarios.scans import nmap, paced
from tests.lab.services import Modbus, Mqtt, Ssh

SUBNET = "10.20.0"
SWEEP_PERIOD = 30


class Site:
    """The same hosts in every take: .2 broker and SSH, .5 monitor, .6 HMI, .7 laptop, .10 PLC, .11 camera."""

    def __init__(self, scene, sweeping=True):
        scene.subnet = SUBNET
        scene.has_bystanders = True
        server, self.monitor, hmi, self.laptop, plc, self.camera = (self._place(scene, n) for n in (2, 5, 6, 7, 10, 11))
        broker, controller, self.ssh = Mqtt(scene, server), Modbus(scene, plc), Ssh(scene, server)
        scene.repeat(hmi, 1, controller.visit)
        scene.repeat(self.camera, 5, broker.report_once)
        if sweeping:
            others = [self._place(scene, number) for number in range(20, 57)]
            self.addresses = [host.address for host in (server, plc, self.camera, *others)]
            sweep = ["-PE", "--disable-arp-ping", "--send-ip", "--top-ports", 20]
            scene.repeat(self.monitor, SWEEP_PERIOD, nmap, scene, self.monitor, self.addresses, *sweep)

    @staticmethod
    def _place(scene, number):
        host = scene.device(numbers=[number])
        host.ip(f"link set eth0 address 02:00:00:00:00:{number:02x}")
        return host


@benign("site", (420, 420), takes=1, collection="site")
def monitor_earlier(scene):
    """A monitor sweeps 40 hosts twice a minute: the capture to learn from."""
    Site(scene)


@benign("site", (180, 180), takes=1, collection="site")
def monitor_later(scene):
    """The same monitor and its sweep, later."""
    Site(scene)


@attack("scan", (60, 60), takes=1, collection="site")
def laptop_scans(scene):
    site = Site(scene)
    scene.pause(SWEEP_PERIOD)
    scene.begin_attack([site.laptop], site.addresses)
    nmap(scene, site.laptop, site.addresses, "--top-ports", 20, *paced(200))
    scene.pause(SWEEP_PERIOD)
    scene.expect_attack("tcp", 800)


@attack("brute_force", (70, 70), takes=1, collection="site")
def monitor_guesses(scene):
    site = Site(scene)
    scene.pause(SWEEP_PERIOD + 5)
    scene.begin_attack([site.monitor], [site.ssh.address])
    hydra(scene, site.monitor, site.ssh, "ssh", "-t", 4)
    site.ssh.expect_refusals(20)


@attack("botnet", (425, 425), takes=1, collection="site")
def camera_beacons(scene):
    """One small flow a minute to a far host."""
    site = Site(scene, sweeping=False)
    gateway, (controller,) = scene.far_side(1, site.camera)
    with gateway.entered():
        listener = scene.enter_context(socket.create_server((controller, 8443)))

    def beacon():
        with socket.create_connection((controller, 8443)) as near, listener.accept()[0] as far:
            for sender, receiver in [(near, far), (far, near)]:
                sender.sendall(bytes(random.randint(40, 90)))
                receiver.recv(100)

    scene.begin_attack([site.camera], [controller])
    scene.repeat(site.camera, 60, beacon)
    scene.pause(scene.seconds)
    scene.expect_attack("dst port 8443 and tcp[tcpflags] == tcp-syn", 7)
