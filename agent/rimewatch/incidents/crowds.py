"""When many like incidents open together, tell the first ones singly and the rest as one."""

import itertools
from functools import lru_cache
from zlib import crc32

from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.core.shares import Shares
from rimewatch.text import counted

SINGLY, THEN_EVERY_S = 32, 60  # openings of one likeness
STANDOUTS, STANDOUT_EVERY_S = 4, 300  # of one likeness and size
NEWS, NEWS_EVERY_S = 128, 10  # of one signature, from incidents that have had about as much
LISTED = 24  # sources that a crowd names
COUNTED = 4096  # of each side

# Signature, severity, what a controller is left in, and whether it succeeded, is critical and comes from outside.
# Ports, services and VLANs are left out: the sender could vary them without end.
Likeness = tuple[int, int, str, bool, bool, bool]


def likeness_of(finding: Finding, *, is_outside: bool) -> Likeness:
    mode = finding.command.mode if finding.command else ""
    return finding.family.signature_id, finding.rank, mode, bool(finding.succeeded), finding.critical, is_outside


def size_class(weight: int) -> int:
    """It rises at 16 flows or findings, and whenever they have grown fourfold from there."""
    return max((weight.bit_length() - 3) // 2, 0)


@lru_cache(maxsize=256)
def _lane(likeness: Likeness, size: int) -> int:
    return crc32(repr((likeness, size)).encode())


class Admission:
    """Who is told singly. Each size has its own allowance, so a large scan stands out from many small ones."""

    def __init__(self) -> None:
        self._openings = Shares(SINGLY, 1 / THEN_EVERY_S)
        self._standouts = Shares(STANDOUTS, 1 / STANDOUT_EVERY_S)
        self._news = Shares(NEWS, 1 / NEWS_EVERY_S)
        self._serials = itertools.count()

    def admits(self, likeness: Likeness, time: int, size: int = 0) -> bool:
        shares = self._standouts if size else self._openings
        return shares.affords(_lane(likeness, size), next(self._serials), time)

    def admits_news(self, signature: int, subject: object, time: int) -> bool:
        """An incident that has had little news is not held up by a crowd that has had much."""
        return self._news.affords(signature, crc32(repr(subject).encode()), time)


class Crowd:
    """Who is behind the incidents that are folded into one."""

    def __init__(self) -> None:
        self.incidents = 1
        self.sources: dict[str, None] = {}  # the earliest first
        self.targets: set[str] = set()

    def add(self, finding: Finding) -> None:
        if len(self.sources) < COUNTED:
            self.sources[finding.src_ip] = None
        if len(self.targets) < COUNTED:
            self.targets.add(finding.dest_ip)

    def reason(self) -> Reason:
        named = ", ".join(itertools.islice(self.sources, LISTED))
        more = f" and {len(self.sources) - LISTED:,} more" * (len(self.sources) > LISTED)
        text = f"one of a crowd, so this stands for {counted(self.incidents, 'like incident')}, from {named}{more}"
        return Reason("folded", self.incidents, text)
