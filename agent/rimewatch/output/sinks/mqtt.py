"""MQTT: each event as EVE on one topic at QoS 1, and a retained status with a last will."""

import contextlib
import re
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from rimewatch.eve import Event, to_json
from rimewatch.output import home_assistant
from rimewatch.output.importance import is_news
from rimewatch.output.network import CONNECT_S, STALL_S, Peer, TlsSettings, resolve, tls_context
from rimewatch.output.shorten import ever_shorter
from rimewatch.output.sink import Address, Link, Sink, address_of

KEEPALIVE_S = 30  # the broker publishes the will after one and a half times this
HANG_UPS = 2
_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_UNSUPPORTED_VERSION = 0x84
_HEADER_BYTES = 12  # of a publication, beside its topic and payload


class MqttSettings(TlsSettings, frozen=True):
    topic: str | None = None  # by default the URL's path, or else rimewatch/HOSTNAME
    home_assistant: bool = False

    def __post_init__(self) -> None:
        self.check_tls(self.address, "mqtts")
        if not re.fullmatch(r"(?!\$)[^+#]{0,200}", self.named_topic) or not self.named_topic.isprintable():
            raise ValueError("a topic may have 200 characters, with no `+`, `#` or leading `$`")

    @property
    def address(self) -> Address:
        # With one of these marks in a password, a part of the password would be taken for the host, and shown.
        if (address := address_of(self.url, _DEFAULT_PORTS)) and not re.search(r"[?#]|//.*/.*@", self.url):
            return address
        raise ValueError(
            "expected mqtt://user:password@host:port/topic or mqtts://..., in which only the host is needed; "
            "write / ? # in a password as %2F %3F %23"
        )

    @property
    def named_topic(self) -> str:
        return (self.topic or unquote(urlsplit(self.url).path)).strip("/")

    @property
    def identity(self) -> str:
        return f"{self.address}/{self.named_topic}"


class Publication(NamedTuple):
    topic: str
    payload: str
    retain: bool = False
    event: Event | None = None  # what the payload spells out. The rest is state, which the sensor can do without.


class Mqtt(Sink):
    key = "mqtt"
    Settings = MqttSettings
    schemes = tuple(_DEFAULT_PORTS)

    def __init__(self, settings: MqttSettings, hostname: str) -> None:
        super().__init__(settings, hostname)
        self.hang_ups = 0  # deliveries in a row at which the broker ended the link
        self._node = re.sub(r"[^\w-]", "_", hostname)
        self.topic = settings.named_topic or f"rimewatch/{self._node}"
        self.status_topic, self.shows_overview = f"{self.topic}/status", settings.home_assistant
        if settings.address.scheme == "mqtts":
            tls_context(settings)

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
        try:
            return _MqttLink(self, peer, version=5)  # only version 5 says when a broker's rules forbid a topic
        except _OldBroker:
            return _MqttLink(self, peer, version=4)  # as 3.1.1 is numbered on the wire

    def greeting(self) -> Iterator[Publication]:
        yield Publication(self.status_topic, "online", retain=True)
        if not self.settings.home_assistant:
            return
        for topic, config in home_assistant.announcements(self.topic, self._node, self.hostname):
            yield Publication(topic, config, retain=True)

    def states(self) -> list[Publication]:
        """Those of Home Assistant's entities that count something."""
        overview = self.origin.overview if self.shows_overview and not self.visiting else None
        counts = home_assistant.counts(overview) if overview else {}
        return [Publication(f"{self.topic}/{name}", payload, retain=True) for name, payload in counts.items()]


class _HungUp(OSError):
    pass


class _OldBroker(OSError):
    pass


class _MqttLink(Link):
    """paho's client, driven from the sink's own thread. It keeps no session: the spool does that job."""

    batch = 20  # also the most that paho keeps in flight

    def __init__(self, sink: Mqtt, peer: Peer, version: int) -> None:
        from paho.mqtt import client as paho

        self._sink = sink
        self._receipts: dict[int, Any] = {}
        self._welcome: Any = None
        self._states: list[Publication] = []  # as last published
        self._in_flight, self._packet_bytes = self.batch, sys.maxsize  # until the broker states its limits
        sink.complaint = None
        client = self._client = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            protocol=paho.MQTTProtocolVersion(version),
            reconnect_on_failure=False,
        )
        client.connect_timeout = CONNECT_S
        client.on_connect = self._take_welcome
        client.on_publish = lambda _client, _data, number, reason, _properties: self._receipts.update({number: reason})
        self._secure(sink.settings)
        if not sink.visiting:
            client.will_set(sink.status_topic, "offline", qos=1, retain=True)
        try:
            client.connect(peer.address[0], peer.address[1], KEEPALIVE_S)
            self._await_welcome(version)
            self._publish([] if sink.visiting else list(sink.greeting()))
        except BaseException:
            self._hang_up()
            raise

    def deliver(self, messages: list[list[Publication]]) -> None:
        """Some brokers state no size limit, and hang up. What ends the link again and again is tried shorter."""
        sink, stated = self._sink, self._packet_bytes
        publications = [publication for message in messages for publication in message]
        if publications and sink.hang_ups >= HANG_UPS:
            longest = max(len(each.payload) for each in publications)
            self._packet_bytes = min(stated, longest >> sink.hang_ups - HANG_UPS + 1)
        try:
            self._publish(publications)
            sink.hang_ups = 0
        except _HungUp:
            sink.hang_ups += 1
            raise
        finally:
            self._packet_bytes = stated

    def listen(self) -> None:
        self._read(0)
        if (states := self._sink.states()) != self._states:
            self._publish([each for each in states if each not in self._states])
            self._states = states

    def _read(self, seconds: float) -> None:
        if self._client.loop(seconds):
            raise _HungUp("the broker closed the connection")

    def close(self) -> None:
        """After a goodbye the broker drops the will, so the sensor must say for itself that it has gone."""
        with contextlib.suppress(OSError):
            if not self._sink.visiting:
                self._publish([Publication(self._sink.status_topic, "offline", retain=True)], patience_s=1)
            self._client.disconnect()
        self._hang_up()

    def _secure(self, settings: MqttSettings) -> None:
        url = urlsplit(settings.url)
        if url.username:
            self._client.username_pw_set(unquote(url.username), url.password and unquote(url.password))
        if settings.address.scheme == "mqtts":
            context: Any = tls_context(settings)
            wrap, name = context.wrap_socket, settings.server_name or settings.address.host
            # paho would check the certificate against the address that it is given.
            context.wrap_socket = lambda connection, **options: wrap(connection, **options | {"server_hostname": name})
            self._client.tls_set_context(context)

    def _take_welcome(self, _client: Any, _data: Any, _flags: Any, reason: Any, properties: Any) -> None:
        self._welcome = reason
        self._in_flight = max(min(getattr(properties, "ReceiveMaximum", self.batch), self.batch), 1)
        self._packet_bytes = getattr(properties, "MaximumPacketSize", sys.maxsize)

    def _await_welcome(self, version: int) -> None:
        try:
            self._wait(lambda: self._welcome is not None, CONNECT_S)
        except OSError:
            if self._welcome is None:
                raise
        if version == 5 and self._welcome.value == _UNSUPPORTED_VERSION:
            raise _OldBroker
        if self._welcome.is_failure:
            raise OSError(f"the broker refused the connection: {str(self._welcome).lower()}")

    def _publish(self, publications: list[Publication], patience_s: float = STALL_S) -> None:
        fitted = list(filter(None, map(self._fitted, publications)))
        for start in range(0, len(fitted), self._in_flight):
            self._receipts.clear()
            window = fitted[start : start + self._in_flight]
            sent = {self._client.publish(each.topic, each.payload, 1, each.retain).mid: each for each in window}
            self._wait(partial(self._has_receipts, sent), patience_s)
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

    def _wait(self, done: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not done():
            if time.monotonic() > deadline:
                raise OSError("the broker did not answer in time")
            self._read(0.25)

    def _hang_up(self) -> None:
        client = self._client
        client.on_connect = client.on_publish = None  # they refer to this link, and would keep its sockets open
        if connection := client.socket():
            connection.close()
