import msgspec
import pytest

from rimewatch.errors import InputError
from rimewatch.output.router import validate
from rimewatch.output.sinks.syslog.settings import parse_url
from tests.support.alerts import settings
from tests.support.netns import run
from tests.support.rsyslog import make_certificates


@pytest.mark.parametrize(
    ("url", "means"),
    [("udp://Logs.lan", "udp://logs.lan:514"), ("TLS://logs/", "tls://logs:6514"), ("tcp://[::1]:9", "tcp://[::1]:9")],
)
def test_urls(url, means):
    assert str(parse_url(url)) == means


@pytest.mark.parametrize(
    "url",
    ["", "logs:514", "http://logs", "udp://", "udp://a:0", "udp://a:70000", "udp://a..b", "tcp://::1", "tls://a?b=c"],
)
def test_bad_urls_are_refused_by_name(url):
    with pytest.raises(InputError, match=r"--syslog: .* is not `local`, udp://"):
        validate(settings(), [url])


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ({"syslog": [{"url": "tcp://a", "ca_file": "ca.pem"}]}, "`ca_file` is for tls destinations"),
        ({"syslog": [{"url": "tls://a", "key_file": "a.key"}]}, "needs `cert_file`"),
        ({"syslog": [{"url": "udp://a", "max_bytes": 100}]}, "max_bytes"),
        ({"syslog": [{"url": "udp://a", "formats": "cef"}]}, "unknown field `formats`"),
        ({"syslog": ["udp://a", "udp://A:514"]}, "udp://a:514 twice"),
        ({"home_networks": ["192.168.1"]}, "'192.168.1' is not a network"),
        ({"hostname": "two words"}, "hostname"),
    ],
)
def test_bad_settings_are_refused_by_name(section, complaint):
    with pytest.raises(msgspec.ValidationError, match=complaint):
        settings(**section)


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"ca_file": "none.pem"}, "none.pem: No such file"),
        ({"ca_file": "ca.key"}, "ca.key: not a CA certificate"),
        ({"cert_file": "sensor.pem", "key_file": "ca.key"}, "not a certificate and its own key"),
        ({"cert_file": "sensor.pem", "key_file": "locked.key"}, "without a passphrase"),
    ],
)
def test_bad_certificate_files_are_refused_by_name(tmp_path, monkeypatch, files, complaint):
    monkeypatch.chdir(make_certificates(tmp_path))
    run("openssl", "pkey", "-in", "sensor.key", "-aes128", "-passout", "pass:test", "-out", "locked.key")
    with pytest.raises(InputError, match=complaint):
        validate(settings({"url": "tls://127.0.0.1", **files}))
