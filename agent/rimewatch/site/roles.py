"""What a device does for others, by what it serves and what it advertises."""

from rimewatch.ports import OF_CONTROLLERS

TCP, UDP = 6, 17
SERVED = {
    (UDP, 53): "dns_server",
    (TCP, 53): "dns_server",
    (UDP, 123): "time_server",
    **{(TCP, port): "plc" for port in OF_CONTROLLERS},
    (TCP, 515): "printer",
    (TCP, 554): "camera",
    (TCP, 1883): "broker",
    (TCP, 8883): "broker",
}
ADVERTISED = {4: "switch", 8: "access_point", 32: "telephone"}  # by the bit among LLDP's capabilities
