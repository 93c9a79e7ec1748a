"""What the directory shows of a controller: its protocols, who reads and writes it, and what it says it is."""

from rimewatch.detect.plant.wording import address_of
from rimewatch.meter.app.ics.requests import Effect, Identity, Request
from rimewatch.site.device import Device
from rimewatch.site.directory import Directory

MAX_LISTED = 16
ROLES = {"MQTT": "broker", "OPC UA": "", "PROFINET": ""}  # PCs serve the one, and switches and drives the other


def note_exchange(devices: Directory, request: Request, accepted: bool) -> None:
    """Take a request that was answered. One that was not says nothing of who holds the address."""
    device = devices.find(request.segment, request.dest_ip, request.dst_mac, request.time)
    if device is None:
        return
    devices.touch(device)
    if role := ROLES.get(request.protocol, "plc"):
        device.roles.add(role)
    _list(device, "protocols", request.protocol)
    if accepted:
        _list(
            device,
            "readers" if request.function.effect <= Effect.SUBSCRIBE else "writers",
            address_of(request.src_ip, request.src_mac),
        )


def note_unconfirmed(devices: Directory, request: Request) -> None:
    """Take a request that is due no answer. It counts where the device is known to be what it was taken for."""
    device = devices.find(request.segment, request.dest_ip, request.dst_mac, request.time)
    is_broker = device and request.protocol == "MQTT" and "broker" in device.roles
    if is_broker or (device and request.protocol in device.facts.get("protocols", ())):
        note_exchange(devices, request, True)


def note_identity(devices: Directory, identity: Identity) -> None:
    device = devices.find(identity.segment, identity.src_ip, identity.src_mac, identity.time)
    if device is None or (identity.is_module and device.facts.get("model", identity.model) != identity.model):
        return
    _list(device, "protocols", identity.protocol)
    stated = {"stated_maker": identity.maker, "model": identity.model, "firmware": identity.firmware}
    device.facts.update((name, text) for name, text in stated.items() if text)


def _list(device: Device, name: str, entry: str) -> None:
    """The list keeps those seen last."""
    if entry in device.facts.get(name, ())[-1:]:
        return
    others = [other for other in device.facts.get(name, ()) if other != entry]
    device.facts[name] = [*others[1 - MAX_LISTED :], entry]
