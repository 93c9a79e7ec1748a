"""Who owns a name in the DNS, by the Public Suffix List with its private section."""

from functools import cache, lru_cache
from typing import Any


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList  # it reads the copy in its package, which takes a while

    return PublicSuffixList()


@cache
def _registries() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(only_icann=True)


def is_provider(suffix: str) -> bool:
    """Whether a company rents out the names under this suffix, as under herokuapp.com and unlike under co.uk."""
    return "." in suffix and _registries().privatesuffix(suffix) is not None


@lru_cache(maxsize=2048)
def owner(name: str) -> str | None:
    """example.co.uk for mqtt.eu.example.co.uk, and one.herokuapp.com for api.one.herokuapp.com."""
    return (_suffixes().privatesuffix(name) or name) if "." in name else None
