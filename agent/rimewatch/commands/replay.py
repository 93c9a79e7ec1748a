"""Score capture files as one stream, on packet time."""

import argparse
import logging
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from rimewatch.capture.batch import Batch
from rimewatch.capture.files import capture_files, read_batches
from rimewatch.capture.playback import paced, progress, why_nothing
from rimewatch.config import load_config
from rimewatch.output.seam import Sink
from rimewatch.output.terminal import IncidentTable, JsonLines, LiveLines
from rimewatch.sensor import Options, Sensor, add_options
from rimewatch.telemetry.statistics import line

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="pcap or pcapng, a folder, or - for stdin")
    parser.add_argument("--speed", type=float, metavar="N", help="pace the packets: 1 is real time, 10 ten times that")
    add_options(parser)


def run(args: argparse.Namespace) -> None:
    options = Options.of(args)
    config = load_config(options.config)
    files = capture_files(args.files)
    options.check_outputs(config, files)
    with progress() as on_read:
        batches = read_batches(files, on_read)
        batches = batches if args.speed is None else paced(batches, args.speed)
        sensor = Sensor(config, options, _terminal(args))
        try:
            _feed(sensor, batches, config.telemetry.interval_s)
        except KeyboardInterrupt:  # the usual end of `tcpdump -w - | rimewatch replay -`, whose result is wanted
            _finish(sensor)
            raise
    _finish(sensor)


def _terminal(args: argparse.Namespace) -> list[Sink]:
    if args.json:
        return [JsonLines(sys.stdout)]
    watched = args.speed is not None or (Path("-") in args.files and sys.stdout.isatty())
    return [LiveLines(sys.stdout), IncidentTable(sys.stdout)] if watched else [IncidentTable(sys.stdout)]


def _feed(sensor: Sensor, batches: Iterable[Batch], interval_s: float) -> None:
    ticked = time.monotonic()
    for batch in batches:
        batch.give_to(sensor)
        if time.monotonic() - ticked >= 1:
            ticked = time.monotonic()
            sensor.outputs.tick()
            if sensor.statistics.period.seconds() >= interval_s:
                log.info("%s", line(sensor.statistics.end_period(sensor.counters())))


def _finish(sensor: Sensor) -> None:
    sensor.finish()
    counters = sensor.counters()
    sensor.close(counters)
    if cause := why_nothing(counters):
        log.warning("%s", cause)
