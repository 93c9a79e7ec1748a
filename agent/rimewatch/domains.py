"""Who owns a name in the DNS, by the Public Suffix List with its private section."""

from functools import cache, lru_cache
from typing import Any


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList  # it reads the copy in its package, which takes a while

    return PublicSuffixList()


@lru_cache(maxsize=2048)
def owner(name: str) -> str | None:
    """example.co.uk for mqtt.eu.example.co.uk, and one.herokuapp.com for api.one.herokuapp.com."""
    return (_suffixes().privatesuffix(name) or name) if "." in name else None
