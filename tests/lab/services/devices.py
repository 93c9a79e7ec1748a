"""mosquitto, a pymodbus server, dnsmasq and libcoap."""

import asyncio
import random
import secrets
import struct

from tests.lab.sandbox import PASSWORD, USER
from tests.lab.scene import require
from tests.lab.services.base import Door, Service, receive, udp_socket
from tests.support.netns import run

CONNECT, PUBLISH, SUBSCRIBE, PING, DISCONNECT = 0x10, 0x30, 0x82, 0xC0, 0xE0
MOSQUITTO_REFUSED = 5


def mqtt_packet(kind, *parts):
    body = b"".join(len(part).to_bytes(2) + part.encode() if isinstance(part, str) else part for part in parts)
    high, low = divmod(len(body), 128)
    return bytes([kind, low | 128, high] if high else [kind, low]) + body


class Mqtt(Door):
    usual_port = 1883
    refusal = "not authorised"

    def command(self):
        users = self.scene.write(f"{self.name}.users", "")
        run("mosquitto_passwd", "-b", users, USER, PASSWORD)
        text = f"listener {self.port}\nuser root\nallow_anonymous true\npassword_file {users}\n"
        return ["prlimit", "--nofile=8192", "mosquitto", "-c", self.configure(text)]

    def client(self, program, *options):
        return [program, "-h", self.address, "-p", self.port, *options]

    def login(self, password, user=USER):
        options = ["-u", user, "-P", password, "-t", "line/state", "-m", random.random()]
        status = run(*self.client("mosquitto_pub", *options), check=False).returncode
        require(status in (0, MOSQUITTO_REFUSED), "the broker answered")
        return not status

    def session(self, keepalive=60, credentials=()):
        """Connect without a process for each client. Returns the socket, or None if the broker refuses."""
        connection = self.connect()
        flags = struct.pack("!BBH", 4, 0xC2 if credentials else 0x02, keepalive)
        connection.sendall(mqtt_packet(CONNECT, "MQTT", flags, f"dev-{secrets.token_hex(4)}", *credentials))
        return connection if receive(connection, 4)[-1] == 0 else connection.close()

    def publish(self, session, size):
        session.sendall(mqtt_packet(PUBLISH, "line/values", b"7" * size))

    def subscribe(self, session):
        session.sendall(mqtt_packet(SUBSCRIBE, b"\0\1", f"orders/{secrets.token_hex(3)}", b"\0"))
        receive(session)

    def ping(self, session):
        session.sendall(mqtt_packet(PING))
        receive(session)

    def report_once(self):
        with self.session() as session:
            self.publish(session, random.randint(20, 90))
            session.sendall(mqtt_packet(DISCONNECT))


class Modbus(Service):
    usual_port = 502
    usual_period = 0.5

    def start(self):
        self.scene.spawn(self.host, asyncio.run, self._serve())
        self.host.wait_for_port(self.port, timeout=90)

    async def _serve(self):
        from pymodbus.server import ModbusTcpServer
        from pymodbus.simulator import DataType, SimData, SimDevice

        device = SimDevice(1, SimData(0, count=200, values=17, datatype=DataType.REGISTERS))
        server = ModbusTcpServer(device, address=("::" if ":" in self.address else "0.0.0.0", self.port))
        await server.serve_forever(background=True)
        await asyncio.to_thread(self.scene.over.wait)
        await server.shutdown()

    @staticmethod
    def read(connection, registers=10):
        connection.sendall(struct.pack("!HHHBBHH", random.randrange(1, 65536), 0, 6, 1, 3, 0, registers))
        require(len(receive(connection)) == 9 + 2 * registers, "the registers are read")

    def visit(self, registers=10, address=None):
        with self.connect(address) as connection:
            self.read(connection, registers)


class Dns(Service):
    """It knows every name under plant.test and no other, asks nobody, and serves TFTP too."""

    usual_port = 53
    usual_period = 1.0
    protocol = "udp"

    def command(self):
        alone = ["--keep-in-foreground", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--pid-file="]
        names = [f"--address=/plant.test/{self.address}", "--address=/gone.test/"]
        return ["dnsmasq", *alone, *names, "--user=root", "--enable-tftp", f"--tftp-root={self.scene.folder}"]

    def visit(self, address=None):
        labels = [secrets.token_hex(random.randint(2, 9)), random.choice(["plant"] * 5 + ["gone"]), "test", ""]
        name = b"".join(bytes([len(label)]) + label.encode() for label in labels)
        query = secrets.token_bytes(2) + struct.pack("!5H", 0x100, 1, 0, 0, 0) + name
        with udp_socket(timeout=10) as client:
            client.sendto(
                query + struct.pack("!HH", random.choice([1, 1, 28]), 1), (address or self.address, self.port)
            )
            client.recv(512)


class Coap(Service):
    usual_port = 5683
    protocol = "udp"

    def command(self):
        return ["coap-server-notls", "-p", self.port]

    def visit(self):
        answer = run("coap-client-notls", "-B", 10, f"coap://{self.address}:{self.port}/time").stdout
        require(answer.strip(), "the CoAP server tells the time")
