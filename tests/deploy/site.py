"""A small network whose switch mirrors to the sensor's host, and a Debian machine on that host."""

import contextlib
import re
import shutil

import pytest

from tests.deploy.container import Container, make_root
from tests.deploy.packages import package
from tests.support.agent import scan
from tests.support.needs import need_root, need_tools
from tests.support.netns import Network, run, wait_until

CONFIG = "/etc/rimewatch/rimewatch.yaml"
INSTALL = "apt-get install -qq --no-install-recommends"
PASSWORD = "a-long-password"


class Site:
    def __init__(self, network):
        need_tools("nmap", "curl")
        self.network = network
        self.sensor, self._scanner, self._target = network.host("sensor"), network.host(), network.host()
        switch = network.switch(mirror_to=self.sensor)
        switch.plug(self._scanner, *(f"10.0.0.{last}/24" for last in range(10, 30)))
        switch.plug(self._target, "10.0.0.1/24")
        self._unused = iter(self._scanner.addresses)

    def scan(self):
        """Scan from an address that has not done so yet, and return it."""
        scan(self._scanner, self._target.address, source := next(self._unused))
        return source

    def browser(self, cookies):
        """A function that fetches a page of the console, logged in as ada."""

        def fetch(path, *fields):
            options = ("-ksSL", "--noproxy", "*", "-b", cookies, "-c", cookies, *(f"-d{each}" for each in fields))
            return self.sensor.run("curl", *options, f"https://127.0.0.1:8477{path}").stdout

        self.sensor.wait_for_port(8477, timeout=120)
        fetch("/login", "name=ada", f"password={PASSWORD}")
        return fetch

    def assert_console_decides(self, cookies):
        fetch = self.browser(cookies)
        page = fetch("/incidents")
        assert self._scanner.address in page
        token, incident = re.search(r'name="csrf" value="(\w+)"', page)[1], re.search(r"/incidents/\w{8,}", page)[0]
        assert "Done: " in fetch(f"{incident}/ack", f"csrf={token}")


class Machine(Container):
    """It has the package in /opt/rimewatch.deb, not yet installed."""

    def __init__(self, root, release, site):
        make_root(root, release)
        super().__init__(root, site.sensor)
        self.site, self.release, self.package = site, release, package(release)
        shutil.copy(self.package, root / "opt/rimewatch.deb")

    def unit(self, name, unit="rimewatch"):
        return self.say(f"systemctl show -P {name} {unit}")

    def assert_detects(self):
        source, alerts = self.site.scan(), "journalctl -t rimewatch -p warning -o cat"
        try:
            wait_until(lambda: re.search(rf"scan.*{re.escape(source)}\b", self.say(alerts)), "the journal", 60)
        except TimeoutError:
            pytest.fail(self.say("journalctl -u rimewatch -n 40 -o cat"))
        return source

    def make_later_package(self, name, *, broken=False):
        """Write /opt/NAME.deb with a higher version. The sensor of a broken one cannot start."""
        folder = self.root / "opt" / name
        run("dpkg-deb", "--raw-extract", self.package, folder, timeout=600)
        run("sed", "-i", f"s/^Version: .*/&.{name}/", folder / "DEBIAN/control")
        if broken:
            run("sed", "-i", "s/ run / run --nonsense /", folder / "usr/lib/systemd/system/rimewatch.service")
        run("dpkg-deb", "-Znone", "--build", folder, timeout=600)
        shutil.rmtree(folder)
        return f"/opt/{name}.deb"

    def leftovers(self):
        """Whatever bears the product's name, outside the logs and lists of the system itself."""
        names = "find /etc /opt /run /usr /var -xdev -name '*rimewatch*' ! -name '*.deb' -prune"
        others = "grep -ho '^rimewatch[^:]*' /etc/passwd /etc/group"
        found = self.run(f"{names} ! -path '/opt/*/*' ! -path '/run/systemd/*' ! -name '*.lock'; {others}", check=False)
        return set(found.stdout.split())


@contextlib.contextmanager
def booted(folder, release):
    need_root()
    need_tools("mmdebstrap", "systemd-nspawn", "dpkg-scanpackages")
    with Network() as network, Machine(folder / "root", release, Site(network)) as machine:
        yield machine
    shutil.rmtree(folder / "root")
