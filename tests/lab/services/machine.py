"""A host as a whole computer: with a name, a resolver, a lease, and programs that can be restarted."""

import signal

from tests.lab.scene import FAR_NETWORK
from tests.support.netns import stop, wait_until

OWN_FOLDERS = ["/run/avahi-daemon", "/run/samba", "/run/lldpd", "/etc/avahi/services", "/var/lib/samba", "/tmp"]
NAME_SERVICES = "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n"
# The only route is to the lab's own far side, so an address built into a program leads nowhere.
ON_LEASE = f"""#!/bin/sh
address=${{ip:-$new_ip_address}} gateway=${{router:-$new_routers}}
[ -n "$address" ] || exit 0
ip -4 address show eth0 | grep -q " $address/" || ip -4 address flush eth0
ip address replace $address/24 brd + dev eth0
ip route replace {FAR_NETWORK} via $gateway
printf 'nameserver %s\\n' ${{dns:-$new_domain_name_servers}} > /etc/resolv.conf
"""


class Machine:
    """With a `number` its address is fixed. Without, it has none until it joins."""

    def __init__(self, scene, name, number=None, maker="02:00:00", plugged=True):
        self.scene, self.name, self.host = scene, name, scene.host(name[:8])
        self.folder = scene.folder / name
        self.programs, self.away = {}, False
        self.address = number and f"{scene.subnet}.{number}"
        lines = ["set -e", f"hostname {name}", f"mount --bind {self.write('resolv.conf', '')} /etc/resolv.conf"]
        lines += [f"mount --bind {self.write('nsswitch.conf', NAME_SERVICES)} /etc/nsswitch.conf"]
        for folder in OWN_FOLDERS:
            (own := self.folder / folder.strip("/").replace("/", "-")).mkdir()
            lines += [f"mkdir -p {folder}", f"mount --bind {own} {folder}"]
        script = self.write("enter", "\n".join([*lines, f"export HOME={self.folder}", 'exec "$@"\n']))
        self._enter = "unshare", "--uts", "sh", script
        self.host.sysctl("net.ipv6.conf.default.accept_ra_defrtr=0")
        if plugged:
            scene.switch.plug(self.host, *[f"{self.address}/24 brd +"] * bool(number), mac=self._draw_mac(maker))

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run(self, *command, **options):
        return self.host.run(*self._enter, *command, **options).stdout

    def start(self, name, *command):
        self.programs[name] = command, self.scene.launch(self.host, *self._enter, *command, log=f"{self.name}.{name}")

    def restart(self, name, pause=2):
        stop(self.programs[name][1])
        self.scene.pause(pause)
        self.start(name, *self.programs[name][0])

    def stopped_programs(self):
        return [name for name, (_, process) in self.programs.items() if process.poll() is not None]

    def settle(self, gateway, *resolvers):
        self.host.ip(f"route add {FAR_NETWORK} via {gateway}")
        self.write("resolv.conf", "".join(f"nameserver {each}\n" for each in resolvers))

    def join(self, client, *options):
        """Take a lease with `dhclient` or busybox's `udhcpc`."""
        (script := self.write("on-lease", ON_LEASE)).chmod(0o755)
        if client == "udhcpc":
            words = "busybox", "udhcpc", "-f", "-i", "eth0", "-s", script, "-x", f"hostname:{self.name}", *options
        else:
            files = (
                "-lf",
                self.write("leases", ""),
                "-cf",
                self.write("dhclient.conf", f'send host-name "{self.name}";'),
            )
            words = "dhclient", "-d", "--no-pid", "-sf", script, *files, "eth0"
        self.start("dhcp", *words)
        self._wait_for_lease()

    def renew(self):
        if self.programs["dhcp"][0][0] == "busybox":
            self.programs["dhcp"][1].send_signal(signal.SIGUSR1)
        else:
            self.restart("dhcp", 0)

    def reconnect(self, pause, maker=None):
        """Leave the network and come back, as on waking. With a `maker`, under another MAC, as in a dock."""
        self.away = True
        stop(self.programs["dhcp"][1], signal.SIGKILL)
        self.host.ip("link set eth0 down", "address flush eth0")
        self.scene.pause(pause)
        self.host.ip(*[f"link set eth0 address {self._draw_mac(maker)}"] if maker else [], "link set eth0 up")
        self.start("dhcp", *self.programs["dhcp"][0])
        self._wait_for_lease()
        self.away = False

    def reboot(self, pause, maker=None):
        others = {name: command for name, (command, _) in self.programs.items() if name != "dhcp"}
        for name in others:
            stop(self.programs[name][1])
        self.reconnect(pause, maker)
        for name, command in others.items():
            self.start(name, *command)

    def _wait_for_lease(self):
        def address():
            self.scene.pause(0.5)
            return self.host.run("ip", "-4", "-brief", "address", "show", "eth0").stdout.split()[2:]

        self.address = wait_until(address, f"a lease for {self.name}", 150)[0].partition("/")[0]

    def _draw_mac(self, maker):
        return f"{maker}:{self.scene.rng.randbytes(3).hex(':')}"
