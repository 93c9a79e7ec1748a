"""From real guessing to a phone, a broker and a ban, with the real agent, mosquitto and fail2ban."""

import contextlib
import secrets
import shutil
import signal
import time
from datetime import datetime

from tests.support.agent import Agent, openings
from tests.support.inboxes import Webhook
from tests.support.mosquitto import Mosquitto
from tests.support.needs import REPO, need_root, need_tools
from tests.support.netns import Network, stop, wait_until

SERVER, ROUTER, STRANGER = "10.0.0.1", "10.0.0.2", "203.0.113.7"
NGINX = """daemon off; pid {0}/nginx.pid; user root; events {{}}
http {{ access_log off; server {{ listen 80; auth_basic test; auth_basic_user_file /dev/null; }} }}"""


def guess(host, attempts=40):
    """How many of the attempts were answered."""
    urls = [f"http://admin:{secrets.token_hex(4)}@{SERVER}/" for _ in range(attempts)]
    options = ("-s", "--noproxy", "*", "-m", 2, "--fail-early", "--rate", "20/s", "-H", "Connection: close")
    return host.run("curl", *options, *urls, check=False).stdout.count("<title>401")


def start_fail2ban(host, folder, log):
    """With only our jail, and a firewall that is the host's own."""
    shutil.copytree("/etc/fail2ban", folder, ignore=shutil.ignore_patterns("jail.d", "*.local"))
    shutil.copytree(REPO / "deploy/fail2ban", folder, dirs_exist_ok=True)
    (folder / "jail.local").write_text("")
    (folder / "jail.d/rimewatch.local").write_text(f"[rimewatch]\nlogpath = {log}\n")
    places = f"socket = {folder}/socket\npidfile = {folder}/pid\nlogtarget = {folder}/log\ndbfile = :memory:\n"
    (folder / "fail2ban.local").write_text(f"[Definition]\n{places}")
    host.start("fail2ban-server", "-f", "-c", folder, "start")
    wait_until(lambda: (folder / "log").exists() and "' started" in (folder / "log").read_text(), "fail2ban")


def test_guessing_gives_a_notification_an_mqtt_message_and_a_ban(tmp_path):
    need_root()
    need_tools("ip", "ethtool", "nginx", "curl", "fail2ban-server", "nft")
    with Network() as network, contextlib.ExitStack() as stack:
        server, router, stranger, spare = (network.host() for _ in range(4))
        network.cable(server, "10.9.0.1/24", spare, "10.9.0.2/24")
        network.cable(server, f"{SERVER}/24", router, f"{ROUTER}/24")
        network.cable(router, "203.0.113.1/24", stranger, f"{STRANGER}/24")
        router.sysctl("net.ipv4.ip_forward=1")
        server.ip(f"route add 203.0.113.0/24 via {ROUTER}")
        stranger.ip("route add 10.0.0.0/24 via 203.0.113.1")
        (tmp_path / "nginx.conf").write_text(NGINX.format(tmp_path))
        server.start("nginx", "-e", "/dev/null", "-c", tmp_path / "nginx.conf")
        server.wait_for_port(80)
        with server.entered():
            phone = stack.enter_context(Webhook())
        broker = stack.enter_context(Mosquitto(tmp_path / "broker", server))
        output = {"hostname": "gate", "notify": [phone.url()], "mqtt": [broker.url()]}
        agent = Agent(server, tmp_path, "-i", "eth0,eth1,lo", config={"output": output}).start()
        agent.wait_for((agent.logs / "eve.json").exists, "eve.json")
        start_fail2ban(server, tmp_path / "fail2ban", agent.logs / "eve.json")

        began = time.time()
        assert guess(stranger) > 5
        agent.wait_for(lambda: phone.posts, "the notification")
        agent.wait_for(lambda: STRANGER in server.run("nft", "list", "ruleset").stdout, "the ban")
        [alert] = [event for event in broker.events("rimewatch/gate") if "alert" in event]
        opened = datetime.fromisoformat(alert["timestamp"]).timestamp()
        notified = phone.times[0]
        print(f"notified {notified - began:.1f} s after the first guess, {notified - opened:.1f} s after the opening")
        assert [post["title"].partition(" on ")[0] for post in phone.posts] == [f"{STRANGER} is guessing passwords"]
        assert (alert["src_ip"], alert["host"], alert["in_iface"]) == (STRANGER, "gate", "eth1")
        assert guess(stranger, 1) == 0

        broker.stop()
        assert guess(router) == 40
        agent.wait_for(lambda: len(phone.posts) > 1, "the second notification")
        broker.start()
        agent.wait_for(lambda: ROUTER in str(broker.events("rimewatch/gate")), "the backlog")
        assert guess(router, 1) == 1, "a host at home is not banned"
        assert openings(agent.alerts()) == [("brute_force", STRANGER), ("brute_force", ROUTER)]
        assert "s3cr" not in str(agent.status()) + agent.log()

        assert broker.retained() == {"rimewatch/gate/status": "online"}
        stop(agent.process, signal.SIGKILL)
        assert broker.retained() == {"rimewatch/gate/status": "offline"}
