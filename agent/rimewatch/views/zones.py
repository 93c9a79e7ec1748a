"""Traffic between zones."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rimewatch.site.link_counts import Counts, End
from rimewatch.store.queries import Described
from rimewatch.store.traffic import Link

NO_ZONE = "No zone"
_OTHERS = {"outside": "The outside", "group": "Broadcast", "many": "Many hosts"}


class Conduit(NamedTuple):
    """What the clients in one zone did with the servers in another, or in the same."""

    client: str
    server: str
    counts: Counts
    services: Counter[str]  # bytes


def zone_of(end: End, devices: Mapping[str, Described]) -> str:
    return _OTHERS.get(end.kind) or (end.kind == "device" and devices.get(end.key, {}).get("zone")) or NO_ZONE


def conduits(links: Iterable[Link], devices: Mapping[str, Described]) -> list[Conduit]:
    """Those that cross a border first, and of them those with commands or writes. `devices` is by id."""
    found: dict[tuple[str, str], Conduit] = {}
    for link in links:
        zones = zone_of(link.client, devices), zone_of(link.server, devices)
        if zones in found:
            found[zones].counts.add(link.counts)
        else:
            found[zones] = Conduit(*zones, link.counts.copy(), Counter())
        found[zones].services[link.service] += link.counts.bytes
    return sorted(found.values(), key=_importance)


def _importance(conduit: Conduit) -> tuple[bool, bool, bool, int]:
    counts = conduit.counts
    return conduit.server in (conduit.client, _OTHERS["group"]), not counts.commands, not counts.writes, -counts.bytes
