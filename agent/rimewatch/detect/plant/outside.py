"""Whether a client is outside the site. Public addresses do not settle that: many plants use them inside."""

import ipaddress

from rimewatch.meter.app.ics.requests import Request
from rimewatch.site.directory import Directory

CAMPUS = {4: 16, 6: 48}  # the prefix that one organisation's public addresses share


def is_from_outside(devices: Directory, request: Request) -> bool:
    """A plant on public addresses has more subnets than the sensor can see ARP on."""
    if not devices.is_outside(request.src_ip):
        return False
    server = ipaddress.ip_address(request.dest_ip)
    campus = ipaddress.ip_network((server, CAMPUS[server.version]), strict=False)
    return ipaddress.ip_address(request.src_ip) not in campus


def is_to_the_cloud(devices: Directory, request: Request) -> bool:
    """A broker outside the site is somebody else's to guard, and its address changes."""
    return request.protocol == "MQTT" and devices.is_outside(request.dest_ip)
