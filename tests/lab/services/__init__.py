"""The lab's servers."""

from tests.lab.services.devices import Coap, Dns, Modbus, Mqtt
from tests.lab.services.shells import BareTelnet, Ftp, Ssh, Telnet
from tests.lab.services.web import Nginx, Panel

__all__ = [
    "DOORS",
    "BareTelnet",
    "Coap",
    "Dns",
    "Ftp",
    "Modbus",
    "Mqtt",
    "Nginx",
    "Panel",
    "Ssh",
    "Telnet",
    "open_door",
]

DOORS = {"ssh": Ssh, "ftp": Ftp, "telnet": Telnet, "basic": Nginx, "form": Panel, "mqtt": Mqtt}


def open_door(scene, name):
    """A server with a password, on another port than its usual one in a third of the scenes."""
    usual = DOORS[name].usual_port
    return DOORS[name](scene, port=scene.pick("port", usual, usual, scene.rng.randrange(2000, 30000)))
