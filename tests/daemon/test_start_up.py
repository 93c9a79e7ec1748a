"""A real daemon after a crash, with a torn model and a slip in its configuration."""

import signal
import socket

from tests.support.agent import Agent
from tests.support.bundles import tiny_bundle
from tests.support.inboxes import Webhook
from tests.support.netns import stop


def test_it_starts_on_the_last_good_files_and_tells_the_phone(lan, tmp_path):
    with lan.target.entered():
        phone = Webhook()
    own = tiny_bundle(tmp_path / "own")
    config = {"capture": {"interfaces": ["eth0"]}, "model": "own", "output": {"notify": [phone.url()]}}
    with phone, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        agent = Agent(lan.target, tmp_path, config=config, env={"NOTIFY_SOCKET": tmp_path / "notify"}).start()
        model = agent.status()["model"]
        stop(agent.process, signal.SIGKILL)
        (own / "model.onnx").write_bytes(b"torn")
        agent.configure(config | {"site": {"rules": [{"family": "scan", "sauce": "10.0.0.10"}]}})
        agent.start()
        words = "back after a crash", "its last good copy runs", "the last one that worked is in use"
        agent.wait_for(lambda: all(each in str(phone.posts) for each in words), "the messages")
        assert agent.status()["model"] == model and len(agent.status()["troubles"]) == 2
        tiny_bundle(own)
        agent.configure(config)
        assert agent.reload()
        agent.wait_for(lambda: not agent.status()["troubles"], "the troubles to end")
        agent.stop()
    assert not (agent.state / ".running.json").exists()
