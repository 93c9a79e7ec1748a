"""MQTT: each event as EVE on one topic at QoS 1, a retained status with a last will, and retained states."""

import contextlib
import os
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import msgspec

from rimewatch.eve import Event, to_json
from rimewatch.output import home_assistant
from rimewatch.output.broker import DEFAULT_PORTS, ROOT_TOPIC, BrokerSettings, Connection, HungUp, in_newest_version
from rimewatch.output.importance import is_news
from rimewatch.output.network import STALL_S, Peer, resolve
from rimewatch.output.shorten import ever_shorter
from rimewatch.output.sink import Link, Sink
from rimewatch.output.site_report import LIST_TOPIC, REPORT_TOPIC

HANG_UPS = 2
_HEADER_BYTES = 12  # of a publication, beside its topic and payload


class MqttSettings(BrokerSettings, frozen=True):
    home_assistant: bool = False
    fleet: bool = False


class Publication(NamedTuple):
    topic: str
    payload: str
    retain: bool = False
    event: Event | None = None  # what the payload spells out. The rest is state, which the sensor can do without.


class Mqtt(Sink):
    key = "mqtt"
    Settings = MqttSettings
    schemes = tuple(DEFAULT_PORTS)

    def __init__(self, settings: MqttSettings, hostname: str) -> None:
        super().__init__(settings, hostname)
        self.hang_ups = {"events": 0, "states": 0}  # times in a row that the broker ended the link at these
        # The same on each connection, so that a broken one ends at once, and its will cannot follow the next greeting.
        self.client_id = f"rimewatch{os.urandom(7).hex()}"
        self._node = re.sub(r"[^\w-]", "_", hostname)
        self.topic = settings.named_topic or f"{ROOT_TOPIC}/{self._node}"
        self.status_topic = f"{self.topic}/status"
        self.shows_overview, self.reports_to_fleet = settings.home_assistant or settings.fleet, settings.fleet
        settings.check_files()

    @property
    def name(self) -> str:
        return str(self.settings.address)

    def format(self, event: Event, sequence: int) -> list[Publication]:
        numbered = event | {"rimewatch": event["rimewatch"] | {"sequence": sequence}}
        publications = [Publication(self.topic, to_json(numbered), event=numbered)]
        if self.settings.home_assistant and "alert" in event and is_news(event) and not self.visiting:
            latest = home_assistant.latest(event, self.origin)
            publications.append(Publication(f"{self.topic}/latest", latest, retain=True))
        return publications

    def peers(self) -> list[Peer]:
        return resolve(self.settings.address)

    def connect(self, peer: Peer) -> Link:
        return in_newest_version(partial(_MqttLink, self, peer))

    def greeting(self) -> Iterator[Publication]:
        yield Publication(self.status_topic, "online", retain=True)
        if not self.settings.home_assistant:
            return
        for topic, config in home_assistant.announcements(self.topic, self._node, self.hostname):
            yield Publication(topic, config, retain=True)

    def states(self) -> list[Publication]:
        """Those of Home Assistant's entities that count something, and the messages for a fleet's console."""
        if self.visiting or not (overview := self.origin.overview):
            return []
        states = home_assistant.counts(overview) if self.settings.home_assistant else {}
        if self.settings.fleet and overview.report and (listing := overview.listing):
            wanted = [each for each in listing.incidents if self.settings.admits(each.severity, each.family)]
            states[REPORT_TOPIC] = _ascii_json(overview.report)
            states[LIST_TOPIC] = _ascii_json(msgspec.structs.replace(listing, incidents=wanted))
        return [Publication(f"{self.topic}/{name}", payload, retain=True) for name, payload in states.items()]


def _ascii_json(message: msgspec.Struct) -> str:
    return to_json(msgspec.to_builtins(message))


class _MqttLink(Link):
    """It keeps no session at the broker: the spool does that job."""

    batch = 20  # also the most that paho keeps in flight

    def __init__(self, sink: Mqtt, peer: Peer, version: int) -> None:
        self._sink = sink
        self._receipts: dict[int, Any] = {}
        self._overview: object = None  # from which the states were last made
        self._states: list[Publication] = []  # as last published
        sink.complaint = None
        self._broker = Connection(sink.settings, version, client_id=sink.client_id)
        client = self._client = self._broker.client
        client.on_publish = lambda _client, _data, number, reason, _properties: self._receipts.update({number: reason})
        if not sink.visiting:
            client.will_set(sink.status_topic, "offline", qos=1, retain=True)
        try:
            self._broker.open(peer)
            self._in_flight = max(min(self._broker.receive_maximum, self.batch), 1)
            self._packet_bytes = self._broker.packet_bytes
            self._publish([] if sink.visiting else list(sink.greeting()))
        except BaseException:
            self._broker.hang_up()
            raise

    def deliver(self, messages: list[list[Publication]]) -> None:
        self._publish_ever_shorter("events", [publication for message in messages for publication in message])

    def listen(self) -> None:
        self._broker.read(0)
        if (overview := self._sink.origin.overview) != self._overview:
            states = self._sink.states()
            self._publish_ever_shorter("states", [each for each in states if each not in self._states])
            self._overview, self._states = overview, states

    def close(self) -> None:
        """After a goodbye the broker drops the will, so the sensor must say for itself that it has gone."""
        with contextlib.suppress(OSError):
            if not self._sink.visiting:
                self._publish([Publication(self._sink.status_topic, "offline", retain=True)], patience_s=1)
            self._client.disconnect()
        self._broker.hang_up()

    def _publish_ever_shorter(self, kind: str, publications: list[Publication]) -> None:
        """Some brokers state no size limit, and hang up. What ends the link again and again is tried shorter."""
        hang_ups, stated = self._sink.hang_ups, self._packet_bytes
        if publications and hang_ups[kind] >= HANG_UPS:
            longest = max(len(each.payload) for each in publications)
            self._packet_bytes = min(stated, longest >> hang_ups[kind] - HANG_UPS + 1)
        try:
            self._publish(publications)
            hang_ups[kind] = 0
        except HungUp:
            hang_ups[kind] += 1
            raise
        finally:
            self._packet_bytes = stated

    def _publish(self, publications: list[Publication], patience_s: float = STALL_S) -> None:
        fitted = list(filter(None, map(self._fitted, publications)))
        for start in range(0, len(fitted), self._in_flight):
            self._receipts.clear()
            window = fitted[start : start + self._in_flight]
            sent = {self._client.publish(each.topic, each.payload, 1, each.retain).mid: each for each in window}
            self._broker.wait(partial(self._has_receipts, sent), patience_s)
            for number, publication in sent.items():
                self._check(publication, self._receipts[number])

    def _has_receipts(self, sent: dict[int, Publication]) -> bool:
        return sent.keys() <= self._receipts.keys()

    def _fitted(self, publication: Publication) -> Publication | None:
        """A broker hangs up on a packet above its limit, and would do so at every retry."""
        room = self._packet_bytes - _HEADER_BYTES - len(publication.topic.encode())
        if len(publication.payload) <= room:
            return publication
        if not publication.event:
            self._sink.complaint = f"the broker's size limit leaves no room for {publication.topic}"
            return None
        for payload in map(to_json, ever_shorter(publication.event)):
            if len(payload) <= room:
                break
        self._sink.truncated += 1
        return publication._replace(payload=payload)

    def _check(self, publication: Publication, receipt: Any) -> None:
        """A refused side topic must not hold up the events."""
        if receipt.is_failure:
            refusal = f"the broker refused the topic {publication.topic}: {str(receipt).lower()}"
            if publication.event:
                raise OSError(refusal)
            self._sink.complaint = refusal
