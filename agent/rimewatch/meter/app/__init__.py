"""Application protocols: a dispatcher, and one parser in one file for each protocol."""

from importlib import import_module
from typing import Any

# A flow goes to the first parser that recognises it, so those that may go by the port alone come late.
PARSERS = [
    "rimewatch.meter.app.link.arp:Arp",
    "rimewatch.meter.app.link.dhcp:Dhcp",
    "rimewatch.meter.app.link.dhcp6:Dhcp6",
    "rimewatch.meter.app.link.ndp:Ndp",
    "rimewatch.meter.app.link.echo:Echo",
    "rimewatch.meter.app.link.lldp:Lldp",
    "rimewatch.meter.app.link.discovery:Discovery",
    "rimewatch.meter.app.names.mdns:Mdns",
    "rimewatch.meter.app.names.llmnr:Llmnr",
    "rimewatch.meter.app.names.netbios:Netbios",
    "rimewatch.meter.app.names.server_names:ServerNames",
    "rimewatch.meter.app.logins.ssh:Ssh",
    "rimewatch.meter.app.remote_control.stratum:Stratum",
    "rimewatch.meter.app.web.http:Http",
    "rimewatch.meter.app.remote_control.irc:Irc",
    "rimewatch.meter.app.remote_control.shell:Shell",
    "rimewatch.meter.app.ics.mqtt:Mqtt",
    "rimewatch.meter.app.logins.rdp:Rdp",
    "rimewatch.meter.app.logins.vnc:Vnc",
    "rimewatch.meter.app.ics.iso:IsoTransport",
    "rimewatch.meter.app.ics.opcua:OpcUa",
    "rimewatch.meter.app.ics.ads:Ads",
    "rimewatch.meter.app.ics.melsec:Melsoft",
    "rimewatch.meter.app.ics.melsec:Slmp",
    "rimewatch.meter.app.ics.fins:Fins",
    "rimewatch.meter.app.ics.csp:Csp",
    "rimewatch.meter.app.ics.profinet:Profinet",
    "rimewatch.meter.app.ics.goose:Goose",
    "rimewatch.meter.app.ics.dnp3:Dnp3",
    "rimewatch.meter.app.ics.enip:Enip",
    "rimewatch.meter.app.ics.modbus:Modbus",
    "rimewatch.meter.app.ics.iec104:Iec104",
    "rimewatch.meter.app.ics.bacnet:Bacnet",
    "rimewatch.meter.app.logins.smb:Smb",
    "rimewatch.meter.app.logins.postgres:Postgres",
    "rimewatch.meter.app.logins.mysql:Mysql",
    "rimewatch.meter.app.logins.smtp:Smtp",
    "rimewatch.meter.app.logins.ftp:Ftp",
    "rimewatch.meter.app.logins.pop3:Pop3",
    "rimewatch.meter.app.logins.imap:Imap",
    "rimewatch.meter.app.logins.redis:Redis",
    "rimewatch.meter.app.logins.kerberos:Kerberos",
    "rimewatch.meter.app.logins.sip:Sip",
    "rimewatch.meter.app.logins.telnet:Telnet",
    "rimewatch.meter.app.names.dns:Dns",
    "rimewatch.meter.app.indicators.contacts:ListedContacts",
]


def new_parsers() -> list[Any]:
    return [getattr(import_module(module), name)() for module, name in (entry.split(":") for entry in PARSERS)]
