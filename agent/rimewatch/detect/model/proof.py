"""Lower a finding's severity where its likeliest cause is honest, and no harm shows."""

from collections.abc import Callable
from typing import Any

from rimewatch.incidents.finding import Severity

MILD: Severity = 3
DNS = 53
MANY_HOSTS, FEW_TRIES = 8, 3


def severity_of(family: str, row: Any, value: Callable[[str], float | None], is_inside: bool) -> Severity | None:
    """For a flagged sample. `value` gives the features that its model reads. None leaves it the family's severity."""
    if family == "flood":  # a busy client, as long as it is served
        is_mild = bool(row.src_bytes and row.dst_bytes and value("flow_is_useful"))
    elif family == "slow_dos":  # a pool or a leak of connections, most of which keep nobody waiting
        stalled, held = value("service_stalled_1m"), value("service_held_1m")
        is_mild = stalled is not None and held is not None and 2 * stalled < held
    elif family == "brute_force":  # a hub with one outdated password for all its cameras, until it tries another
        hosts, tries = value("login_hosts_1h") or 0, value("login_tries_1h") or 0
        is_mild = is_inside and hosts >= MANY_HOSTS and tries <= FEW_TRIES and value("login_guessed_hosts_1h") == 0
    else:  # a rhythm alone, as loggers and games have
        is_mild = family == "c2" and row.dst_port != DNS and value("contact_false_beats") == 0
    return MILD if is_mild else None
