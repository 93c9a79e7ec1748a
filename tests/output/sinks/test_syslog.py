"""Delivery to a real rsyslog, which runs the snippets that we ship."""

import signal
import socket
import threading

import pytest

from rimewatch.eve import notice
from rimewatch.output.router import send_test
from rimewatch.output.sinks.syslog import links
from tests.support.alerts import alert, health, incidents, settings
from tests.support.needs import need_root, need_tools
from tests.support.netns import Network, wait_until
from tests.support.rsyslog import Rsyslog, make_certificates


def raise_alerts(outputs, numbers):
    for number in numbers:
        outputs.send(alert(number))


def connect(outputs):
    outputs.send(notice("heartbeat", "started"))
    wait_until(lambda: outputs.health()[0]["sent"], "a connection")


def wait_for_incidents(collector, numbers):
    collector.wait_for(lambda: set(incidents(collector.alerts())) >= set(numbers))
    assert incidents(collector.alerts()) == list(numbers)


@pytest.mark.parametrize("body", ["json", "cef", "text"])
def test_rsyslog_parses_every_transport(collector, start, body):
    facilities = {"local": "local0", "udp": "local1", "tcp": "local2", "tls": "local3"}
    destinations = [collector.destination(scheme, format=body, facility=each) for scheme, each in facilities.items()]
    outputs = start(*destinations, hostname="cell-7")
    event = alert(reasons=[{"feature": "name", "value": 1, "text": 'a=b|c\\ "d"]\n<13>e'}])
    outputs.send(event)
    outputs.send(notice("warning", "no packets"))
    collector.wait_for(lambda: len(collector.messages()) == 8)
    for scheme, facility in facilities.items():
        first, second = (each for each in collector.messages() if each["priority"].startswith(facility))
        assert (first["priority"], second["priority"]) == (f"{facility}.err", f"{facility}.warning")
        if scheme != "local":
            assert (first["sensor"], first["time"]) == ("cell-7", "2026-01-02T03:04:05.123456Z")
            assert (first["sequence"], second["sequence"]) == ("1", "2")
        if body == "json":
            assert first["eve"] == event | {"host": "cell-7", "rimewatch": event["rimewatch"] | {"sequence": 1}}
            assert second["eve"]["rimewatch"]["message"] == "no packets"
        elif body == "cef":
            assert (first["cef"]["SignatureID"], first["cef"]["Severity"]) == ("1000001", "7")
            expected = {"rt": "1767323045123", "src": "10.0.0.5", "dpt": "22", "msg": 'a=b|c\\ "d"]\\n<13>e'}
            assert first["cef"]["Extensions"].items() >= expected.items()
            assert second["cef"]["Extensions"]["msg"] == "no packets"
        else:
            assert first["text"].startswith("[medium] scan open: Rimewatch scan: 10.0.0.5 -> 10.0.0.9:22 ")
            assert first["text"].endswith('a=b|c\\ "d"]\\n<13>e (2026-01-02T03:04:05.123456+0000 seq 1)')


@pytest.mark.parametrize("body", ["json", "cef"])
def test_the_smallest_datagram_still_parses(collector, start, body):
    outputs = start(collector.destination("udp", format=body, max_bytes=480), hostname="pi")
    outputs.send(alert())
    [message] = collector.wait_for(collector.messages)
    assert (message["eve"]["src_ip"] if body == "json" else message["cef"]["Extensions"]["src"]) == "10.0.0.5"
    wait_until(lambda: outputs.health()[0]["truncated"] == 1, "the cut to be counted")


def test_an_event_that_cannot_be_formatted_blocks_nothing(collector, start):
    outputs = start(collector.url("tcp"))
    outputs.send(alert(1) | {"timestamp": "never"})
    outputs.send(alert(2))
    wait_for_incidents(collector, [2])
    assert '"incident":"i1"' in collector.events()[0]["rimewatch"]["message"]


def test_octet_counts_over_tcp_and_ipv6(tmp_path, start):
    with Rsyslog(tmp_path / "six", address="::1") as collector:
        outputs = start(collector.destination("tcp", framing="octet-count"))
        raise_alerts(outputs, range(3))
        wait_for_incidents(collector, range(3))
        assert outputs.endpoints() == [("::1", collector.ports["tcp"])]


@pytest.mark.parametrize("scheme", ["tcp", "tls", "udp", "local"])
def test_alerts_wait_for_the_collector_and_streams_repeat_the_recent_ones(collector, start, scheme):
    outputs = start(collector.destination(scheme, format="json"))
    raise_alerts(outputs, range(20))
    wait_until(lambda: outputs.health()[0]["sent"] == 20, "delivery")
    wait_for_incidents(collector, range(20))
    collector.stop()
    raise_alerts(outputs, range(20, 60))
    wait_until(lambda: outputs.health()[0]["error"], "the failure to show")
    assert outputs.health()[0]["queued"] == (60 if scheme in ("tcp", "tls") else 40)
    collector.start()
    wait_for_incidents(collector, range(60))
    sequences = [event["rimewatch"]["sequence"] for event in collector.alerts()]
    if scheme in ("tcp", "tls"):
        assert sequences[-60:] == list(range(1, 61))


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_a_collector_that_hangs_and_is_killed_gets_what_it_never_read(collector, start, scheme):
    outputs = start(collector.destination(scheme))
    connect(outputs)
    collector.hang()
    raise_alerts(outputs, range(30))
    wait_until(lambda: outputs.health()[0]["sent"] == 31, "its kernel to take them")
    collector.stop(signal.SIGKILL)
    collector.start()
    wait_for_incidents(collector, range(30))


def test_alerts_written_to_a_cut_cable_are_not_taken_for_delivered(tmp_path, start, monkeypatch):
    need_root()
    need_tools("ip", "ethtool")
    monkeypatch.setattr(links, "STALL_S", 1)
    with Network() as network:
        sensor, server = network.host(), network.host()
        network.cable(sensor, "10.0.0.1/24", server, "10.0.0.2/24")
        with Rsyslog(tmp_path / "collector", host=server) as collector:
            with sensor.entered():  # the sender's thread stays where it was born
                outputs = start(collector.url("tcp"))
            connect(outputs)
            server.ip("link set eth0 down")
            raise_alerts(outputs, range(30))
            wait_until(lambda: outputs.health()[0]["error"], "the failure to show")
            assert (outputs.health()[0]["sent"], outputs.health()[0]["queued"]) == (1, 31)
            server.ip("link set eth0 up")
            wait_for_incidents(collector, range(30))


def test_a_hanging_resolver_holds_up_nothing_else(collector, start, monkeypatch):
    resolve, answer = socket.getaddrinfo, threading.Event()

    def slowly(host, *rest, **options):
        if host == "collector.test":
            answer.wait()
        return resolve("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", slowly)
    slow = collector.destination("tls", url=f"tls://collector.test:{collector.ports['tls']}")
    outputs = start(slow, collector.url("udp"))
    raise_alerts(outputs, range(3))
    outputs.tick()
    wait_for_incidents(collector, range(3))
    assert health(outputs, slow["url"])["queued"] == 3
    assert outputs.endpoints() == [("127.0.0.1", collector.ports["udp"])]
    answer.set()
    collector.wait_for(lambda: len(collector.alerts()) == 6)
    assert ("127.0.0.1", collector.ports["tls"]) in outputs.endpoints()


def test_a_name_that_does_not_resolve_is_reported(monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    [result] = send_test(settings("udp://collector.test"), [alert()])
    assert (result["error"], result["queued"]) == ("cannot resolve collector.test: Name or service not known", 1)


def test_each_address_of_a_name_is_tried(collector, monkeypatch):
    resolve = socket.getaddrinfo

    def both(_, *rest, **options):
        return resolve("::1", *rest, **options) + resolve("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", both)
    results = send_test(settings(*(f"{s}://collector.test:{collector.ports[s]}" for s in ("udp", "tcp"))), [alert()])
    assert [(result["ok"], result["sent"]) for result in results] == [(True, 1), (True, 1)]
    collector.wait_for(lambda: [event["rimewatch"]["test"] for event in collector.alerts()] == [True, True])


@pytest.mark.parametrize("fault", ["unknown CA", "wrong name", "no client certificate", "foreign client certificate"])
def test_nothing_counts_as_sent_when_either_side_is_not_trusted(collector, tmp_path, fault):
    foreign = make_certificates(tmp_path / "foreign")
    options = {
        "unknown CA": {"ca_file": None},
        "wrong name": {"server_name": "other.test"},
        "no client certificate": {"cert_file": None, "key_file": None},
        "foreign client certificate": {"cert_file": f"{foreign}/sensor.pem", "key_file": f"{foreign}/sensor.key"},
    }[fault]
    [result] = send_test(settings(collector.destination("tls", **options)), [alert()])
    assert (result["ok"], result["sent"], result["queued"]) == (False, 0, 1)
    assert "client" in fault or "certificate is not trusted" in result["error"]
    assert collector.messages() == []


def test_verification_can_be_switched_off(tmp_path):
    with Rsyslog(tmp_path, tls=True, client_certificates=False) as collector:
        assert send_test(settings({"url": collector.url("tls"), "verify": False}), [alert()])[0]["ok"]
        wait_for_incidents(collector, [1])
