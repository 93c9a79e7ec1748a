"""Learn the first half of each capture, by time, and list the incidents of the second. It only reads files."""

import argparse
from collections import Counter
from pathlib import Path

from rimewatch.capture.files import read_frames
from rimewatch.commands.learning import show
from rimewatch.config import load_config
from rimewatch.detect.baseline.baseline import Baseline
from rimewatch.meter.layout import SECOND, Frames
from rimewatch.sensor import Options, assemble

LONG = 60 * SECOND


def half(path, middle, second):
    for data, index in read_frames([path]):
        yield Frames(data, index[(index["stamp"] > middle) == second])


def incidents(path, middle):
    config, events = load_config(None), []
    watch = show(Baseline(learning=True), ((frames, None) for frames in half(path, middle, False)), config, Options())
    watch.end_learning()
    engine = assemble(config, Options(), events.append, baseline=watch.baseline)
    for frames in half(path, middle, True):
        engine.feed(frames)
    engine.finish()
    return [event for event in events if event["rimewatch"].get("state") == "open"]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.detect.plant.halves", description=__doc__)
    parser.add_argument("captures", type=Path, nargs="+", help="those shorter than a minute are passed over")
    for path in parser.parse_args().captures:
        ends = [int(stamp) for frames in read_frames([path]) for stamp in frames.index["stamp"][[0, -1]]]
        if max(ends) - min(ends) < LONG:
            continue
        found = incidents(path, (min(ends) + max(ends)) // 2)
        print(path.name, dict(Counter(alert["rimewatch"]["family"] for alert in found)) or "quiet", flush=True)
        for alert in found[:6]:
            print("   ", "; ".join(reason["text"] for reason in alert["rimewatch"]["reasons"][:2]))


if __name__ == "__main__":
    main()
