"""The set of sinks in use, and what becomes of their spools when that set changes."""

import hashlib
import json
import logging
import re
import socket
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rimewatch.errors import InputError
from rimewatch.output.delivery import Delivery
from rimewatch.output.health import Health
from rimewatch.output.journal import journals_in
from rimewatch.output.settings import OutputSettings, destination
from rimewatch.output.sink import Sink
from rimewatch.output.sinks.logfile import EveLog, StatsLog
from rimewatch.output.spool import Spool
from rimewatch.text import counted

log = logging.getLogger(__name__)


def sensor_name(settings: OutputSettings) -> str:
    return settings.hostname or re.sub(r"[^!-~]", "_", socket.gethostname())[:64] or "-"


def choose(settings: OutputSettings, extra_urls: Sequence[str], configured: bool, logs: Path | None) -> list[Sink]:
    """The sinks to use, checked. An extra URL that is also configured takes the options given there."""
    hostname = sensor_name(settings)
    known = {(kind, entry.identity): entry for kind, entry in settings.destinations()}
    chosen = dict(known) if configured else {}
    for url in extra_urls:
        try:
            kind, entry = destination(url)
        except ValueError as error:
            raise InputError(f"--syslog: {error}") from None
        chosen[kind, entry.identity] = known.get((kind, entry.identity), entry)
    files = [EveLog(settings.eve, hostname, logs)] * settings.eve.enabled + [StatsLog(hostname, logs)] if logs else []
    return [*(part for (kind, _), entry in chosen.items() for part in kind(entry, hostname).parts()), *files]


def _spool_name(sink: Sink) -> str:
    digest = hashlib.sha256(sink.identity.encode()).hexdigest()[:8]
    return re.sub(r"[^a-z0-9]+", "-", sink.name)[:64] + "-" + digest


class Destinations:
    """Both dictionaries are replaced rather than changed, so other threads may read them."""

    def __init__(self, folder: Path | None, spool_bytes: int) -> None:
        self._folder = folder
        self.running: dict[str, Health] = {}
        self.spools = {path.stem: Spool(spool_bytes, path) for path in journals_in(folder, ".spool")} if folder else {}

    def configure(self, sinks: list[Sink], spool_bytes: int) -> None:
        wanted = {_spool_name(sink): sink for sink in sinks}
        for key in self.running.keys() - wanted.keys():
            self.running[key].delivery.stop()
        self._arrange_spools(wanted, spool_bytes)
        running, namesakes = {}, Counter[str]()
        for key, sink in wanted.items():
            running[key] = self.running.get(key) or Health(sink.name, Delivery(sink, self.spools[key]))
            running[key].delivery.reconfigure(sink)
            namesakes[sink.name] += 1
            running[key].name = sink.name + f"#{namesakes[sink.name]}" * (namesakes[sink.name] > 1)
        self.running = running

    def _arrange_spools(self, wanted: dict[str, Sink], spool_bytes: int) -> None:
        """What a removed sink had not delivered goes to new ones of its kind: most often its URL was corrected."""
        new = {
            key: Spool(spool_bytes, self._folder / f"{key}.spool" if self._folder and not sink.spool_bytes else None)
            for key, sink in wanted.items()
            if key not in self.spools
        }
        spools = self.spools | new
        for key in self.spools.keys() - wanted.keys():
            old = spools[key]
            heirs = [each for each in new if key.partition("-")[0] in (wanted[each].key, *wanted[each].schemes)]
            if len(old) and not heirs:
                log.warning("%s for a removed destination kept for the next one", counted(len(old), "message"))
                continue
            for heir in heirs:
                new[heir].count_lost(old.unreported)
                for message in old.undelivered():
                    if wanted[heir].wants(json.loads(message.body)):
                        new[heir].add(message.rank, message.body)
            spools.pop(key).delete()
        for key, sink in wanted.items():
            spools[key].max_bytes = sink.spool_bytes or spool_bytes
        self.spools = spools
