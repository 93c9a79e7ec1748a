"""Application protocols: a dispatcher, and one parser in one file for each protocol."""

from importlib import import_module
from typing import Any

# A flow goes to the first parser that recognises it, so those that may go by the port alone come late.
PARSERS = [
    "rimewatch.meter.app.arp:Arp",
    "rimewatch.meter.app.dhcp:Dhcp",
    "rimewatch.meter.app.dhcp6:Dhcp6",
    "rimewatch.meter.app.ndp:Ndp",
    "rimewatch.meter.app.echo:Echo",
    "rimewatch.meter.app.lldp:Lldp",
    "rimewatch.meter.app.mdns:Mdns",
    "rimewatch.meter.app.llmnr:Llmnr",
    "rimewatch.meter.app.netbios:Netbios",
    "rimewatch.meter.app.ssh:Ssh",
    "rimewatch.meter.app.stratum:Stratum",
    "rimewatch.meter.app.http:Http",
    "rimewatch.meter.app.irc:Irc",
    "rimewatch.meter.app.shell:Shell",
    "rimewatch.meter.app.mqtt:Mqtt",
    "rimewatch.meter.app.rdp:Rdp",
    "rimewatch.meter.app.vnc:Vnc",
    "rimewatch.meter.app.s7:S7",
    "rimewatch.meter.app.dnp3:Dnp3",
    "rimewatch.meter.app.enip:Enip",
    "rimewatch.meter.app.modbus:Modbus",
    "rimewatch.meter.app.iec104:Iec104",
    "rimewatch.meter.app.bacnet:Bacnet",
    "rimewatch.meter.app.smb:Smb",
    "rimewatch.meter.app.postgres:Postgres",
    "rimewatch.meter.app.mysql:Mysql",
    "rimewatch.meter.app.smtp:Smtp",
    "rimewatch.meter.app.ftp:Ftp",
    "rimewatch.meter.app.pop3:Pop3",
    "rimewatch.meter.app.imap:Imap",
    "rimewatch.meter.app.redis:Redis",
    "rimewatch.meter.app.kerberos:Kerberos",
    "rimewatch.meter.app.telnet:Telnet",
    "rimewatch.meter.app.dns:Dns",
]


def new_parsers() -> list[Any]:
    return [getattr(import_module(module), name)() for module, name in (entry.split(":") for entry in PARSERS)]
