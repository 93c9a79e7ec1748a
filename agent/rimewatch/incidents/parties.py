"""What the directory adds to an incident: who its two sides are, and how much they matter."""

from typing import cast

from rimewatch.incidents.finding import Finding, Severity
from rimewatch.site.directory import Directory


def _number(mac: str | None) -> int:
    return int(mac.replace(":", ""), 16) if mac else 0


def names(finding: Finding, devices: Directory, now: int) -> dict[str, str | bool]:
    src_name, src_vendor = devices.identify(
        finding.segment, finding.src_ip, _number(finding.src_mac), finding.time, now
    )
    dest_name, _ = devices.identify(finding.segment, finding.dest_ip, _number(finding.dest_mac), finding.time, now)
    fields: dict[str, str | bool | None] = {"src_name": src_name, "dest_name": dest_name, "src_vendor": src_vendor}
    fields["src_outside"] = devices.is_outside(finding.src_ip)
    return {key: value for key, value in fields.items() if value}


def ids(finding: Finding, devices: Directory) -> tuple[str | None, str | None]:
    """Those of its source and target. The source goes by its MAC, so a borrowed address makes it nobody else."""
    source = devices.find(finding.segment, finding.src_ip, _number(finding.src_mac), finding.time)
    target = devices.find(finding.segment, finding.dest_ip, _number(finding.dest_mac), finding.time)
    return source.id if source else None, target.id if target else None


def raise_if_critical(finding: Finding, devices: Directory) -> None:
    if devices.has_critical and (
        devices.is_critical(finding.segment, finding.dest_ip, _number(finding.dest_mac), finding.time)
        or devices.is_critical(finding.segment, finding.src_ip, _number(finding.src_mac), finding.time)
    ):
        finding.critical = True
        finding.severity = cast(Severity, max(finding.rank - 1, 1))
