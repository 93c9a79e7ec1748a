"""What a scenario works with: hosts on the recorded switch, seeded settings, clients, and checks of its label."""

import contextlib
import math
import random
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from tests.lab.sandbox import SCRATCH
from tests.support.netns import Network

FAR_NETWORK = "198.18.0.0/15"  # set aside for tests by RFC 2544
MANY_SOURCES = 8  # from here on a manifest says `*`, and the incident is known by its victim


@dataclass(frozen=True)
class Attack:
    attackers: str
    victims: str
    onset: float
    packets: str  # a capture filter


class Scene(Network):
    def __init__(self, switch, seed, seconds, stratum=(0, 1), subnet=None):
        super().__init__()
        self.rng = random.Random(seed)  # for settings only: threads would draw from it in any order
        self.settings = {}
        self.folder = Path(tempfile.mkdtemp(dir=SCRATCH))
        self.folder.chmod(0o755)
        self.over = threading.Event()
        self.attack = None
        self.has_bystanders = False
        self.expected_packets = []
        self.seconds = self.draw("seconds", *seconds)
        third = self.rng.randrange(256)
        self.subnet = subnet or self.rng.choice([f"192.168.{third}", f"10.{third}.1", f"172.20.{third}"])
        self._free = self.rng.sample(range(1, 255), 254)
        self.switch = switch
        self._stratum = stratum
        self._threads = []
        self._failures = []
        self._checks = []

    def __exit__(self, *error):
        self.over.set()
        return super().__exit__(*error)

    def draw(self, name, low, high, share=None):
        """A setting, even on a log scale. Whole bounds give a whole number."""
        value = low * math.exp((self.rng.random() if share is None else share) * math.log(high / low))
        self.settings[name] = round(value) if isinstance(low, int) and isinstance(high, int) else round(value, 4)
        return self.settings[name]

    def spread(self, name, low, high):
        """Like `draw`, but each take of a scenario gets its own part of the range."""
        take, takes = self._stratum
        return self.draw(name, low, high, (take + self.rng.random()) / takes)

    def pick(self, name, *options):
        self.settings[name] = self.rng.choice(options)
        return self.settings[name]

    def take_numbers(self, count):
        """Host numbers in the subnet that nobody has yet."""
        return [self._free.pop() for _ in range(count)]

    def device(self, addresses=1, ipv6=False, numbers=None):
        """A host on the switch, with addresses of one IP version."""
        host = self.host()
        host.sysctl(
            f"net.ipv6.conf.default.disable_ipv6={int(not ipv6)}",
            "net.ipv6.conf.default.accept_dad=0",
            "net.ipv6.conf.default.router_solicitations=0",
            f"net.ipv4.ip_default_ttl={self.rng.choice([64, 64, 128, 255])}",
            f"net.ipv4.tcp_timestamps={self.rng.choice([0, 1, 1])}",
        )
        numbers = numbers or self.take_numbers(addresses)
        self._free = [number for number in self._free if number not in numbers]
        prefix = "fd00:" + self.subnet.replace(".", ":")
        self.switch.plug(host, *(f"{prefix}::{n:x}/64" if ipv6 else f"{self.subnet}.{n}/24" for n in numbers))
        return host

    def devices(self, count):
        return [self.device() for _ in range(count)]

    def far_side(self, count, *users):
        """A gateway that itself holds `count` addresses beyond the subnet. Returns it and those addresses."""
        gateway = self.device()
        numbers = self.rng.sample(range(2 * 256 * 254), count)
        addresses = [f"198.{18 + n // 254 // 256}.{n // 254 % 256}.{1 + n % 254}" for n in numbers]
        gateway.add_addresses(*(f"{address}/32" for address in addresses), interface="lo")
        for user in users:
            user.ip(f"route add {FAR_NETWORK} via {gateway.address}")
        return gateway, addresses

    def launch(self, host, *command, log=None, **options):
        """Start a program in the background, with its output in a file of the scene."""
        with open(self.folder / (log or "other.log"), "ab") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output} | options
            return host.start(*command, cwd=self.folder, **options)

    def log(self, name):
        return (self.folder / name).read_text(errors="replace")

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def spawn(self, host, client, *arguments):
        """Run a function in a thread on a host, as are the programs it starts. If it fails, so does the scene."""

        def work():
            try:
                with host.entered():
                    client(*arguments)
            except Exception as error:
                if not self.over.is_set():
                    self._failures.append(error)

        self._threads.append(threading.Thread(target=work, daemon=True))
        self._threads[-1].start()

    def ticks(self, period, jitter=0.0):
        """Yield now and then once a period, until the scene is over."""
        due = time.monotonic()
        while not self.over.wait(max(0, due - time.monotonic())):
            yield
            due = max(due + period * random.uniform(1 - jitter, 1 + jitter), time.monotonic() - period)

    def repeat(self, host, period, action, *arguments, jitter=0.0, may_fail=False):
        """Do something once a period. It must work at least once and, unless `may_fail`, every time."""
        successes = []

        def client():
            self.pause(random.uniform(0, min(period, 2)))
            for _ in self.ticks(period, jitter):
                with contextlib.suppress(*((OSError, EOFError, RuntimeError) if may_fail else ())):
                    successes.append(action(*arguments))

        self.spawn(host, client)
        self.check(lambda: successes, f"{action.__name__} worked at least once")

    def pause(self, seconds):
        self.over.wait(seconds)

    def bystanders(self, *services):
        """In three scenes of four, innocent hosts use the services under attack."""
        for _ in range(self.pick("bystanders", 0, 1, 1, 2)):
            self.has_bystanders = True
            host = self.device(ipv6=":" in services[0].address)
            for service in services:
                period = service.usual_period * self.rng.uniform(0.5, 2)
                self.repeat(host, period, service.visit, jitter=0.4, may_fail=True)

    def begin_attack(self, attackers, victims, by_mac=False):
        """Let the bystanders settle, then note who attacks whom. Attackers send nothing but their attack."""
        self.pause(self.draw("lead_in", 5.0, 12.0) * self.has_bystanders)
        names = [host.mac if by_mac else host.address for host in attackers]
        packets = " or ".join(f"{'arp and ether src' if by_mac else 'src host'} {name}" for name in names)
        label = "*" if len(names) >= MANY_SOURCES else " ".join(names)
        self.attack = Attack(label, " ".join(victims), time.time(), f"({packets})")

    def expect(self, capture_filter, at_least):
        """The recording is kept only if it holds this many such packets."""
        self.expected_packets.append((capture_filter, at_least))

    def expect_attack(self, capture_filter, at_least):
        self.expect(f"{self.attack.packets} and ({capture_filter})", at_least)

    def check(self, condition, claim):
        """The recording is kept only if `condition()` holds at the end."""
        self._checks.append((condition, claim))

    def finish(self):
        self.over.set()
        deadline = time.monotonic() + 10
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        if self._failures:
            raise self._failures[0]
        for condition, claim in self._checks:
            require(condition(), claim)


def require(holds, claim):
    if not holds:
        raise RuntimeError(f"not true: {claim}")


def firewall(host, *rules):
    """Filter what a host receives, by nftables rules."""
    chain = "\n".join(["type filter hook input priority 0", *rules])
    host.run("nft", "-f", "-", input=f"table inet lab {{\nchain input {{\n{chain}\n}}\n}}\n")


def play_dead(host):
    """Keep a host's addresses assigned, but answer nothing, not even ARP."""
    host.sysctl("net.ipv4.conf.all.arp_ignore=8")
    firewall(host, "drop")


def throttle(host, kilobits):
    host.run(
        "tc", "qdisc", "add", "dev", "eth0", "root", "tbf", "rate", f"{kilobits}kbit", "burst", "8k", "latency", "200ms"
    )
