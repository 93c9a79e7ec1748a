"""Real industrial servers and clients, to run on a test host: `PROTOCOL serve OWN` or `PROTOCOL command OWN SERVER`.

A client prints the name of each command and the time just before it sends it. A server ends after two minutes.
"""

import asyncio
import contextlib
import socket
import sys
import time

LIFETIME_S = 120
MMS_TRIES = 50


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
    breaker.transmit(cause=c104.Cot.ACTIVATION)  # now and then it says no to a command that the server has confirmed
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


def serve_opcua(own):
    from asyncua import Server, ua

    async def serve():
        server = Server()
        await server.init()
        server.set_endpoint(f"opc.tcp://{own}:4840/")
        speed = await server.nodes.objects.add_variable(ua.NodeId("Line1.Speed", 1), "Speed", 1.0)
        await speed.set_writable()
        await server.nodes.objects.add_method(ua.NodeId("Halt", 1), "Halt", lambda parent, reason: [], [ua.String], [])
        async with server:
            await asyncio.sleep(LIFETIME_S)

    asyncio.run(serve())


def command_opcua(own, server):
    from asyncua import Client, ua

    async def command():
        async with Client(f"opc.tcp://{server}:4840/", timeout=30) as client:
            sending("write")
            await client.get_node("ns=1;s=Line1.Speed").write_value(2.0)
            sending("stop")
            await client.nodes.objects.call_method(ua.NodeId("Halt", 1), "maintenance")

    asyncio.run(command())


def serve_ads(own):
    from pyads.testserver import AdsTestServer

    with AdsTestServer(ip_address=own, logging=False):
        time.sleep(LIFETIME_S)


def command_ads(own, server):
    import pyads

    with pyads.Connection(f"{server}.1.1", 851, server) as plc:
        sending("write")
        plc.write(pyads.INDEXGROUP_MEMORYBYTE, 130, 7, pyads.PLCTYPE_INT)
        sending("stop")
        plc.write_control(pyads.ADSSTATE_STOP, 0, 0, pyads.PLCTYPE_BYTE)


def serve_mms(own):
    import pyiec61850.pyiec61850 as iec

    model = iec.IedModel_create("bay")
    node = iec.LogicalNode_create("CSWI1", iec.LogicalDevice_create("Q1", model))
    iec.CDC_DPC_create("Pos", iec.toModelNode(node), 0, iec.CDC_CTL_MODEL_DIRECT_NORMAL)
    server = iec.IedServer_create(model)
    iec.IedServer_setLocalIpAddress(server, own)
    iec.IedServer_start(server, 102)
    time.sleep(LIFETIME_S)


def command_mms(own, server):
    import pyiec61850.pyiec61850 as iec

    # When the server answers very fast, the library's client may report a connection on which every request fails.
    for _ in range(MMS_TRIES):
        connection = iec.IedConnection_create()
        iec.IedConnection_connect(connection, server, 102)
        with contextlib.suppress(RuntimeError):
            breaker = iec.ControlObjectClient_create("bayQ1/CSWI1.Pos", connection)
            break
        iec.IedConnection_destroy(connection)
    sending("write")
    iec.ControlObjectClient_operate(breaker, iec.MmsValue_newBoolean(True), 0)
    iec.IedConnection_close(connection)


def serve_slmp(own):
    """No library has a server, so this one accepts whatever it is told."""
    with socket.create_server((own, 5000)) as listener:
        listener.settimeout(LIFETIME_S)
        with listener.accept()[0] as connection:
            while connection.recv(1024):
                connection.send(bytes.fromhex("d00000ffff030002000000"))


def command_slmp(own, server):
    from pymcprotocol import Type3E

    plc = Type3E(plctype="iQ-R")
    plc.connect(server, 5000)
    sending("write")
    plc.batchwrite_wordunits("D140", [7])
    sending("stop")
    plc.remote_stop()


def serve_fins(own):
    """Likewise."""
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind((own, 9600))
        listener.settimeout(LIFETIME_S)
        while True:
            asked, client = listener.recvfrom(1024)
            listener.sendto(b"\xc0\0\x02" + asked[6:9] + asked[3:6] + asked[9:12] + bytes(2), client)


def command_fins(own, server):
    from fins import FinsPLCMemoryAreas
    from fins.udp import UDPFinsConnection

    plc = UDPFinsConnection()
    plc.connect(server)
    sending("write")
    plc.memory_area_write(FinsPLCMemoryAreas().DATA_MEMORY_WORD, b"\x01\x2c\0", b"\0\7", 1)
    sending("stop")
    plc.change_to_program_mode()


if __name__ == "__main__":
    protocol, role, *addresses = sys.argv[1:]
    globals()[f"{role}_{protocol}"](*addresses)
