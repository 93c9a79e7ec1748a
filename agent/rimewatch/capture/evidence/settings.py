"""The `evidence:` section of the configuration."""

from typing import Annotated

import msgspec
from msgspec import Meta

FOLDER_NAME = "evidence"  # in the daemon's log folder


class EvidenceSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = True
    payloads: bool = False
    incident_kb: Annotated[int, Meta(ge=64, le=1 << 20)] = 256
    max_mb: Annotated[int, Meta(ge=1, le=1 << 20)] = 50

    def __post_init__(self) -> None:
        if self.incident_kb > self.max_mb << 10:
            raise ValueError("`incident_kb` must fit in `max_mb`")
