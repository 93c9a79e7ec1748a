"""Which traffic is inside an incident, silenced or not. A baseline neither learns nor judges that traffic."""

from collections.abc import Iterable

from rimewatch.incidents.tracker import Incident
from rimewatch.meter.layout import SECOND

MAX_MASKS = 1024
LEAD = 60 * SECOND  # an attack is under way a little before its first finding


def ends_of(incident: Incident) -> tuple[int, str, str]:
    """Its segment, source and destination. A side that the incident is not keyed on is ""."""
    first = incident.first
    side = first.family.key
    return first.segment, "" if side == "destination" else first.src_ip, "" if side == "source" else first.dest_ip


class Masks:
    """An index of the tracker's incidents, which keeps one until its last traffic has been looked at."""

    def __init__(self) -> None:
        self._incidents: list[Incident] = []
        self._by_ends: dict[tuple[int, str, str], Incident] = {}
        self.involved: set[str] = set()  # the addresses among those ends, for a quick first test

    def add(self, incident: Incident) -> None:
        self._incidents.append(incident)
        del self._incidents[:-MAX_MASKS]

    def incidents(self) -> Iterable[Incident]:
        return self._incidents

    def settle(self, oldest: int) -> None:
        """Index the incidents that can still cover traffic from `oldest` on."""
        if self._incidents:
            self._incidents = [incident for incident in self._incidents if incident.ends >= oldest]
            self._by_ends = {ends_of(each): each for each in sorted(self._incidents, key=lambda each: each.ends)}
            self.involved = {address for ends in self._by_ends for address in ends[1:]}

    def covering(self, segment: int, source: str, destination: str, time: int) -> Incident | None:
        for ends in ((segment, source, ""), (segment, "", destination), (segment, source, destination)):
            incident = self._by_ends.get(ends)
            if incident and incident.first.time - LEAD <= time <= incident.ends:
                return incident
        return None
