"""Text for people: outside text made safe to show, and counts, sizes and times in words."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence

# A cell also begins after a semicolon for a spreadsheet that expects those, whatever the file's own separator.
_FORMULA = re.compile(r"""(^|;)([\s"]*[-+=@])""")
_DEFUSED = re.compile(r"""(^|;)'([\s"]*[-+=@])""")


def printable(text: str) -> str:
    """Outside text that cannot start a new line or steer a terminal: what does not print is shown as its escape."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def csv_text(text: str) -> str:
    """Outside text that a spreadsheet shows as one line, and does not run as a formula."""
    return _FORMULA.sub(r"\1'\2", printable(text))


def from_csv_text(cell: str) -> str:
    """Take back the apostrophes of `csv_text`."""
    return _DEFUSED.sub(r"\1\2", cell)


def say(lines: Iterable[str]) -> None:
    """Print lines that may hold outside text. An empty string gives an empty line."""
    for line in lines:
        print(printable(line), flush=True)


def columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """One line for each row, with its cells made printable and lined up."""
    cleaned = [row if "".join(row).isprintable() else list(map(printable, row)) for row in rows]
    form = "  ".join(f"%-{max(map(len, column))}s" for column in zip(*cleaned, strict=True))
    return ((form % tuple(row)).rstrip() for row in cleaned)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(count: float) -> str:
    """A number of bytes."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} bytes"


def span(seconds: float) -> str:
    """A length of time."""
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{round(seconds / length, 1):g} {unit}"
    return counted(round(seconds), "second")


def local_time(seconds: float, form: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
    """A moment, given in seconds since 1970, in this machine's zone."""
    return time.strftime(form, time.localtime(seconds))


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """The end of a refusal: up to three of the names that hold what was typed or are spelt much like it."""
    import difflib

    names, typed = {name.casefold(): name for name in known if name}, typed.strip().casefold()
    near = [name for name in sorted(names) if typed and typed in name] or difflib.get_close_matches(typed, names, 1)
    return f"; did you mean {' or '.join(f'`{names[name]}`' for name in near[:3])}?" if near else ""
