"""Feed a simulated scene to the meter or the engine, without a file in between."""

import numpy as np

from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch.engine import Engine
from rimewatch.meter.decode import Decoder
from rimewatch.meter.flow.catalogue import FEATURES
from rimewatch.meter.layout import FRAME, SECOND, Frames, address
from rimewatch.meter.meter import Meter
from tests.support.captures import ETHERNET, START, frames
from tests.support.schema import conforming


def batches(scene, size=4096, keep=lambda frame: True):
    recorded = [frame for frame in scene.recorded() if keep(frame[1])]
    for first in range(0, len(recorded), size):
        data, rows = bytearray(), []
        for at, frame, length in recorded[first : first + size]:
            rows.append((START * SECOND + round(at * SECOND), len(data), len(frame), length, ETHERNET, 0))
            data += frame
        yield Frames(bytes(data), np.array(rows, FRAME))


def sent_by(host):
    """A `keep` for a sensor that sees only this host's side."""
    return lambda frame: frame[6:12] == host.mac


def looks(scene, finished=False, memory_mb=8, **options):
    """Every snapshot or finished record, as a dict of its fields and features, with `at` in the scene's seconds."""
    meter, decoder, found = (
        Meter(FEATURES, snapshots=not finished, finished=finished, memory_mb=memory_mb),
        Decoder(),
        [],
    )
    fed = (step for batch in batches(scene, **options) for step in meter.feed(batch.data, decoder.decode(batch)))
    for steps in (fed, meter.finish()):
        for step in steps:
            for row, values in zip(*(step.finished if finished else step.snapshots), strict=True):
                look = dict(zip(row.dtype.names, row.tolist(), strict=True))
                ends = {side: address(look[f"{side}_hi"], look[f"{side}_lo"]) for side in ("src", "dst")}
                found.append(
                    look | ends | {"at": look["stamp"] / SECOND - START} | dict(zip(FEATURES, values, strict=True))
                )
    return found


def app_events(traffic, *kinds):
    """The parsers' events of these kinds, for a scene or a list of packets."""
    meter, decoder = Meter((), snapshots=True, finished=False, memory_mb=1), Decoder()
    meter.subscribe(kinds)
    fed = [frames(traffic)] if isinstance(traffic, list) else batches(traffic)
    return [
        event for batch in fed for step in meter.feed(batch.data, decoder.decode(batch)) for event in step.of(*kinds)
    ]


def peak(found, feature, source=None):
    return max((look[feature] for look in found if source is None or look["src"] == source.address), default=0)


def alerts(scene, bundle=None, memory_mb=150, **options):
    events = []
    engine = Engine(Bundle(bundle or default_bundle()), events.append, memory_mb=memory_mb)
    for batch in batches(scene, **options):
        engine.feed(batch)
    engine.finish()
    return list(map(conforming, events))


def opened(events):
    """(family, source, target) of each incident."""
    return [(e["rimewatch"]["family"], e["src_ip"], e["dest_ip"]) for e in events if e["rimewatch"]["state"] == "open"]
