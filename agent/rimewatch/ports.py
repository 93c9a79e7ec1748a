"""Well-known ports, with the names that people know their protocols by."""

INDUSTRIAL = {
    102: "S7comm or IEC 61850",
    502: "Modbus",
    802: "Modbus over TLS",
    1911: "Niagara Fox",
    2222: "EtherNet/IP",
    2404: "IEC 104",
    4840: "OPC UA",
    4843: "OPC UA over TLS",
    4911: "Niagara Fox over TLS",
    9600: "FINS",
    20000: "DNP3",
    34964: "PROFINET",
    44818: "EtherNet/IP",
    47808: "BACnet",
    48898: "ADS",
}
# What serves one of these over TCP is a controller. PCs serve the others too, and 2222 is often SSH.
OF_CONTROLLERS = (102, 502, 2404, 20000, 44818)
TITLES = INDUSTRIAL | {
    21: "FTP",
    22: "SSH",
    23: "Telnet",
    25: "SMTP",
    53: "DNS",
    80: "HTTP",
    123: "NTP",
    161: "SNMP",
    443: "HTTPS",
    445: "SMB",
    554: "RTSP",
    1883: "MQTT",
    3389: "RDP",
    5683: "CoAP",
    5900: "VNC",
    8883: "MQTT over TLS",
}
