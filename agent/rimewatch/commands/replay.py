"""Score capture files as one stream, on packet time."""

import argparse
import logging
import sys
from pathlib import Path

from rimewatch.capture.files import capture_files, read_batches
from rimewatch.capture.playback import paced, progress, why_nothing
from rimewatch.config import load_config
from rimewatch.daemon.instrumented_sensor import MeasuredSensor
from rimewatch.files import make_folder
from rimewatch.output.terminal import Display, IncidentTable, JsonLines, LiveLines
from rimewatch.sensor import Options, add_options

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="pcap or pcapng, a folder, or - for stdin")
    parser.add_argument("--speed", type=float, metavar="N", help="pace the packets: 1 is real time, 10 ten times that")
    parser.add_argument("--evidence", type=Path, metavar="DIR", help="write one capture for each incident here")
    add_options(parser)


def run(args: argparse.Namespace) -> None:
    options = Options.of(args)
    config = load_config(options.config)
    files = capture_files(args.files)
    options.check_outputs(config, files)
    if args.evidence:
        make_folder(args.evidence)
    with progress() as on_read:
        batches = read_batches(files, on_read)
        batches = batches if args.speed is None else paced(batches, args.speed)
        sensor = MeasuredSensor(config, options, _terminal(args))
        try:
            sensor.replay(batches)
        except KeyboardInterrupt:  # the usual end of `tcpdump -w - | rimewatch replay -`, whose result is wanted
            _finish(sensor)
            raise
    _finish(sensor)


def _terminal(args: argparse.Namespace) -> list[Display]:
    if args.json:
        return [JsonLines(sys.stdout)]
    watched = args.speed is not None or (Path("-") in args.files and sys.stdout.isatty())
    return [LiveLines(sys.stdout), IncidentTable(sys.stdout)] if watched else [IncidentTable(sys.stdout)]


def _finish(sensor: MeasuredSensor) -> None:
    sensor.finish()
    counters = sensor.counters()
    sensor.close_with(counters)
    for cause in filter(None, (why_nothing(counters), sensor.troubles().get(("sensor", "evidence")))):
        log.warning("%s", cause)
