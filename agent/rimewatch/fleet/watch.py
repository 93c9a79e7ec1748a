"""The threads of a fleet's console: one listens to the broker, and one pages for silence."""

import contextlib
import hashlib
import logging
import socket
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from rimewatch.errors import InputError
from rimewatch.fleet.sites import Fleet
from rimewatch.fleet.store import Store
from rimewatch.fleet.subscription import Subscription
from rimewatch.output.broker import FleetSettings, in_newest_version
from rimewatch.output.network import cause_of, resolve
from rimewatch.output.router import Router
from rimewatch.output.settings import OutputSettings, destination
from rimewatch.output.sinks.syslog import Syslog
from rimewatch.text import printable

log = logging.getLogger(__name__)

FOLDER_NAME = "fleet"  # in the console's folder
TICK_S = 0.5
RETRY_S = 0.1, 2.0  # the first pause after a failure, and the longest: less than a sensor's, so as to be back first
PAGING_KEYS = ("notify", "syslog", "hostname", "site_name", "spool_mb")  # of `output`


def read_settings(sections: Mapping[str, Any], config: Path) -> tuple[FleetSettings, OutputSettings]:
    """The broker, and where to page. The sensor's MQTT and heartbeat are left out: they would speak for the sensor."""
    try:
        fleet = msgspec.convert(sections["fleet"], FleetSettings, strict=False)
        given = msgspec.convert(sections["output"], dict[str, Any])
        output = msgspec.convert({key: given[key] for key in given.keys() & PAGING_KEYS}, OutputSettings, strict=False)
    except msgspec.ValidationError:  # its text may quote a password
        raise InputError(f"{config}: `fleet` or `output` has a fault, which `rimewatch check` explains") from None
    logs = tuple(each for each in output.syslog if not isinstance(each, str) or destination(each)[0] is Syslog)
    return fleet.anchored(config.parent), msgspec.structs.replace(output, syslog=logs).anchored(config.parent)


class Watch:
    def __init__(
        self, folder: Path, settings: FleetSettings, output: OutputSettings, console_url: Callable[[], str | None]
    ) -> None:
        settings.check_files()
        self.fleet = Fleet(Store(folder), settings)
        self._make_outputs = partial(Router, output, state_dir=folder, logs_dir=None, console_url=console_url)
        # A backup may be restored beside its original, and an old session would keep an old topic's subscription.
        identity = f"{self.fleet.store.id} {socket.gethostname()} {settings.root_topic}"
        self._client_id = "rimewatch" + hashlib.sha256(identity.encode()).hexdigest()[:14]  # all brokers allow 23
        self._stopping, self._retry_s = threading.Event(), RETRY_S[0]

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """No thread starts before this."""
        self.outputs = self._make_outputs()
        threads = [threading.Thread(target=job, daemon=True) for job in (self._listen, self._page)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            for thread in threads:
                thread.join(2 * TICK_S)
            self.outputs.close()
            with self.fleet.lock, contextlib.closing(self.fleet.store.db), contextlib.suppress(sqlite3.Error):
                self.fleet.save(everything=True)

    def _listen(self) -> None:
        while not self._stopping.is_set():
            try:
                self._follow(self._subscribe())
            except sqlite3.Error as error:
                self._set_fault(f"what they send cannot be stored: {error}")
            except Exception as error:  # whatever the library makes of a broker's bytes, the console must try again
                self._set_fault(cause_of(error))
            self._stopping.wait(self._retry_s)
            self._retry_s = min(self._retry_s * 2, RETRY_S[1])

    def _subscribe(self) -> Subscription:
        *others, last = resolve(self.fleet.settings.address)
        connect = partial(Subscription, self.fleet.settings, self._client_id)
        for peer in others:
            with contextlib.suppress(OSError):
                return in_newest_version(partial(connect, peer))
        return in_newest_version(partial(connect, last))

    def _follow(self, subscription: Subscription) -> None:
        began = time.monotonic()
        with contextlib.closing(subscription):
            while not self._stopping.is_set():
                if batch := subscription.receive(TICK_S):
                    with self.fleet.lock:
                        self.fleet.take(batch, time.time())
                    subscription.acknowledge()
                self._set_fault(None)
                if time.monotonic() - began > RETRY_S[1]:
                    self._retry_s = RETRY_S[0]

    def _set_fault(self, fault: str | None) -> None:
        if fault != self.fleet.fault:
            with self.fleet.lock:
                self.fleet.fault = fault
                self.fleet.revision += 1

    def _page(self) -> None:
        before = time.monotonic()
        while not self._stopping.wait(TICK_S):
            # Time in which the machine slept or this process was held says nothing of the sites.
            elapsed_s, before = min(time.monotonic() - before, 10 * TICK_S), time.monotonic()
            with self.fleet.lock:
                for warning in self.fleet.warnings(elapsed_s):
                    log.warning("%s", printable(warning["rimewatch"]["message"]))
                    self.outputs.send(warning)
                with contextlib.suppress(sqlite3.Error):  # a full disk must not end the paging
                    self.fleet.save()
            self.outputs.tick()
