"""Write the demo capture: five minutes in a small plant, with six attacks. It is never trained on."""

import argparse
from pathlib import Path

from rimewatch_trainer.simulator import names, payloads, s7
from rimewatch_trainer.simulator.logins import Telnet
from rimewatch_trainer.simulator.plant import poll
from rimewatch_trainer.simulator.scans import COMMON_PORTS, Prober
from rimewatch_trainer.simulator.scene import Scene
from rimewatch_trainer.simulator.tcp import CLIENT, SERVER
from rimewatch_trainer.simulator.tunnels import record, scrambled
from rimewatch_trainer.simulator.wire import ACK, SYN, Host

SECONDS = 300
NETWORK = "192.0.2.0/24"  # no training scene uses the documentation ranges for its hosts
HMI, BROKER, CAMERA, PLCS, SENSORS = 10, 20, 30, range(101, 107), range(151, 159)
SCANNER, GUESSER, SPOOFER = 66, 77, 88


def ordinary_work(scene: Scene, hosts: dict[int, Host]) -> None:
    dice = scene.dice
    for number in (HMI, BROKER, CAMERA, *PLCS, *SENSORS):
        for at in scene.times(1 / 45, SECONDS, dice.uniform(0, 5), 0.1):
            scene.arp(hosts[number], scene.router, at)
            scene.udp_exchange(hosts[number], scene.router, 123, *payloads.ntp(dice), at + 0.1)
    for number in PLCS:
        poll(scene, hosts[HMI], hosts[number], 502, scene.times(1, SECONDS, dice.random(), 0.01))
    for number in SENSORS:
        talk = payloads.mqtt_open(scene.tcp(hosts[number], hosts[BROKER], 1883, dice.uniform(0, 5)))
        for at in scene.times(0.2, SECONDS, talk.now, 0.01):
            talk.until(at).ask(payloads.mqtt_publish(f"plant/tank{number}", payloads.reading(dice))).settle()
    for at in scene.times(0.1, SECONDS, 3, 0.01):
        at = scene.udp_exchange(hosts[HMI], scene.router, 53, *payloads.dns(dice, "camera.plant.example"), at)
        payloads.web_fetch(scene.tcp(hosts[HMI], hosts[CAMERA], 80, at).open(), False, 6000, "/still.jpg").close()


def port_scan(scene: Scene, scanner: Host, target: Host, start: float) -> None:
    prober = Prober(scene, scanner, "syn")
    ports = sorted({*COMMON_PORTS, *range(1, 600)})
    for port, at in zip(ports, scene.times(200, 10, start), strict=False):
        prober.probe(target, port, "open" if port in (80, 502) else "closed", at)


def telnet_guessing(scene: Scene, guesser: Host, target: Host, start: float) -> None:
    login = Telnet(scene, target)
    login.port, login.penalty = 23, 0.5
    for at in scene.times(1, 40, start):
        login.session(guesser, at, [(user, scene.dice.word()) for user in ("root", "admin", "support")])


def spoofed_syn_flood(scene: Scene, victim: Host, start: float) -> None:
    for at in scene.times(2000, 4, start):
        forged = Host(bytes([198, 18 + scene.dice.randrange(2)]) + scene.dice.noise(2), scene.router.mac)
        talk = scene.tcp(forged, victim, 1883, at, scene.dice.randrange(1024, 65536))
        talk.raw().segment(CLIENT, SYN).segment(SERVER, SYN | ACK)


def arp_spoofing(scene: Scene, spoofer: Host, victim: Host, start: float) -> None:
    scene.arp(spoofer, victim, start - 1)
    for at in scene.times(0.5, 40, start, 0):
        scene.arp_reply(spoofer.mac, scene.router.ip, victim, at)
        scene.arp_reply(spoofer.mac, victim.ip, scene.router, at + 0.001)


def dns_tunnel(scene: Scene, client: Host, start: float) -> None:
    dice, domain = scene.dice, "t.cloud-sync.example"
    for at in scene.times(2, 60, start):
        names.ask(scene, client, f"{scrambled(dice, 120)}.{domain}", names.TXT, record(dice, names.TXT, 60, domain), at)


def plc_stop(scene: Scene, client: Host, plc: Host, start: float) -> None:
    scene.tcp(client, plc, s7.PORT, start).open().exchange(*s7.stop()).close()


def demo_scene() -> Scene:
    scene = Scene("demo", network=NETWORK)
    hosts = {number: scene.host(number) for number in (HMI, BROKER, CAMERA, *PLCS, *SENSORS, SCANNER, GUESSER, SPOOFER)}
    ordinary_work(scene, hosts)
    port_scan(scene, hosts[SCANNER], hosts[PLCS[0]], 60)
    telnet_guessing(scene, hosts[GUESSER], hosts[CAMERA], 110)
    spoofed_syn_flood(scene, hosts[BROKER], 180)
    arp_spoofing(scene, hosts[SPOOFER], hosts[HMI], 230)
    dns_tunnel(scene, hosts[CAMERA], 160)
    plc_stop(scene, hosts[CAMERA], hosts[PLCS[0]], 285)
    return scene


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m rimewatch_trainer.simulator.demo", description=__doc__)
    parser.add_argument("out", type=Path, help="the pcap file to write")
    out = parser.parse_args().out
    out.parent.mkdir(parents=True, exist_ok=True)
    demo_scene().write(out)
