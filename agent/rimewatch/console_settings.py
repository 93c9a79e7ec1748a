"""The `console` section of the configuration, and the address that messages link to."""

import contextlib
import ipaddress
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

PORT = 8477
FOLDER_NAME = "console"  # in the state folder: users, the certificate and the address
ADDRESS_NAME = "address"

Url = Annotated[str, Meta(pattern=r"(?a)^https?://[\w.:\[\]-]{1,260}(/[\w.~-]+)*/?\Z")]


class ConsoleSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    listen: str | int | None = None
    url: Url | None = None
    certificate: str | None = None
    key: str | None = None
    proxies: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.listen is not None:
            listen_address(str(self.listen))
        if self.key and not self.certificate:
            raise ValueError("`key` needs `certificate`")
        for network in (*self.proxies, *self.allow):
            ipaddress.ip_network(network, strict=False)


def listen_address(text: str) -> tuple[str, int]:
    """The address and port in `192.168.1.5:8477`, `[::1]:8477`, `:8477` (every address) or `8477` (loopback)."""
    host, colon, port = text.strip().rpartition(":")
    if not port.isdecimal() or (":" in host and not host.endswith("]")):
        host, port = text.strip(), str(PORT)
    host = {"": "0.0.0.0" if colon else "127.0.0.1", "localhost": "127.0.0.1"}.get(host, host.strip("[]"))
    with contextlib.suppress(ValueError):
        if int(port) < 65536:
            return str(ipaddress.ip_address(host)), int(port)
    raise ValueError(f"{text!r} is not an address and port like 0.0.0.0:{PORT} or [::1]:{PORT}")


def console_url(settings: ConsoleSettings, state: Path | None) -> str | None:
    """Where a phone finds the console, with no slash at the end: as configured, or else as the console last noted."""
    if settings.url:
        return settings.url.rstrip("/")
    with contextlib.suppress(OSError, ValueError):
        return msgspec.convert((state / FOLDER_NAME / ADDRESS_NAME).read_text(), Url) if state else None
    return None


def note_address(folder: Path, url: str) -> None:
    """Keep, in the console's folder, an address at which it can be reached."""
    draft = folder / f".{ADDRESS_NAME}.new"
    draft.write_text(url.rstrip("/"))
    draft.replace(folder / ADDRESS_NAME)
