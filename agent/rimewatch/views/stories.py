"""One device's incidents, told as one story."""

from collections.abc import Iterable
from typing import NamedTuple

from rimewatch.store.queries import Incident
from rimewatch.views import titles


class Story(NamedTuple):
    subject: str  # in words
    device: str | None  # its id, if it is one of the site's
    incidents: list[Incident]  # the earliest first

    @property
    def lead(self) -> Incident:
        """The worst, and of those the latest."""
        return min(self.incidents, key=lambda each: (each.muted is not None, each.severity, -each.start))

    @property
    def severity(self) -> int:
        return self.lead.severity

    @property
    def start(self) -> int:
        return self.incidents[0].start

    @property
    def end(self) -> int:
        return max(each.end for each in self.incidents)

    @property
    def outline(self) -> str:
        """Such as "Scan, then password guessing, then command to a controller"."""
        first, *rest = dict.fromkeys(titles.family(each.family) for each in self.incidents)
        return ", then ".join([first, *(title[:1].lower() + title[1:] for title in rest)])


def stories(incidents: Iterable[Incident]) -> list[Story]:
    """The worst first, and then the latest. What a stranger did to a device is part of that device's story."""
    told: dict[str, Story] = {}
    for each in sorted(incidents, key=lambda each: each.start):
        is_victim = each.dest_device and not each.src_device
        device, subject = (each.dest_device, each.target) if is_victim else (each.src_device, each.source)
        key = device or (each.id if each.src_ip in ("0.0.0.0", "::") else each.src_ip)
        told.setdefault(key, Story(subject, device, [])).incidents.append(each)
    return sorted(told.values(), key=lambda story: (story.lead.muted is not None, story.severity, -story.end))
