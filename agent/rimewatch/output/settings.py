"""The `output:` section of the configuration."""

import ipaddress
import re
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlsplit

from msgspec import Meta, Struct

Format = Literal["json", "cef", "text"]
Facility = Literal[
    "user", "daemon", "auth", "authpriv", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7"
]
_DEFAULT_PORTS = {"udp": 514, "tcp": 514, "tls": 6514}


class Address(NamedTuple):
    scheme: str
    host: str = ""
    port: int = 0

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}" if host else self.scheme


def parse_url(url: str) -> Address:
    if url.lower() == "local":
        return Address("local")
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
        host.encode("idna")  # as the resolver will
        extras = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
        if parts.scheme in _DEFAULT_PORTS and re.fullmatch(r"[\w.:%-]+", host) and port != 0 and not extras:
            return Address(parts.scheme, host, port or _DEFAULT_PORTS[parts.scheme])
    except ValueError:
        pass
    raise ValueError(f"{url!r} is not `local`, udp://host:port, tcp://host:port or tls://host:port")


class SyslogSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """One destination. A setting left as None takes the default of its transport."""

    url: str
    format: Format | None = None
    facility: Facility = "daemon"
    max_bytes: Annotated[int, Meta(ge=480, le=65000)] | None = None
    framing: Literal["newline", "octet-count"] | None = None
    socket: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    server_name: Annotated[str, Meta(pattern=r"^[\w:-]{1,63}(\.[\w-]{1,63})*\Z")] | None = None
    verify: bool = True

    def __post_init__(self) -> None:
        # A CA file on a tcp:// URL must not let anyone believe that the alerts are encrypted.
        only_for = {"framing": ("tcp", "tls"), "socket": ("local",)}
        only_for |= dict.fromkeys(("ca_file", "cert_file", "key_file", "server_name"), ("tls",))
        scheme = self.address.scheme
        for name, schemes in only_for.items():
            if getattr(self, name) is not None and scheme not in schemes:
                raise ValueError(f"`{name}` is for {' and '.join(schemes)} destinations, not for {self.url}")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        if self.ca_file and not self.verify:
            raise ValueError("`ca_file` has no effect with `verify: false`")

    @property
    def address(self) -> Address:
        return parse_url(self.url)


class EveSettings(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = True
    max_mb: Annotated[float, Meta(ge=0.01, le=4096)] = 10
    keep: Annotated[int, Meta(ge=1, le=100)] = 4


class StormSettings(Struct, frozen=True, forbid_unknown_fields=True):
    burst: Annotated[int, Meta(ge=10, le=1_000_000)] = 200
    per_minute: Annotated[float, Meta(gt=0, le=1_000_000)] = 10


class OutputSettings(Struct, frozen=True, forbid_unknown_fields=True):
    syslog: tuple[str | SyslogSettings, ...] = ("local",)
    hostname: Annotated[str, Meta(pattern=r"^[!-~]{1,64}\Z")] | None = None
    spool_mb: Annotated[float, Meta(ge=0.01, le=64)] = 4
    eve: EveSettings = EveSettings()
    storm: StormSettings = StormSettings()
    home_networks: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        addresses = [destination.address for destination in self.destinations]
        for address in addresses:
            if addresses.count(address) > 1:
                raise ValueError(f"`syslog` lists {address} twice")
        for network in self.home_networks:
            try:
                ipaddress.ip_network(network, strict=False)
            except ValueError:
                raise ValueError(f"`home_networks`: {network!r} is not a network such as 192.168.1.0/24") from None

    @property
    def destinations(self) -> list[SyslogSettings]:
        return [SyslogSettings(entry) if isinstance(entry, str) else entry for entry in self.syslog]
