"""Score capture files as one stream, on packet time."""

import argparse
import atexit
import contextlib
import gc
import logging
import sys
from pathlib import Path

from rimewatch.capture.files import capture_files, read_batches
from rimewatch.capture.playback import paced, progress, why_nothing
from rimewatch.config import Config, load_config
from rimewatch.daemon import heap
from rimewatch.daemon.instrumented_sensor import MeasuredSensor
from rimewatch.daemon.places import Places, add_option, claim
from rimewatch.errors import InputError
from rimewatch.files import make_folder
from rimewatch.output.terminal import Display, IncidentTable, JsonLines, LiveLines
from rimewatch.sensor import Options, add_options
from rimewatch.text import printable

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="pcap or pcapng, a folder, or - for stdin")
    parser.add_argument("--speed", type=float, metavar="N", help="pace the packets: 1 is real time, 10 ten times that")
    parser.add_argument("--evidence", type=Path, metavar="DIR", help="write one capture for each incident here")
    parser.add_argument("--shadow", metavar="BUNDLE", help="compare this model with the others, and send nothing of it")
    add_option(parser, "keep here what a daemon would: devices, incidents, history and evidence")
    add_options(parser)


def run(args: argparse.Namespace) -> None:
    atexit.register(gc.freeze)  # taking the engine apart, object by object, would only delay the exit
    gc.set_threshold(20_000, 2, 2)  # a batch's many objects are gone by the next, and need not be looked through
    heap.keep_large_blocks_apart()
    options = Options.of(args)
    config = load_config(options.config)
    files = capture_files(args.files)
    options.check_outputs(config, files)
    for folder in filter(None, (args.evidence, args.state)):
        make_folder(folder)
    places = Places(args.state, args.state, args.state) if args.state else None
    with contextlib.ExitStack() as held:
        if places:
            held.enter_context(claim(places.state))
        _finish(_replay(args, files, config, options, places))


def _replay(
    args: argparse.Namespace, files: list[Path], config: Config, options: Options, places: Places | None
) -> MeasuredSensor:
    with progress() as on_read:
        batches = read_batches(files, on_read)
        batches = batches if args.speed is None else paced(batches, args.speed)
        sensor = MeasuredSensor(config, options, _terminal(args), places=places)
        try:
            sensor.replay(batches)
        except KeyboardInterrupt:  # the usual end of `tcpdump -w - | rimewatch replay -`, whose result is wanted
            _finish(sensor)
            raise
        except InputError:  # a damaged capture. What came before it is kept.
            if sensor.recorder:
                sensor.recorder.close()
            raise
    return sensor


def _terminal(args: argparse.Namespace) -> list[Display]:
    if args.json:
        return [JsonLines(sys.stdout)]
    watched = args.speed is not None or (Path("-") in args.files and sys.stdout.isatty())
    return [LiveLines(sys.stdout), IncidentTable(sys.stdout)] if watched else [IncidentTable(sys.stdout)]


def _finish(sensor: MeasuredSensor) -> None:
    sensor.finish()
    counters = sensor.counters()
    figures = sensor.statistics.of_run(counters)
    sensor.close_with(counters)
    if figures["lineup"]["comparison"]:
        from rimewatch.views import lineup

        print("", *map(printable, lineup.lines(figures)), sep="\n", file=sys.stderr)
    troubles = map(sensor.troubles().get, [("sensor", "evidence"), ("model", "rehearsal")])
    is_all_link_level = counters["skipped"].keys() <= {"not_ip", "duplicate"}  # as GOOSE is, which gives no flows
    unread = None if counters["incidents"] and is_all_link_level else why_nothing(counters)
    for cause in filter(None, (unread, *troubles)):
        log.warning("%s", cause)
    for kind, trouble in sensor.keeper.troubles().items() if sensor.keeper else ():
        if kind == "unsaved":
            raise InputError(trouble)
        log.warning("%s", trouble)
