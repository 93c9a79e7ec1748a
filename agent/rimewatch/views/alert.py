"""An alert from any log or release, checked and cut down to what a report shows."""

import datetime
from functools import lru_cache
from ipaddress import ip_address
from typing import Annotated, Any, Literal

import msgspec

from rimewatch.eve import Event

Mac = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{2}(:[0-9a-f]{2}){5}\Z")]  # it goes into filters and commands


class Reason(msgspec.Struct):
    text: str
    feature: str = ""


class Signature(msgspec.Struct):
    signature: str
    signature_id: int = 0
    severity: Literal[1, 2, 3, 4] = 3


class Command(msgspec.Struct):
    at: str
    action: str
    outcome: str
    times: int

    def __post_init__(self) -> None:
        seconds_of(self.at)


class Handled(msgspec.Struct):
    by: str
    at: str
    note: str = ""
    false_alarm: bool = False

    def __post_init__(self) -> None:
        seconds_of(self.at)

    @property
    def moment(self) -> float:
        return seconds_of(self.at)


class Details(msgspec.Struct, omit_defaults=True):
    family: str
    incident: str
    state: str
    start: str = ""
    end: str = ""
    flows: int = 0
    sources: int = 1
    targets: int = 1
    reasons: list[Reason] = []
    src_mac: Mac | None = None
    dest_mac: Mac | None = None
    src_name: str | None = None
    dest_name: str | None = None
    src_vendor: str | None = None
    evidence: str | None = None
    summary: Any = None  # if it stands for alerts that storm control held back
    headline: str = ""
    commands: list[Command] = []
    commands_omitted: int = 0
    muted_by: str = ""
    handled: Handled | None = None
    advice: list[str] = []


class Alert(msgspec.Struct):
    """The parts of an EVE alert that a report shows."""

    timestamp: str
    src_ip: str
    dest_ip: str
    alert: Signature
    rimewatch: Details
    proto: str = ""
    dest_port: int | None = None
    vlan: list[int] = []
    host: str = ""
    in_iface: str = ""

    @classmethod
    def of(cls, event: Event) -> "Alert":
        return msgspec.convert(event, cls)

    def as_event(self) -> Event:
        return msgspec.to_builtins(self)

    def __post_init__(self) -> None:
        if "%" in self.src_ip + self.dest_ip:  # a scope may be any text, and these go into filters and commands
            raise ValueError("an address has a scope")
        self.src_ip, self.dest_ip = _spelled(self.src_ip), _spelled(self.dest_ip)
        _ = self.start, self.end

    @property
    def start(self) -> float:
        return seconds_of(self.rimewatch.start or self.timestamp)

    @property
    def end(self) -> float:
        return max(seconds_of(self.rimewatch.end or self.timestamp), self.start)


@lru_cache(maxsize=1024)
def _spelled(address: str) -> str:
    return str(ip_address(address))


def seconds_of(timestamp: str) -> float:
    moment = datetime.datetime.fromisoformat(timestamp)
    if not 1969 <= moment.year < 9000:
        raise ValueError("a time is out of range")
    return moment.timestamp()
