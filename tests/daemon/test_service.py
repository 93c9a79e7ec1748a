"""The daemon on real interfaces: what it reports, and to whom."""

import csv
import json
import os
import re
import signal
import socket
import stat
import subprocess
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.agent import RIMEWATCH, Agent, json_lines, openings, rimewatch, scan
from tests.support.needs import need_tools
from tests.support.netns import stop
from tests.support.rsyslog import Rsyslog


def test_a_scan_reaches_rsyslog_as_one_incident_and_can_be_watched(lan, tmp_path):
    need_tools("promtool")
    with Rsyslog(tmp_path / "collector", host=lan.target, address="127.0.0.1") as collector:
        config = {"telemetry": {"interval_s": 1, "sample_log": True, "prometheus": {"enabled": True}}}
        agent = Agent(lan.target, tmp_path, "-i", "eth0", "--syslog", collector.url("udp"), config=config).start()
        scan(lan.scanner, lan.target.address)
        [opening, *_] = collector.wait_for(collector.alerts)

        shown = rimewatch("status", env=agent.env)
        assert shown.returncode == 0, shown.stdout
        for expected in ("healthy", "eth0 up", "1 open", lan.scanner.address, f"{collector.url('udp')} ok"):
            assert expected in shown.stdout

        agent.wait_for(lambda: metrics(lan.target)["rimewatch_open_incidents"] == 1, "Prometheus")
        assert metrics(lan.target)["rimewatch_packets_total"] >= 2000
        linted = subprocess.run(["promtool", "check", "metrics"], input=scrape(lan.target), capture_output=True)
        assert (linted.returncode, linted.stdout + linted.stderr) == (0, b"")
        assert lan.target.run("ss", "-Hltn", "sport = 9477").stdout.split()[3] == "127.0.0.1:9477"
        for path in (agent.socket, agent.socket.parent, agent.state, agent.logs, *agent.logs.iterdir()):
            assert not path.stat().st_mode & stat.S_IRWXO, path

        stats = agent.stop()
        collector.wait_for(lambda: collector.alerts()[-1]["rimewatch"]["state"] == "close")
        collector.wait_for(lambda: collector.events()[-1]["rimewatch"]["state"] == "stopped")
    assert openings(collector.alerts()) == [("scan", lan.scanner.address)]
    assert opening["dest_ip"] == lan.target.address
    assert [e for e in json_lines(agent.logs / "eve.json") if e["event_type"] == "alert"] == agent.alerts()
    assert (stats["incidents"], stats["kernel_drops"]) == (1, 0)
    assert len(list(csv.DictReader((agent.logs / "samples.csv").read_text().splitlines()))) == stats["samples"] > 0
    periods = [e["rimewatch"] for e in json_lines(agent.logs / "stats.json") if e["event_type"] == "stats"]
    assert sum(p["per_second"]["packets"] * p["seconds"] for p in periods) == pytest.approx(stats["packets"], rel=0.05)
    assert "latency_p99_us=" in agent.log()
    assert "no daemon is running" in rimewatch("status", env=agent.env).stderr


def scrape(host):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with host.entered(), direct.open("http://127.0.0.1:9477/metrics", timeout=10) as page:
        return page.read()


def metrics(host):
    families = text_string_to_metric_families(scrape(host).decode())
    return {sample.name: sample.value for family in families for sample in family.samples}


def test_a_blind_sensor_says_so_and_systemd_hears_from_the_loop(network, tmp_path):
    sensor = network.host()
    with Rsyslog(tmp_path / "collector") as collector, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(30)
        config = {
            "output": {"syslog": [collector.destination("local", format="json")]},
            "telemetry": {"silence_s": 1, "heartbeat_s": 1},
        }
        env = {"NOTIFY_SOCKET": tmp_path / "notify", "WATCHDOG_USEC": 3_000_000}
        agent = Agent(sensor, tmp_path, "-i", "lo", "-i", "eth7", config=config, env=env).start()

        def hear(start):
            while not (message := manager.recv(4096).decode()).startswith(start):
                pass
            return message

        assert "lo (up), eth7 (absent)" in hear("READY=1")
        hear("WATCHDOG=1")
        agent.process.send_signal(signal.SIGHUP)
        assert "\nMONOTONIC_USEC=" in hear("RELOADING=1")
        hear("READY=1")
        hear("WATCHDOG=1")

        def said(kind):
            return [event["rimewatch"] for event in collector.events() if event["event_type"] == kind]

        collector.wait_for(lambda: {warning["kind"] for warning in said("warning")} == {"silence", "interface"})
        assert [beat["healthy"] for beat in said("heartbeat")][-1:] == [False]
        shown = rimewatch("status", "--json", "--socket", agent.socket)
        assert (shown.returncode, len(json.loads(shown.stdout)["troubles"])) == (1, 2)
        agent.process.terminate()
        hear("STOPPING=1")
        assert agent.process.wait(30) == 0


def test_a_sensor_that_drops_packets_says_so(lan, tmp_path):
    capture = {"interfaces": ["eth0"], "filter": f"src host {lan.scanner.address}", "buffer_mb": 1}
    agent = Agent(lan.target, tmp_path, config={"capture": capture, "telemetry": {"sustained_s": 5}}).start()

    def warnings():
        return {event["rimewatch"].get("kind") for event in json_lines(agent.logs / "eve.json")}

    def overflow():
        before = agent.status()["kernel_drops"]
        agent.process.send_signal(signal.SIGSTOP)
        for _ in range(2000):
            sock.sendto(bytes(1400), (lan.target.address, 9))
        agent.process.send_signal(signal.SIGCONT)
        agent.wait_for(lambda: agent.status()["kernel_drops"] > before, "the drops to be counted")
        return "drops" in warnings()

    with lan.scanner.entered(), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        agent.wait_for(overflow, "a warning of drops")


def test_a_live_run_and_a_replay_of_the_same_packets_agree(network, tmp_path):
    need_tools("tcpdump")
    sensor, client, server = network.host(), network.host(), network.host()
    switch = network.switch(mirror_to=sensor)
    agent = Agent(sensor, tmp_path, "-i", "eth0", "--sample-log", tmp_path / "live.csv").start()
    pipes = {"stderr": subprocess.PIPE, "text": True}
    meter = sensor.start(*RIMEWATCH, "flows", "-i", "eth0", "-o", tmp_path / "live-flows.csv", **pipes)
    capture = tmp_path / "same.pcap"
    lossless = ("--immediate-mode", "-B", "32768", "-s", "2048")
    tcpdump = sensor.start("tcpdump", "-n", "-i", "eth0", *lossless, "-Z", "root", "-w", capture, **pipes)
    assert "capturing on" in meter.stderr.readline()
    assert "listening on" in tcpdump.stderr.readline()

    for host, address in ((client, "10.0.0.2/24"), (server, "10.0.0.1/24")):
        host.sysctl("net.ipv6.conf.default.disable_ipv6=1")  # or its chatter would go on as the three stop in turn
        switch.plug(host, address)
    download(client, server, 300_000)
    scan(client, server.address)
    for host in (client, server):
        host.ip("link set eth0 down")
    agent.wait_for_scan(client.address)
    live = agent.stop()
    assert stop(meter) == 0
    assert stop(tcpdump) == 0

    replay_to = ("--stats", tmp_path / "replayed", "--sample-log", tmp_path / "replayed.csv")
    done = rimewatch("replay", capture, "--json", *replay_to)
    replayed = json.loads((tmp_path / "replayed").read_text())
    for name in ("packets", "tcp_packets", "skipped", "flows", "samples", "incidents"):
        assert live[name] == replayed[name], name
    assert untimed(tmp_path / "live.csv") == untimed(tmp_path / "replayed.csv")
    assert essence(agent.alerts()) == essence(map(json.loads, done.stdout.splitlines()))
    assert rimewatch("flows", capture, "-o", tmp_path / "flows.csv").returncode == 0
    assert untimed(tmp_path / "live-flows.csv") == untimed(tmp_path / "flows.csv")


def untimed(path):
    """On a veth, each capture stamps a TCP segment for itself, so times differ by a microsecond here and there."""
    timed = re.compile(r"[Tt]ime|Duration|IAT|/s|Rate|Active|Idle|score|_us|batch|cpu")
    rows = csv.DictReader(path.read_text().splitlines())
    return [{name: value for name, value in row.items() if not timed.search(name)} for row in rows]


def essence(alerts):
    """What does not depend on when the run ended, or on which run it was."""
    wanted = ("family", "state", "flows", "sources", "targets")
    return [(a["src_ip"], a["dest_ip"], *(a["rimewatch"][name] for name in wanted)) for a in alerts]


def download(client, server, size):
    with server.entered():
        listener = socket.create_server((server.address, 8080))
    with client.entered():
        near = socket.create_connection((server.address, 8080), timeout=30)
    with listener, near, listener.accept()[0] as far:
        near.sendall(b"GET /firmware\n")
        far.recv(100)
        for _ in range(size // 30_000):
            far.sendall(os.urandom(30_000))
            missing = 30_000
            while missing:
                missing -= len(near.recv(missing))


def test_receive_offload_changes_no_incident(network, tmp_path):
    """The same traffic is seen on the sender's side of the cable, and after GRO on the receiver's."""
    client, server = network.host(), network.host()
    network.cable(client, "10.0.0.2/24", server, "10.0.0.1/24")
    client.run("ethtool", "-K", "eth0", "gro", "on")
    client.run("sh", "-c", "echo 1000000 > /sys/class/net/eth0/gro_flush_timeout")
    agents = [Agent(host, tmp_path / host.name, "-i", "eth0").start() for host in (server, client)]
    for _ in range(5):
        download(client, server, 600_000)
    scan(client, server.address)
    for agent in agents:
        agent.wait_for_scan(client.address)
    plain, merged = (agent.stop()["interfaces"][0]["packets"] for agent in agents)
    assert merged < plain - 1000, "GRO merged nothing, so this shows nothing"
    assert openings(agents[0].alerts()) == openings(agents[1].alerts()) == [("scan", client.address)]


@pytest.mark.parametrize(
    ("prefix", "words", "message"),
    [
        ((), ["-i", "eth7"], "eth7: no such interface (this machine has lo)"),
        ((), [], "no interface to capture on"),
        (("setpriv", "--bounding-set", "-net_raw"), ["-i", "lo"], "lo: capturing needs root or the CAP_NET_RAW"),
    ],
)
def test_bad_usage_is_one_line(network, tmp_path, prefix, words, message):
    agent = Agent(network.host(), tmp_path, *words)
    done = agent.host.run(*prefix, *agent.command, env=agent.env, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
