"""Learn a site's normal traffic, from captures or from an interface, and write it as a baseline."""

import argparse
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from rimewatch.capture.files import read_frames
from rimewatch.commands import learning
from rimewatch.config import Config, load_config
from rimewatch.detect.baseline.baseline import MAX_DEVICES, Baseline
from rimewatch.errors import InputError
from rimewatch.files import check_output
from rimewatch.incidents.rules import Rule
from rimewatch.meter.layout import Frames
from rimewatch.sensor import Options
from rimewatch.store.baseline_file import DamagedError, locked, read, write
from rimewatch.text import say
from rimewatch.times import duration

LISTED = 40


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="pcap or pcapng, a folder, or - for stdin")
    add("-i", "--interface", action="append", default=[], metavar="IFACE", help="capture here instead")
    add(
        "--for",
        "--duration",
        dest="seconds",
        type=duration,
        metavar="TIME",
        help="with -i: how long, such as 30m or 8d (default: until Ctrl-C or SIGTERM)",
    )
    add("-o", "--output", type=Path, required=True, metavar="BASELINE", help="the file to write")
    learning.add_model_options(parser)


def run(args: argparse.Namespace) -> None:
    if bool(args.files) == bool(args.interface):
        raise InputError("give either capture files or -i IFACE")
    if args.seconds and args.files:
        raise InputError("--for goes with -i; captures are learned whole")
    config = load_config(args.config)
    options = Options.of(args)
    check_output(args.output, [*args.files, *options.model_folders(config), *filter(None, [args.config])])
    _accepted_before(args.output)
    watch = learning.show(Baseline(learning=True), _traffic(args, config), config, options, live=not args.files)
    watch.end_learning()
    baseline = watch.export()
    if not baseline.observed_s:
        raise InputError(f"{', '.join(map(str, args.files or args.interface))}: no IP or ARP traffic to learn from")
    with locked(args.output):
        baseline.rules = _accepted_before(args.output)
        write(args.output, baseline)
    say(_describe(baseline, args.output))


def _traffic(args: argparse.Namespace, config: Config) -> Iterable[tuple[Frames, int | None]]:
    if args.files:
        return ((frames, None) for frames in read_frames(args.files))
    from rimewatch.capture.live.source import listen

    return listen(args.interface, seconds=args.seconds, settings=config.capture)


def _accepted_before(path: Path) -> list[Rule]:
    """Learning a site again does not take back the operator's rules."""
    if not path.is_file() or not path.stat().st_size:
        return []
    try:
        return read(path).rules
    except DamagedError:
        with open(path, "rb") as file:
            if file.read(64).lstrip(b"\xef\xbb\xbf \r\n\t")[:1] not in b"{\0":  # a capture, after a slip in the order
                raise InputError(f"{path}: exists and is not a baseline, so it is not overwritten") from None
        return []


def _describe(baseline: Baseline, path: Path) -> Iterator[str]:
    yield f"{path}: {baseline.summary()}"
    labels = {record.id: record.label for record in baseline.site}
    for device in sorted(baseline.devices, key=lambda device: device.verdict != "steady")[:LISTED]:
        sides = (("uses", device.uses), ("offers", device.offers))
        habits = "; ".join(
            f"{side} {' '.join(list(table)[:6])}{' ...' * (len(table) > 6)}" for side, table in sides if table
        )
        yield f"  {labels.get(device.id, device.id):<32} {device.verdict:<16} {habits}".rstrip()
    if len(baseline.devices) > LISTED:
        yield f"  and {len(baseline.devices) - LISTED} more, listed in the file"
    if baseline.full:
        yield f"Only the first {MAX_DEVICES} devices fit, so new devices will not be reported."
    if not baseline.census()["steady"]:
        yield "No device showed steady habits, so little more than new devices will be reported. Learn for longer."
    if baseline.rules:
        yield f"Kept the accepted rules that the file had ({len(baseline.rules)})."
    yield from learning.exposure_lines(baseline)
    yield from learning.proposal_lines(baseline, f"rimewatch accept --baseline {shlex.quote(str(path))}")
