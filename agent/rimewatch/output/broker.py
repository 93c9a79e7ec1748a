"""An MQTT broker's address and a connection to it, for the sensor that publishes and the console that subscribes."""

import re
import sys
import time
from collections.abc import Callable
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote, urlsplit

from msgspec import Meta

from rimewatch.output.network import CONNECT_S, Peer, TlsSettings, tls_context
from rimewatch.output.sink import Address, address_of

T = TypeVar("T")

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
ROOT_TOPIC = "rimewatch"
KEEPALIVE_S = 30  # the broker publishes the will after one and a half times this
_UNSUPPORTED_VERSION = 0x84


class BrokerSettings(TlsSettings, frozen=True):
    topic: str | None = None  # by default the URL's path

    def __post_init__(self) -> None:
        self.check_tls(self.address, "mqtts")
        if not re.fullmatch(r"(?!\$)[^+#]{0,200}", self.named_topic) or not self.named_topic.isprintable():
            raise ValueError("a topic may have 200 characters, with no `+`, `#` or leading `$`")

    @property
    def address(self) -> Address:
        # With one of these marks in a password, a part of the password would be taken for the host, and shown.
        if (address := address_of(self.url, DEFAULT_PORTS)) and not re.search(r"[?#]|//.*/.*@", self.url):
            return address
        raise ValueError(
            "expected mqtt://user:password@host:port/topic or mqtts://..., in which only the host is needed; "
            "write / ? # in a password as %2F %3F %23"
        )

    @property
    def named_topic(self) -> str:
        return (self.topic or unquote(urlsplit(self.url).path)).strip("/")

    def check_files(self) -> None:
        if self.address.scheme == "mqtts":
            tls_context(self)

    @property
    def identity(self) -> str:
        return f"{self.address}/{self.named_topic}"


class FleetSettings(BrokerSettings, frozen=True):
    """The `fleet` section of the configuration. Each site publishes one level below its topic."""

    silent_s: Annotated[float, Meta(ge=1, le=7 * 86400)] = 180

    @property
    def root_topic(self) -> str:
        return self.named_topic or ROOT_TOPIC


class HungUp(OSError):
    pass


class _OldBroker(OSError):
    pass


def in_newest_version(connect: Callable[[int], T]) -> T:
    """Only version 5 says when a broker's rules forbid a topic, and lets each side state its limits."""
    try:
        return connect(5)
    except _OldBroker:
        return connect(4)  # as 3.1.1 is numbered on the wire


class Connection:
    """paho's client, driven by the thread that uses it. `options` are those of paho's constructor."""

    def __init__(self, settings: BrokerSettings, version: int, **options: Any) -> None:
        from paho.mqtt import client as paho

        self._version = version
        self._welcome: Any = None
        self.receive_maximum = self.packet_bytes = sys.maxsize  # until the broker states its limits
        self.client = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            protocol=paho.MQTTProtocolVersion(version),
            reconnect_on_failure=False,
            **options,
        )
        self.client.connect_timeout = CONNECT_S
        self.client.on_connect = self._take_welcome
        self._secure(settings)

    def open(self, peer: Peer, **options: Any) -> None:
        """Raises OSError unless the broker has let us in. `options` are those of paho's `connect`."""
        self.client.connect(peer.address[0], peer.address[1], KEEPALIVE_S, **options)
        try:
            self.wait(lambda: self._welcome is not None, CONNECT_S)
        except OSError:
            if self._welcome is None and self._version != 5:
                raise
        # Some brokers that know only 3.1.1 do not say so, but hang up or wait.
        if self._version == 5 and (self._welcome is None or self._welcome.value == _UNSUPPORTED_VERSION):
            raise _OldBroker
        if self._welcome.is_failure:
            raise OSError(f"the broker refused the connection: {str(self._welcome).lower()}")

    def read(self, seconds: float) -> None:
        """Take in one packet, if one comes in that time, and keep the connection alive."""
        if self.client.loop(seconds):
            raise HungUp("the broker closed the connection")

    def wait(self, done: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not done():
            if time.monotonic() > deadline:
                raise OSError("the broker did not answer in time")
            self.read(0.25)

    def hang_up(self) -> None:
        client = self.client
        # The callbacks refer to their owner, and would keep its sockets open.
        client.on_connect = client.on_publish = client.on_subscribe = client.on_message = None
        if connection := client.socket():
            connection.close()

    def _secure(self, settings: BrokerSettings) -> None:
        url = urlsplit(settings.url)
        if url.username:
            self.client.username_pw_set(unquote(url.username), url.password and unquote(url.password))
        if settings.address.scheme == "mqtts":
            context: Any = tls_context(settings)
            wrap, name = context.wrap_socket, settings.server_name or settings.address.host
            # paho would check the certificate against the address that it is given.
            context.wrap_socket = lambda connection, **options: wrap(connection, **options | {"server_hostname": name})
            self.client.tls_set_context(context)

    def _take_welcome(self, _client: Any, _data: Any, _flags: Any, reason: Any, properties: Any) -> None:
        self._welcome = reason
        self.receive_maximum = getattr(properties, "ReceiveMaximum", sys.maxsize)
        self.packet_bytes = getattr(properties, "MaximumPacketSize", sys.maxsize)
