"""What `learn`, `accept` and `report` share: running traffic past a watch, and wording the result."""

import argparse
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from rimewatch.config import Config
from rimewatch.detect.baseline.baseline import Baseline
from rimewatch.detect.baseline.watch import Watch
from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch.engine import Engine
from rimewatch.errors import InputError
from rimewatch.files import refuse_overwrite
from rimewatch.meter.layout import Frames

UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def duration(text: str) -> float:
    match = re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?(|s|m|min|h|d)", text.strip().lower())
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a length of time like 90s, 30m, 12h or 8d")
    return float(match[1]) * UNITS[match[2]]


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML configuration")
    parser.add_argument("--model", type=Path, metavar="DIR", help="a model bundle in place of the shipped one")


def model_folder(args: argparse.Namespace, config: Config) -> Path:
    return args.model or (Path(config.model) if config.model else default_bundle())


def check_output(output: Path, inputs: list[Path]) -> None:
    """Find out now, and not after days of listening, that the result has nowhere to go."""
    refuse_overwrite(output, [file for path in inputs for file in (_inputs_in(path) if path.is_dir() else [path])])
    if output.is_dir() or not (output.is_char_device() or output.is_fifo() or os.access(output.parent, os.W_OK)):
        raise InputError(f"{output}: is a folder, or is in one that is missing or not writable")


def _inputs_in(folder: Path) -> Iterator[Path]:
    return (file for file in folder.rglob("*") if file.suffix != ".html")  # an earlier report may lie among the logs


def show(watch: Watch, batches: Iterable[tuple[Frames, int | None]], folder: Path, config: Config) -> None:
    """The model runs too, since a watch must know which traffic is inside an incident."""
    engine = Engine(Bundle(folder), lambda event: None, memory_mb=config.memory_mb, detectors=[watch])
    for frames, quiet_until in batches:
        if quiet_until is None:
            engine.feed(frames)
        else:
            engine.advance(quiet_until)
    engine.finish()


def proposal_lines(baseline: Baseline, command: str) -> Iterator[str]:
    if baseline.proposed():
        yield "\nThese incidents recurred while learning. None is silenced until you accept its rule:"
    for proposal in baseline.proposed():
        yield f"  rule {proposal.number}: {proposal.rule}"
        yield f"      seen {max(proposal.bursts, proposal.incidents)} times: {proposal.example}"
        yield f"      {command} --rule {proposal.number}"


def say(lines: Iterable[str]) -> None:
    for line in lines:
        print("".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in line))
