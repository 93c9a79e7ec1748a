"""A service starts a real server on a host. Its other methods are clients, to be called on another host."""

import socket

from tests.lab.sandbox import PASSWORD, USER
from tests.lab.scene import require
from tests.support.netns import stop

TIMEOUT = 20


class Service:
    usual_port: int
    usual_period = 3.0  # seconds between a bystander's visits
    protocol = "tcp"

    def __init__(self, scene, host=None, port=None):
        self.scene = scene
        self.host = host or scene.device()
        self.address = self.host.address
        self.port = port or self.usual_port
        self.name = f"{type(self).__name__}-{self.host.name[-8:]}-{self.port}"
        self.start()

    def command(self):
        raise NotImplementedError

    def start(self):
        self.process = self.scene.launch(self.host, *self.command(), log=self.name)
        self.host.wait_for_port(self.port, self.protocol, timeout=90)

    def stop(self):
        stop(self.process)

    def configure(self, text):
        return self.scene.write(f"{self.name}.conf", text)

    def connect(self, address=None):
        return socket.create_connection((address or self.address, self.port), TIMEOUT)


class Door(Service):
    """A service with a password. Its own log says how many logins it refused."""

    refusal: str

    def login(self, password, user=USER):
        """Log in, do a little work and leave. False if the server refuses."""
        raise NotImplementedError

    def visit(self):
        require(self.login(PASSWORD), "the right password is accepted")

    def fail_login(self, password, user=USER):
        require(not self.login(password, user), "a wrong password is refused")

    def expect_refusals(self, at_least):
        def refused_enough():
            self.scene.settings["refused"] = self.scene.log(self.name).count(self.refusal)
            return self.scene.settings["refused"] >= at_least

        self.scene.check(refused_enough, f"the server refused {at_least} logins")


def receive(connection, size=65536):
    if not (data := connection.recv(size)):
        raise EOFError("the peer closed the connection")
    return data


def receive_until(connection, *markers):
    data = b""
    while not any(marker in data for marker in markers):
        data += receive(connection)
    return data


def udp_socket(address="", port=0, timeout=2.0):
    endpoint = socket.socket(type=socket.SOCK_DGRAM)
    endpoint.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    endpoint.bind((address, port))
    endpoint.settimeout(timeout)
    return endpoint
