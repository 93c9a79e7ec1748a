"""Who owns a name in the DNS, by the Public Suffix List with its private section."""

from functools import cache, lru_cache
from typing import Any


@cache
def _list(only_icann: bool, with_punycode: bool) -> Any:
    from publicsuffixlist import PublicSuffixList  # it reads the copy in its package

    return PublicSuffixList(accept_encoded_idn=with_punycode, only_icann=only_icann)


def _private_suffix(name: str, *, only_icann: bool = False) -> str | None:
    """Spelling every rule in Punycode is most of the work of reading the list, so it waits for a name that needs it."""
    found: str | None = _list(only_icann, "xn--" in name.lower()).privatesuffix(name)
    return found


def is_provider(suffix: str) -> bool:
    """Whether a company rents out the names under this suffix, as under herokuapp.com and unlike under co.uk."""
    return "." in suffix and _private_suffix(suffix, only_icann=True) is not None


@lru_cache(maxsize=2048)
def owner(name: str) -> str | None:
    """example.co.uk for mqtt.eu.example.co.uk, and one.herokuapp.com for api.one.herokuapp.com."""
    return (_private_suffix(name) or name) if "." in name else None
