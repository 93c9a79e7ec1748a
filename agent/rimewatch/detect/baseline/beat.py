"""What is told of a contact that keeps coming back."""

from typing import NamedTuple


class Beat(NamedTuple):
    time: int
    stamp: int
    segment: int
    src: str
    dst: str
    src_mac: int
    dst_mac: int
    proto: int
    src_port: int
    dst_port: int
    talked: bool
    flows: int  # begun since it was last told of
    period_s: float
    lasted_s: int
    regular: bool  # and persistent. Otherwise it has only lasted long enough to be learned.
    reconnects: bool  # the rhythm is one of new connections, and not of heartbeats on one
    opened: bool  # the sensor saw it begin, and so the look-up before that
    browsed: bool  # it began as a page was loaded, or has fetched as much as a page
    key: int
    place: int
