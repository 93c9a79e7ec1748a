"""Type the commands of docs/first-hour.md, as they stand there, into a clean Debian machine under real systemd.

Run by `make check-first-hour`, after `make deb`. The phone is a test server that takes ntfy's messages.
"""

import re
import shutil
import time

import pytest

from tests.deploy.container import Container, make_root
from tests.deploy.packages import SUITES, package
from tests.docs.pages import CODE_BLOCK, DOCS
from tests.support.inboxes import Webhook
from tests.support.needs import need_root, need_tools
from tests.support.netns import Network, wait_until

MOST_S = 300
PASSWORD = "a-long-password"
# What the reader answers at a prompt, and what a container has no need of.
AT_THE_KEYBOARD = """
set -e
cd /root
sudo() { "$@"; }
apt() { yes | command apt "$@"; }
echo 'rimewatch rimewatch/interface string eth0' | debconf-set-selections
"""


def uncomment_notify(machine, block, url):
    """The edit that the page asks for: its two lines stand in the installed file, behind a `# `."""
    config = machine.root / "etc/rimewatch/rimewatch.yaml"
    lines = block.removeprefix("output:\n")
    commented = re.sub(r"(?m)^  ", "  # ", lines)
    assert commented in config.read_text()
    config.write_text(config.read_text().replace(commented, re.sub(r"ntfys://\S+", url, lines)))


@pytest.mark.parametrize("release", SUITES, ids=SUITES.values())
def test_the_page_leads_to_a_message_on_the_phone(tmp_path, release):
    need_root()
    need_tools("mmdebstrap", "systemd-nspawn", "nmap", "ping")
    deb = package(release)
    make_root(root := tmp_path / "root", release)
    shutil.copy(deb, root / "root")
    with Network() as network:
        pi, office, laptop, server = (network.host(role) for role in ("pi", "office", "laptop", "server"))
        switch = network.switch(mirror_to=pi)
        for host, last in (pi, 5), (office, 20), (laptop, 30), (server, 10):
            switch.plug(host, f"192.168.1.{last}/24")
        office.start("ping", "-q", "-w", 3 * MOST_S, server.address)
        with server.entered():
            phone = Webhook(server.address)
        with phone, Container(root, pi) as machine:
            began = time.monotonic()
            for language, block in CODE_BLOCK.findall((DOCS / "first-hour.md").read_text(encoding="utf-8")):
                if language == "yaml":
                    uncomment_notify(machine, block, phone.url("ntfy", "topic?mode=private"))
                elif block.startswith("nmap"):
                    laptop.run(*block.split(), "-n")
                    wait_until(lambda: len(phone.posts) > 1, "the scan's message")
                else:
                    typed = re.sub(r".* console user .*", rf"echo {PASSWORD} | \g<0> --password-stdin", block)
                    said = machine.say(AT_THE_KEYBOARD + typed)
                    assert not re.search("(?m)^(warn|FAIL) ", said), said
                print(f"{time.monotonic() - began:5.1f} s  {block.splitlines()[-1].strip()}")
            took = time.monotonic() - began
            test, alert = phone.posts
            assert test["title"].startswith("TEST ")
            assert alert["title"] == f"{laptop.address} is scanning Office PC"
            link = alert["message"].splitlines()[-1]
            assert link.startswith(f"https://{pi.address}:8477/incidents/")
            assert "password" in laptop.run("curl", "-ksSL", "--noproxy", "*", link).stdout
    shutil.rmtree(root)
    assert took < MOST_S
