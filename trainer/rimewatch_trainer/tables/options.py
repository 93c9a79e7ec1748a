"""How tables are read: the options that `train` and `compare` share."""

import argparse

import msgspec

from rimewatch.errors import InputError

MIN_ROWS = 100


class TableOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    label: str | None = None
    benign: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    map: tuple[str, ...] = ()  # CLASS=FAMILY
    binary: bool = False
    keep_ports: bool = False
    keep_repeats: bool = False
    all_columns: bool = False
    keep_attempted: bool = False
    max_rows: int = 1_000_000


def add_label_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--label", metavar="COLUMN", help="the column that holds the class (default: recognised)")
    parser.add_argument(
        "--benign",
        metavar="CLASS",
        action="append",
        default=[],
        help="a class that is no attack, beside the recognised ones; repeat it, or separate names with commas",
    )


def add_table_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("flow tables")
    add_label_options(group)
    repeated = {
        "--drop": ("COLUMN", "leave this column out; repeat it, or separate names with commas"),
        "--map": ("CLASS=FAMILY", "the family of incident that a class raises, such as 'DoS Hulk=flood'; repeat it"),
    }
    for flag, (value, job) in repeated.items():
        group.add_argument(flag, metavar=value, action="append", default=[], help=job)
    for flag, job in {
        "--binary": "merge all attacks into one class",
        "--keep-ports": "use source and destination ports as features",
        "--keep-repeats": "keep repeated rows, and let them sit on both sides of a split (inflates scores)",
        "--all-columns": "also use columns that the meter computes differently (the model is then not deployable)",
        "--keep-attempted": "keep `Attempted` labels as classes, instead of counting them as benign",
    }.items():
        group.add_argument(flag, action="store_true", help=job)
    group.add_argument(
        "--max-rows",
        metavar="N",
        type=int,
        default=TableOptions().max_rows,
        help="sample the largest classes down to this many rows in all (default: %(default)s)",
    )


def benign_names(args: argparse.Namespace) -> tuple[str, ...]:
    return _listed(args.benign)


def _listed(arguments: list[str]) -> tuple[str, ...]:
    return tuple(name.strip() for names in arguments for name in names.split(",") if name.strip())


def table_options(args: argparse.Namespace) -> TableOptions:
    if args.max_rows < MIN_ROWS:
        raise InputError(f"--max-rows must be at least {MIN_ROWS}")
    given = {name: getattr(args, name) for name in TableOptions.__struct_fields__}
    return msgspec.structs.replace(
        TableOptions(**given), benign=benign_names(args), drop=_listed(args.drop), map=tuple(args.map)
    )
