"""Starting the console: its settings, where it listens, and how the first person gets in."""

import contextlib
import gc
import getpass
import os
import secrets
import signal
import socket
import ssl
import tempfile
from pathlib import Path

import msgspec

from rimewatch.console import certificate
from rimewatch.console.accounts import NAME, Accounts
from rimewatch.console.app import create_app
from rimewatch.console.context import Console
from rimewatch.console.guards import Guards, address_of
from rimewatch.console.server import Server
from rimewatch.console_settings import FOLDER_NAME, PORT, ConsoleSettings, console_url, listen_address, note_address
from rimewatch.daemon import heap
from rimewatch.daemon.places import Places
from rimewatch.errors import InputError
from rimewatch.store import database
from rimewatch.text import say

EVERY_ADDRESS = ("0.0.0.0", "::")
NICENESS = 15


def read_settings(config: Path | None) -> ConsoleSettings:
    """The console reads its own section alone. The rest would bring in the detectors, and holds secrets."""
    if config is None:
        return ConsoleSettings()
    from rimewatch.yamlfile import read_mapping

    section = read_mapping(config).get("console") or {}
    given = (
        {key: value for key, value in section.items() if value is not None} if isinstance(section, dict) else section
    )
    try:
        return msgspec.convert(given, ConsoleSettings, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{config}: under `console`: {error}") from None


def where_to_listen(settings: ConsoleSettings, typed: str | None, *, trying: bool) -> tuple[str, int]:
    default = f"127.0.0.1:{PORT}" if trying else f"0.0.0.0:{PORT}"
    try:
        return listen_address(str(typed or settings.listen or default))
    except ValueError as error:
        raise InputError(str(error)) from None


def urls_of(host: str, port: int) -> list[str]:
    """What to type into a browser, the likeliest first."""
    hosts = (_own_addresses() or ["127.0.0.1"]) if host in EVERY_ADDRESS else [host]
    return [f"http{'s' * (not _is_loopback(each))}://{f'[{each}]' if ':' in each else each}:{port}" for each in hosts]


def serve(places: Places, config: Path | None, listen: str | None, *, trying: bool) -> None:
    """Serve until SIGTERM or Ctrl-C. Somebody who is `trying` a state folder on loopback needs no user."""
    settings = read_settings(config)
    host, port = where_to_listen(settings, listen, trying=trying)
    accounts, link = Accounts(places.state / FOLDER_NAME), None
    heap.keep_large_blocks_apart()
    heap.share_between_threads()
    with contextlib.suppress(PermissionError):  # the unit has done it, and forbids the call
        os.setpriority(os.PRIO_PROCESS, 0, NICENESS)  # before any thread starts, so that all inherit it
    with contextlib.ExitStack() as stack:
        if trying and not accounts.users():
            with database.reading(places.state):
                pass  # a mistyped folder is refused now
        if not accounts.users():
            if not (trying and _is_loopback(host)):
                raise InputError("the console has no user yet: add one with `rimewatch console user NAME`")
            accounts = Accounts(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rimewatch-"))))
            link = _visitor(accounts)
        guards, tls = Guards(settings), _tls(settings, config, accounts.folder, host)
        server = Server((host, port), create_app(Console(places, accounts, settings), guards), guards, tls)
        stack.callback(server.stop)
        urls = urls_of(host, server.listen())
        if not _is_loopback(host) and not console_url(settings, places.state):
            note_address(accounts.folder, urls[0])
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        gc.freeze()
        with contextlib.suppress(KeyboardInterrupt):
            say([f"The console is at {' and '.join([settings.url] if settings.url else urls)}"])
            say([f"Log in, once, with {urls[0]}/login/{link}"] if link else [])
            server.serve()


def _visitor(accounts: Accounts) -> str:
    """A user for this run alone, whose password nobody knows. Returns the secret of a link."""
    name = getpass.getuser() if NAME.fullmatch(getpass.getuser()) else "visitor"
    accounts.set_user(name, secrets.token_urlsafe(), viewer=False)
    return accounts.new_key("link", name)


def _tls(settings: ConsoleSettings, config: Path | None, folder: Path, host: str) -> ssl.SSLContext | None:
    if config and settings.certificate:
        return certificate.configured_context(settings, config.parent)
    if _is_loopback(host):
        return None
    path = certificate.own_certificate(folder, _own_addresses() if host in EVERY_ADDRESS else [host])
    context = certificate.tls_context(path)
    say([f"The certificate's SHA-256 fingerprint is {certificate.fingerprint(path)}"])
    return context


def _is_loopback(host: str) -> bool:
    address = address_of(host)
    return bool(address and address.is_loopback)


def _own_addresses() -> list[str]:
    """This machine's private IPv4 addresses."""
    import psutil

    found = (
        each.address for listed in psutil.net_if_addrs().values() for each in listed if each.family == socket.AF_INET
    )
    parsed = filter(None, map(address_of, found))
    return [str(each) for each in parsed if not (each.is_global or each.is_loopback or each.is_link_local)]
