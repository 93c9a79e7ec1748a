"""Write the manual pages and shell completions from the commands' own parsers: manual.py SHARE_FOLDER."""

import argparse
import gzip
import sys
from pathlib import Path

import shtab
from argparse_manpage.manpage import Manpage

from rimewatch import __version__, cli

COMPLETIONS = {"bash": "bash-completion/completions/rimewatch", "zsh": "zsh/vendor-completions/_rimewatch"}
FILES = {
    "/etc/rimewatch/rimewatch.yaml": "The configuration.",
    "/var/lib/rimewatch": "The state, and undelivered alerts.",
    "/var/log/rimewatch": "Alerts, statistics and the packets of each incident.",
    "/usr/share/doc/rimewatch/docs": "The manual.",
}


def page(parser: argparse.ArgumentParser, summary: str, sections: dict[str, str]) -> str:
    """`sections` are in roff."""
    parser.man_short_description = summary
    manual = Manpage(parser)
    manual.source, manual.manual = f"Rimewatch {__version__}", "Rimewatch"
    text = str(manual).replace(f"\n.SH NAME\n{parser.prog}", f"\n.SH NAME\n{parser.prog.replace(' ', '-')}")
    text = text.replace(parser.prog.upper(), parser.prog.upper().replace(" ", "-"), 1)
    return text + "".join(f".SH {heading}\n{body}\n" for heading, body in sections.items())


def pages() -> dict[str, str]:
    top = cli.top_parser()
    top.epilog = None  # the list of commands, which has a section below
    commands = [f".TP\n.BR rimewatch\\-{name} (1)\n{job}" for name, job in cli.AGENT_COMMANDS.items()]
    commands += [f".PP\nOn a PC with the train extra, there are also {', '.join(cli.TRAINER_COMMANDS)}."]
    files = [f".TP\n.I {path}\n{holds}" for path, holds in FILES.items()]
    sections = {"COMMANDS": "\n".join(commands), "FILES": "\n".join(files)}
    return {"rimewatch": page(top, "detect intrusions on a small network", sections)} | {
        f"rimewatch-{name}": page(cli.command_parser(name), job, {"SEE ALSO": ".BR rimewatch (1)"})
        for name, job in cli.AGENT_COMMANDS.items()
    }


def completion(shell: str) -> str:
    top = argparse.ArgumentParser(prog="rimewatch")
    top.add_argument("--version", action="store_true", help="show the release and the build")
    commands = top.add_subparsers(dest="command")
    for name, job in cli.AGENT_COMMANDS.items():
        parser = cli.command_parser(name)
        for action in parser._actions:
            if action.type is Path or action.metavar in ("FILE", "DIR"):
                action.complete = shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
        commands.add_parser(name, help=job, parents=[parser], add_help=False)
    return shtab.complete(top, shell)


def write(share: Path) -> None:
    files = {path: completion(shell).encode() for shell, path in COMPLETIONS.items()}
    files |= {f"man/man1/{name}.1.gz": gzip.compress(text.encode(), mtime=0) for name, text in pages().items()}
    for name, data in files.items():
        (share / name).parent.mkdir(parents=True, exist_ok=True)
        (share / name).write_bytes(data)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
