"""What mDNS, LLMNR and NetBIOS all say: that a name on this link stands for an address."""

from collections.abc import Iterator
from socket import AF_INET, AF_INET6, inet_ntop
from typing import Literal

from rimewatch.meter.layout import AppEvent


class LocalName(AppEvent):
    protocol: Literal["mDNS", "LLMNR", "NetBIOS"]
    name: str
    address: str
    asked: bool  # it answers somebody's question; else the sender announces it
    defended: bool  # marked as the sender's alone, as mDNS responders do and poisoners do not bother to


def address_text(raw: bytes) -> str:
    return inet_ntop(AF_INET if len(raw) == 4 else AF_INET6, raw)


def addresses_in(raw: bytes, size: int, most: int = 8) -> Iterator[str]:
    return (address_text(raw[at : at + size]) for at in range(0, min(len(raw) // size, most) * size, size))
