"""python-snap7 programs, stops, starts and stops a controller, while the sensor reports to a test server for ntfy."""

import subprocess
import sys

import pytest

from tests.support.agent import Agent
from tests.support.inboxes import Webhook
from tests.support.needs import REPO, need_root, need_tools
from tests.support.netns import Network

PEER = (sys.executable, REPO / "tests/lab/controllers.py")
PLC, LAPTOP = "10.1.0.21", "10.1.0.50"


@pytest.mark.parametrize("critical", [False, True])
def test_download_stop_start_stop_arrive_in_order(tmp_path, critical):
    """Prints how long each took."""
    need_root()
    need_tools("ip", "ethtool")
    with Network() as network:
        cell, laptop = network.host("cell"), network.host("laptop")
        network.cable(cell, f"{PLC}/24", laptop, f"{LAPTOP}/24")
        cell.start(*PEER, "s7", "serve", PLC)
        with cell.entered():
            phone = Webhook()
        devices = [{"address": PLC, "name": "Filler PLC", "critical": critical}]
        devices += [{"address": LAPTOP, "name": "service-laptop"}]
        output = {"site_name": "Bottling", "notify": [phone.url("ntfy", "plant?mode=private")]}
        with phone:
            agent = Agent(cell, tmp_path, "-i", "eth0", config={"devices": devices, "output": output}).start()
            cell.wait_for_port(102, timeout=60)
            client = laptop.start(*PEER, "s7", "session", PLC, stdout=subprocess.PIPE, text=True)
            sent = [float(line.split()[1]) for line in client.communicate(timeout=60)[0].splitlines()]
            agent.wait_for(lambda: len(phone.posts) >= 4, "four messages")
            agent.stop()
    facts = "Program of Filler PLC changed", "Filler PLC stopped", "Filler PLC started", "Filler PLC stopped"
    assert [post["title"] for post in phone.posts] == [f"{fact} by service-laptop" for fact in facts]
    delays = [arrived - at for at, arrived in zip(sent, phone.times, strict=True)]
    print("\nseconds to the phone:", *(f"{delay:.2f}" for delay in delays))
    assert max(delays[1], delays[3]) < 3
    last = phone.posts[-1]["message"]
    assert last.startswith("Bottling, ") and "It was last told to stop." in last
    assert f"rimewatch maintenance {PLC} --by {LAPTOP} --for 4h" in last
    assert [each["X-Priority"] for each in phone.headers] == ["max" if critical else "high", "max", "max", "max"]
