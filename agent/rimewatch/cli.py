"""The `rimewatch` command: picks a subcommand and imports only that one."""

import argparse
import contextlib
import gc
import importlib
import io
import itertools
import keyword
import logging
import os
import signal
import sys
from types import ModuleType
from typing import NoReturn

from rimewatch import __version__, times, version
from rimewatch.errors import InputError
from rimewatch.extras import trainer_module
from rimewatch.text import did_you_mean, printable

AGENT_COMMANDS = {
    "replay": "score capture files",
    "run": "score live traffic until stopped",
    "flows": "write CICFlowMeter's CSV",
    "check": "test an installation",
    "status": "show a running daemon",
    "devices": "list the devices in captures, or the daemon's",
    "device": "tell all about one device, or name, mark or retire it",
    "traffic": "show who talked to whom",
    "incidents": "list the daemon's incidents, or tell all about one",
    "console": "serve the web console, or add a user to it",
    "ack": "mark an incident as handled",
    "mute": "silence an incident's like for a time",
    "maintenance": "announce work on controllers",
    "decisions": "list what has been decided",
    "undo": "take a decision back",
    "learn": "learn a site's normal traffic",
    "accept": "accept a change or a proposed rule, or relearn a device",
    "backup": "write the configuration, state and models to one file",
    "restore": "bring a sensor back from a backup",
    "report": "draw what happened as one HTML page",
    "import": "make a bundle of your own ONNX model",
    "model": "try a model as a shadow, promote it, or roll back",
    "feedback": "export the verdicts on incidents, for `retrain`",
}
TRAINER_COMMANDS = {
    "train": "train a model bundle",
    "evaluate": "judge a bundle on labelled data",
    "compare": "race recipes at equal budgets",
    "retrain": "teach a model its false alarms and missed attacks",
}
COMMANDS = AGENT_COMMANDS | TRAINER_COMMANDS


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments") and " -" not in message:
            message += "; a name or a note with spaces needs quotes"
        raise InputError(f"{message} (see `{self.prog} --help`)")

    def join_times(self, argv: list[str]) -> list[str]:
        """Let `--at yesterday 14:00` and `--for 4 hours` do without quotes: take the most words that are a time."""
        options = {name for action in self._actions if action.metavar == "TIME" for name in action.option_strings}
        argv = list(argv)
        for first in reversed([place + 1 for place, word in enumerate(argv) if word in options]):
            words = list(itertools.takewhile(lambda word: not word.startswith("-"), argv[first : first + 5]))
            for count in range(len(words), 1, -1):
                with contextlib.suppress(times.TimeError):
                    times.period(joined := " ".join(words[:count]))
                    argv[first : first + count] = [joined]
                    break
        return argv


class ShowVersion(argparse.Action):
    """Works the version out only when asked, as in a checkout that takes git."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print("rimewatch", version.installed() or version.of_sources(__version__))
        parser.exit()


def load(command: str) -> ModuleType:
    if command in AGENT_COMMANDS:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle pool would cost CPU at every start
        return importlib.import_module(f"rimewatch.commands.{command}" + "_" * keyword.iskeyword(command))
    return trainer_module(f"commands.{command}", f"`{command}`")


def top_parser() -> Parser:
    top = Parser(
        prog="rimewatch",
        description="A flow-based intrusion detector for a Raspberry Pi or IIoT gateway.",
        epilog="commands:\n" + "\n".join(f"  {name:<13}{job}" for name, job in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action=ShowVersion, nargs=0, help="show the release and the build, and exit")
    top.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    return top


def command_parser(command: str) -> Parser:
    module = load(command)
    parser = Parser(prog=f"rimewatch {command}", description=module.__doc__)
    module.configure(parser)
    return parser


def dispatch(argv: list[str]) -> int:
    top = top_parser()
    if argv[:1] in ([], ["help"]):
        argv = [*argv[1:], "--help"]
    if argv[0] not in COMMANDS and not argv[0].startswith("-"):
        top.error(f"there is no command {argv[0]!r}{did_you_mean(argv[0], COMMANDS)}")
    command = top.parse_args(argv[:1]).command
    gc.disable()  # imports make many objects and no garbage, and looking through them is a twentieth of a replay
    try:
        module = load(command)
    finally:
        gc.freeze()
        gc.enable()
    parser = command_parser(command)
    return module.run(parser.parse_intermixed_args(parser.join_times(argv[1:]))) or 0


def allow_any_text(may_restart: bool) -> None:
    """Labels and device names may be in any script, whatever the locale."""
    if may_restart and sys.getfilesystemencoding() == "ascii":  # no accented argument or file name could be used
        os.environ["PYTHONUTF8"] = "1"  # for the workers that a command starts
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def main(argv: list[str] | None = None) -> int:
    allow_any_text(may_restart=argv is None and "utf8" not in sys._xoptions)
    logging.basicConfig(format="rimewatch: %(message)s")
    for package in ("rimewatch", "rimewatch_trainer"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        return dispatch(sys.argv[1:] if argv is None else argv)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail again
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (InputError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        print("rimewatch:", printable(cause), file=sys.stderr)
        return 2
