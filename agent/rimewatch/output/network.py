"""What the sinks that connect to a host share: resolving its name, TLS, and a failure in words."""

import socket
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from msgspec import Meta

from rimewatch.errors import InputError
from rimewatch.output.sink import Address, SinkSettings

if TYPE_CHECKING:
    import ssl

CONNECT_S = 5
STALL_S = 30


class Peer(NamedTuple):
    family: int
    address: Any


def resolve(address: Address) -> list[Peer]:
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise OSError(f"cannot resolve {address.host}: {error.strerror}") from None
    return [Peer(each[0], each[4]) for each in found]


class TlsSettings(SinkSettings, frozen=True):
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    server_name: Annotated[str, Meta(pattern=r"^[\w:-]{1,63}(\.[\w-]{1,63})*\Z")] | None = None
    verify: bool = True

    def check_tls(self, address: Address, secure_scheme: str) -> None:
        # A CA file on a plain URL must not let anyone believe that the alerts are encrypted.
        for name in ("ca_file", "cert_file", "key_file", "server_name"):
            if getattr(self, name) is not None and address.scheme != secure_scheme:
                raise ValueError(f"`{name}` is for {secure_scheme} destinations, not for {address}")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        if self.ca_file and not self.verify:
            raise ValueError("`ca_file` has no effect with `verify: false`")


def tls_context(settings: TlsSettings) -> "ssl.SSLContext":
    """Read the certificates. This is done for each connection, so that renewed ones need no reload."""
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # verifies chain and name
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    files, wanted = settings.ca_file, "a CA certificate in PEM form"
    try:
        if not settings.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif settings.ca_file:
            context.load_verify_locations(settings.ca_file)
        else:
            context.load_default_certs()
        if settings.cert_file:
            files = " with ".join(filter(None, (settings.cert_file, settings.key_file)))
            wanted = "a certificate and its own key, in PEM form and without a passphrase"
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")  # never prompt
    except ssl.SSLError:
        raise InputError(f"{files}: not {wanted}") from None
    except OSError as error:
        raise InputError(f"{files}: {error.strerror}") from None
    return context


def cause_of(error: Exception) -> str:
    if problem := getattr(error, "verify_message", None):
        return f"the collector's certificate is not trusted: {problem}"
    if isinstance(error, OSError) and (problem := getattr(error, "reason", None)):
        return f"TLS failed: {problem.lower().replace('_', ' ')}"
    if isinstance(error, TimeoutError):
        return "the collector did not answer in time"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    # The text of an error that nobody foresaw might quote a URL with its password.
    return str(error) if isinstance(error, OSError | InputError) else f"failed with {type(error).__name__}"
