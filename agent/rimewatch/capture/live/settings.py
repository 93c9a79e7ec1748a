"""The `capture:` section of the configuration."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

MAX_INTERFACES = 16

InterfaceName = Annotated[str, Meta(pattern=r"^[\w.@+-]{1,15}\Z")]


class CaptureSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    interfaces: Annotated[tuple[InterfaceName, ...], Meta(max_length=MAX_INTERFACES)] | InterfaceName = ()
    filter: Annotated[str, Meta(max_length=8192)] = ""
    promiscuous: bool = True
    buffer_mb: Annotated[int, Meta(ge=1, le=1024)] = 16
    batch_ms: Annotated[int, Meta(ge=1, le=1000)] = 400
    method: Literal["auto", "scapy"] = "auto"

    @property
    def names(self) -> list[str]:
        """The interfaces, each once, whether they were given as one name or as a list."""
        return [self.interfaces] if isinstance(self.interfaces, str) else list(dict.fromkeys(self.interfaces))
