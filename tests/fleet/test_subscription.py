"""The console's session at a real mosquitto, in both versions of MQTT."""

import contextlib

import pytest

from rimewatch.fleet.subscription import Subscription
from rimewatch.output.broker import FleetSettings
from rimewatch.output.network import resolve
from tests.support.mosquitto import PASSWORD, Mosquitto
from tests.support.netns import run, wait_until


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


def subscribed(broker, root, version):
    settings = FleetSettings(broker.url(f"/{root}"))
    return contextlib.closing(Subscription(settings, root.replace("/", ""), resolve(settings.address)[0], version))


def publish(broker, topic, text):
    login = "-h", "127.0.0.1", "-p", broker.port, "-u", "sensor", "-P", PASSWORD
    run("mosquitto_pub", *login, "-q", 1, "-t", topic, "-s", input=text)


def heard_up_to(subscription, last):
    wait_until(lambda: last in [each.payload for each in subscription.receive(0.1)], repr(last))
    return [each.payload for each in subscription.receive(0)]


@pytest.mark.parametrize("version", [4, 5])
def test_an_event_waits_for_a_console_that_is_away_and_comes_again_unless_it_was_stored(broker, version):
    root = f"plant/v{version}"
    with subscribed(broker, root, version):
        pass
    publish(broker, f"{root}/pi", "first")
    with subscribed(broker, root, version) as crashing:
        heard_up_to(crashing, b"first")
    publish(broker, f"{root}/pi", "second")
    with subscribed(broker, root, version) as storing:
        assert heard_up_to(storing, b"second") == [b"first", b"second"]


def test_huge_messages_are_withheld_and_hold_up_no_other(broker):
    with subscribed(broker, "plant/big", 5) as subscription:
        for text in *["x" * (300 << 10)] * 21, "small":
            publish(broker, "plant/big/pi", text)
        assert heard_up_to(subscription, b"small") == [b"small"]
