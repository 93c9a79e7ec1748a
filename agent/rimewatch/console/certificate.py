"""The console's TLS: the user's certificate, or else one that it makes with OpenSSL."""

import hashlib
import ssl
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from rimewatch.console.guards import own_names
from rimewatch.console_settings import ConsoleSettings
from rimewatch.errors import InputError
from rimewatch.files import write_atomically
from rimewatch.times import DAY

FILE_NAME = "certificate.pem"  # with its key
VALID_DAYS = 820  # Apple's systems accept no more than 825
RENEW_DAYS = 730


def tls_context(certificate: Path, key: Path | None = None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(certificate, key, password="")  # or a locked key would wait for a terminal
    except ssl.SSLError:
        raise InputError(f"{certificate}: expected a PEM certificate, and its key with no passphrase") from None
    except OSError as error:
        raise InputError(f"{' or '.join(str(each) for each in (certificate, key) if each)}: {error.strerror}") from None
    return context


def configured_context(settings: ConsoleSettings, config_folder: Path) -> ssl.SSLContext:
    assert settings.certificate
    return tls_context(config_folder / settings.certificate, config_folder / settings.key if settings.key else None)


def own_certificate(folder: Path, addresses: Sequence[str]) -> Path:
    """It is kept until it grows old, since each new one is a new warning in every browser."""
    path = folder / FILE_NAME
    if not path.exists() or time.time() - path.stat().st_mtime > RENEW_DAYS * DAY:
        names = [f"DNS:{name}" for name in own_names() if name.isascii()]
        names += [f"IP:{address}" for address in dict.fromkeys([*addresses, "127.0.0.1", "::1"])]
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=Rimewatch"
        extensions = f"subjectAltName={','.join(names)}", "basicConstraints=CA:FALSE", "extendedKeyUsage=serverAuth"
        options = ["-days", str(VALID_DAYS), *(word for each in extensions for word in ("-addext", each))]
        try:
            made = subprocess.run([*command.split(), *options], capture_output=True, check=True)
        except FileNotFoundError:
            raise InputError("making a certificate needs `openssl`: install it, or set `console.certificate`") from None
        except subprocess.CalledProcessError as error:
            raise InputError(f"openssl made no certificate: {error.stderr.decode(errors='replace')}") from None
        write_atomically(path, made.stdout, 0o600)
        path.chmod(0o600)  # root's files are otherwise opened to the folder's group
    return path


def fingerprint(path: Path) -> str:
    """SHA-256, as a browser shows it."""
    text = path.read_text()
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(text[text.index(ssl.PEM_HEADER) :])).digest().hex(":").upper()
