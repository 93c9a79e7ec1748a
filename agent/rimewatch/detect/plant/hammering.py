"""Retries so fast that they harm a controller, whatever their cause.

The model calls refused retries a malfunction, as a refusal costs a server nothing. A controller's small processor
handles each one between two scans of its program.
"""

from dataclasses import replace

from rimewatch.detect.plant.families import HAMMERED
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.layout import SECOND
from rimewatch.ports import OF_CONTROLLERS
from rimewatch.recent import Recent
from rimewatch.site.directory import Directory

RETRIES = 1000600  # the model's signature
PER_SECOND = 300
WINDOW = 3 * SECOND
MAX_PAIRS = 256


class Hammering:
    def __init__(self, devices: Directory) -> None:
        self._devices = devices
        self._windows: Recent[tuple[int, str, str], tuple[int, int]] = Recent(MAX_PAIRS)  # when it began, and flows

    def take(self, retry: Finding) -> Finding | None:
        if retry.family.signature_id != RETRIES:
            return None
        pair = retry.segment, retry.src_ip, retry.dest_ip
        began, flows = self._windows.get(pair, (retry.time, -retry.flows))
        flows, lasted = flows + retry.flows, retry.time - began
        self._windows.put(pair, (began, flows) if lasted < WINDOW else (retry.time, 0))
        if lasted < WINDOW or (rate := flows * SECOND // lasted) < PER_SECOND or not self._is_controller(retry):
            return None
        reason = Reason("connections_per_second", rate, f"about {rate:,} connections a second, which keep failing")
        return replace(
            retry,
            family=HAMMERED,
            reasons=[reason].copy,
            model="plant",
            flows=flows,
            severity=None,
            reminds=True,
            muted_by="",
            headline="{target} is being hammered with connections by {source}",
        )

    def _is_controller(self, retry: Finding) -> bool:
        device = self._devices.at(retry.segment, retry.dest_ip)
        return retry.dest_port in OF_CONTROLLERS or bool(device and "plc" in device.roles)
