"""Cheroot, with TLS and plain HTTP on one port, and with no way for one client to hold up the rest."""

import logging
import select
import socket
import ssl
import threading
import weakref
from typing import TYPE_CHECKING, Any

from cheroot import wsgi
from cheroot.makefile import MakeFile
from cheroot.server import HTTPConnection

from rimewatch.console.app import MAX_UPLOAD_BYTES
from rimewatch.console.guards import Guards, address_of
from rimewatch.errors import InputError
from rimewatch.signals import Signals

if TYPE_CHECKING:
    from wsgiref.types import WSGIApplication

log = logging.getLogger(__name__)

THREADS = 16
MAX_FROM_ONE = 12  # connections: fewer than there are threads. A browser opens six.
MAX_CONNECTIONS = 96
TLS_HANDSHAKE = b"\x16"


class Connection(HTTPConnection):
    """Cheroot's own TLS shakes hands in the one thread that accepts, where a silent client stalls everybody."""

    server: "Server"
    greeted = False

    def communicate(self) -> bool:
        if not self.greeted:
            self.greeted = True
            try:
                if self.socket.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE:
                    self._start_tls()
            except OSError:  # as when a browser turns down the certificate
                return False
        return super().communicate()

    def _start_tls(self) -> None:
        if not self.server.tls:
            raise ConnectionRefusedError
        self.rfile.close()
        self.socket = self.server.tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.rfile, self.wfile = MakeFile(self.socket, "rb"), MakeFile(self.socket, "wb")
        self.socket.do_handshake()
        self.ssl_env = {"wsgi.url_scheme": "https"}


class Server(wsgi.Server):
    ConnectionClass = Connection
    keep_alive_conn_limit = MAX_CONNECTIONS
    max_request_header_size = 16 << 10
    max_request_body_size = MAX_UPLOAD_BYTES + (64 << 10)  # it reads into memory whatever a route leaves unread

    def __init__(
        self, address: tuple[str, int], app: "WSGIApplication", guards: Guards, tls: ssl.SSLContext | None
    ) -> None:
        super().__init__(address, app, THREADS, server_name="Rimewatch", request_queue_size=64, shutdown_timeout=1)
        self.tls, self._guards = tls, guards
        self._admitted: weakref.WeakSet[Any] = weakref.WeakSet()

    def listen(self) -> int:
        """Return the port."""
        try:
            self.prepare()
        except OSError as error:
            host, port = self.bind_addr
            cause = getattr(error.__cause__, "strerror", None) or error
            raise InputError(f"cannot listen on {host} port {port}: {cause}") from None
        return int(self.bind_addr[1])

    def serve_until(self, signals: Signals) -> None:
        """An exception raised by a signal could strike while a queue or lock is half changed, and hang the stop."""

        def stop_when_told() -> None:
            select.select([signals], [], [])
            self.stop()

        (stopper := threading.Thread(target=stop_when_told, daemon=True)).start()
        self.serve()
        stopper.join()

    def process_conn(self, conn: Any) -> None:
        """A new connection gets a thread only when it has something to say."""
        if conn.last_used is not None:
            super().process_conn(conn)
        elif self._has_room_for(conn.remote_addr):
            self._admitted.add(conn)
            self.put_conn(conn)
        else:
            conn.close()

    def _has_room_for(self, address: str) -> bool:
        peer = address_of(address)
        peers = [each.remote_addr for each in self._admitted if each.socket.fileno() >= 0]
        if not peer or not self._guards.may_connect(peer) or len(peers) >= MAX_CONNECTIONS:
            return False
        return self._guards.is_proxy(peer) or peers.count(address) < MAX_FROM_ONE

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        """Clients that hang up are no news, and must not be able to fill the log."""
        if level >= logging.ERROR:
            log.error("%s", msg, exc_info=traceback)
