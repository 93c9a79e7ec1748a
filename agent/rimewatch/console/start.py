"""Starting the console: its settings, where it listens, and how the first person gets in."""

import contextlib
import gc
import getpass
import os
import secrets
import ssl
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from rimewatch.console import certificate
from rimewatch.console.accounts import NAME, Accounts
from rimewatch.console.app import create_app
from rimewatch.console.context import Console
from rimewatch.console.guards import Guards, address_of
from rimewatch.console.preparation import CompiledTemplates, apart, lan_addresses, read_sections, read_settings
from rimewatch.console.server import Server
from rimewatch.console_settings import FOLDER_NAME, PORT, ConsoleSettings, console_url, listen_address, note_address
from rimewatch.daemon import heap
from rimewatch.daemon.places import Places
from rimewatch.errors import InputError
from rimewatch.signals import STOP, Signals
from rimewatch.store import database
from rimewatch.text import say

if TYPE_CHECKING:
    from rimewatch.fleet.watch import Watch

EVERY_ADDRESS = ("0.0.0.0", "::")
NICENESS = 15


def where_to_listen(settings: ConsoleSettings, typed: str | None, *, trying: bool) -> tuple[str, int]:
    default = f"127.0.0.1:{PORT}" if trying else f"0.0.0.0:{PORT}"
    try:
        return listen_address(str(typed or settings.listen or default))
    except ValueError as error:
        raise InputError(str(error)) from None


def hosts_of(host: str) -> list[str]:
    """The addresses at which a browser finds a server that listens there, the likeliest first."""
    return (apart(lan_addresses) or ["127.0.0.1"]) if host in EVERY_ADDRESS else [host]


def urls_of(hosts: list[str], port: int) -> list[str]:
    return [f"http{'s' * (not _is_loopback(each))}://{f'[{each}]' if ':' in each else each}:{port}" for each in hosts]


def serve(places: Places, config: Path | None, listen: str | None, *, trying: bool) -> None:
    """Serve until SIGTERM or Ctrl-C. Somebody who is `trying` a state folder on loopback needs no user."""
    settings, has_fleet = apart(lambda: (read_settings(config), bool(read_sections(config, "fleet")["fleet"])))
    host, port = where_to_listen(settings, listen, trying=trying)
    accounts, link = Accounts(places.state / FOLDER_NAME), None
    heap.keep_large_blocks_apart()
    heap.share_between_threads()
    with contextlib.suppress(PermissionError):  # the unit has done it, and forbids the call
        os.setpriority(os.PRIO_PROCESS, 0, NICENESS)  # before any thread starts, so that all inherit it
    with contextlib.ExitStack() as stack:
        if trying and not has_fleet and not accounts.users():
            with database.reading(places.state):
                pass  # a mistyped folder is refused now
        if not accounts.users():
            if not (trying and _is_loopback(host)):
                raise InputError("the console has no user yet: add one with `rimewatch console user NAME`")
            accounts = Accounts(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rimewatch-"))))
            link = _visitor(accounts)
        guards, tls = Guards(settings), _tls(settings, config, accounts.folder, host)
        watch = _watch(config, settings, places) if config and has_fleet else None
        app, hosts = create_app(Console(places, accounts, settings, watch), guards), hosts_of(host)
        app.jinja_env.bytecode_cache = CompiledTemplates(app.jinja_env)
        server = Server((host, port), app, guards, tls)
        stack.callback(server.stop)
        urls = urls_of(hosts, server.listen())
        if not _is_loopback(hosts[0]):  # at boot there may be no other address yet
            noted = console_url(ConsoleSettings(), places.state) or urls[0]
            is_name = not address_of(urlsplit(noted).hostname or "")
            note_address(accounts.folder, noted if is_name or noted in urls else urls[0])  # an address may have moved
        if watch:
            stack.enter_context(watch.running())
        signals = stack.enter_context(Signals(*STOP))
        gc.freeze()
        say([f"The console is at {' and '.join([settings.url] if settings.url else urls)}"])
        say([f"Log in, once, with {urls[0]}/login/{link}"] if link else [])
        server.serve_until(signals)


def _watch(config: Path, settings: ConsoleSettings, places: Places) -> "Watch":
    from rimewatch.fleet import watch

    fleet, output = watch.read_settings(apart(lambda: read_sections(config, "fleet", "output")), config)
    folder = places.state / FOLDER_NAME / watch.FOLDER_NAME
    return watch.Watch(folder, fleet, output, lambda: console_url(settings, places.state))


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
    path = certificate.own_certificate(folder, hosts_of(host))
    context = certificate.tls_context(path)
    say([f"The certificate's SHA-256 fingerprint is {certificate.fingerprint(path)}"])
    return context


def _is_loopback(host: str) -> bool:
    address = address_of(host)
    return bool(address and address.is_loopback)
