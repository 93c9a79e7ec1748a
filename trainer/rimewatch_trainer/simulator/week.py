"""Write a week in a small bottling plant, ending now, for `make console`. It is never trained on.

Four quiet days are followed by planned work on a controller, a guest, a broken meter, and a laptop that goes bad.
Machines are polled far more slowly than real ones are, so that the week takes seconds to make.
"""

import argparse
import csv
import math
import time
from collections.abc import Iterator
from pathlib import Path
from struct import pack
from typing import NamedTuple

from rimewatch_trainer.simulator import demo, names, payloads, s7
from rimewatch_trainer.simulator.scene import EPOCH, Scene
from rimewatch_trainer.simulator.wire import Host, group

MINUTE, HOUR, DAY = 60, 3600, 86400
WEEK = 7 * DAY
LEARN_DAYS = 4
NETWORK = "192.168.20.0/24"


class Asset(NamedTuple):
    number: int
    maker: str  # the first half of its MAC
    host_name: str = ""  # as it tells DHCP
    name: str = ""  # this and the rest are what the plant's asset list says
    zone: str = ""
    owner: str = ""
    critical: bool = False


ASSETS = {
    "router": Asset(1, "4c5e0c", "", "Plant router", "Server room", "IT"),
    "historian": Asset(5, "b083fe", "historian", "Historian", "Server room", "IT"),
    "broker": Asset(6, "dca632", "mqtt", "MQTT broker", "Server room", "IT"),
    "recorder": Asset(7, "001132", "nvr", "Video recorder", "Server room", "Facilities"),
    "hmi": Asset(10, "000bab", "", "Line HMI", "Filling line", "Production"),
    "filler": Asset(21, "001b1b", "", "Filler PLC", "Filling line", "Production", True),
    "capper": Asset(22, "001b1b", "", "Capper PLC", "Filling line", "Production", True),
    "labeller": Asset(23, "0080f4", "", "Labeller PLC", "Filling line", "Production"),
    "boiler": Asset(31, "0080f4", "", "Boiler PLC", "Utilities", "Maintenance", True),
    "chiller": Asset(32, "0030de", "", "Chiller PLC", "Utilities", "Maintenance"),
    "meter": Asset(33, "008067", "", "Power meter", "Utilities", "Maintenance"),
    "tank1": Asset(41, "240ac4", "tank-1-level", "Tank 1 level", "Utilities", "Maintenance"),
    "tank2": Asset(42, "240ac4", "tank-2-level", "Tank 2 level", "Utilities", "Maintenance"),
    "cold": Asset(43, "240ac4", "esp-cold-store"),
    "dock": Asset(51, "00408c", "axis-dock", "Dock camera", "Yard", "Facilities"),
    "gate": Asset(52, "00408c", "axis-gate", "Gate camera", "Yard", "Facilities"),
    "printer": Asset(60, "008077", "BRN008077", "Office printer", "Office", "IT"),
    "planning": Asset(101, "b083fe", "DESKTOP-PLAN01", "Planning PC", "Office", "IT"),
    "quality": Asset(102, "b083fe", "DESKTOP-QA02", "Quality PC", "Office", "IT"),
    "engineering": Asset(103, "54ee75", "LAPTOP-ENG", "Engineering laptop", "Office", "Maintenance"),
    "guest": Asset(140, "f0d1a9", "iPad"),
    "service": Asset(141, "54ee75", "service-laptop"),
}
S7_MODELS = {"filler": ("6ES7 315-2EH14-0AB0", (3, 2, 6)), "capper": ("6ES7 314-6EH04-0AB0", (3, 3, 12))}
KINDS = {"historian": "server", "recorder": "camera", "hmi": "hmi", "tank1": "controller", "tank2": "controller"}
PCS = ("planning", "quality", "engineering")
WINDOWS = b"\x3c\x08MSFT 5.0\x37\x0e\x01\x03\x06\x0f\x1f\x21\x2b\x2c\x2e\x2f\x77\x79\xf9\xfc"  # DHCP options 60 and 55


class Plant:
    def __init__(self, start: float) -> None:
        self.start, self.scene = start, Scene("week", network=NETWORK)
        self.scene.lan_rtt, self.scene.quick_acks, self.dice = 0.001, False, self.scene.dice
        self.hosts = {key: self.scene.host(each.number) for key, each in ASSETS.items()}
        for key, host in self.hosts.items():
            host.mac = bytes.fromhex(ASSETS[key].maker) + self.dice.randbytes(3)
        self.scene.router = self.hosts["router"]

    def busy(self, at: float) -> float:
        """From 0 at night to 1 at noon, by this machine's clock."""
        clock = time.localtime(self.start + at)
        return max(math.sin((clock.tm_hour + clock.tm_min / 60 - 6) / 13 * math.pi), 0)

    def every(self, period: float, until: float = WEEK, jitter: float = 0.01) -> Iterator[float]:
        start = self.dice.uniform(20, 60)
        return self.scene.times(1 / period, until - start, start, jitter)

    def lease(self, key: str, at: float) -> None:
        host, router, name = self.hosts[key], self.scene.router, ASSETS[key].host_name.encode()
        options = bytes([12, len(name)]) + name + WINDOWS * (key in (*PCS, "service"))
        transaction = self.dice.noise(4)
        request = payloads.dhcp(3, host, transaction)[:243] + options + b"\xff"
        self.whole(Host(bytes(4), host.mac), group("255.255.255.255"), 68, 67, request, at)
        self.whole(router, host, 67, 68, payloads.dhcp(5, host, transaction)[:243] + b"\x36\x04" + router.ip, at + 0.1)
        self.scene.arp(host, router, at + 1)

    def whole(self, src: Host, dst: Host, sport: int, dport: int, data: bytes, at: float) -> None:
        """A datagram that is not cut short, as the scene's are."""
        self.scene.udp(src, dst, sport, dport, data, at)
        when, frame, length = self.scene.frames.pop()
        self.scene.frames.append((when, frame[:42] + data, length))

    def housekeeping(self) -> None:
        for key, host in self.hosts.items():
            if key in ("router", "guest", "service"):
                continue
            until = WEEK - 9 * HOUR if key == "tank2" else WEEK
            for at in self.every(DAY / 2, until) if ASSETS[key].host_name else ():
                self.lease(key, at - 10)
            for at in self.every(30 * MINUTE, until):
                self.scene.arp(host, self.scene.router, at)
                self.scene.udp_exchange(host, self.scene.router, 123, *payloads.ntp(self.dice), at + 0.1)

    def polling(self) -> None:
        for master, period in (("hmi", 4 * MINUTE), ("historian", 10 * MINUTE)):
            for key in ("filler", "capper", "labeller", "boiler", "chiller", *["meter"] * (master == "historian")):
                port = s7.PORT if key in S7_MODELS else 502
                talk = self.scene.tcp(self.hosts[master], self.hosts[key], port, self.dice.uniform(5, 15)).open()
                if key in S7_MODELS:
                    talk.exchange(*s7.identity(*S7_MODELS[key]))
                for number, at in enumerate(self.every(period)):
                    talk.until(at)
                    if key in S7_MODELS:
                        talk.exchange(*s7.read(1, self.dice.noise(200)))
                    else:
                        talk.exchange(*payloads.modbus(self.dice, number, 100))
                    if master == "hmi" and self.dice.chance(self.busy(at) / 6):
                        setpoint = pack("!HHHBBHH", number & 0xFFFF, 0, 6, 1, 6, 40, self.dice.randrange(100))
                        talk.exchange(*(s7.write(2, self.dice.noise(2)) if key in S7_MODELS else (setpoint, setpoint)))

    def telemetry(self) -> None:
        for key in ("tank1", "tank2", "cold"):
            talk = payloads.mqtt_open(self.scene.tcp(self.hosts[key], self.hosts["broker"], 1883, 15))
            for at in self.every(5 * MINUTE, WEEK - 9 * HOUR if key == "tank2" else WEEK):
                talk.until(at).ask(payloads.mqtt_publish(f"plant/{key}", payloads.reading(self.dice))).settle()
        for key in ("dock", "gate"):
            for at in self.every(20 * MINUTE):
                talk = self.scene.tcp(self.hosts["recorder"], self.hosts[key], 80, at).open()
                payloads.web_fetch(talk, False, int(4000 + 9000 * self.busy(at)), "/still.jpg").close()

    def fetch(self, key: str, name: str, server: Host, size: int, at: float) -> None:
        at = names.ask(self.scene, self.hosts[key], name, names.A, server.ip, at)
        payloads.web_fetch(
            payloads.web_open(self.scene.tcp(self.hosts[key], server, 443, at), True), True, size
        ).close()

    def office(self) -> None:
        sites = {f"www.{name}.example": self.scene.remote() for name in ("mail", "orders", "weather", "supplier")}
        for key in PCS:
            for at in self.every(12 * MINUTE, jitter=1):
                if not self.dice.chance(self.busy(at)):
                    continue
                self.fetch(key, *self.dice.choice(list(sites.items())), self.dice.count(2000, 30000), at)
                if self.dice.chance(0.3):
                    talk = self.scene.tcp(self.hosts[key], self.hosts["historian"], 80, at + 9).open()
                    payloads.web_fetch(talk, False, 9000, "/trends").close()
                if self.dice.chance(0.1):
                    job = b"\x1b%-12345X@PJL\r\n" + bytes(12000)
                    self.scene.tcp(self.hosts[key], self.hosts["printer"], 9100, at + 20).open().ask(job).close()
        vault = self.scene.remote()
        for at in self.every(6 * HOUR):
            self.fetch("historian", "eu.backup.example", vault, 20000, at)
        for at in self.scene.times(1 / (5 * MINUTE), 2 * HOUR, 5.2 * DAY, 1):
            self.fetch("guest", *self.dice.choice(list(sites.items())), 9000, at + 5)

    def command(self, client: str, plc: str, *steps: tuple[float, s7.Exchange]) -> None:
        talk = self.scene.tcp(self.hosts[client], self.hosts[plc], s7.PORT, steps[0][0] - 1).open()
        for at, exchange in steps:
            talk.until(at).exchange(*exchange)
        talk.close()

    def events(self) -> None:
        scene, hosts, at = self.scene, self.hosts, 4.6 * DAY
        self.command("engineering", "capper", (at, s7.stop()), (at + 20, s7.download(1)), (at + 70, s7.start()))
        self.lease("guest", 5.2 * DAY)
        maker = scene.remote()
        for at in scene.times(1 / HOUR, 20 * HOUR, 6.1 * DAY, 0.3):
            self.fetch("gate", "updates.camera-cloud.example", maker, 3000, at)
        at = WEEK - 50 * MINUTE
        self.lease("service", at)
        demo.port_scan(scene, hosts["service"], hosts["filler"], at + 4 * MINUTE)
        demo.telnet_guessing(scene, hosts["service"], hosts["dock"], at + 11 * MINUTE)
        self.command("service", "filler", (at + 24 * MINUTE, s7.download(1)), (at + 25 * MINUTE, s7.stop()))


def write_week(folder: Path, end: float) -> None:
    """Two captures, an asset list to import between them, and a configuration that learns for the quiet days."""
    plant = Plant(end - WEEK)
    for part in (plant.housekeeping, plant.polling, plant.telemetry, plant.office, plant.events):
        part()
    shift = plant.start - EPOCH
    plant.scene.frames = [(at + shift, frame, length) for at, frame, length in plant.scene.frames if at < WEEK]
    folder.mkdir(parents=True, exist_ok=True)
    for name, first, last in (("first-hour", 0, HOUR), ("week", HOUR, WEEK)):
        plant.scene.first, plant.scene.last = first + shift, last + shift
        plant.scene.write(folder / f"{name}.pcap")
    (folder / "week.yaml").write_text(f"site:\n  learn_days: {LEARN_DAYS}\n")
    with open(folder / "assets.csv", "w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["mac", "name", "zone", "owner", "critical", "kind"])
        for key, each in ASSETS.items():
            if each.name:
                table.writerow(
                    [plant.hosts[key].mac.hex(":"), *each[3:6], "yes" if each.critical else "no", KINDS.get(key)]
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m rimewatch_trainer.simulator.week", description=__doc__)
    parser.add_argument("folder", type=Path, help="gets first-hour.pcap, week.pcap, week.yaml and assets.csv")
    write_week(parser.parse_args().folder, time.time())
