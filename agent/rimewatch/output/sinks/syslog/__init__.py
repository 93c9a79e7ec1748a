"""Syslog: to the local journal, or to a collector over UDP, TCP or TLS."""

import socket

from rimewatch.eve import Event
from rimewatch.output.network import Peer, resolve, tls_context
from rimewatch.output.sink import Link, Sink
from rimewatch.output.sinks.syslog.formats import Formatter
from rimewatch.output.sinks.syslog.links import LINKS
from rimewatch.output.sinks.syslog.settings import SyslogSettings

LOCAL_SOCKET = "/dev/log"


class Syslog(Sink):
    key = "syslog"
    Settings = SyslogSettings
    default = ("local",)
    schemes = tuple(LINKS)

    def __init__(self, settings: SyslogSettings, hostname: str) -> None:
        super().__init__(settings, hostname)
        self._address = settings.address
        self._formatter = Formatter(settings, hostname)
        if self._address.scheme == "tls":
            tls_context(settings)

    @property
    def name(self) -> str:
        return str(self._address)

    def format(self, event: Event, sequence: int) -> bytes:
        message, cut = self._formatter.message(event, sequence)
        self.truncated += cut
        return message

    def peers(self) -> list[Peer]:
        if self._address.scheme == "local":
            return [Peer(socket.AF_UNIX, self.settings.socket or LOCAL_SOCKET)]
        return resolve(self._address)

    def connect(self, peer: Peer) -> Link:
        return LINKS[self._address.scheme](self.settings, peer)
