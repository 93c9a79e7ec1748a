"""Connections to a syslog collector, which gives no receipts."""

import contextlib
import fcntl
import os
import select
import socket
import sys
import termios
import time

from rimewatch.output.network import CONNECT_S, STALL_S, Peer, tls_context
from rimewatch.output.sink import Link
from rimewatch.output.sinks.syslog.settings import SyslogSettings

ANSWER_S = 1.0


class Closed(OSError):
    def __init__(self) -> None:
        super().__init__("the collector closed the connection")


class _SocketLink(Link):
    kind = socket.SOCK_DGRAM

    def __init__(self, settings: SyslogSettings, peer: Peer) -> None:
        self._settings, self._peer = settings, peer
        self._socket = socket.socket(peer.family, self.kind)
        try:
            self._socket.settimeout(CONNECT_S)
            self._connect()
        except BaseException:
            self.close()
            raise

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

    def _connect(self) -> None:
        self._socket.connect(self._peer.address)

    def _send(self, messages: list[bytes]) -> None:
        self._socket.settimeout(STALL_S)
        for message in messages:
            self._socket.sendall(message)

    def _drain(self) -> None:
        """Wait until the kernel no longer holds anything that we wrote."""
        deadline = time.monotonic() + STALL_S
        while sys.platform == "linux" and any(fcntl.ioctl(self._socket, termios.TIOCOUTQ, bytes(4))):
            if time.monotonic() > deadline:
                raise TimeoutError
            self.listen(0.02)

    def _read(self) -> bytes | None:
        try:
            return self._socket.recv(1 << 16)
        except BlockingIOError:
            return None


class UdpLink(_SocketLink):
    batch = 25  # with the pause after each batch, this keeps a backlog from overflowing the receiver's buffer
    lifetime_s = 300  # no broken connection would tell us that the name has moved

    def deliver(self, messages: list[bytes]) -> None:
        self._send(messages)
        self.listen(0.02)  # for an ICMP refusal


class LocalLink(_SocketLink):
    """A local datagram counts against its sender until it is read, which is as good as a receipt."""

    batch = 25
    _reader: tuple[int, int]

    def deliver(self, messages: list[bytes]) -> None:
        reader = self._reader
        self._send(messages)
        self._drain()
        self._connect()  # fails if the datagrams went because their reader died ...
        if self._reader != reader:  # ... unless its successor has already made the socket anew
            raise Closed

    def _connect(self) -> None:
        try:
            super()._connect()
            file = os.stat(str(self._peer.address))
            self._reader = file.st_ino, file.st_ctime_ns
        except OSError as error:
            raise OSError(error.errno, error.strerror or str(error), self._peer.address) from None


class TcpLink(_SocketLink):
    """Delivered means that the collector's machine acknowledged every byte, and the connection then stayed up."""

    unconfirmed = True
    kind = socket.SOCK_STREAM
    framing = "newline"  # what most plain TCP receivers expect
    _grace_s = 0.1

    def deliver(self, messages: list[bytes]) -> None:
        counted = (self._settings.framing or self.framing) == "octet-count"
        self._send([b"%d %s" % (len(message), message) if counted else message + b"\n" for message in messages])
        self._drain()
        self.listen(self._grace_s)
        self._grace_s = TcpLink._grace_s

    def listen(self, seconds: float = 0) -> None:
        try:
            super().listen(seconds)
        except BrokenPipeError:  # our data crossed the collector's goodbye
            raise Closed from None

    def is_read(self) -> bool:
        """The kernel of a hung collector still takes connections and data, but only the program answers a goodbye."""
        try:
            with contextlib.closing(type(self)(self._settings, self._peer)) as probe:
                probe._say_goodbye()
                probe.listen(ANSWER_S)
        except (Closed, ConnectionResetError):
            self.listen()  # the probe may have reached a successor of the program that we wrote to
            return True
        except OSError:
            pass
        return False

    def _say_goodbye(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)

    def _connect(self) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if sys.platform == "linux":  # notice a vanished collector in two minutes rather than two hours
            for option, value in (socket.TCP_KEEPIDLE, 60), (socket.TCP_KEEPINTVL, 15), (socket.TCP_KEEPCNT, 4):
                self._socket.setsockopt(socket.IPPROTO_TCP, option, value)
        super()._connect()

    def _read(self) -> bytes | None:
        if (data := super()._read()) == b"":
            raise Closed
        return data


class TlsLink(TcpLink):
    framing = "octet-count"  # RFC 5425
    _grace_s = 0.5  # at first: in TLS 1.3 a client's certificate is refused only after its handshake has succeeded

    def close(self) -> None:
        self._say_goodbye()  # or the collector logs an error
        super().close()

    def _say_goodbye(self) -> None:
        if unwrap := getattr(self._socket, "unwrap", None):
            with contextlib.suppress(OSError, ValueError):
                self._socket.setblocking(False)
                unwrap()

    def _connect(self) -> None:
        context = tls_context(self._settings)
        super()._connect()
        name = self._settings.server_name or self._settings.address.host
        self._socket = context.wrap_socket(self._socket, server_hostname=name)

    def _read(self) -> bytes | None:
        import ssl

        try:
            return super()._read()
        except ssl.SSLWantReadError:  # a session ticket, not data
            return None
        except ssl.SSLZeroReturnError:
            raise Closed from None


LINKS: dict[str, type[_SocketLink]] = {"local": LocalLink, "udp": UdpLink, "tcp": TcpLink, "tls": TlsLink}
