"""What the sensor sends to its destinations raises no alert."""

import socket
import sys

from rimewatch import eve
from tests.detect.test_registry import WITH_TOY
from tests.support.agent import Agent, openings
from tests.support.inboxes import Webhook
from tests.support.needs import REPO


def test_the_first_notification_is_no_incident_though_its_port_is_forbidden(lan, tmp_path):
    with lan.scanner.entered():
        phone = Webhook(lan.scanner.address)
    config = {"toy": {"port": phone.port}, "output": {"notify": [{"url": phone.url(), "lowest_severity": "low"}]}}
    program, env = (sys.executable, "-c", WITH_TOY), {"PYTHONPATH": REPO, "no_proxy": lan.scanner.address}
    with phone:
        agent = Agent(lan.target, tmp_path, "-i", "eth0", config=config, program=program, env=env).start()
        with lan.scanner.entered(), socket.socket() as intruder:
            intruder.connect_ex((lan.target.address, phone.port))
        agent.wait_for(lambda: agent.status()["detectors"]["toy"]["contacts"] >= 2, "the notification to be seen")
        agent.stop()
    assert openings(agent.alerts()) == [("forbidden_port", lan.scanner.address)]
    assert len(phone.posts) == 1
    assert agent.alerts()[-1]["timestamp"] <= eve.now(), "a close at the stop bears the time of the stop"
