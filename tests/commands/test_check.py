import os
import pwd
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from rimewatch.cli import main
from rimewatch.config import Config
from rimewatch.daemon import account, checks
from rimewatch.detect.model.bundle import Bundle
from rimewatch.errors import InputError
from rimewatch.files import write_atomically
from rimewatch.store import lineup
from rimewatch.store.queries import Lineup
from tests.golden.outputs import CASES
from tests.support.agent import rimewatch
from tests.support.bundles import tiny_bundle
from tests.support.needs import need_root, need_tools
from tests.support.netns import Network
from tests.support.rsyslog import Rsyslog, make_certificates


@pytest.fixture
def check(tmp_path, capsys):
    def check(config, *words):
        (tmp_path / "c.yaml").write_text(config)
        status = main(["check", "--config", str(tmp_path / "c.yaml"), *words])
        out, errors = capsys.readouterr()
        return status, [" ".join(line.split()[:2]) for line in out.splitlines()], errors

    return check


def test_the_test_alert_is_sent_only_on_request_and_is_marked(check, tmp_path):
    with Rsyslog(tmp_path / "collector") as collector:
        config = f"output: {{syslog: ['{collector.url('tcp')}']}}"
        assert check(config) == (0, ["ok configuration", "ok model", "skip capture", "ok detection"], "")
        assert check(config, "--send")[1][-1] == "ok delivery"
        [alert] = collector.wait_for(collector.alerts)
    assert (alert["rimewatch"]["family"], alert["rimewatch"]["test"]) == ("scan", True)

    status, steps, errors = check(config, "--send")
    assert (status, steps[-1]) == (2, "FAIL delivery")
    assert collector.url("tcp") in errors


def test_interfaces_are_opened_and_nothing_is_sent(check):
    need_root()
    need_tools("ip")
    with Network() as network, (host := network.host()).entered():
        assert check("capture: {interfaces: lo, filter: tcp}")[1][2] == "ok capture"
        assert host.run("cat", "/sys/class/net/lo/statistics/tx_packets").stdout == "0\n"
        host.ip("link set lo down")
        for name, cause in (("lo", "is down"), ("eth7", "no such interface")):
            status, steps, errors = check("", "-i", name)
            assert (status, steps[2:]) == (2, ["FAIL capture", "ok detection"])
            assert cause in errors


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ("capture: {filter: tcp prot 80}", "capture.filter"),
        ("model: nowhere", "nowhere"),
        ("output: {syslog: [{url: 'tls://127.0.0.1', ca_file: missing.pem}]}", "missing.pem"),
    ],
)
def test_what_would_stop_the_daemon_is_found(check, config, named):
    status, _, errors = check(config)
    assert status == 2 and named in errors


def test_what_the_services_user_cannot_read_fails_and_what_we_write_it_can():
    need_root()
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders are closed to other users
        folder = Path(name)
        os.chown(folder, 0, pwd.getpwnam("nobody").pw_gid)
        folder.chmod(0o750)
        make_certificates(folder)
        model = tiny_bundle(folder / "model")
        config, baseline = folder / "c.yaml", folder / "baseline.json"
        config.write_text("output: {syslog: [{url: 'tls://127.0.0.1', cert_file: sensor.pem, key_file: sensor.key}]}")
        assert rimewatch("learn", CASES / "ordinary.pcap.gz", "-o", baseline, umask=0o077).returncode == 0

        def checked():
            return rimewatch("check", "--config", config, "--baseline", baseline, "--model", model, "--user", "nobody")

        for path in (folder / "sensor.key", baseline):
            path.chmod(0o600)
            done = checked()
            assert (done.returncode, path.name in done.stderr, "as the user nobody" in done.stderr) == (2, True, True)
            if path != baseline:
                path.chmod(0o644)
                assert "ok    access" in checked().stdout


def test_the_services_own_files_and_hidden_folders_are_checked(tmp_path):
    need_root()
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        shutil.chown(state, "nobody")
        (state / "baseline.json").touch(0o640)
        with pytest.raises(InputError, match=r"baseline\.json: cannot be read"), account.acting_as("nobody"):
            account.check_usable(state, state)
        write_atomically(state / "baseline.json", b"{}")
        with account.acting_as("nobody"):
            account.check_usable(state, state)
    with pytest.raises(InputError, match="cannot see"):
        account.check_visible(Config(model=str(tmp_path)))


def test_a_model_that_root_adds_belongs_to_the_service(tmp_path, request):
    need_root()
    bundle, umask = Bundle(tiny_bundle(tmp_path / "model")), os.umask(0o077)
    request.addfinalizer(lambda: os.umask(umask))
    with tempfile.TemporaryDirectory() as name:
        shutil.chown(state := Path(name), "nobody")
        added = lineup.install(state, bundle, Lineup())
        with account.acting_as("nobody"):
            account.check_usable(state, state)
            assert lineup.load(state, added).label == bundle.label


def test_each_destination_that_fails_has_a_line_of_its_own(check, tmp_path, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        status, steps, _ = check(f"output: {{syslog: ['{url}', {{url: local, socket: {tmp_path}/none}}]}}", "--send")
    assert (status, steps[-2:], caplog.messages) == (2, ["FAIL delivery"] * 2, [])


def test_a_metrics_port_that_would_stop_the_daemon_is_found(check, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))
    metrics = "telemetry: {{prometheus: {{enabled: true, {}}}}}".format
    with socket.create_server(("127.0.0.1", 0)) as taken:
        config = metrics(f"port: {taken.getsockname()[1]}")
        assert "already in use" in check(config)[2]
        monkeypatch.setattr(checks.control, "status", lambda _: {})  # a daemon answers, so the port may be its own
        assert check(config)[0] == 0
    assert "cannot listen on 192.0.2.1 " in check(metrics("address: 192.0.2.1"))[2]


def test_the_services_configuration_must_name_an_interface(check, tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "INSTALLED", tmp_path / "rimewatch.yaml")
    monkeypatch.setattr(account, "service_user", lambda: None)
    status, steps, errors = check("")
    assert (status, steps[2]) == (2, "FAIL capture") and "would not start" in errors
