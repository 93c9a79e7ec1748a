"""Limits the guessing of passwords, in a way that gives a guesser no hold over the owner."""

import ipaddress
import math
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

MAX_SOURCES = 1024


class Allowance(NamedTuple):
    tries: int  # wrong passwords in a row ...
    refill_s: float  # ... and then one in this time


EACH = Allowance(5, 60)
ALL_STRANGERS = Allowance(30, 10)


class Guesses:
    """A browser that has logged in before draws only on an allowance of its own, which nobody else can spend.

    Any other draws on that of its address. Unless somebody has logged in from there, it also draws on one that all
    strangers share, so that changing addresses gains little. One address alone cannot empty the shared one.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._repaid_at: dict[str, float] = {}  # when each source will have its whole allowance again
        self._familiar: dict[str, None] = {}  # addresses, oldest first

    def take(self, address: str, browser: str | None) -> int:
        """Spend a try. If there is none, spend nothing and give the seconds until there is."""
        with self._lock:
            now, sources = self._clock(), self._sources(address, browser)
            owed = {key: max(self._repaid_at.get(key, now) - now, 0) for key in sources}
            wait = max(owed[key] - (each.tries - 1) * each.refill_s for key, each in sources.items())
            if wait > 0:
                return math.ceil(wait)
            if len(self._repaid_at) >= MAX_SOURCES:
                self._repaid_at = {key: at for key, at in self._repaid_at.items() if at > now}
            self._repaid_at |= {key: now + owed[key] + each.refill_s for key, each in sources.items()}
            return 0

    def was_right(self, address: str, browser: str | None) -> None:
        """Give back that one try, and no more: a viewer must not earn guesses at another's password."""
        with self._lock:
            for key, each in self._sources(address, browser).items():
                self._repaid_at[key] = self._repaid_at.get(key, 0) - each.refill_s
            self._familiar = dict.fromkeys([*self._familiar, _network(address)][-MAX_SOURCES:])

    def _sources(self, address: str, browser: str | None) -> dict[str, Allowance]:
        if browser:
            return {f"browser {browser}": EACH}
        network = _network(address)
        return {network: EACH} | ({} if network in self._familiar else {"strangers": ALL_STRANGERS})


def _network(address: str) -> str:
    """An IPv6 host can take any address of its network."""
    return str(ipaddress.ip_network((address, 64), strict=False)) if ":" in address else address
