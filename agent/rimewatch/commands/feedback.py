"""Write the operator's verdicts with their feature rows, for `rimewatch retrain`. No address, name or payload."""

import argparse
from collections import Counter
from pathlib import Path

import msgspec

from rimewatch.daemon import control, offline, places
from rimewatch.files import check_output, write_atomically
from rimewatch.store import samples
from rimewatch.text import counted, say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="FILE", help="the JSON file to write")
    places.add_option(parser)


def run(args: argparse.Namespace) -> None:
    where = places.find(args.state)
    check_output(args.output, where.state.glob("state.db*"))
    control.freshen_traffic(where)
    with offline.reading(where) as db:
        feedback = samples.export(db)
    write_atomically(args.output, msgspec.json.encode(feedback) + b"\n")
    verdicts = Counter(group.verdict for group in feedback.groups)
    ordinary = sum(len(group.rows) for group in feedback.groups if group.verdict == "ordinary")
    told = counted(verdicts["false_alarm"], "false alarm"), counted(verdicts["handled"], "handled incident")
    say([f"{args.output}: {', '.join(told)} and {counted(ordinary, 'row')} of ordinary traffic"])
    if not verdicts["false_alarm"]:
        say(["Mark a model's wrong incident with `rimewatch ack ID --false-alarm`. A watch's has no rows: mute it."])
