"""Who owns a name in the DNS, by the Public Suffix List with its private section."""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Any


@cache
def _list(only_icann: bool) -> Any:
    from publicsuffixlist import PSLFILE, PublicSuffixList

    with open(PSLFILE, encoding="utf-8") as lines:
        return PublicSuffixList(_with_punycode(lines), accept_encoded_idn=False, only_icann=only_icann)


def _with_punycode(lines: Iterable[str]) -> Iterator[str]:
    """The library would put every rule through the IDNA codec, which is most of the work of reading the list."""
    for line in lines:
        yield line
        if not (line.isascii() or line.startswith("//")):
            yield ".".join(
                each if each.isascii() else f"xn--{each.encode('punycode').decode()}"
                for each in line.split()[0].split(".")
            )


def is_provider(suffix: str) -> bool:
    """Whether a company rents out the names under this suffix, as under herokuapp.com and unlike under co.uk."""
    return "." in suffix and _list(True).privatesuffix(suffix) is not None


@lru_cache(maxsize=2048)
def owner(name: str) -> str | None:
    """example.co.uk for mqtt.eu.example.co.uk, and one.herokuapp.com for api.one.herokuapp.com."""
    return (_list(False).privatesuffix(name) or name) if "." in name else None
