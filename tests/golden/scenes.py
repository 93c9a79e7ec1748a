"""The traffic behind the golden captures. A capture is written once, so a change to the simulator does not move it."""

from rimewatch_trainer.simulator import Scene, demo, payloads
from rimewatch_trainer.simulator.logins import SERVICES
from rimewatch_trainer.simulator.slow_dos import begin, hold
from tests.support import industrial as wire


def ordinary(scene):
    client, server = scene.hosts(2)
    scene.arp(client, server, 0)
    scene.udp_exchange(client, scene.router, 53, *payloads.dns(scene.dice, "www.example.org"), 0.1)
    for at, secure in enumerate((False, True), 1):
        payloads.web_fetch(
            payloads.web_open(scene.tcp(client, server, 443 if secure else 80, at), secure), secure, 4000
        ).close()
    telemetry = payloads.mqtt_open(scene.tcp(client, server, 1883, 3))
    for at in range(10, 300, 40):  # longer than one record
        telemetry.until(at).ask(payloads.mqtt_publish("tank/level", payloads.reading(scene.dice))).settle()
    scene.ping(client, scene.remote(), 4)
    scene.error(server, client, "port", scene.udp(client, server, 40000, 9, b"anyone?", 5), 5)


def scan(scene):
    scanner, target = scene.hosts(2)
    for port in range(20, 100):
        probe = scene.tcp(scanner, target, port, port / 20)
        probe.open().reset() if port in (22, 80) else probe.refused()


def flood(scene):
    attacker, victim = scene.hosts(2)
    for at in scene.times(1000, 3, 0, 0):
        scene.ping(attacker, victim, at, answered=False, data=b"")


def slow_dos(scene):
    attacker, server = scene.hosts(2)
    for number in range(120):
        talk = scene.tcp(attacker, server, 80, number / 50).open()
        begin(talk, "headers")
        for at in (12, 24):
            hold(talk.until(at), "headers", 8)


def logins(scene):
    """On every service, one host guesses and another logs in."""
    for number, (name, service) in enumerate(SERVICES.items()):
        login, guesser, owner = service(scene, scene.host()), scene.host(), scene.host()
        login.port, login.penalty = login.ports[0], 0
        for turn in range(12 if name in ("ssh", "ftp", "telnet") else 2):
            login.session(guesser, number + 2 * turn, [("admin", f"guess{turn}")])
        login.session(owner, number + 30, [("admin", "right")], succeeds=True)


def ics_command(scene):
    """An engineer downloads a block, and stops and starts the controller."""
    talk = scene.tcp(*scene.hosts(2), 102, 0).open()
    work = wire.s7_identity(), wire.s7_download(), wire.s7_stop(), wire.s7_service(b"P_PROGRAM")
    for at, exchange in enumerate(work, 1):
        talk.until(5 * at).exchange(*exchange)
    talk.close()


def arp_spoof(scene):
    spoofer, victim = scene.hosts(2)
    scene.arp(victim, scene.router, 0)
    demo.arp_spoofing(scene, spoofer, victim, 10)


def habits(scene, changed=False):
    hmi, plc, camera, visitor = (scene.host(number) for number in (10, 20, 30, 40))
    cloud, stranger = scene.remote(), scene.remote()
    for at in range(0, 180 if changed else 900, 45):
        scene.arp(hmi, plc, at)
        scene.arp(camera, scene.router, at)
        scene.tcp(hmi, plc, 502, at + 1).open().exchange(*payloads.modbus(scene.dice, 1, 10)).close()
        scene.tcp(camera, cloud, 8883, at + 2).open().exchange(b"\x17" * 90, b"\x17" * 40).close()
    if changed:
        scene.arp(visitor, plc, 60)
        scene.tcp(visitor, plc, 502, 61).open().exchange(*payloads.modbus(scene.dice, 1, 10)).close()
        scene.tcp(camera, stranger, 4444, 90).open().exchange(b"\x17" * 90, b"\x17" * 40).close()


def played(play, seed=None, **options):
    scene = Scene(f"golden/{seed or play.__name__}", **options)
    play(scene)
    return scene


# `NAME.learn` is learned first, and `NAME` is judged by that baseline.
SCENES = {
    **{play.__name__: lambda play=play: played(play) for play in (ordinary, scan, flood, slow_dos, logins, arp_spoof)},
    "ics_command": lambda: played(ics_command),
    "ordinary_ipv6": lambda: played(ordinary, v6=True),
    "anomaly.learn": lambda: played(habits),
    "anomaly": lambda: played(lambda scene: habits(scene, changed=True), "habits"),
}
