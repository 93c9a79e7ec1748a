"""Gives devices their kind, model and firmware, by holding what they say against the rules."""

from typing import TYPE_CHECKING

from rimewatch.meter.app.ics.requests import Identity
from rimewatch.meter.app.link.dhcp import Lease
from rimewatch.meter.app.statements import Statement
from rimewatch.recent import Recent
from rimewatch.site.device import Device, Source
from rimewatch.site.kind_rules import read

if TYPE_CHECKING:
    from rimewatch.site.directory import Directory

MAX_WAITING = 256
PASSED_ON = ("mDNS", "user agent")  # reflectors, proxies and NAT say these for others


def classify(device: Device, source: str, text: str) -> None:
    guess, facts = read(source, text)
    if guess.rank and guess is not device.guess:
        device.guess = device.guess.with_(guess)
    # What a controller has said in its own protocol is more exact.
    if facts and device.guess.kind == guess.kind and not ("protocols" in device.facts and "model" in device.facts):
        device.facts.update(facts)


class Classifier:
    def __init__(self, devices: "Directory") -> None:
        self._devices = devices
        self._waiting: Recent[int, Statement] = Recent(MAX_WAITING)  # clients behind a relay, until they have a lease
        devices.subscribe(Statement, self._take)
        devices.subscribe(Lease, self._take_lease)
        devices.subscribe(Identity, self._take_identity)

    def _take(self, event: Statement) -> None:
        devices = self._devices
        if event.mac or not event.src_lo:
            device = devices.by_mac(event.mac or event.src_mac)
        else:
            device = devices.find(event.segment, event.src_ip, event.src_mac)
        if device is None and event.mac:
            self._waiting.put(event.mac, event)
        elif device and not (event.source in PASSED_ON and device.has_role("router")):
            classify(device, event.source, event.text)
            device.call(event.name, Source.MDNS, event.time)

    def _take_lease(self, event: Lease) -> None:
        if waiting := self._waiting.pop(event.mac, None):
            self._take(waiting)

    def _take_identity(self, event: Identity) -> None:
        if device := self._devices.find(event.segment, event.src_ip, event.src_mac):
            classify(device, "controller", event.model)
