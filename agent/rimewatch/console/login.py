"""Logging in and out, and the check that every other route passes."""

import contextlib
import hashlib
import hmac
import logging
import re

from flask import Blueprint, abort, g, make_response, redirect, render_template, request, url_for
from werkzeug.wrappers import Response

from rimewatch.console.accounts import LIFETIME_S, KeyKind, User
from rimewatch.console.context import console
from rimewatch.console.guards import address_of
from rimewatch.console_settings import note_address
from rimewatch.text import printable, span

log = logging.getLogger(__name__)
routes = Blueprint("login", __name__)

API = "/api/"
OPEN = {"login.form", "login.by_password", "login.by_link", "static"}


def require_user() -> Response | None:
    """A route is closed unless it is named here, and a viewer may post nothing but a logout."""
    if request.endpoint in OPEN:
        return None
    accounts, bearer = console().accounts, request.authorization
    g.session = _cookie("session")
    g.user = accounts.holder("session", g.session) if g.session else None
    if not g.user and request.path.startswith(API):
        g.user = accounts.token_holder(bearer.token) if bearer and bearer.token else None
        if not g.user:
            abort(401, "Log in, or send a token from `rimewatch console token` as `Authorization: Bearer TOKEN`.")
    if not g.user:
        wanted = request.full_path.rstrip("?") if request.method == "GET" and request.path != "/" else None
        return redirect(url_for("login.form", next=wanted), 303)
    g.csrf = hashlib.sha256(f"form {g.session}".encode()).hexdigest()
    if request.method not in ("GET", "HEAD"):
        if request.endpoint != "login.out":
            require_operator()
        if not hmac.compare_digest(request.form.get("csrf", "").encode(), g.csrf.encode()):
            abort(403, "This form is from an earlier login. Go back, reload the page and try again.")
    return None


def require_operator() -> None:
    if g.user.viewer:
        abort(403, "You are a viewer, who can change nothing and download no packets.")


def local_path(text: str) -> str:
    """Where to go next: a page of the console, and never another site."""
    return request.script_root + (text if re.fullmatch(r"/(?![/\\])[!-~]*", text) else "/")


@routes.get("/login")
def form(problem: str = "") -> str:
    return render_template("console/login.html", problem=problem)


@routes.post("/login")
def by_password() -> Response:
    accounts, guesses, address = console().accounts, console().guesses, request.remote_addr or ""
    name, browser = request.form.get("name", "").strip(), _cookie("browser")
    regular = accounts.holder("browser", browser)
    known_as = browser if regular and regular.name.lower() == name.lower() else None
    if wait := guesses.take(address, known_as):
        return make_response(form(f"Too many wrong passwords. Try again in {span(wait)}."), 429, {"Retry-After": wait})
    if not (user := accounts.check_password(name, request.form.get("password", ""))):
        log.warning("a login from %s was refused", address)  # not the name, which may be a misplaced password
        return make_response(form("That name and password do not match."), 403)
    guesses.was_right(address, known_as)
    return _enter(user, known_browser=bool(known_as))


@routes.get("/login/<secret>")
def by_link(secret: str) -> Response:
    accounts = console().accounts
    if (user := accounts.holder("link", secret)) and accounts.drop_key(secret):
        return _enter(user, known_browser=False)
    if accounts.holder("session", _cookie("session")):
        return redirect(local_path("/"), 303)
    return make_response(form("That link has been used, or is over an hour old."), 403)


@routes.post("/logout")
def out() -> Response:
    console().accounts.drop_key(g.session)
    response = redirect(url_for("login.form"), 303)
    response.delete_cookie(_cookie_name("session"), secure=request.is_secure)
    return response


def _enter(user: User, *, known_browser: bool) -> Response:
    accounts = console().accounts
    log.info("%s logged in from %s", printable(user.name), request.remote_addr)
    accounts.drop_key(_cookie("session"))
    response = redirect(local_path(request.args.get("next", "/")), 303)
    kinds: list[KeyKind] = ["session"] if known_browser else ["session", "browser"]
    for kind in kinds:  # Lax, or a link in a message would arrive without its session
        secret, age = accounts.new_key(kind, user.name), int(LIFETIME_S[kind])
        response.set_cookie(_cookie_name(kind), secret, age, secure=request.is_secure, httponly=True, samesite="Lax")
    host = request.host.rpartition(":")[0] or request.host
    if not user.viewer and host != "localhost" and not getattr(address_of(host), "is_loopback", False):
        with contextlib.suppress(OSError):
            note_address(accounts.folder, request.url_root)
    return response


def _cookie_name(kind: KeyKind) -> str:
    """With the prefix, a browser lets no plain page and no other host set it.

    A browser keeps one set of cookies for all ports and paths of a host, so the name tells its consoles apart.
    """
    place = hashlib.sha256(f"{request.host}{request.script_root}".encode()).hexdigest()[:8]
    return f"{'__Host-' * request.is_secure}rimewatch_{kind}_{place}"


def _cookie(kind: KeyKind) -> str:
    return request.cookies.get(_cookie_name(kind), "")
