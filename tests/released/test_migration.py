"""The state and logs of each release come into `state.db` whole, once, and stay where they were."""

import json
import shutil
from pathlib import Path

import pytest

from rimewatch.store import database, queries
from tests.support.agent import Agent, json_lines
from tests.support.kept import State, command
from tests.support.needs import need_root, need_tools
from tests.support.netns import Network

HERE = Path(__file__).parent


def copied(release, tmp_path, monkeypatch=None):
    folder = Path(shutil.copytree(HERE / release, tmp_path / release, ignore=shutil.ignore_patterns("*-bundle")))
    if release == "17e4f14":
        shutil.copy(folder / "baseline-with-rule.json", folder / "state/baseline.json")
    for name in ("state", "logs") if monkeypatch else ():
        monkeypatch.setenv(f"{name.upper()}_DIRECTORY", str(folder / name))
    return folder, State(folder / "state")


def read(path):
    return json.loads(path.read_text())


def latest_alerts(folder):
    return {each["rimewatch"]["incident"]: each for each in json_lines(folder / "logs/eve.json") if "alert" in each}


@pytest.mark.parametrize("release", ["17e4f14", "ea2f954"])
def test_incidents_habits_and_rules_come_whole_and_the_originals_stay(release, tmp_path, monkeypatch):
    folder, state = copied(release, tmp_path, monkeypatch)
    originals = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    listed = {each["rimewatch"]["incident"]: each for each in state.listed("incidents")}
    assert listed.keys() == latest_alerts(folder).keys() != set()
    for id, old in latest_alerts(folder).items():
        assert old["rimewatch"].items() <= listed[id]["rimewatch"].items() and old["alert"] == listed[id]["alert"]
        assert listed[id]["rimewatch"]["status"] == (
            "closed" if old["rimewatch"]["state"] == "close" else "interrupted"
        )
    state.run("accept", "--export", tmp_path / "now.json")
    old, new = read(folder / "state/baseline.json"), read(tmp_path / "now.json")
    assert [new[key] for key in ("id", "observed_s", "rules")] == [old[key] for key in ("id", "observed_s", "rules")]
    for device in old["devices"]:
        (now,) = [each for each in new["devices"] if each["id"] == device["id"]]
        assert device["addresses"][-1] in now["addresses"] and now["verdict"] == device["verdict"]
        for side in ("uses", "offers", "accepted"):
            peers = {key: [peer.removeprefix("*.") for peer in peers] for key, peers in now.get(side, {}).items()}
            assert peers == device.get(side, {})
    assert all(values.items() <= new["sections"][name].items() for name, values in old.get("sections", {}).items())
    assert all(path.read_bytes() == data for path, data in originals.items())


def test_devices_names_and_pending_changes_come_whole_and_can_be_decided(tmp_path, monkeypatch):
    folder, state = copied("ea2f954", tmp_path, monkeypatch)
    devices = {each["id"]: each for each in state.listed("devices")}
    for old in read(folder / "state/devices.json")["devices"]:
        new = devices[old["id"]]
        assert new["name"] == (old.get("known", {}).get("name") or old.get("name"))
        assert new["addresses"] == [each["address"] for each in old.get("addresses", ())]
        assert old.get("facts", {}).items() <= new.items() and set(old.get("roles", ())) <= set(new["roles"])
        assert new["critical"] == old.get("known", {}).get("critical", False)
    waiting = state.run("accept")
    assert all(change["text"] in waiting for change in read(folder / "state/noticed.json")["changes"])
    assert sum("evidence_path" in each for each in state.incidents()) == 1
    (laptop,) = [each for each in state.incidents() if "laptop-new1" in each["reasons"][0]["text"]]
    state.run("accept", laptop["incident"])
    state.run("accept", "video recorder")
    assert state.run("accept").count("  change ") == waiting.count("  change ") - 2


def test_a_baseline_named_in_an_old_state_folder_comes_with_its_changes(tmp_path):
    folder, _ = copied("ea2f954", tmp_path)
    assert command("accept", "Video recorder", "--baseline", folder / "state/baseline.json")[0] == 0
    assert "uses tcp/102" in (folder / "state/baseline.json").read_text()


def test_torn_old_files_cost_only_themselves(tmp_path, monkeypatch):
    folder, state = copied("ea2f954", tmp_path, monkeypatch)
    incidents = len(latest_alerts(folder))
    for name in ("baseline.json", "devices.json"):
        (folder / "state" / name).write_bytes(bytes(99))
    (folder / "logs/eve.json.2.gz").write_bytes(b"\x1f\x8b torn")
    with open(folder / "logs/eve.json", "ab") as log:
        log.write(b'[]\n{"event_type": "alert"}\n\xff\0\0{"timest')
    assert len(state.incidents()) == incidents and "Video recorder" in state.run("accept")
    assert len(state.listed("devices")) >= 8


def test_a_daemon_starts_on_the_last_releases_files_and_keeps_its_spool(tmp_path):
    need_root()
    need_tools("ip")
    folder, state = copied("ea2f954", tmp_path)
    assert state.listed("devices") and not state.incidents(), "a command that does not know where the logs are"
    with Network() as network:
        host = network.host()
        agent = Agent(host, tmp_path / "agent", "--config", folder / "rimewatch.yaml", files=folder).start()
        status = agent.status()
        agent.stop()
    assert not status["site"]["baseline"]["learning"] and status["site"]["baseline"]["changes"] == 7
    assert any(sink["name"].startswith("mqtt") and sink["queued"] >= 4 for sink in status["sinks"])
    with database.reading(state.folder) as db:
        assert {each.id for each in queries.incidents(db)} == latest_alerts(folder).keys()


def test_a_replaced_controller_keeps_its_configured_name_through_an_accept_and_its_undo(tmp_path, monkeypatch):
    def fillers():
        return [(each["name"], each["critical"]) for each in state.listed("devices") if each["name"] == "Filler PLC"]

    _, state = copied("ea2f954", tmp_path, monkeypatch)
    macs = {each["mac"] for each in state.listed("devices")}
    assert "now has MAC" in state.run("accept", "Filler PLC")
    assert fillers() == [("Filler PLC", True)]
    state.run("undo", 1)
    assert fillers() == [("Filler PLC", True)] and "now has MAC" in state.run("accept")
    assert {each["mac"] for each in state.listed("devices")} == macs
