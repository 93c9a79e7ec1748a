"""Rewrite what the reference takes from the code: commands, configuration keys, families and metrics.

Run by `make docs`. The text above a page's mark is written by hand, and so is the meaning of each configuration key.
"""

import argparse
import json
import re
from collections import Counter
from functools import cache

import msgspec
from msgspec import inspect

from rimewatch import cli
from rimewatch.config import Config
from rimewatch.daemon import prometheus
from rimewatch.daemon.status import Status
from rimewatch.detect.registry import DETECTORS
from rimewatch.output.network import TlsSettings
from rimewatch.output.sink import SinkSettings
from tests.docs import features
from tests.docs.pages import DOCS, table

FOLDER = DOCS / "reference"
MARK = "<!-- The rest is generated from the code by `make docs`. -->\n"
SHARED_FROM = 4  # an option that this many commands have is described once
KEY_ROW = re.compile(r"(?m)^\| `([\w.\[\]]+)` \|.*\| ([^|]*?) ?\|$")
parser = cache(cli.command_parser)
RULES_OF = {  # where the manual explains a detector's signatures, or one family of the model's
    "arp": "attacks.md#arp-spoofing",
    "baseline": "baseline.md",
    "c2": "covert.md",
    "control": "covert.md",
    "exploits": "exploits.md",
    "indicators": "lists.md",
    "logins": "attacks.md#password-guessing",
    "model": "attacks.md",
    "plant": "plant.md",
    "spoof": "spoofing.md",
    "tunnel": "covert.md#tunnels",
}


def _value(action):
    if action.nargs == 0:
        return ""
    word = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
    return {"?": f"[{word}]", "*": f"[{word}...]", "+": f"{word}..."}.get(action.nargs, word)


def _option(action):
    """Its row in a table."""
    spelling = f"{', '.join(action.option_strings)} {_value(action)}".strip()
    return f"`{spelling}`", action.help % vars(action)


def commands():
    described = {
        name: [each for each in parser(name)._actions if each.dest != "help" and each.help != argparse.SUPPRESS]
        for name in cli.COMMANDS
    }
    uses = Counter(_option(each) for own in described.values() for each in own if each.help and each.option_strings)
    shared = [row for row, count in uses.items() if count >= SHARED_FROM]
    parts = ["## Shared options", table(["Option", "Meaning"], shared)]
    for name, actions in described.items():
        needed = [each for each in actions if each.required or not each.option_strings]
        usage = " ".join([parser(name).prog, *(" ".join([*each.option_strings[:1], _value(each)]) for each in needed)])
        rows = [_option(each) for each in actions if each.help]
        own = [row for row in rows if row not in shared]
        also = ", ".join(f"`{spelling.strip('`').split()[0]}`" for spelling, help in rows if (spelling, help) in shared)
        parts += [f"## {name}", f"`{usage}`", " ".join(parser(name).description.split())]
        parts += [table(["Argument", "Meaning"], own)] * bool(own) + [f"Shared: {also}."] * bool(also)
    return parts


def _time(seconds):
    unit, size = next(pair for pair in (("h", 3600), ("min", 60), ("s", 1)) if seconds % pair[1] == 0)
    return f"{seconds / size:g} {unit}"


def families():
    rows = {}
    for detector in DETECTORS:
        for each in detector.families:
            page = RULES_OF.get(each.name if detector.name == "model" else None) or RULES_OF[detector.name]
            title = f"[{each.signature.partition(': ')[2]}](../detection/{page})"
            subject = {"destination": "target"}.get(each.key, each.key)
            opens = f"{each.evidence} in {_time(each.window_s)}" if each.evidence > 1 else "1"
            row = each.signature_id, f"`{each.name}`", title, each.severity, subject, opens, _time(each.quiet_s)
            rows.setdefault(each.signature_id, row)
    header = ["`signature_id`", "Family", "Signature", "Severity", "One for each", "Findings", "Quiet time"]
    return [table(header, sorted(rows.values()))]


def _status_with_every_part():
    def one(*keys):
        return dict.fromkeys(keys, 0)

    drift = one("rows", "scores")
    model = one("label", "role") | {"drift": drift, "drift_since_first_day": drift}
    return (
        one(*Status.__annotations__)
        | dict.fromkeys(("skipped", "parsers", "alerts", "reloads"), one("any"))
        | dict.fromkeys(("latency_us", "delay_us"), one(*prometheus.QUANTILES))
        | {
            "troubles": [],
            "detectors": {},
            "evidence": one("bytes", "files", "lost"),
            "tables": {"any": one("used", "capacity")},
            "interfaces": [one("name", "state", "packets", "kernel_drops")],
            "sinks": [one("name", "ok", "queued", "sent", "lost")],
            "models": {"any": one("cpu_us")},
            "lineup": {"models": [model], "comparison": one("both", "only_live", "only_shadow")},
        }
    )


def metrics():
    rows = [
        (f"`rimewatch_{name}`", ", ".join(f"`{label}`" for label in points[0][0]), help[0].upper() + help[1:])
        for name, help, points in prometheus.metrics(_status_with_every_part())
    ]
    return [table(["Metric", "Labels", "Meaning"], rows)]


def _choices(kind):
    return getattr(kind, "types", [kind])


def _bounds(kind):
    """Only what a key's default does not show."""
    match kind:
        case inspect.LiteralType():
            return ", ".join(f"`{value}`" for value in kind.values)
        case inspect.IntType() | inspect.FloatType() if kind.le is not None:
            return f"up to {kind.le:,}" if kind.ge is None else f"{kind.ge:,} to {kind.le:,}"
        case inspect.StrType() | inspect.CollectionType() if kind.max_length:
            return f"up to {kind.max_length:,} {'characters' if isinstance(kind, inspect.StrType) else 'entries'}"


def _cells(field):
    default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    spelt = "" if field.required else f"`{json.dumps(default, ensure_ascii=False)}`"
    bounds = "; ".join(filter(None, map(_bounds, _choices(field.type))))
    return re.sub(r'"(\w[\w.]*)"', r"\1", spelt), bounds


def _keys(struct, prefix):
    for field in struct.fields:
        name = prefix + field.encode_name
        if isinstance(field.type, inspect.StructType):
            yield from _keys(field.type, f"{name}.")
            continue
        yield name, _cells(field)
        lists = [kind for kind in _choices(field.type) if isinstance(kind, inspect.CollectionType)]
        for entry in (kind for each in lists for kind in _choices(each.item_type)):
            if isinstance(entry, inspect.StructType):
                common = _destination_keys().items() if issubclass(entry.cls, SinkSettings) else ()
                yield from ((f"{name}[].{key}", cells) for key, cells in _keys(entry, "") if (key, cells) not in common)


def _destination_keys():
    return dict(_keys(inspect.type_info(TlsSettings), ""))


def keys():
    """The default and the bounds of every key. Those that destinations share stand once, without a prefix."""
    return dict(_keys(inspect.type_info(Config), "")) | _destination_keys()


def configuration(text):
    cells = keys()
    return KEY_ROW.sub(lambda row: "| " + " | ".join([f"`{row[1]}`", *cells.get(row[1], ()), row[2]]) + " |", text)


def _below_mark(parts):
    return lambda text: text.partition(MARK)[0] + "\n\n".join([MARK.strip(), *parts()]) + "\n"


REWRITERS = {
    "commands.md": _below_mark(commands),
    "configuration.md": configuration,
    "families.md": _below_mark(families),
    "features.md": _below_mark(features.sections),
    "metrics.md": _below_mark(metrics),
}

if __name__ == "__main__":
    for name, rewritten in REWRITERS.items():
        page = FOLDER / name
        page.write_text(rewritten(page.read_text(encoding="utf-8")), encoding="utf-8")
