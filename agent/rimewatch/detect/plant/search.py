"""A client that looks for controllers: host after host refuses it on the ports of several industrial protocols.

A driver knows what each of its devices speaks. On a small network the search is too few packets for the model.
"""

from collections import Counter
from collections.abc import Iterator

from rimewatch.detect.plant.families import SEARCH
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.layout import SECOND, Rows, address, mac
from rimewatch.ports import INDUSTRIAL
from rimewatch.recent import Recent
from rimewatch.site.directory import Directory

TCP = 6
HOSTS = 3  # that each refused two protocols
WINDOW = 600 * SECOND
MAX_CLIENTS = MAX_REFUSALS = 256  # the latter for each client, and in each step
FIELDS = ["time", "stamp", "segment", "src_hi", "src_lo", "src_mac", "src_port", "dst_hi", "dst_lo", "dst_mac"]


class Search:
    def __init__(self, devices: Directory) -> None:
        self._devices = devices
        # By client: when each host and port first did.
        self._refused: Recent[str, dict[tuple[str, int], int]] = Recent(MAX_CLIENTS)

    def observe(self, refusals: Rows) -> Iterator[Finding]:
        rows = refusals[FIELDS].tolist()
        for time, stamp, segment, hi, lo, host_mac, port, client_hi, client_lo, client_mac in rows:
            host, client = address(hi, lo), address(client_hi, client_lo)
            device = self._devices.find(segment, host, host_mac, time)
            if device and any(spoken in INDUSTRIAL[port] for spoken in device.facts.get("protocols", ())):
                continue  # it is restarting, or busy
            if text := self._take(client, host, port, time):
                reasons = [Reason("industrial_ports_refused", len(self._refused[client]), text)]
                found = Finding(SEARCH, time, stamp, client, host, TCP, 1.0, reasons.copy, "plant", dest_port=port)
                found.segment, found.src_mac = segment, mac(client_mac)
                found.headline = "{source} is searching for controllers"
                yield found

    def _take(self, client: str, host: str, port: int, time: int) -> str | None:
        refused = self._refused.fetch(client, dict)
        while refused and (len(refused) >= MAX_REFUSALS or time - next(iter(refused.values())) > WINDOW):
            del refused[next(iter(refused))]
        is_new = (host, port) not in refused
        refused.setdefault((host, port), time)
        if not is_new:
            return None
        hosts = Counter(each for each, _ in refused)
        if sum(count > 1 for count in hosts.values()) < HOSTS:
            return None
        tried = ", ".join(INDUSTRIAL[each] for each in sorted({each for _, each in refused}))
        return f"{client} tried industrial ports ({tried}) on {len(hosts)} hosts that refused them"
