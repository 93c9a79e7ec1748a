"""Connections to a collector. Everything here may block, and raises OSError when delivery is in doubt."""

import fcntl
import os
import select
import socket
import sys
import termios
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from rimewatch.errors import InputError
from rimewatch.output.settings import SyslogSettings

if TYPE_CHECKING:
    import ssl

CONNECT_S = 5
STALL_S = 30
LOCAL_SOCKET = "/dev/log"


class Closed(OSError):
    """The collector ended the connection in an orderly way, so it had read all that had reached it."""


class Peer(NamedTuple):
    family: int
    address: Any


def resolve(settings: SyslogSettings) -> list[Peer]:
    scheme, host, port = settings.address
    if scheme == "local":
        return [Peer(socket.AF_UNIX, settings.socket or LOCAL_SOCKET)]
    return [Peer(found[0], found[4]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]


def tls_context(settings: SyslogSettings) -> "ssl.SSLContext":
    """Read the certificates. This is done for each connection, so that renewed ones need no reload."""
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # verifies chain and name
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    files, wanted = settings.ca_file, "a CA certificate in PEM form"
    try:
        if not settings.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif settings.ca_file:
            context.load_verify_locations(settings.ca_file)
        else:
            context.load_default_certs()
        if settings.cert_file:
            files = " with ".join(filter(None, (settings.cert_file, settings.key_file)))
            wanted = "a certificate and its own key, in PEM form and without a passphrase"
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")  # never prompt
    except ssl.SSLError:
        raise InputError(f"{files}: not {wanted}") from None
    except OSError as error:
        raise InputError(f"{files}: {error.strerror}") from None
    return context


class Link:
    """UDP or the local socket: one message a datagram."""

    batch = 25  # with the pause after each batch, this keeps a backlog from overflowing the receiver's buffer
    kind = socket.SOCK_DGRAM

    def __init__(self, settings: SyslogSettings, peer: Peer) -> None:
        self._socket = socket.socket(peer.family, self.kind)
        try:
            self._socket.settimeout(CONNECT_S)
            self._connect(settings, peer)
        except BaseException:
            self.close()
            raise

    def deliver(self, messages: list[bytes]) -> None:
        self._socket.settimeout(STALL_S)
        for message in messages:
            self._socket.send(message)
        self.listen(0.02)  # for an ICMP refusal

    def listen(self, seconds: float = 0) -> None:
        """Raise if the collector objects within this time. Syslog has no replies, so any data is discarded."""
        deadline = time.monotonic() + seconds
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        self._socket.setblocking(False)
        while poller.poll(max(deadline - time.monotonic(), 0) * 1000):
            if code := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, os.strerror(code))  # a read through TLS would show a reset as a plain end
            self._read()
            if time.monotonic() >= deadline:
                break

    def close(self) -> None:
        self._socket.close()

    def _connect(self, settings: SyslogSettings, peer: Peer) -> None:
        self._socket.connect(peer.address)

    def _read(self) -> bytes | None:
        try:
            return self._socket.recv(1 << 16)
        except BlockingIOError:
            return None


class TcpLink(Link):
    """Delivered means that the collector's machine acknowledged every byte, and the connection then stayed up."""

    batch = 200
    kind = socket.SOCK_STREAM
    framing = "newline"  # what most plain TCP receivers expect
    _grace_s = 0.1

    def deliver(self, messages: list[bytes]) -> None:
        self._socket.settimeout(STALL_S)
        for message in messages:
            self._socket.sendall(b"%d %s" % (len(message), message) if self._counted else message + b"\n")
        deadline = time.monotonic() + STALL_S
        while self._unacknowledged():
            if time.monotonic() > deadline:
                raise TimeoutError
            self.listen(0.05)
        self.listen(self._grace_s)
        self._grace_s = TcpLink._grace_s

    def listen(self, seconds: float = 0) -> None:
        try:
            super().listen(seconds)
        except BrokenPipeError:  # our data crossed the collector's goodbye
            raise Closed("the collector closed the connection") from None

    def _connect(self, settings: SyslogSettings, peer: Peer) -> None:
        self._counted = (settings.framing or self.framing) == "octet-count"
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if sys.platform == "linux":  # notice a vanished collector in two minutes rather than two hours
            for option, value in (socket.TCP_KEEPIDLE, 60), (socket.TCP_KEEPINTVL, 15), (socket.TCP_KEEPCNT, 4):
                self._socket.setsockopt(socket.IPPROTO_TCP, option, value)
        self._socket.connect(peer.address)

    def _unacknowledged(self) -> bool:
        return sys.platform == "linux" and any(fcntl.ioctl(self._socket, termios.TIOCOUTQ, bytes(4)))

    def _read(self) -> bytes | None:
        if (data := super()._read()) == b"":
            raise Closed("the collector closed the connection")
        return data


class TlsLink(TcpLink):
    framing = "octet-count"  # RFC 5425
    _grace_s = 0.5  # at first: in TLS 1.3 a client's certificate is refused only after its handshake has succeeded

    def _connect(self, settings: SyslogSettings, peer: Peer) -> None:
        context = tls_context(settings)
        super()._connect(settings, peer)
        self._socket = context.wrap_socket(self._socket, server_hostname=settings.server_name or settings.address.host)

    def _read(self) -> bytes | None:
        import ssl

        try:
            return super()._read()
        except ssl.SSLWantReadError:  # a session ticket, not data
            return None

    def close(self) -> None:
        if unwrap := getattr(self._socket, "unwrap", None):
            try:
                self._socket.setblocking(False)
                unwrap()  # says goodbye, or the collector logs an error; its answer is not awaited
            except (OSError, ValueError):
                pass
        super().close()


LINKS: dict[str, type[Link]] = {"local": Link, "udp": Link, "tcp": TcpLink, "tls": TlsLink}
