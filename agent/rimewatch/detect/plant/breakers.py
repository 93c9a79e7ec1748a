"""One master that operates many different breakers within minutes, in one station or across several."""

from rimewatch.detect.plant.wording import finding, parties
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.app.ics.requests import Request
from rimewatch.meter.layout import SECOND
from rimewatch.recent import note
from rimewatch.site.directory import Directory
from rimewatch.text import counted

MANY = 8  # moving a bay from one busbar to another takes up to six
WINDOW = 300 * SECOND
MAX_MASTERS = 256
MAX_POINTS = 1024  # of each


class Breakers:
    def __init__(self, devices: Directory) -> None:
        self._devices = devices
        self._operated: dict[str, dict[tuple[str, str], int]] = {}  # by master: when each point was, the oldest first
        self._quoted: dict[str, Request] = {}  # the request that made them many, whose station names the incident

    def take(self, request: Request) -> Finding | None:
        master, point = request.src_ip, (request.dest_ip, request.target)
        points = self._operated[master] = self._operated.pop(master, {})
        note(points, point, request.time, WINDOW, MAX_POINTS)
        if len(self._operated) > MAX_MASTERS:
            fewest = min(self._operated, key=lambda other: len(self._operated[other]))
            del self._operated[fewest]
            self._quoted.pop(fewest, None)
        if len(points) < MANY:
            self._quoted.pop(master, None)
            return None
        quoted = self._quoted.setdefault(master, request)
        client, controller = parties(self._devices, request)
        stations = len({station for station, _ in points})
        where = controller if stations == 1 else counted(stations, "controller")
        text = f"{client} told {where} to operate {len(points):,} different breakers or outputs within 5 minutes"
        return finding("operate", quoted, request.time, [Reason("operate", request.protocol, text)])
