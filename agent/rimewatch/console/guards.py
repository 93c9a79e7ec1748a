"""What every request passes before its route: who may connect, by which name, and from which page."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from flask import Response, abort, redirect, request
from werkzeug.wrappers import Response as AnyResponse

from rimewatch.console_settings import ConsoleSettings

if TYPE_CHECKING:
    from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

LOCAL_DOMAINS = ("", ".local", ".lan", ".home", ".home.arpa", ".internal", ".localdomain", ".fritz.box")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; manifest-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def address_of(text: str) -> Address | None:
    try:
        address = ipaddress.ip_address(text.strip().strip("[]").partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def own_names() -> list[str]:
    """The names by which a LAN may know this machine. No outsider's DNS can answer for them."""
    name = socket.gethostname().lower()
    return list(dict.fromkeys([name, *(name.partition(".")[0] + domain for domain in LOCAL_DOMAINS), "localhost"]))


class Guards:
    def __init__(self, settings: ConsoleSettings) -> None:
        self._settings, self._url = settings, urlsplit(settings.url or "")
        self._names = {*own_names(), *filter(None, [self._url.hostname])}

    def is_proxy(self, peer: Address) -> bool:
        return peer.is_loopback or _within(peer, self._settings.proxies)

    def may_connect(self, peer: Address) -> bool:
        """A sensor on a gateway must not offer its login to the internet."""
        return not peer.is_global or self.is_proxy(peer) or _within(peer, self._settings.allow)

    def behind_proxy(self, app: "WSGIApplication") -> "WSGIApplication":
        """Take a trusted proxy's word for the client and the scheme, and serve under the path of `console.url`."""

        def wrapped(environ: "WSGIEnvironment", start: "StartResponse") -> Iterable[bytes]:
            peer = address_of(environ["REMOTE_ADDR"])
            assert peer
            environ["rimewatch.in_clear"] = environ["wsgi.url_scheme"] == "http" and not peer.is_loopback
            forwarded = address_of(environ.get("HTTP_X_FORWARDED_FOR", "").rpartition(",")[2])
            environ["REMOTE_ADDR"] = str(forwarded if forwarded and self.is_proxy(peer) else peer)
            if self.is_proxy(peer) and environ.get("HTTP_X_FORWARDED_PROTO") == "https":
                environ["wsgi.url_scheme"] = "https"
            if prefix := self._url.path.rstrip("/"):
                path = environ["PATH_INFO"]
                environ["SCRIPT_NAME"] = prefix
                environ["PATH_INFO"] = path[len(prefix) :] or "/" if f"{path}/".startswith(f"{prefix}/") else path
            return app(environ, start)

        return wrapped

    def check(self) -> AnyResponse | None:
        self._check_name()
        if request.environ["rimewatch.in_clear"]:
            return redirect(request.url.replace("http:", "https:", 1), 308)
        if request.method not in ("GET", "HEAD") and self._is_cross_site():
            abort(403, "This request came from another site's page, so it was refused.")
        return None

    def _check_name(self) -> None:
        """In DNS rebinding, a stranger's page has its own name point here. The name gives it away."""
        name = re.sub(r"\.?(:\d+)?$", "", request.host.lower())
        if not (address_of(name) or name in self._names):
            abort(421, "The console is not known by this name. Use the sensor's address, or set `console.url`.")

    def _is_cross_site(self) -> bool:
        if site := request.headers.get("Sec-Fetch-Site"):
            return site not in ("same-origin", "none")
        origin = request.headers.get("Origin")
        return origin is not None and origin.partition("://")[2] not in {request.host, self._url.netloc or None}


def add_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _within(address: Address, networks: Iterable[str]) -> bool:
    return any(address in ipaddress.ip_network(each, strict=False) for each in networks)
