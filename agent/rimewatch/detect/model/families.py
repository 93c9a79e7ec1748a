"""How a model's classes become kinds of incident. The trainer writes these settings into each bundle."""

from collections.abc import Sequence

from msgspec.structs import replace

from rimewatch.incidents.finding import Family

DENIAL = "Attempted Denial of Service"
MALFUNCTION = "malfunction"

KNOWN = {
    family.name: family
    for family in (
        Family(
            name="scan",
            signature="Rimewatch: network scan",
            signature_id=1000001,
            category="Detection of a Network Scan",
            severity=3,
            key="source",
            evidence=3,
            window_s=3600,  # as slow a scan as the model can see
            quiet_s=1800,
        ),
        Family(
            name="flood",
            signature="Rimewatch: flood",
            signature_id=1000002,
            category=DENIAL,
            severity=1,
            key="destination",
            evidence=3,
            window_s=10,
            quiet_s=120,
        ),
        Family(
            name="slow_dos",
            signature="Rimewatch: slow denial of service",
            signature_id=1000003,
            category=DENIAL,
            severity=1,
            key="destination",
            evidence=3,
            window_s=60,
            quiet_s=180,
        ),
        Family(
            name="brute_force",
            signature="Rimewatch: password guessing",
            signature_id=1000004,
            category="Attempted User Privilege Gain",
            severity=2,
            key="source",
            evidence=3,
            window_s=14400,  # spraying may try one host an hour
            quiet_s=7200,
        ),
        Family(
            name="tunnel",
            signature="Rimewatch: data hidden in DNS or ping",
            signature_id=1000005,
            category="Potential Corporate Privacy Violation",
            severity=2,
            key="source",
            evidence=2,
            window_s=600,
            quiet_s=1800,
        ),
        Family(
            name="c2",
            signature="Rimewatch: possible remote control",
            signature_id=1000006,
            category="Malware Command and Control Activity Detected",
            severity=2,
            key="source",
            evidence=2,
            window_s=7200,  # a beacon may call twice an hour
            quiet_s=14400,
        ),
        Family(
            name=MALFUNCTION,
            signature="Rimewatch: a service is down, and is retried without end",
            signature_id=1000600,
            category="Misc activity",
            severity=4,
            key="destination",
            evidence=3,
            window_s=60,
            quiet_s=86400,  # a fault that comes and goes is one fault
        ),
    )
}


def numbered_apart(family: Family, earlier: Sequence[Sequence[Family]]) -> Family:
    """Each bundle numbers its own classes from the same start, but a collector tells signatures apart by number."""
    taken = {other.signature_id for families in earlier for other in families if other.name != family.name}
    if family.signature_id not in taken:
        return family
    return replace(family, signature_id=family.signature_id + 1000 * len(earlier))


def class_family(name: str, index: int) -> Family:
    """Incident settings for a model's class. `index` is its place among the classes."""
    if name in KNOWN:
        return KNOWN[name]
    floods = any(word in name.lower() for word in ("dos", "flood", "syn", "udp"))
    return Family(
        name,
        f"Rimewatch: {name}",
        1001000 + index,
        DENIAL if floods else "Potentially Bad Traffic",
        severity=2,
        key="destination" if floods else "source",
        evidence=5,
    )
