import pytest

from rimewatch.cli import main
from tests.support.needs import need_root, need_tools
from tests.support.netns import Network
from tests.support.rsyslog import Rsyslog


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
