"""Delivery to a real mosquitto."""

import json
import os
import signal
import socket

import msgspec
import pytest

from rimewatch.eve import notice
from rimewatch.output.router import send_test
from tests.support.alerts import alert, incidents, settings
from tests.support.mosquitto import Mosquitto
from tests.support.netns import wait_until


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker") as broker:
        yield broker


def sent(router, count):
    wait_until(lambda: router.health()[0]["sent"] == count, "delivery")


def test_a_broker_that_hangs_and_stops_gets_its_backlog_later(broker, start):
    router = start(broker.url(), hostname="pi")
    router.send(alert(0))
    sent(router, 1)
    broker.stop()
    broker.start()
    router.send(alert(1))
    sent(router, 2)
    assert incidents(broker.events("rimewatch/pi")) == [0, 1]
    os.kill(broker.process.pid, signal.SIGSTOP)
    for number in range(2, 50):
        router.send(alert(number))
    broker.stop(signal.SIGKILL)
    wait_until(lambda: router.health()[0]["error"], "the failure to show")
    router.close()
    broker.start()
    sent(start(mqtt=[broker.url()], hostname="pi"), 48)
    assert incidents(broker.events("rimewatch/pi")) == list(range(50))


def test_the_status_is_retained_and_a_test_does_not_touch_it(broker, start):
    entry = {"url": broker.url("/plant/ids"), "home_assistant": True}
    router = start(mqtt=[entry], hostname="cell.7")
    for event in alert(1, src_name="camera"), alert(1, "close"), notice("heartbeat", "alive"):
        router.send(event)
    sent(router, 3)
    assert send_test(settings(mqtt=[entry], hostname="cell.7"), [alert(2)])[0]["sent"] == 1
    retained = broker.retained()
    running = json.loads(retained["homeassistant/binary_sensor/rimewatch_cell_7/running/config"])
    latest = json.loads(retained["homeassistant/sensor/rimewatch_cell_7/latest/config"])
    assert retained[running["state_topic"]] == running["payload_on"]
    assert json.loads(retained[latest["state_topic"]])["title"] == "camera is scanning 10.0.0.9 and 2 others"
    assert "plant/ids" not in retained
    router.close()
    assert broker.retained()["plant/ids/status"] == "offline"


def test_tls_checks_the_brokers_name_and_refusals_are_named_without_the_password(broker):
    secure = {"url": broker.url(tls=True), "ca_file": str(broker.certificates / "ca.pem")}
    entries = [
        secure | {"topic": "plant/a", "server_name": "collector.test"},
        secure | {"topic": "plant/b", "server_name": "other.test"},
        broker.url("/plant/c", password="wr0ng"),
        broker.url("/forbidden"),
    ]
    results = send_test(settings(mqtt=entries), [alert()])
    assert [result["sent"] for result in results] == [1, 0, 0, 0]
    assert "certificate is not trusted" in results[1]["error"]
    assert results[2]["error"] == "the broker refused the connection: not authorized"
    assert results[3]["error"] == "the broker refused the topic forbidden: not authorized"
    assert "s3cr3t" not in str(results) and "wr0ng" not in str(results)


@pytest.mark.parametrize("answer", [b"\x20\x02\x00\x01", b""])  # CONNACK: unacceptable protocol version; or none
def test_a_broker_that_knows_only_version_3_is_spoken_to_in_that(start, answer):
    with socket.create_server(("127.0.0.1", 0)) as old:
        old.settimeout(30)
        start(f"mqtt://127.0.0.1:{old.getsockname()[1]}")
        versions = []
        for _ in range(2):
            with old.accept()[0] as connection:
                versions.append(connection.recv(1000).partition(b"MQTT")[2][0])
                connection.sendall(answer)
    assert versions == [5, 4]


@pytest.mark.parametrize("key", ["mqtt", "syslog"])
@pytest.mark.parametrize(
    "url", ["mqtt://u:s3c/r3t@b", "mqtt://u:12/s3c@b", "mqtt://u:s3c#r@b", "mqt://u:s3c@b", "mqtt://u:s3c@b/a/+"]
)
def test_a_bad_url_is_refused_without_being_shown(key, url):
    with pytest.raises(msgspec.ValidationError) as refusal:
        settings(**{key: [url]})
    assert "s3c" not in str(refusal.value)


def test_a_backlog_drains_within_the_brokers_receive_maximum(tmp_path, start):
    with Mosquitto(tmp_path / "broker", options="max_inflight_messages 3") as broker:
        broker.stop()
        router = start(mqtt=[{"url": broker.url(), "home_assistant": True}], hostname="pi")
        for number in range(60):
            router.send(alert(number))
        broker.start()
        sent(router, 60)
        assert incidents(events := broker.events("rimewatch/pi")) == list(range(60)) and len(events) == 60


@pytest.mark.parametrize("limit", ["max_packet_size 900", "message_size_limit 900"])
def test_an_event_above_the_brokers_size_limit_is_shortened(tmp_path, start, limit):
    with Mosquitto(tmp_path / "broker", options=limit) as broker:
        router = start(broker.url(), hostname="pi")
        router.send(alert(0, reasons=[{"feature": "f", "text": "x" * 2000}]))
        router.send(alert(1, reasons=[]))
        sent(router, 2)
        events = {event["rimewatch"]["incident"]: event["rimewatch"] for event in broker.events("rimewatch/pi")}
        assert events.keys() == {"i0", "i1"} and events["i0"]["truncated"]


def test_a_refused_discovery_topic_is_a_trouble_and_holds_up_no_event(tmp_path, start):
    with Mosquitto(tmp_path / "broker", trees=["rimewatch"]) as broker:
        router = start(mqtt=[{"url": broker.url(), "home_assistant": True}], hostname="pi")
        router.send(alert())
        sent(router, 1)
        assert "refused the topic homeassistant/" in router.health()[0]["error"]
