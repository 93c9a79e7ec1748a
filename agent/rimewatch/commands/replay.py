"""Score capture files as one stream, on packet time."""

import argparse
import logging
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from rimewatch.capture.files import read_frames
from rimewatch.config import load_config
from rimewatch.meter.layout import Frames
from rimewatch.output.terminal import IncidentTable, JsonLines
from rimewatch.sensor import Options, Sensor, add_options
from rimewatch.telemetry.statistics import line

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="pcap or pcapng, a folder, or - for stdin")
    add_options(parser)


def run(args: argparse.Namespace) -> None:
    options = Options.of(args)
    config = load_config(options.config)
    options.check_outputs(config, args.files)
    batches = read_frames(args.files)
    sensor = Sensor(config, options, [JsonLines(sys.stdout) if args.json else IncidentTable(sys.stdout)])
    _feed(sensor, batches, config.telemetry.interval_s)
    sensor.finish()
    sensor.close(sensor.counters())


def _feed(sensor: Sensor, batches: Iterable[Frames], interval_s: float) -> None:
    ticked = time.monotonic()
    for frames in batches:
        sensor.feed(frames)
        if time.monotonic() - ticked >= 1:
            ticked = time.monotonic()
            sensor.outputs.tick()
            if sensor.statistics.period.seconds() >= interval_s:
                log.info("%s", line(sensor.statistics.end_period(sensor.counters())))
