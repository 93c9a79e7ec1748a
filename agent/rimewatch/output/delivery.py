"""The one delivery loop. Each sink has a thread that connects and sends, so that capture never waits for it."""

import contextlib
import json
import threading
import time
from typing import Any

from rimewatch.eve import notice
from rimewatch.output.network import Peer, cause_of
from rimewatch.output.sink import Link, Sink
from rimewatch.output.spool import Message, Spool

FIRST_CONTACT_S = 10  # a sink that has neither worked nor failed by then is in trouble
STEADY_S = 5  # a link that breaks sooner does not shorten the pause before the next
# When to ask whether what an unconfirmed link took has been read. Until then a break sends it again.
RECENT_S = 600
SETTLED_S = 30  # the least, for what was repeated already and at a stop: longer than a proxy tries its backend


class Delivery:
    def __init__(self, sink: Sink, spool: Spool) -> None:
        self.sink, self.spool = sink, spool
        self._peers: list[tuple[str, int]] = []
        self._error: str | None = None
        self._contact_due: float | None = time.monotonic() + FIRST_CONTACT_S
        self._retry_s = sink.retry_s[0]
        self._next_question = 0.0
        self._finishing = self._stopped = False
        self._news = threading.Event()  # a message or an order
        self._orders = threading.Event()  # only an order cuts short the pause between attempts
        self._thread = threading.Thread(target=self._run, name=sink.name, daemon=True)
        self._thread.start()

    @property
    def error(self) -> str | None:
        overdue = self._contact_due is not None and time.monotonic() > self._contact_due
        return self._error or ("not connected yet" if overdue else None)

    @property
    def endpoints(self) -> list[tuple[str, int]]:
        return [*self._peers, *self.sink.contacted.copy()]

    def add(self, rank: int, body: bytes) -> None:
        self.spool.add(rank, body)
        self._news.set()

    def reconfigure(self, sink: Sink) -> None:
        """Try again at once, with a new link if the settings have changed."""
        if (sink.settings, sink.hostname) != (self.sink.settings, self.sink.hostname):
            sink.truncated, sink.contacted = self.sink.truncated, self.sink.contacted
            self.sink = sink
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
        if not self._error and len(self.spool):
            self._error = "did not take everything in time"

    def _order(self) -> None:
        self._orders.set()
        self._news.set()

    def _run(self) -> None:
        while not self._stopped:
            self._orders.clear()
            last_attempt = self._finishing
            if self._attempt(self.sink):
                if self._finishing and not len(self.spool):
                    return
                self.spool.rewind()
            elif last_attempt:
                return
            else:
                self._orders.wait(self._retry_s)
                self._retry_s = min(self._retry_s * 2, self.sink.retry_s[1])

    def _attempt(self, sink: Sink) -> bool:
        """Try each peer in turn. True if one worked for as long as we wanted it."""
        try:
            peers = sink.peers()
        except Exception as error:
            self._fail(error)
            return False
        self._peers = [p.address[:2] for p in peers if isinstance(p, Peer) and isinstance(p.address, tuple)]
        for peer in peers:
            try:
                with contextlib.closing(sink.connect(peer)) as link:
                    self._serve(sink, link)
                return True
            except Exception as error:  # whatever a sink's library raises, its messages must be tried again
                self._fail(error)
        return False

    def _fail(self, error: Exception) -> None:
        self._error = cause_of(error)
        self.spool.rewind()

    def _serve(self, sink: Sink, link: Link) -> None:
        began, proven = time.monotonic(), False
        while not self._stopped and self.sink is sink and time.monotonic() - began < link.lifetime_s:
            self._news.clear()
            finishing = self._finishing  # read before the spool, or the last message could slip in between
            link.listen()
            if time.monotonic() - began >= STEADY_S:
                self._retry_s = sink.retry_s[0]
            waiting = len(self.spool)
            batch = self.spool.take(link.batch)
            messages = [_format(sink, each) for each in batch]
            if batch and not finishing and len(batch) >= waiting and (hold_s := sink.hold_s(messages)) > 0:
                self.spool.release()
                self._news.wait(hold_s)
            elif batch or not proven:
                count = sink.portion(messages)
                link.deliver(messages[:count])
                self.spool.confirm(batch[:count], for_certain=not link.unconfirmed)
                self._error, self._contact_due, proven = None, None, True
            else:
                self._settle(link, finishing)
                if finishing:
                    return
                self._news.wait(link.idle_s)

    def _settle(self, link: Link, finishing: bool) -> None:
        """Forget what was written a while ago, if the receiver shows that it is reading."""
        now = time.monotonic()
        if not (oldest := self.spool.oldest_unconfirmed()):
            return
        written, message = oldest
        due = written + SETTLED_S if finishing or message.repeat else written + RECENT_S
        if now >= due and (finishing or now >= self._next_question):
            if link.is_read():
                self.spool.settle(before=now - SETTLED_S)
            else:
                self._next_question = now + RECENT_S


def _format(sink: Sink, message: Message) -> Any:
    try:
        return sink.format(json.loads(message.body), message.sequence)
    except (LookupError, TypeError, ValueError):  # one odd event must not block the spool for ever
        stand_in = notice("warning", f"an event could not be formatted: {message.body.decode()}", kind="unformattable")
        return sink.format(stand_in, message.sequence)
