"""Make a bundle of your own ONNX model, and check it against the meter."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

import numpy as np

from rimewatch.capture.files import capture_files, read_frames
from rimewatch.daemon.selftest import port_scan
from rimewatch.detect.model.bundle import MAX_MODEL_BYTES, Scores, read_limited
from rimewatch.detect.model.classes import read_mappings
from rimewatch.detect.model.folder import check_output, replacing
from rimewatch.detect.model.foreign import Description, adopt, benign_class, meter_features
from rimewatch.detect.model.headings import counting_of
from rimewatch.engine import table_memory_mb
from rimewatch.errors import InputError
from rimewatch.extras import trainer_module
from rimewatch.meter.decode import Decoder
from rimewatch.meter.flow.catalogue import CONTEXT, COUNTINGS
from rimewatch.meter.layout import SECOND, Frames, Rows
from rimewatch.meter.meter import Meter
from rimewatch.text import counted, say

METER = "rimewatch"
MOST_ROWS = 100_000  # of benign traffic, to say what is typical


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.onnx", help="it takes [rows, features] and gives probabilities")
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="the bundle to write")
    listed: dict[str, Any] = {"required": True, "nargs": "+", "action": "extend", "metavar": "NAME"}
    add("--features", **listed, help="the meter's features in the model's order, apart or separated by commas")
    add("--classes", **listed, help="the classes in the model's order, likewise")
    add("--benign", metavar="CLASS", help="the class that is no attack (default: benign, normal or 0)")
    add("--map", action="append", default=[], metavar="CLASS=FAMILY", help="the family of incident that a class raises")
    add("--scores", choices=get_args(Scores), help="what it was trained on (default: flows, as from `rimewatch flows`)")
    add("--counting", choices=[METER, *COUNTINGS], help="how its table counted (default: by the headings)")
    add("--typical", type=Path, metavar="CAPTURE", help="benign traffic, with which an alert's reasons compare a flow")


def run(args: argparse.Namespace) -> None:
    features, classes = meter_features(_listed(args.features)), _listed(args.classes)
    if not args.scores and any(feature.name in features for feature in CONTEXT):
        raise InputError("context differs between flows and snapshots, so say with --scores which the model learnt")
    benign, mapping = benign_class(classes, args.benign), read_mappings(args.map)
    counting = None if args.counting == METER else args.counting or counting_of(_listed(args.features))
    said = Description(args.model.stem, features, classes, benign, args.scores or "flows", mapping, counting)
    check_output(args.output, [args.model])
    graph = read_limited(args.model, MAX_MODEL_BYTES)
    typical = _metered(read_frames(capture_files([args.typical])), said) if args.typical else None
    if typical is not None and not len(typical):
        raise InputError(f"{args.typical}: holds no flows")
    with replacing(args.output) as folder:
        try:
            bundle = adopt(folder, graph, said, _metered([port_scan(60 * SECOND)], said), typical)
        except InputError as error:
            raise InputError(f"{args.model}: {error}") from None
        rehearsal = trainer_module("rehearsal", "`import`").rehearse(bundle)
    families = ", ".join(family.name for family in bundle.manifest.families)
    say([f"{args.output}: scores {said.scores} by {counted(len(features), 'feature')}, and alerts on {families}"])
    if counting:
        say([f"Its features will be counted as in the CIC datasets ({counting}); --counting changes that."])
    say(rehearsal.lines())
    if not rehearsal.fault:
        say([f"To run it beside the shipped model: --model default --model {args.output}"])


def _listed(arguments: list[str]) -> list[str]:
    return [name.strip() for names in arguments for name in names.split(",") if name.strip()]


def _metered(batches: Iterable[Frames], said: Description) -> Rows:
    flows, decoder = said.scores == "flows", Decoder()
    meter = Meter(said.features, snapshots=not flows, finished=flows, memory_mb=table_memory_mb())
    fed = (step for frames in batches for step in meter.feed(frames.data, decoder.decode(frames)))
    parts, rows = [], 0
    for step in (step for steps in (fed, meter.finish()) for step in steps):
        parts.append((step.finished if flows else step.snapshots).values.astype(np.float32))
        if (rows := rows + len(parts[-1])) >= MOST_ROWS:
            break
    return np.concatenate(parts)
