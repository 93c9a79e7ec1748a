"""Serve the web console, or say who may use it."""

import argparse
import getpass
import os
import subprocess
import sys
from pathlib import Path

from rimewatch.console import certificate, start
from rimewatch.console.accounts import Accounts, check_name
from rimewatch.console.preparation import read_settings
from rimewatch.console_settings import FOLDER_NAME, console_url
from rimewatch.daemon import places
from rimewatch.errors import InputError
from rimewatch.text import columns, say

CONFIG = Path("/etc/rimewatch/rimewatch.yaml")
UNIT = Path("/usr/lib/systemd/system/rimewatch-console.service")
JOBS = {
    "user": "user NAME adds a user or sets a password",
    "token": "token NAME makes a read-only token for the API",
    "link": "link NAME prints a link that logs that user in once",
    "list": "list shows the users and tokens, and the certificate's fingerprint",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("job", nargs="?", choices=JOBS, help="; ".join(["without one, serve", *JOBS.values()]))
    add("name", nargs="?", metavar="NAME")
    add("--listen", metavar="ADDRESS:PORT", help="default: port 8477 of every address, or with --state of loopback")
    add("--config", type=Path, metavar="FILE", help="the configuration, of which only `console` is read")
    places.add_option(parser)
    add("--viewer", action="store_true", help="the user can change nothing, and download no packets")
    add("--operator", action="store_true", help="let a viewer decide things again")
    add("--password-stdin", action="store_true", help="read the password from the first line of standard input")
    add("--remove", action="store_true", help="remove the user or the token")


def run(args: argparse.Namespace) -> None:
    found = places.find(args.state)
    accounts = Accounts(found.state / FOLDER_NAME)
    if found.state.exists() and not os.access(found.state, os.X_OK):
        raise InputError(f"{found.state}: permission denied; use sudo")
    if found.state == places.SERVICE_STATE and CONFIG.exists():
        args.config = args.config or CONFIG
    if not args.job:
        start.serve(found, args.config, args.listen, trying=args.state is not None)
    elif args.job == "list":
        _list(accounts)
    elif not args.name:
        raise InputError(f"give a name: `rimewatch console {args.job} NAME`")
    elif args.job == "link":
        if not accounts.user(args.name):
            raise InputError(f"{args.name}: no such user")
        say([f"{_url(args, found)}/login/{accounts.new_key('link', args.name)}"])
    elif args.remove:
        (accounts.remove_user if args.job == "user" else accounts.remove_token)(args.name)
        say([f"Removed the {args.job} {args.name}."])
    elif args.job == "token":
        say([accounts.new_token(args.name)])
    else:
        _set_user(accounts, args)
        _start_service(args, found)


def _set_user(accounts: Accounts, args: argparse.Namespace) -> None:
    """A new password must not make an operator of a viewer."""
    check_name(args.name)
    before = accounts.user(args.name)
    viewer = args.viewer or bool(before and before.viewer and not args.operator)
    accounts.set_user(args.name, _password(args), viewer=viewer)
    role = "a viewer" if viewer else "an operator"
    say(
        [
            f"{args.name} has a new password, is logged out everywhere, and is {role}."
            if before
            else f"Added {args.name} as {role}."
        ]
    )


def _password(args: argparse.Namespace) -> str:
    if args.password_stdin:
        return sys.stdin.readline(4096).rstrip("\r\n").removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")
    if not sys.stdin.isatty():
        raise InputError("there is no terminal to ask for a password on: give --password-stdin")
    if (password := getpass.getpass(f"Password for {args.name}: ")) != getpass.getpass("The same again: "):
        raise InputError("the two passwords differ")
    return password


def _start_service(args: argparse.Namespace, found: places.Places) -> None:
    """The unit waits for the first user. So does the image's console, which then starts by itself."""
    installed = found.state == places.SERVICE_STATE and UNIT.exists()
    in_image = installed and "RIMEWATCH_IMAGE" in os.environ
    if in_image or (installed and os.geteuid() == 0):
        if in_image or subprocess.run(["systemctl", "start", UNIT.name], check=False).returncode == 0:
            say([f"Open {_url(args, found)} in a browser. It will warn once of a certificate that it does not know."])
    else:
        say([f"To serve the console, run `rimewatch console{f' --state {args.state}' if args.state else ''}`."])


def _url(args: argparse.Namespace, found: places.Places) -> str:
    settings = read_settings(args.config)
    host, port = start.where_to_listen(settings, args.listen, trying=args.state is not None)
    return console_url(settings, found.state) or start.urls_of(start.hosts_of(host), port)[0]


def _list(accounts: Accounts) -> None:
    rows = [(user.name, "viewer" if user.viewer else "operator") for user in accounts.users()]
    rows += [(name, "read-only token") for name in accounts.tokens()]
    say(columns(rows) if rows else ["No user yet. Add one with `rimewatch console user NAME`."])
    if (path := accounts.folder / certificate.FILE_NAME).exists():
        say(["", f"The certificate's SHA-256 fingerprint is {certificate.fingerprint(path)}"])
