"""Replay recordings as a new sensor that learns for their first half, and print what would reach a phone."""

import argparse
import json
import tempfile
from pathlib import Path

from rimewatch.output.importance import is_news
from rimewatch.output.sinks.notify import NotifySettings
from rimewatch.store.database import reading
from rimewatch.store.queries import last_status
from tests.lab.scenarios.everyday import SECONDS
from tests.support.agent import rimewatch

PAGES_FROM = NotifySettings(url="json://127.0.0.1").lowest_severity


def news(capture):
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "site.yaml")).write_text(f"site: {{learn_days: {SECONDS / 2 / 86400}}}")
        done = rimewatch("replay", capture, "--json", "--config", config, "--state", Path(folder, "state"), check=True)
        with reading(Path(folder, "state")) as db:
            assert not last_status(db)["site"]["baseline"]["learning"], "the second half was not judged"
    return [event for event in map(json.loads, done.stdout.splitlines()) if "alert" in event and is_news(event)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--all", action="store_true", help="also print what is only logged")
    args, messages = parser.parse_args(), 0
    captures = sorted(args.folder.rglob("*.pcap.gz"))
    for capture in captures:
        print(capture.relative_to(args.folder), flush=True)
        for alert in news(capture):
            messages += (pages := alert["alert"]["severity"] <= PAGES_FROM)
            if pages or args.all:
                heading = "{severity} {signature_id} {signature}".format_map(alert["alert"])
                reasons = "; ".join(reason["text"] for reason in alert["rimewatch"]["reasons"])
                print(
                    "  PHONE" if pages else "  log  ",
                    alert["timestamp"][11:19],
                    alert["src_ip"],
                    f"{heading}: {reasons}",
                )
    print(f"{messages} messages from {len(captures)} recordings")
    return bool(messages or not captures)


if __name__ == "__main__":
    raise SystemExit(main())
