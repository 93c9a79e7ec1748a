"""The set of syslog destinations, and what becomes of their spools when that set changes."""

import hashlib
import logging
import re
import socket
from collections.abc import Sequence
from pathlib import Path

from rimewatch.errors import InputError
from rimewatch.output.links import tls_context
from rimewatch.output.readable import counted
from rimewatch.output.settings import OutputSettings, SyslogSettings
from rimewatch.output.spool import Spool
from rimewatch.output.syslog import Destination

log = logging.getLogger(__name__)


def choose(settings: OutputSettings, extra_urls: Sequence[str], configured: bool) -> list[SyslogSettings]:
    """The destinations to use, checked. An extra URL that is also configured takes the options given there."""
    known = {each.address: each for each in settings.destinations}
    chosen = dict(known) if configured else {}
    for url in extra_urls:
        try:
            extra = SyslogSettings(url)
        except ValueError as error:
            raise InputError(f"--syslog: {error}") from None
        chosen[extra.address] = known.get(extra.address, extra)
    for address, each in chosen.items():
        if address.scheme == "tls":
            tls_context(each)
    return list(chosen.values())


def _spool_name(settings: SyslogSettings) -> str:
    url = str(settings.address)
    return re.sub(r"[^a-z0-9]+", "-", url)[:64] + "-" + hashlib.sha256(url.encode()).hexdigest()[:8]


class Destinations:
    """Both dictionaries are replaced rather than changed, so other threads may read them."""

    def __init__(self, folder: Path | None, spool_bytes: int) -> None:
        self._folder = folder
        self.running: dict[str, Destination] = {}
        self.spools = {path.stem: Spool(spool_bytes, path) for path in sorted(folder.glob("*.spool"))} if folder else {}

    def configure(self, chosen: list[SyslogSettings], hostname: str | None, spool_bytes: int) -> None:
        hostname = hostname or re.sub(r"[^!-~]", "_", socket.gethostname())[:64] or "-"
        wanted = {_spool_name(each): each for each in chosen}
        for name in self.running.keys() - wanted.keys():
            self.running[name].stop()
        self._arrange_spools(list(wanted), spool_bytes)
        running = {}
        for name, settings in wanted.items():
            running[name] = self.running.get(name) or Destination(settings, hostname, self.spools[name])
            running[name].reconfigure(settings, hostname)
        self.running = running

    def maintain(self) -> None:
        """The work on the files, for the one thread that may wait for the disk."""
        for spool in self.spools.values():
            spool.maintain()

    def _arrange_spools(self, names: list[str], spool_bytes: int) -> None:
        """What a removed destination had not delivered goes to the new ones: most often its URL was corrected."""
        new = {
            name: Spool(spool_bytes, self._folder / f"{name}.spool" if self._folder else None)
            for name in names
            if name not in self.spools
        }
        spools = self.spools | new
        for name in self.spools.keys() - names:
            waiting = spools[name].undelivered()
            if waiting and not new:
                log.warning("%s for a removed destination kept for the next one", counted(len(waiting), "message"))
                continue
            for heir in new.values():
                for message in waiting:
                    heir.add(message.rank, message.body)
            spools.pop(name).delete()
        for spool in spools.values():
            spool.max_bytes = spool_bytes
        self.spools = spools
