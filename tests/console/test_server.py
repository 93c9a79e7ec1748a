"""The command as a server: TLS, who may connect, stalled clients and a reverse proxy."""

import contextlib
import hashlib
import re
import socket
import ssl

import pytest

from tests.support.agent import RIMEWATCH, rimewatch
from tests.support.console import PASSWORD, add_users, serving
from tests.support.needs import need_root, need_tools
from tests.support.netns import Network, run

URL = "https://10.0.0.1:8477"
PUBLIC = "11.0.0.2"  # one of the client's own addresses, in a namespace with no route out


@pytest.fixture(scope="module")
def lan(tmp_path_factory):
    need_root()
    need_tools("ip", "ethtool", "openssl", "curl")
    folder = tmp_path_factory.mktemp("server")
    (folder / "rimewatch.yaml").write_text("console:\n  url: https://10.0.0.1:8443/ids\n  allow:\n")
    env = {"STATE_DIRECTORY": str(folder), "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    with Network() as network:
        network.sensor, network.phone, network.folder = network.host("sensor"), network.host("phone"), folder
        network.cable(network.sensor, "10.0.0.1/24", network.phone, "10.0.0.7/24")
        network.phone.add_addresses("10.0.0.66/24", f"{PUBLIC}/24")
        network.sensor.add_addresses("11.0.0.1/24")
        network.refusal = network.sensor.run(*RIMEWATCH, "console", env=env, check=False)
        rimewatch("console", "user", "ada", "--password-stdin", input=PASSWORD, env=env, check=True)
        with serving(folder, "--config", folder / "rimewatch.yaml", host=network.sensor, env=env) as network.console:
            yield network


def curl(host, *words):
    return host.run("curl", "-si", "--noproxy", "*", "--max-time", "8", *words, check=False).stdout


def test_it_serves_nothing_until_there_is_a_user(lan):
    assert (lan.refusal.returncode, "rimewatch console user NAME" in lan.refusal.stderr) == (2, True)


def test_its_own_certificate_fits_its_address_and_has_the_fingerprint_that_it_prints(lan):
    path = lan.folder / "console/certificate.pem"
    assert "200 OK" in curl(lan.phone, "--cacert", path, f"{URL}/login")
    with lan.phone.entered():
        shown = ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate(("10.0.0.1", 8477)))
    assert hashlib.sha256(shown).digest().hex(":").upper() in lan.console.said()
    assert path.stat().st_mode & 0o077 == 0


def test_plain_http_is_served_on_loopback_alone(lan):
    answer = curl(lan.phone, "-d", f"name=ada&password={PASSWORD}", "http://10.0.0.1:8477/login")
    assert "Location: https://10.0.0.1:8477/" in answer and "Set-Cookie" not in answer
    assert "200 OK" in curl(lan.sensor, "http://127.0.0.1:8477/login")


def test_a_public_address_gets_no_answer(lan):
    assert curl(lan.phone, "-k", "--interface", PUBLIC, "https://11.0.0.1:8477/login") == ""
    assert "200 OK" in curl(lan.phone, "-k", "--interface", "10.0.0.7", "https://11.0.0.1:8477/login")


def test_a_huge_body_is_refused_before_it_is_read(lan):
    assert "413" in curl(lan.phone, "-k", "-H", "Content-Length: 2000000000", "-d", "x", f"{URL}/logout")


def test_a_client_that_stalls_many_connections_holds_up_nobody(lan):
    with contextlib.ExitStack() as stack, lan.phone.entered():
        for number in range(40):
            stalled = stack.enter_context(socket.create_connection(("10.0.0.1", 8477), 5, ("10.0.0.66", 0)))
            with contextlib.suppress(OSError):
                stalled.send(b"\x16\x03" * (number > 3))
        assert "200 OK" in curl(lan.phone, "-k", f"{URL}/login")


def test_it_works_under_a_path_behind_nginx(lan, tmp_path):
    need_tools("nginx")
    pem, jar = lan.folder / "console/certificate.pem", tmp_path / "cookies"
    (tmp_path / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid {tmp_path}/pid; events {{}}
        http {{ access_log off; server {{ listen 8443 ssl; ssl_certificate {pem}; ssl_certificate_key {pem};
            location /ids/ {{
                proxy_pass http://127.0.0.1:8477;
                proxy_set_header X-Forwarded-For $remote_addr;
                proxy_set_header X-Forwarded-Proto $scheme;
        }} }} }}"""
    )
    lan.sensor.start("nginx", "-c", tmp_path / "nginx.conf", "-e", tmp_path / "errors")
    lan.sensor.wait_for_port(8443)
    options = "-kL", "-b", jar, "-c", jar, "-H", "Origin: https://10.0.0.1:8443"
    page = curl(lan.phone, *options, "-d", f"name=ada&password={PASSWORD}", "https://10.0.0.1:8443/ids/login")
    assert "Log out" in page and "__Host-rimewatch_session" in page
    assert {path[:5] for path in re.findall(r'(?:href|action|src|data-pulse)="(/[^"]*)', page)} == {"/ids/"}
    assert "ada logged in from 10.0.0.7" in lan.console.said()


def test_the_users_own_certificate_is_used_and_a_bad_one_is_named(lan, tmp_path):
    add_users(tmp_path)
    config, env = (
        tmp_path / "rimewatch.yaml",
        {"STATE_DIRECTORY": str(tmp_path), "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
    )
    config.write_text("console: {listen: '10.0.0.1:9000', certificate: mine.pem, key: mine.key}")
    (tmp_path / "mine.pem").write_text("not one"), (tmp_path / "mine.key").touch()
    assert "mine.pem: expected a PEM certificate" in rimewatch("console", "--config", config, env=env).stderr
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=10.0.0.1 -keyout mine.key -out mine.pem"
    run(*make.split(), cwd=tmp_path)
    with serving(tmp_path, "--config", config, host=lan.sensor, env=env) as console:
        assert "200 OK" in curl(lan.phone, "--cacert", tmp_path / "mine.pem", f"{console.url}/login")
