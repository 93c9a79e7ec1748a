"""Plays simulated attacks and ordinary traffic to a bundle, since a score on a table says nothing of packets.

It needs only the agent and the simulator, so that `import` can end with it on a gateway.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from rimewatch.capture.files import read_frames
from rimewatch.detect.model.bundle import Bundle, Manifest
from rimewatch.detect.model.classes import squashed
from rimewatch.detect.model.detector import ModelDetector, Scored
from rimewatch.detect.model.families import MALFUNCTION
from rimewatch.detect.model.folder import save
from rimewatch.engine import table_memory_mb
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.tracker import Incidents
from rimewatch.meter.decode import Decoder
from rimewatch.meter.layout import Rows
from rimewatch.meter.meter import Meter
from rimewatch_trainer.simulator.corpus import SCENARIOS
from rimewatch_trainer.simulator.scenario import Truth
from rimewatch_trainer.simulator.scene import Scene

Batch = tuple[Any, Rows]  # bytes, and the `PACKET` rows that point into them

ATTACKS = {
    "scan": ("port_scan_syn", "port_scan_connect", "sweep_tcp"),
    "flood": ("tcp_flood_syn", "udp_flood_random_ports", "request_flood_http"),
    "slow_dos": ("slow_headers", "slow_body"),
    "brute_force": ("guess_ssh", "guess_ftp", "guess_http_form"),
    "tunnel": ("dns_tunnel_both_ways", "icmp_tunnel_packets"),
    "c2": ("beacon_calls", "made_up_domains_burst"),
}
BENIGN = (
    "browsing_household",
    "web_server_busy",
    "resolver_clients",
    "connection_per_poll",
    "rest_polling",
    "mqtt_telemetry",
)
ANY_ATTACK = {
    "attack",
    "attacks",
    "malicious",
    "anomaly",
    "abnormal",
    "intrusion",
    "true",
    "0",
    "1",
}  # claims all kinds
PACKETS = 3000  # that a scene aims for


class Rehearsal(msgspec.Struct):
    """Each pair is a count, and the number of scenes that it is out of."""

    caught: dict[str, tuple[int, int]]  # by the kinds of attack that the model claims
    alarmed: tuple[int, int]
    fault: str = ""  # why the model is not deployable

    def lines(self) -> list[str]:
        kinds = ", ".join(f"{family} {count} of {scenes}" for family, (count, scenes) in self.caught.items())
        attacks = f"caught {kinds}" if kinds else "no simulated attack is of its classes"
        alarms = f"alarmed on {self.alarmed[0]} of {self.alarmed[1]} benign scenes"
        told = [f"Rehearsal on simulated packets: {attacks}; {alarms}"]
        return told + [f"Not deployable: {self.fault}."] * bool(self.fault)


def findings(
    bundle: Bundle, batches: Iterable[Batch], on_scored: Callable[[Scored], None] | None = None
) -> Iterator[Finding]:
    """Of this model alone."""
    detector = ModelDetector(bundle, on_scored)
    meter, settles = Meter((), snapshots=True, finished=False, memory_mb=table_memory_mb()), detector.reads == "settled"
    features, settled = ((), detector.features) if settles else (detector.features, ())
    meter.select(features, snapshots=True, finished=detector.reads == "finished", settled=settled)
    for steps in ((step for batch in batches for step in meter.feed(*batch)), meter.finish()):
        for step in steps:
            yield from detector.observe(step)


def play(bundle: Bundle) -> Rehearsal:
    caught = {
        family: (sum(_catches(bundle, name) for name in ATTACKS[family]), len(ATTACKS[family]))
        for family in _claimed(bundle.manifest)
    }
    alarmed = sum(bool(openings(bundle, _scene(name)[0])) for name in BENIGN)
    fault = ""
    if 2 * alarmed >= len(BENIGN):
        fault = f"it alarms on ordinary traffic. Check that {bundle.manifest.benign!r} is the class that is no attack"
    elif caught and not any(count for count, _ in caught.values()):
        fault = "it saw none of the attacks that it claims, so its table's flows are unlike the meter's"
    return Rehearsal(caught, (alarmed, len(BENIGN)), fault)


def rehearse(bundle: Bundle, *, saw_packets: bool = False) -> Rehearsal:
    """Play to a bundle that is being written, and note any fault in its manifest.

    With `saw_packets` it has caught real captures, and so is not blind whatever it makes of simulated ones.
    """
    result = play(bundle)
    if saw_packets and 2 * result.alarmed[0] < result.alarmed[1]:
        result.fault = ""
    if result.fault:
        failed = msgspec.structs.replace(bundle.manifest, deployable=False, rehearsal_fault=result.fault)
        save(bundle.folder, (bundle.folder / "model.onnx").read_bytes(), failed)
    return result


def _claimed(manifest: Manifest) -> list[str]:
    names = {family.name for family in manifest.families}
    return [family for family in ATTACKS if family in names or not ANY_ATTACK.isdisjoint(map(squashed, names))]


@cache
def _scene(name: str) -> tuple[list[Batch], Truth | None]:
    scene = Scene(f"rehearsal/{name}")
    scene.budget, scene.shortest_frame = PACKETS, 60
    truth = next(each for each in SCENARIOS if each.name == name).play(scene)
    return packets_of(scene), truth


def packets_of(scene: Scene) -> list[Batch]:
    with TemporaryDirectory() as scratch:
        scene.write(path := Path(scratch, "scene.pcap"))
        decoder = Decoder()
        return [(bytes(frames.data), decoder.decode(frames).copy()) for frames in read_frames([path])]


def openings(bundle: Bundle, batches: Iterable[Batch]) -> list[Finding]:
    """The finding that opened each incident."""
    opened: list[Finding] = []
    tracker = Incidents(None, 256)
    tracker.listeners = [lambda incident, evidence, opens: opened.append(evidence[-1]) if opens else None]
    for finding in findings(bundle, batches):
        if finding.family.name != MALFUNCTION:
            tracker.add(finding)
    return opened


def _catches(bundle: Bundle, name: str) -> bool:
    truth = _scene(name)[1]
    assert truth is not None
    innocent = {host.address for host in truth.bystanders}
    return any(finding.src_ip not in innocent for finding in openings(bundle, _scene(name)[0]))
