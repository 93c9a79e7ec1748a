import re

import msgspec
import pytest

from rimewatch.config import Config, load_config
from rimewatch.errors import InputError
from tests.support.needs import REPO

EXAMPLE = REPO / "deploy/rimewatch.yaml"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "c.yaml")

    return load


@pytest.mark.parametrize("text", ["", "# nothing\n", "version: 1\ncapture:\n  # filter: tcp\noutput:\n"])
def test_the_defaults_need_no_editing(load, text):
    assert load(text) == load_config(None) == Config()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("memroy_mb: 200", "unknown key `memroy_mb`"),
        ("memroy_mb:", "unknown key `memroy_mb`"),
        ("telemetry: {prometheus: {prot: 1}}", "unknown key `telemetry.prometheus.prot`"),
        ("output: {syslog: [{url: local, fromat: cef}]}", "unknown key `output.syslog[0].fromat`"),
        ("memory_mb: 200\nmodel: m\nmemory_mb: 300", "line 3: repeated key `memory_mb`"),
        ("output:\n  hostname: a\noutput:\n  site_name: b", "`output`; move the lines under it to the first"),
        ("capture:\n  filter: tcp\n  filter: udp", "line 3: repeated key `filter`"),
        ("capture: {fliter: tcp}", "did you mean `filter`?"),
        ("notify: []", "it belongs at `output.notify`"),
        ("output: {devices: []}", "it belongs at `devices`"),
        ("devices: [{ip: 10.0.0.1}]", "the keys there are mac, address"),
        ("output: {notify: 'json://127.0.0.1'}", "`output.notify`: expected a list (`[a, b]`"),
        ("output: {syslog: [{url: local, format: CEF}]}", "expected one of cef, json, text"),
        ("output: {eve: {lowest_severity: critical}}", "a whole number from 1 up to 4, or one of high, info"),
        ("output: {syslog: [{format: cef}]}", "`output.syslog[0]` needs `url`"),
        ("output: {hostname: Boiler room}", "with no spaces"),
        ("capture: {filter: 101}", "put it in quotes"),
        ("evidence: false", "expected keys under it (enabled,"),
        ("devices: [{address: 10.0.0.1, name: Boiler\xa0PLC}]", "U+00A0"),
        ('model: "a\\0"', "stands for no character"),
        ("memory_mb: 5", "bad value for `memory_mb`"),
        ("capture: {buffer_mb: 100}", "`memory_mb` includes `capture.buffer_mb`"),
        ("memory_mb: 150MB", "bad value for `memory_mb`"),
        ("telemetry: {interval_s: .nan}", "bad value for `telemetry.interval_s`"),
        ("capture: {interfaces: eth0 eth1}", "bad value for `capture.interfaces`"),
        ("capture:\n  interfaces: eth0,eth1", "bad value for `capture.interfaces`"),
        ("capture: {method: dpdk}", "bad value for `capture.method`"),
        ("output: {syslog: ['http://collector']}", "'http://...' is not"),
        ("site:\n  rules:\n    - family: scan\n      source:", "bad value for `site.rules[0].source`"),
        ("version: 2\nnovelty: 1", "`version` is 2; this release reads version 1"),
        ("capture:\n\tfilter: tcp", "line 2"),
        ("- a list", "expected `key: value` lines"),
        ("[1]: 2", "expected the name of a setting"),
        ("model: !!python/object/apply:os.getpid []", "could not determine a constructor"),
        ("memory_mb: !!bool maybe", "not a value of the type"),
        ("\0" * 100, "not UTF-8 text"),
        pytest.param("model: " + "[" * 1000, "nested too deeply", id="deep"),
        pytest.param("#" * 300_000, "larger than the limit", id="large"),
    ],
)
def test_faults_are_refused_by_name(load, text, message):
    with pytest.raises(InputError, match=rf"^\S+c\.yaml: .*{re.escape(message)}.*\Z"):
        load(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_mean_what_they_look_like(load, encoding):
    config = load(
        'capture:\r\n  interfaces: eth0\r\n  promiscuous: No\r\nmemory_mb: "200"\r\n'
        "telemetry: {interval_s: 1.5, prometheus: {port: 0700}}\r\n",
        encoding,
    )
    assert (config.capture.names, config.capture.promiscuous, config.memory_mb) == (["eth0"], False, 200)
    assert (config.telemetry.interval_s, config.telemetry.prometheus.port) == (1.5, 700)


@pytest.mark.parametrize(
    "output",
    [
        "notify:\n  - tgram://1:s3cret/5:",
        "notify:\n  - tgram://1:s3cret/5:\n      troubles: false",
        "tgram://1:s3cret/5: {}",
        "syslog: ['tgram://s3cret']",
        "syslog: ['tcp://me:s3cret@logs']",
        "syslog: ['ntfy.sh/s3cret']",
    ],
)
def test_a_misplaced_url_is_refused_without_its_secret(load, output):
    """A refused reload is quoted in the status and sent to every collector."""
    with pytest.raises(InputError, match=r"\.\.\.") as refusal:
        load(f"output:\n {output}")
    assert "s3cret" not in str(refusal.value).partition("c.yaml")[2]


def test_relative_paths_are_beside_the_file(load, tmp_path):
    config = load("model: m\noutput: {syslog: [local, {url: 'tls://c', ca_file: ca.pem, cert_file: /etc/c.pem}]}")
    tls = config.output.syslog[1]
    assert (config.model, tls.ca_file, tls.cert_file) == (f"{tmp_path}/m", f"{tmp_path}/ca.pem", "/etc/c.pem")


def test_the_example_holds_the_defaults_and_its_comments_are_valid_settings(load):
    assert msgspec.structs.replace(load_config(EXAMPLE), capture=Config().capture) == Config()
    everything = load(re.sub(r"(?m)^( *)# (?= *(- |[a-z_]+:))", r"\1", EXAMPLE.read_text()))
    assert (len(everything.output.syslog), len(everything.site.rules)) == (3, 1)
    assert everything.telemetry.prometheus.enabled


@pytest.mark.parametrize("name", ["007", "+7", "no", "On", "1e3", "0x1F", "1_000", "12:30", "2030-01-31", "1.10"])
def test_a_name_stays_as_it_was_typed(tmp_path, name):
    (tmp_path / "config.yaml").write_text(f"devices:\n  - address: 10.0.0.7\n    name: {name}\n")
    assert load_config(tmp_path / "config.yaml").devices[0].name == name
