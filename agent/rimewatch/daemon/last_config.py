"""A copy of the configuration that last worked, so that a slip in the file cannot stop the next boot."""

import logging
from collections.abc import Callable
from pathlib import Path

from rimewatch.config import Config, load_config
from rimewatch.errors import InputError
from rimewatch.files import write_atomically

log = logging.getLogger(__name__)

FILE_NAME = ".last-good.yaml"
OWNER_ONLY = 0o600  # it holds passwords


class LastConfig:
    def __init__(self, path: Path, state: Path) -> None:
        self._path, self._copy = path, state / FILE_NAME
        self.trouble: str | None = None  # why the copy was used at the start

    def load(self, checked: Callable[[Config], Config]) -> Config:
        """`checked` raises InputError for one that the daemon could not start with."""
        try:
            return checked(load_config(self._path))
        except InputError as refusal:
            try:
                config = checked(load_config(self._copy, self._path.absolute().parent))
            except InputError:
                raise refusal from None
            self.trouble = f"the configuration is refused, so the last one that worked is in use: {refusal}"
            return config

    def keep(self) -> None:
        """Call it when the file has just been taken into use."""
        try:
            text = self._path.read_bytes()
            if not self._copy.is_file() or self._copy.read_bytes() != text:
                write_atomically(self._copy, text, OWNER_ONLY)
        except OSError as error:
            log.warning("%s: no copy of the configuration was kept: %s", self._copy, error.strerror)
