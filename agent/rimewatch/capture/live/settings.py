"""The `capture:` section of the configuration."""

import ipaddress
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

MAX_INTERFACES = 16

InterfaceName = Annotated[str, Meta(pattern=r"^[\w.@+-]{1,15}\Z")]


class CaptureSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    interfaces: Annotated[tuple[InterfaceName, ...], Meta(max_length=MAX_INTERFACES)] | InterfaceName = ()
    filter: Annotated[str, Meta(max_length=8192)] = ""
    promiscuous: bool = True
    buffer_mb: Annotated[int, Meta(ge=1, le=1024)] = 8
    batch_ms: Annotated[int, Meta(ge=1, le=1000)] = 400
    method: Literal["auto", "scapy"] = "auto"
    tunnel_senders: Annotated[tuple[str, ...], Meta(max_length=256)] = ()

    def __post_init__(self) -> None:
        for sender in self.tunnel_senders:
            try:
                ipaddress.ip_network(sender.strip(), strict=False)
            except ValueError:
                raise ValueError(f"`tunnel_senders`: {sender!r} is not an address or a network") from None

    @property
    def names(self) -> list[str]:
        """The interfaces, each once, whether they were given as one name or as a list."""
        return [self.interfaces] if isinstance(self.interfaces, str) else list(dict.fromkeys(self.interfaces))
