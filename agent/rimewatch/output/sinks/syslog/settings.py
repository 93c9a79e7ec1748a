"""An entry of `output.syslog`."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from rimewatch.output.network import TlsSettings
from rimewatch.output.sink import Address, address_of

Facility = Literal[
    "user", "daemon", "auth", "authpriv", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7"
]
_DEFAULT_PORTS = {"udp": 514, "tcp": 514, "tls": 6514}


def parse_url(url: str) -> Address:
    if url.lower() == "local":
        return Address("local")
    if (address := address_of(url, _DEFAULT_PORTS)) and re.fullmatch(r"\w+://[^/?#@]+/*", url.strip()):
        return address
    # Meant for another list, it may hold a token in any part but its scheme.
    scheme = re.match(r"\w{1,20}://", url)
    shown = url if re.fullmatch(r"(?i)((udp|tcp|tls)://)?[\w.:\[\]-]*", url) else f"{scheme[0] if scheme else ''}..."
    raise ValueError(
        f"{shown!r} is not `local`, udp://host:port, tcp://host:port or tls://host:port; "
        "other destinations go under `output.notify` and `output.mqtt`"
    )


class SyslogSettings(TlsSettings, frozen=True):
    """A setting left as None takes the default of its transport."""

    format: Literal["json", "cef", "text"] | None = None
    facility: Facility = "daemon"
    max_bytes: Annotated[int, Meta(ge=480, le=65000)] | None = None
    framing: Literal["newline", "octet-count"] | None = None
    socket: str | None = None

    def __post_init__(self) -> None:
        address = self.address
        self.check_tls(address, "tls")
        for name, schemes in ("framing", ("tcp", "tls")), ("socket", ("local",)):
            if getattr(self, name) is not None and address.scheme not in schemes:
                raise ValueError(f"`{name}` is for {' and '.join(schemes)} destinations, not for {address}")

    @property
    def address(self) -> Address:
        return parse_url(self.url)

    @property
    def identity(self) -> str:
        return str(self.address)
