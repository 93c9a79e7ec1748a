"""Test hosts in network namespaces with no route out. Needs root, iproute2 and ethtool.

    with Network() as network:
        client, server, sensor = network.host(), network.host(), network.host()
        switch = network.switch(mirror_to=sensor)      # or: network.cable(client, "10.0.0.1/24", server, "10.0.0.2/24")
        switch.plug(client, "10.0.0.1/24")
        switch.plug(server, "10.0.0.2/24", "fd00::2/64")
        server.start("nginx", ...)
        server.wait_for_port(80)
        client.run("curl", server.address)

Leaving the block, by an error too, ends every process on these hosts and removes the namespaces.
"""

import contextlib
import ctypes
import itertools
import os
import secrets
import signal
import subprocess
import time
from pathlib import Path

CLONE_NEWNET = 0x40000000
TCP_LISTEN = "0A"


def run(*command, check=True, timeout=60, **options):
    """Run a command to its end. A failure shows what it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=timeout, **options)
    if check and done.returncode:
        raise RuntimeError(f"{' '.join(words)} exited {done.returncode}: {done.stderr or done.stdout}")
    return done


def wait_until(condition, what, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.05)
    return result


def stop(process, how=signal.SIGTERM, grace=10):
    """End a process from `Host.start` together with its children, and return its exit status."""
    for sent in (how, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, sent)
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(grace)
    raise TimeoutError(f"process {process.pid} outlived SIGKILL")


class Host:
    """One namespace. Its interfaces are eth0, eth1... in the order they were connected."""

    def __init__(self, name):
        self.name = name
        self.path = Path("/run/netns", name)  # also what systemd's NetworkNamespacePath= takes
        self.interfaces = []
        self.addresses = []
        self._processes = []

    @property
    def address(self):
        return self.addresses[0]

    @property
    def mac(self):
        return self.run("cat", "/sys/class/net/eth0/address").stdout.strip()

    def command(self, *command):
        """The words that run a command on this host. It gets a private view of the mounts as well."""
        return ["ip", "netns", "exec", self.name, *map(str, command)]

    def run(self, *command, **options):
        return run(*self.command(*command), **options)

    def start(self, *command, **options):
        """Start a process in the background. The options are those of `subprocess.Popen`."""
        process = subprocess.Popen(self.command(*command), start_new_session=True, **options)
        self._processes.append(process)
        return process

    def ip(self, *lines):
        run("ip", "-netns", self.name, "-batch", "-", input="\n".join(lines) + "\n")

    def sysctl(self, *settings):
        self.run("sysctl", "-qw", *settings)

    def add_addresses(self, *addresses, interface="eth0"):
        """Assign addresses written with their prefix length. IPv6 ones are usable at once."""
        self.ip(*(f"address add {each} dev {interface}{' nodad' * (':' in each)}" for each in addresses))
        self.addresses += [each.partition("/")[0] for each in addresses]

    @contextlib.contextmanager
    def entered(self):
        """Move the calling thread onto this host. A socket made inside the block stays there."""
        with open("/proc/thread-self/ns/net") as home, open(self.path) as here:
            _set_namespace(here)
            try:
                yield
            finally:
                _set_namespace(home)

    def listens(self, port, protocol="tcp"):
        with self.entered():
            tables = [Path("/proc/thread-self/net", protocol + version).read_text() for version in ("", "6")]
        sockets = (line.split() for table in tables for line in table.splitlines()[1:])
        return any(
            local.endswith(f":{port:04X}") and (protocol == "udp" or state == TCP_LISTEN)
            for _, local, _, state, *_ in sockets
        )

    def wait_for_port(self, port, protocol="tcp", timeout=30):
        """Wait for a server without sending it a packet."""
        wait_until(lambda: self.listens(port, protocol), f"{protocol} port {port} on {self.name}", timeout)

    def _next_interface(self):
        self.interfaces.append(f"eth{len(self.interfaces)}")
        return self.interfaces[-1]

    def _bring_up(self, interface, addresses, offloads):
        if not offloads:  # frames then have the sizes and checksums that they would have on a wire
            self.run("ethtool", "-K", interface, "tx", "off", "tso", "off", "gso", "off", "gro", "off")
        self.ip(f"link set {interface} up")
        if addresses:
            self.add_addresses(*addresses, interface=interface)

    def _remove(self):
        for process in self._processes:
            stop(process, signal.SIGKILL)
        # Servers that left their process group are still ours: nothing else knows this namespace.
        for pid in map(int, run("ip", "netns", "pids", self.name).stdout.split()):
            if pid != os.getpid():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        run("ip", "netns", "delete", self.name)


class Switch:
    """A bridge in a namespace of its own. Its mirror port gets one copy of every frame that enters."""

    def __init__(self, box, mirror_to):
        self._box = box
        self._mirrored = mirror_to is not None
        self._ports = itertools.count(1)
        _silence(box)
        box.ip("link add name bridge type bridge mcast_snooping 0", "link set dev bridge up")
        if mirror_to:
            _silence(mirror_to)
            interface = mirror_to._next_interface()
            box.ip(f"link add name mirror up type veth peer name {interface} netns {mirror_to.name}")
            mirror_to.ip(f"link set {interface} up")

    def plug(self, host, *addresses, offloads=False, mirrored=True, mac=None):
        """Connect a host, and return the name of its new interface."""
        port, interface = f"port{next(self._ports)}", host._next_interface()
        self._box.ip(f"link add name {port} up master bridge type veth peer name {interface} netns {host.name}")
        if mac:
            host.ip(f"link set {interface} address {mac}")
        if self._mirrored and mirrored:
            rules = (
                f"qdisc add dev {port} ingress\n"
                f"filter add dev {port} ingress u32 match u32 0 0 action mirred egress mirror dev mirror\n"
            )
            run("tc", "-netns", self._box.name, "-batch", "-", input=rules)
        host._bring_up(interface, addresses, offloads)
        # The kernel tells the bridge of a new carrier up to a second late, unless it is asked about the link.
        wait_until(lambda: "state UP" in run("ip", "-netns", self._box.name, "link", "show", port).stdout, port)
        return interface


class Network(contextlib.ExitStack):
    """Makes hosts and links, and removes them on exit."""

    def host(self, role="host"):
        host = Host(f"rw-{role}-{os.getpid()}-{secrets.token_hex(4)}")
        run("ip", "netns", "add", host.name)
        self.callback(host._remove)
        host.ip("link set lo up")
        return host

    def cable(self, one, one_address, other, other_address, offloads=False):
        """Join two hosts by a veth pair, and return the names of its two ends."""
        near, far = one._next_interface(), other._next_interface()
        one.ip(f"link add name {near} type veth peer name {far} netns {other.name}")
        one._bring_up(near, [one_address], offloads)
        other._bring_up(far, [other_address], offloads)
        return near, far

    def switch(self, mirror_to=None):
        return Switch(self.host("switch"), mirror_to)


def _silence(host):
    """Keep a switch or sensor from adding IPv6 chatter of its own."""
    host.sysctl("net.ipv6.conf.default.disable_ipv6=1")


def _set_namespace(file):
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), f"cannot enter {file.name}")
