"""The real agent detects real scans while a real rsyslog is stopped, and is killed before that returns.

`make check-outage` runs this with an outage of a minute.
"""

import os
import signal
import time

from tests.support.agent import Agent, openings, scan
from tests.support.bundles import tiny_bundle
from tests.support.needs import need_root, need_tools
from tests.support.netns import Network, stop
from tests.support.rsyslog import Rsyslog

OUTAGE_S = float(os.environ.get("RIMEWATCH_OUTAGE_S", 0))  # at least; the scans and the restart take a few seconds
SCANNERS = [f"10.0.0.{number}" for number in range(10, 19)]  # all addresses of the client; each makes an incident
FACILITIES = {"tcp": "local1", "tls": "local2"}  # to tell the two apart at the collector


def identity(alert):
    return alert["rimewatch"]["incident"], alert["rimewatch"]["state"], alert["timestamp"]


def test_every_alert_arrives_after_an_outage_and_a_kill(tmp_path):
    need_root()
    need_tools("ip", "ethtool", "nmap")
    with Network() as network:
        client, server = network.host(), network.host()
        network.cable(client, "10.0.0.2/24", server, "10.0.0.1/24")
        client.add_addresses(*(f"{address}/24" for address in SCANNERS))
        with Rsyslog(tmp_path / "collector", host=server, address="127.0.0.1", tls=True) as collector:
            syslog = [collector.destination(scheme, facility=facility) for scheme, facility in FACILITIES.items()]
            model = tmp_path / "model"
            tiny_bundle(model)
            agent = Agent(server, tmp_path, "-i", "eth0", "--model", model, config={"output": {"syslog": syslog}})

            def scan_from(sources, seconds):
                for source in sources:
                    scan(client, server.address, source, ports="1-200")
                    agent.wait_for_scan(source)
                    time.sleep(seconds / len(sources))

            def received(scheme):
                events = [each["eve"] for each in collector.messages() if FACILITIES[scheme] in each["priority"]]
                return [event for event in events if event["event_type"] == "alert"]

            agent.start()
            scan_from(SCANNERS[:1], 0)
            collector.wait_for(lambda: all(map(received, FACILITIES)))
            collector.stop()
            stopped = time.monotonic()
            scan_from(SCANNERS[1:5], OUTAGE_S / 2)
            stop(agent.process, signal.SIGKILL)
            raised = agent.alerts()
            agent.start()
            scan_from(SCANNERS[5:], OUTAGE_S / 2)
            outage = time.monotonic() - stopped
            collector.start()
            collector.wait_for(lambda: all(("scan", SCANNERS[-1]) in openings(received(each)) for each in FACILITIES))
            agent.stop()
            raised = [identity(alert) for alert in raised + agent.alerts()]

            for scheme in FACILITIES:
                collector.wait_for(lambda scheme=scheme: set(map(identity, received(scheme))) >= set(raised))
                arrived = [identity(alert) for alert in received(scheme)]
                assert [each for each in dict.fromkeys(arrived) if each in raised] == raised
                print(f"{scheme}: all {len(raised)} alerts in {len(arrived)} messages after {outage:.0f} s of outage")
            numbers = [int(each["sequence"]) for each in collector.messages() if FACILITIES["tls"] in each["priority"]]
            assert list(dict.fromkeys(numbers)) == list(range(1, max(numbers) + 1))
