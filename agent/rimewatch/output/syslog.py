"""One syslog destination. Its own thread resolves, connects and sends, so that capture never waits for it."""

import contextlib
import ipaddress
import json
import threading
import time

from rimewatch.errors import InputError
from rimewatch.eve import notice
from rimewatch.output import links
from rimewatch.output.formats import Formatter
from rimewatch.output.health import Outlet
from rimewatch.output.settings import SyslogSettings
from rimewatch.output.spool import Message, Spool

FIRST_RETRY_S, LAST_RETRY_S = 0.25, 5
RESOLVE_AGAIN_S = 300  # for UDP, where no broken connection would tell us that the name has moved


class Destination(Outlet):
    def __init__(self, settings: SyslogSettings, hostname: str, spool: Spool) -> None:
        super().__init__(str(settings.address), spool)
        self.error = "not connected yet"
        self.endpoints: list[tuple[str, int]] = []
        with contextlib.suppress(ValueError):
            self.endpoints = [(str(ipaddress.ip_address(settings.address.host)), settings.address.port)]
        self._setup = settings, hostname
        self._retry_s = FIRST_RETRY_S
        self._finishing = self._stopped = False
        self._news = threading.Event()  # a message or an order
        self._orders = threading.Event()  # only an order cuts short the pause between attempts
        self._thread = threading.Thread(target=self._run, name=self.name, daemon=True)
        self._thread.start()

    def add(self, rank: int, body: bytes) -> None:
        self.spool.add(rank, body)
        self._news.set()

    def reconfigure(self, settings: SyslogSettings, hostname: str) -> None:
        self._setup = settings, hostname
        self._order()

    def finish(self) -> None:
        """Deliver what waits, with one more attempt to connect if need be, and end."""
        self._finishing = True
        self._order()

    def stop(self, deadline: float = 0) -> None:
        """End, at the latest at this monotonic time. A thread that is stuck in a call ends when that returns."""
        self._thread.join(max(deadline - time.monotonic(), 0))
        self._stopped = True
        self._order()
        if not self.error and self.spool.undelivered():
            self.error = "the collector did not take everything in time"

    def _order(self) -> None:
        self._orders.set()
        self._news.set()

    def _run(self) -> None:
        while not self._stopped:
            self._orders.clear()
            last_attempt = self._finishing
            if self._attempt():
                if self._finishing and not self.spool.undelivered():
                    return
            elif last_attempt:
                return
            else:
                self._orders.wait(self._retry_s)
                self._retry_s = min(self._retry_s * 2, LAST_RETRY_S)

    def _attempt(self) -> bool:
        """Try each address of the collector in turn. True if one worked for as long as we wanted it."""
        settings, hostname = self._setup
        try:
            peers = links.resolve(settings)
        except OSError as error:
            self.error = f"cannot resolve {settings.address.host}: {error.strerror}"
            return False
        self.endpoints = [peer.address[:2] for peer in peers if isinstance(peer.address, tuple)]
        for peer in peers:
            try:
                with contextlib.closing(links.LINKS[settings.address.scheme](settings, peer)) as link:
                    self._serve(link, settings, hostname)
                return True
            except (OSError, InputError) as error:
                self.error = _cause(error, peer)
                self.spool.release()
                if settings.address.scheme in ("tcp", "tls"):
                    self.spool.rewind(abrupt=not isinstance(error, links.Closed))
        return False

    def _serve(self, link: links.Link, settings: SyslogSettings, hostname: str) -> None:
        formatter = Formatter(settings, hostname)
        expiry = time.monotonic() + (RESOLVE_AGAIN_S if settings.address.scheme == "udp" else float("inf"))
        proven = False
        while not self._stopped and self._setup == (settings, hostname) and time.monotonic() < expiry:
            self._news.clear()
            finishing = self._finishing  # read before the spool, or the last message could slip in between
            link.listen()
            batch = self.spool.take(link.batch)
            if batch or not proven:
                messages = [_format(formatter, each) for each in batch]
                link.deliver([message for message, _ in messages])
                self.spool.confirm(batch)
                self.truncated += sum(cut for _, cut in messages)
                self.error, self._retry_s, proven = None, FIRST_RETRY_S, True
            elif finishing:
                return
            else:
                self._news.wait(1)


def _format(formatter: Formatter, message: Message) -> tuple[bytes, bool]:
    try:
        return formatter.message(json.loads(message.body), message.sequence)
    except (LookupError, TypeError, ValueError):  # one odd event must not block the spool for ever
        stand_in = notice("warning", f"an event could not be formatted: {message.body.decode()}", kind="unformattable")
        return formatter.message(stand_in, message.sequence)[0], True


def _cause(error: Exception, peer: links.Peer) -> str:
    if problem := getattr(error, "verify_message", None):
        return f"the collector's certificate is not trusted: {problem}"
    if problem := getattr(error, "reason", None):
        return f"TLS failed: {problem.lower().replace('_', ' ')}"
    cause = "the collector did not answer in time" if isinstance(error, TimeoutError) else None
    cause = cause or getattr(error, "strerror", None) or str(error)
    return f"{peer.address}: {cause}" if isinstance(peer.address, str) else cause
