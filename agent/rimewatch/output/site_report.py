"""What a sensor tells a fleet's console: two retained MQTT messages that say how things stand.

Events alone would not do. A broker that restarts may forget those that it has acknowledged, and none of them says
how much is left to do. Both messages are sent again on every connection, which makes up for whatever was lost.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

FORMAT = 1
REPORT_TOPIC, LIST_TOPIC = "site", "incidents"  # below the sensor's topic
LONGEST_PAUSE_S = 60  # between two reports

Severity = Annotated[int, Meta(ge=1, le=4)]
Count = Annotated[int, Meta(ge=0, le=10**9)]
IncidentId = Annotated[str, Meta(pattern=r"(?a)^\w[\w-]{0,63}\Z")]
State = Literal["open", "closed", "interrupted", "summary"]


class SiteReport(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    timestamp: str
    run: str  # random for each start of the sensor, which shows when two sensors share a topic
    every_s: Annotated[float, Meta(ge=0, le=LONGEST_PAUSE_S)]
    name: str
    console: str | None
    version: str
    model: str
    shadow: str | None
    troubles: list[str]
    stopped: list[str]  # controllers, unless that was planned
    devices: Count
    partly_seen: Count  # devices, of which one direction or only broadcasts are seen
    unhandled: tuple[Count, Count, Count, Count]  # by severity, from high to note


class ListedIncident(Struct, frozen=True):
    id: IncidentId
    start: str
    state: State
    severity: Severity
    family: str
    headline: str
    handled: bool


class IncidentList(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    timestamp: str
    run: str
    complete: bool  # every unhandled incident is listed, so any other has been dealt with
    incidents: list[ListedIncident]
