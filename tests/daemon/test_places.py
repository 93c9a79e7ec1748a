"""Which daemon the commands mean, on a machine with the service and the files of a run by hand."""

import pytest

from rimewatch.cli import main
from rimewatch.daemon import places


@pytest.fixture
def service(tmp_path, monkeypatch):
    for variable in ("STATE_DIRECTORY", "LOGS_DIRECTORY", "RUNTIME_DIRECTORY"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(places, "SERVICE", places.Places(tmp_path / "lib", tmp_path / "log", tmp_path / "run"))
    for folder in (*places.SERVICE, tmp_path / "home/rimewatch"):
        folder.mkdir(parents=True)
    return places.SERVICE


def test_a_run_by_hand_does_not_stand_in_for_the_service(service, tmp_path):
    assert places.find() == places.find(service.state) == service
    service.runtime.rmdir()
    assert places.find() == places.own_places()
    places.own_places().state.rmdir()
    assert places.find() == service
    assert set(places.find(tmp_path)) == {tmp_path}


def test_sudo_is_not_advised_where_there_is_no_state(service, capsys):
    assert main(["incidents"]) == 2
    assert "no sensor has kept its state here" in capsys.readouterr().err
