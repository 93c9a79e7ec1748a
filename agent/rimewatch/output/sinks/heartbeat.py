"""A URL that is fetched at each heartbeat, so that Healthchecks, Uptime Kuma or the like notice when that stops."""

import base64
import contextlib
import re
import socket
from urllib.parse import unquote, urlsplit

from rimewatch.eve import Event
from rimewatch.output.network import CONNECT_S, Peer, TlsSettings, resolve, tls_context
from rimewatch.output.sink import Address, Link, Sink, address_of


class HeartbeatSettings(TlsSettings, frozen=True):
    def __post_init__(self) -> None:
        self.check_tls(self.address, "https")

    @property
    def address(self) -> Address:
        if (address := address_of(self.url, {"http": 80, "https": 443})) and re.fullmatch("[!-~]+", self.url):
            return address
        raise ValueError("expected an http:// or https:// URL in ASCII and without spaces, as your service gives it")


class Heartbeat(Sink):
    key = "heartbeat"
    Settings = HeartbeatSettings
    hears_of_itself = False
    retry_s = 5.0, 60.0

    def __init__(self, settings: HeartbeatSettings, hostname: str) -> None:
        super().__init__(settings, hostname)
        if settings.address.scheme == "https":
            tls_context(settings)

    @property
    def name(self) -> str:
        return f"heartbeat:{self.settings.address.host}"  # the path is the secret

    @property
    def spool_bytes(self) -> int:
        return 64 << 10

    def wants(self, event: Event) -> bool:
        return event["event_type"] == "heartbeat" and event["rimewatch"].get("state") != "stopped"

    def format(self, event: Event, sequence: int) -> None:
        """The request says nothing but that the sensor lives."""

    def peers(self) -> list[Peer]:
        return resolve(self.settings.address)

    def connect(self, peer: Peer) -> Link:
        return _Request(self.settings, peer)


class _Request(Link):
    lifetime_s = 3600  # the name is then looked up again

    def __init__(self, settings: HeartbeatSettings, peer: Peer) -> None:
        self._settings, self._peer = settings, peer

    def deliver(self, messages: list[None]) -> None:
        if not messages:
            return
        import http.client

        settings, url = self._settings, urlsplit(self._settings.url)
        headers = {"Host": url.netloc.rpartition("@")[2], "User-Agent": "Rimewatch"}
        if url.username:
            login = unquote(f"{url.username}:{url.password or ''}")
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        with contextlib.closing(http.client.HTTPConnection(settings.address.host)) as web:
            web.sock = socket.create_connection(self._peer.address[:2], 2 * CONNECT_S)
            if settings.address.scheme == "https":
                name = settings.server_name or settings.address.host
                web.sock = tls_context(settings).wrap_socket(web.sock, server_hostname=name)
            web.request("GET", (url.path or "/") + f"?{url.query}" * bool(url.query), headers=headers)
            if not 200 <= (status := web.getresponse().status) < 300:
                raise OSError(f"the service answered with HTTP status {status}")
