"""Opens what a daemon needs, in an order that fails early, and runs it."""

import contextlib
import logging
import os
import signal
import sys
from collections.abc import Sequence

from msgspec.structs import replace

from rimewatch.capture.live.source import LiveCapture, with_interfaces
from rimewatch.config import Config, load_config
from rimewatch.daemon.instrumented_sensor import MeasuredSensor
from rimewatch.daemon.notify import Notifier
from rimewatch.daemon.places import SOCKET_NAMES, Places, claim, from_systemd, own_places
from rimewatch.daemon.service import Service
from rimewatch.daemon.status_socket import StatusSocket
from rimewatch.errors import InputError
from rimewatch.output.terminal import Display, JsonLines, LiveLines
from rimewatch.sensor import Options
from rimewatch.signals import STOP, Signals

log = logging.getLogger(__name__)


def serve(options: Options, interfaces: Sequence[str], json: bool) -> None:
    """`interfaces` replace the configured ones. Returns after SIGTERM or Ctrl-C."""
    notifier = Notifier()

    def load() -> Config:
        config = load_config(options.config)
        capture = with_interfaces(config.capture, interfaces)
        if not capture.names:
            raise InputError("no interface to capture on: give -i IFACE, or `capture.interfaces` in the configuration")
        return replace(config, capture=capture)

    config = load()
    options.check_outputs(config)
    # A name typed by hand is likely a slip. A service's interface may be a USB adapter that is not there yet.
    patient = notifier.supervised or not interfaces
    with contextlib.ExitStack() as held:
        signals = held.enter_context(Signals(*STOP, signal.SIGHUP))
        capture = held.enter_context(LiveCapture(config.capture, patient=patient))
        places = _claim_places(held)
        folders = {"state_dir": places.state, "logs_dir": places.logs} if places else {}
        sensor = MeasuredSensor(config, options, _terminal(json, notifier.supervised), live=True, **folders)
        sockets = {name: each for name in SOCKET_NAMES if (each := _socket(name, places, held))}
        Service(config, load, capture, sensor, sockets, notifier).run(signals)


def _terminal(json: bool, supervised: bool) -> list[Display]:
    if json:
        return [JsonLines(sys.stdout)]
    return [] if supervised else [LiveLines(sys.stdout)]  # the journal gets its alerts through local syslog


def _claim_places(held: contextlib.ExitStack) -> Places | None:
    """A run by hand can do without its files. A service, whose spool and baseline matter, cannot."""
    places = own_places()
    try:
        held.callback(os.close, claim(places))
    except OSError as error:
        cause = "in use by another `rimewatch run`" if isinstance(error, BlockingIOError) else error.strerror
        if from_systemd("STATE_DIRECTORY"):
            raise InputError(f"{error.filename or places.state}: {cause}") from None
        log.warning("%s: %s, so this run keeps no eve.json, spool or status socket", places.state, cause)
        return None
    return places


def _socket(name: str, places: Places | None, held: contextlib.ExitStack) -> StatusSocket | None:
    if places is None:
        return None
    try:
        return held.enter_context(contextlib.closing(StatusSocket(places.runtime / name)))
    except OSError as error:  # a full disk is no reason to stop watching
        log.warning("%s: no status socket: %s", places.runtime / name, error.strerror)
        return None
