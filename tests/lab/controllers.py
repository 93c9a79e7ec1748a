"""Real industrial servers and clients, to run on a test host: `PROTOCOL serve OWN` or `PROTOCOL command OWN SERVER`.

A client prints the name of each command and the time just before it sends it. A server ends after two minutes.
"""

import asyncio
import socket
import sys
import time

LIFETIME_S = 120


def sending(command):
    print(command, time.time(), flush=True)


def serve_modbus(own):
    from pymodbus.server import ModbusTcpServer
    from pymodbus.simulator import DataType, SimData, SimDevice

    async def serve():
        device = SimDevice(1, SimData(0, count=200, values=17, datatype=DataType.REGISTERS))
        await ModbusTcpServer(device, address=(own, 502)).serve_forever(background=True)
        await asyncio.sleep(LIFETIME_S)

    asyncio.run(serve())


def command_modbus(own, server):
    from pymodbus.client import ModbusTcpClient

    with ModbusTcpClient(server, source_address=(own, 0), retries=0) as client:
        sending("write")
        assert not client.write_register(40, 1).isError()
        sending("stop")
        client.diag_force_listen_only(no_response_expected=True)
        time.sleep(0.2)


def serve_silent(own):
    """A Modbus device that takes the connection and never answers, as one does that has obeyed."""
    with socket.create_server((own, 502)):
        time.sleep(LIFETIME_S)


def command_silent(own, server):
    from pymodbus.client import ModbusTcpClient

    with ModbusTcpClient(server, source_address=(own, 0), retries=0) as client:
        sending("stop")
        client.diag_force_listen_only(no_response_expected=True)


def serve_s7(own):
    import snap7

    server = snap7.server.Server(log=False)
    server.register_area(snap7.SrvArea.DB, 7, bytearray(200))
    server.start_to(own, 102)
    time.sleep(LIFETIME_S)


def command_s7(own, server):
    import snap7

    client = snap7.Client()
    client.connect(server, 0, 1)
    sending("write")
    client.db_write(7, 130, bytearray(b"\x01\x02"))
    sending("stop")
    client.plc_stop()
    client.disconnect()


def session_s7(server):
    import snap7

    client = snap7.Client()
    client.connect(server, 0, 1)
    steps = {
        "download": lambda: client.download(bytearray(64), 7),
        "stop": client.plc_stop,
        "start": client.plc_hot_start,
    }
    for step in "download", "stop", "start", "stop":
        sending(step)
        steps[step]()
        time.sleep(0.5)
    client.disconnect()


def serve_iec104(own):
    import c104

    def obey(point: c104.Point, previous_info: c104.Information, message: c104.IncomingMessage) -> c104.ResponseState:
        return c104.ResponseState.SUCCESS  # the library checks this very signature

    server = c104.Server(ip=own, port=2404)
    server.add_station(common_address=1).add_point(io_address=11, type=c104.Type.C_SC_NA_1).on_receive(obey)
    server.start()
    time.sleep(LIFETIME_S)


def command_iec104(own, server):
    """The library cannot send a reset."""
    import c104

    client = c104.Client()
    connection = client.add_connection(ip=server, port=2404, init=c104.Init.INTERROGATION)
    breaker = connection.add_station(common_address=1).add_point(io_address=11, type=c104.Type.C_SC_NA_1)
    client.start()
    while connection.state != c104.ConnectionState.OPEN:
        time.sleep(0.2)
        if connection.state == c104.ConnectionState.OPEN_MUTED:  # the library now and then fails to send STARTDT
            connection.unmute()
    breaker.value = True
    sending("write")
    assert breaker.transmit(cause=c104.Cot.ACTIVATION)
    client.stop()


def _bacnet_device(own, number):
    from bacpypes3.ipv4.app import NormalApplication
    from bacpypes3.local.device import DeviceObject
    from bacpypes3.pdu import IPv4Address

    device = DeviceObject(objectIdentifier=("device", number), objectName=f"device-{number}", vendorIdentifier=999)
    return NormalApplication(device, IPv4Address(own))  # with no prefix, it has no broadcast address


def serve_bacnet(own):
    from bacpypes3.local.analog import AnalogValueObject

    async def serve():
        point = AnalogValueObject(objectIdentifier=("analog-value", 1), objectName="set point", presentValue=20.0)
        _bacnet_device(own, 1).add_object(point)
        await asyncio.sleep(LIFETIME_S)

    asyncio.run(serve())


def command_bacnet(own, server):
    from bacpypes3.apdu import ErrorRejectAbortNack, ReinitializeDeviceRequest
    from bacpypes3.pdu import Address
    from bacpypes3.primitivedata import Real

    async def command():
        client = _bacnet_device(own, 2)
        sending("write")
        await client.write_property(server, "analog-value,1", "present-value", Real(35.0))
        sending("stop")
        try:
            await client.request(ReinitializeDeviceRequest(reinitializedStateOfDevice=0, destination=Address(server)))
        except ErrorRejectAbortNack as refusal:  # the library's server does not restart
            print(refusal, file=sys.stderr)

    asyncio.run(command())


if __name__ == "__main__":
    protocol, role, *addresses = sys.argv[1:]
    globals()[f"{role}_{protocol}"](*addresses)
