"""Opens what a daemon needs, in an order that fails early, and runs it."""

import contextlib
import logging
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from rimewatch.capture.live import bpf
from rimewatch.capture.live.source import LiveCapture, with_interfaces
from rimewatch.config import Config, load_config
from rimewatch.daemon.control import ControlSocket
from rimewatch.daemon.instrumented_sensor import MeasuredSensor
from rimewatch.daemon.last_config import LastConfig
from rimewatch.daemon.notify import Notifier
from rimewatch.daemon.places import SOCKET_NAME, Places, claim, from_systemd, own_places
from rimewatch.daemon.service import Service
from rimewatch.detect.model.spares import Spares
from rimewatch.errors import InputError
from rimewatch.output.router import validate
from rimewatch.output.terminal import Display, JsonLines, LiveLines
from rimewatch.sensor import Options
from rimewatch.signals import STOP, Signals

log = logging.getLogger(__name__)


def serve(options: Options, interfaces: Sequence[str], json: bool, state: Path | None = None) -> None:
    """`interfaces` replace the configured ones. Returns after SIGTERM or Ctrl-C."""
    notifier = Notifier()

    def completed(config: Config) -> Config:
        capture = with_interfaces(config.capture, interfaces)
        if not capture.names:
            raise InputError("no interface to capture on: give -i IFACE, or `capture.interfaces` in the configuration")
        return replace(config, capture=capture)

    def load() -> Config:
        return completed(load_config(options.config))

    # Whoever runs it by hand sees a refusal, and can correct the file.
    folder = state or own_places().state
    last = LastConfig(options.config, folder) if options.config and notifier.supervised else None
    config = last.load(lambda config: _rehearsed(completed(config), options, folder)) if last else load()
    options.check_outputs(config)
    # A name typed by hand is likely a slip. A service's interface may be a USB adapter that is not there yet.
    patient = notifier.supervised or not interfaces
    with contextlib.ExitStack() as held:
        signals = held.enter_context(Signals(*STOP, signal.SIGHUP))
        capture = held.enter_context(LiveCapture(config.capture, patient=patient))
        places = _claim_places(held, state)
        if places and not options.model:
            options = options._replace(spares=Spares(places.state))
        sensor = MeasuredSensor(config, options, _terminal(json, notifier.supervised), live=True, places=places)
        Service(config, load, capture, sensor, places and _socket(places, held), notifier, places, last).run(signals)


def _rehearsed(config: Config, options: Options, state: Path) -> Config:
    """Raises InputError for the faults that show only when its parts are put to use."""
    validate(config.output)
    bpf.compile_for_link(config.capture.filter)
    if config.site.rules or config.output.names_families():
        options._replace(spares=Spares(state)).load_models(config)
    return config


def _terminal(json: bool, supervised: bool) -> list[Display]:
    if json:
        return [JsonLines(sys.stdout)]
    return [] if supervised else [LiveLines(sys.stdout)]  # the journal gets its alerts through local syslog


def _claim_places(held: contextlib.ExitStack, state: Path | None) -> Places | None:
    """A run by hand can do without its files. A service, whose spool and baseline matter, cannot."""
    places = Places(state, state, state) if state else own_places()
    try:
        for folder in places:
            folder.mkdir(0o750, parents=True, exist_ok=True)
        held.enter_context(claim(places.state))
    except OSError as error:
        if state or from_systemd("STATE_DIRECTORY"):
            raise
        log.warning("%s: %s, so this run keeps no state, eve.json or control socket", places.state, error.strerror)
        return None
    return places


def _socket(places: Places, held: contextlib.ExitStack) -> ControlSocket | None:
    try:
        control = held.enter_context(contextlib.closing(ControlSocket(places.socket)))
    except OSError as error:  # a full disk is no reason to stop watching
        log.warning("%s: no control socket: %s", places.socket, error.strerror)
        return None
    if not places.runtime.samefile(places.state):  # for commands that are given only `--state`
        with contextlib.suppress(OSError):
            (link := places.state / SOCKET_NAME).unlink(missing_ok=True)
            link.symlink_to(places.socket.absolute())
    return control
