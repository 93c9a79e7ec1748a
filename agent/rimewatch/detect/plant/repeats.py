"""When a command that its incident has already told is news again, and when one has become routine."""

from rimewatch.detect.detector import Site
from rimewatch.detect.plant.families import SESSION_GAP_S
from rimewatch.detect.plant.wording import MODES
from rimewatch.incidents.finding import Finding
from rimewatch.meter.layout import SECOND
from rimewatch.recent import Recent, trim

SESSION_GAP = SESSION_GAP_S * SECOND
RECOVERY = 60 * SECOND  # a controller runs again this long after a restart
BACKUP_GAP = 3000 * SECOND  # no backup runs more often than hourly
MAX_COPIERS = 512
REMEMBERED = 4096


class Repeats:
    """It hears of every command, from any client and silenced or not."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._last_order: Recent[tuple[int, str], str] = Recent(REMEMBERED)  # by controller, unless it was refused
        self._seen_at: Recent[tuple[int, str, str, str], int] = Recent(REMEMBERED)

    def is_routine(self, found: Finding, act: str) -> bool:
        """Whether this client has done this to this controller in an earlier session, which was reported."""
        first_copied = self._site.memory["plant"].setdefault("copiers", {})
        first = first_copied.setdefault(
            f"{found.segment} {found.src_mac} {found.src_ip} {found.dest_mac or found.dest_ip} {act}", found.stamp
        )
        trim(first_copied, MAX_COPIERS)
        return found.stamp - first >= BACKUP_GAP

    def is_news_again(self, found: Finding) -> bool:
        """A stop is, if the controller has been started since. So is whatever comes back after a long pause."""
        controller = found.segment, found.dest_mac or found.dest_ip
        key = *controller, found.src_ip, found.act
        pause = found.time - self._seen_at.get(key, -SESSION_GAP)
        self._seen_at.put(key, found.time)
        if found.kind != "control" or found.succeeded is False:
            return pause >= SESSION_GAP
        is_change = self._last_order.get(controller) != found.act
        self._last_order.put(controller, found.act)
        return is_change or pause >= (SESSION_GAP if found.act in MODES else RECOVERY)
