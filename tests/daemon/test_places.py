"""Which daemon the commands mean, on a machine with the service and the files of a run by hand."""

import pytest

from rimewatch.cli import main
from rimewatch.commands import accept, report
from rimewatch.daemon import places
from tests.golden.outputs import CASES


@pytest.fixture
def machine(tmp_path, monkeypatch):
    for variable in ("STATE_DIRECTORY", "LOGS_DIRECTORY", "RUNTIME_DIRECTORY"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    paths = {"SERVICE_STATE": "lib", "SERVICE_LOGS": "log", "SERVICE_RUNTIME": "run", "INSTALLED": "rimewatch.yaml"}
    for module in (places, accept, report):
        for name in paths.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, tmp_path / paths[name])
    for folder in ("home/rimewatch", "lib", "log", "run"):
        (tmp_path / folder).mkdir(parents=True)
    return tmp_path


def learn(path):
    assert main(["learn", str(CASES / "anomaly.learn.pcap.gz"), "-o", str(path)]) == 0


def test_accept_takes_the_running_services_baseline(machine, capsys):
    for folder in ("home/rimewatch", "lib"):
        learn(machine / folder / "baseline.json")
    capsys.readouterr()
    assert main(["accept"]) == 0
    assert capsys.readouterr().out.startswith(f"{machine}/lib/baseline.json")
    (machine / "run").rmdir()
    assert main(["accept"]) == 0
    assert capsys.readouterr().out.startswith(f"{machine}/home/")


def test_the_services_report_has_the_habits_of_a_baseline_made_by_hand(machine):
    learn(machine / "by-hand.json")
    (machine / "rimewatch.yaml").write_text("site: {baseline: by-hand.json}")
    (machine / "log/eve.json").touch()
    assert main(["report", "-o", str(machine / "page.html")]) == 0
    assert "tcp/8883" in (machine / "page.html").read_text()


def test_sudo_is_not_advised_where_there_are_no_logs(machine, capsys):
    assert main(["incidents"]) == 2
    assert "no daemon has left logs" in capsys.readouterr().err
