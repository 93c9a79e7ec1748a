"""A sink for a signal lamp that takes a line of text and answers "ok"."""

import socket

from rimewatch.output.network import CONNECT_S, resolve
from rimewatch.output.sink import Link, Sink, SinkSettings, address_of


class LampSettings(SinkSettings, frozen=True):
    colour: str = "red"


class Lamp(Sink):
    key = "lamp"
    Settings = LampSettings

    def format(self, event, sequence):
        return f"{self.settings.colour} {event['rimewatch'].get('incident', event['event_type'])}\n".encode()

    def peers(self):
        return resolve(address_of(self.settings.url, {"lamp": 7000}))

    def connect(self, peer):
        return LampLink(socket.create_connection(peer.address[:2], CONNECT_S))


class LampLink(Link):
    def __init__(self, connection):
        self.connection = connection

    def deliver(self, messages):
        for message in messages:
            self.connection.sendall(message)
            if self.connection.recv(2) != b"ok":
                raise OSError("the lamp did not answer")

    def close(self):
        self.connection.close()
