"""The console's connection to the broker. It publishes nothing, so no sensor can be told anything through it."""

from typing import Any

from paho.mqtt.client import MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from rimewatch.fleet.messages import MAX_BYTES, STATE_TOPICS
from rimewatch.fleet.sites import Received
from rimewatch.output.broker import Connection, FleetSettings
from rimewatch.output.network import CONNECT_S, Peer
from rimewatch.times import DAY

SESSION_S = 7 * DAY  # for which the broker keeps events for a console that is away
BATCH = 20
MAX_PACKET_BYTES = MAX_BYTES + 1024


class Subscription:
    """Events are asked for at QoS 1 in a lasting session, and acknowledged only once they are stored.

    States are asked for at QoS 0. They are retained anyway, and would crowd the events out of the broker's queue.
    """

    def __init__(self, settings: FleetSettings, client_id: str, peer: Peer, version: int) -> None:
        self._waiting: list[MQTTMessage] = []
        self._answers: list[Any] = []
        lasting = {} if version == 5 else {"clean_session": False}
        self._broker = Connection(settings, version, client_id=client_id, manual_ack=True, **lasting)
        client = self._broker.client
        client.on_message = lambda _client, _data, message: self._waiting.append(message)
        client.on_subscribe = lambda _client, _data, _number, reasons, _properties: self._answers.extend(reasons)
        sites = f"{settings.root_topic}/+"
        try:
            self._broker.open(peer, **{"clean_start": False, "properties": _limits()} if version == 5 else {})
            client.subscribe([(sites, 1), *((f"{sites}/{below}", 0) for below in STATE_TOPICS)])
            self._broker.wait(lambda: bool(self._answers) or len(self._waiting) >= BATCH, CONNECT_S)
        except BaseException:
            self.close()
            raise

    def receive(self, seconds: float) -> list[Received]:
        """What has come, after waiting that long for the first. Call `acknowledge` when it is safe."""
        self._broker.read(0 if self._waiting else seconds)
        count = 0
        while count < len(self._waiting) < BATCH:
            count = len(self._waiting)
            self._broker.read(0)
        if refusal := next((each for each in self._answers if each.is_failure), None):
            raise OSError(f"the broker refused the subscription: {str(refusal).lower()}")
        return [Received(each.topic, bytes(each.payload), bool(each.retain)) for each in self._waiting]

    def acknowledge(self) -> None:
        for message in self._waiting:
            self._broker.client.ack(message.mid, message.qos)
        self._waiting.clear()

    def close(self) -> None:
        self._broker.hang_up()


def _limits() -> Properties:
    limits = Properties(PacketTypes.CONNECT)
    limits.SessionExpiryInterval, limits.MaximumPacketSize = SESSION_S, MAX_PACKET_BYTES
    # mosquitto 2.0.11 counts each message that it withholds as in flight for ever. TCP sets the pace anyway.
    limits.ReceiveMaximum = 65535
    return limits
