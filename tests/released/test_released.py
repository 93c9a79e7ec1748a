"""What users stored under each released commit, which has a folder here, opens whole."""

import json
import re
import shutil
import socket
from pathlib import Path

import pytest

from rimewatch.config import load_config
from rimewatch_trainer.recipe import load_recipe
from tests.golden.outputs import CASES
from tests.support.agent import Agent, json_lines, openings, rimewatch
from tests.support.needs import need_root, need_tools
from tests.support.netns import Network

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/rimewatch.yaml"))


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(RELEASES[0], tmp_path / "stored"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def each_stored(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "stored"))


def succeeds(*words):
    done = rimewatch(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def alerts(capture, *options):
    return [json.loads(line) for line in succeeds("replay", CASES / capture, "--json", *options).splitlines()]


def test_each_releases_bundles_and_baseline_detect(each_stored):
    models = "--model", each_stored / "shipped-bundle", "--model", each_stored / "table-bundle"
    assert "scan" in dict(openings(alerts("scan.pcap.gz", *models, "--baseline", each_stored / "baseline.json")))


def test_the_configuration_and_its_bundle_detect(stored):
    config = load_config(stored / "rimewatch.yaml")
    assert (config.output.hostname, config.output.storm.burst) == ("sensor-1", 200)
    assert [rule.note for rule in config.site.rules] == ["the monitoring server"]
    found = alerts("scan.pcap.gz", "--config", stored / "rimewatch.yaml")
    assert "scan" in dict(openings(found))
    assert {alert["rimewatch"]["model"] for alert in found} == {"captures@2d42a74b"}


def test_the_shipped_bundle_can_be_retrained(stored):
    succeeds("retrain", CASES / "ordinary.pcap.gz", "--model", stored / "shipped-bundle", "-o", stored / "mine")
    assert "scan" in dict(openings(alerts("scan.pcap.gz", "--model", stored / "mine")))


def test_a_bundle_from_a_table_scores_every_flow(stored):
    alerts("scan.pcap.gz", "--model", stored / "table-bundle", "--stats", stored / "run.json")
    run = json.loads((stored / "run.json").read_text())
    assert run["model"] == "recipe@1421be66" and run["samples"] == run["flows"] > 0


def test_the_recipe_keeps_its_choices(stored):
    recipe = load_recipe(stored / "recipe.yaml")
    assert (recipe.select.method, recipe.model.kind, recipe.tune.method, recipe.folds) == (
        "anova",
        "xgboost",
        "rime",
        2,
    )


@pytest.mark.parametrize("name", ["baseline.json", "baseline-with-rule.json"])
def test_a_baseline_keeps_its_devices_and_rules(stored, name):
    kept = json.loads((stored / name).read_text())
    succeeds("report", stored / "logs", "--baseline", stored / name, "-o", stored / "page.html")
    page = (stored / "page.html").read_text()
    assert all(device["addresses"][-1] in page for device in kept["devices"])
    listed = succeeds("accept", "--baseline", stored / name)
    assert f"{len(kept['devices'])} devices" in listed
    assert ("10.1.0.50" in listed.partition("Accepted rules")[2]) == bool(kept.get("rules"))
    assert "scan" in dict(openings(alerts("scan.pcap.gz", "--baseline", stored / name)))


def test_the_logs_give_a_report(stored):
    assert succeeds("report", stored / "logs", "-o", stored / "page.html").endswith("page.html: 3 incidents\n")
    page = (stored / "page.html").read_text()
    assert "<b>604</b>packets" in page and "tried 99 well-known ports" in page


def test_a_daemon_starts_on_the_old_files_and_delivers_the_spool(stored, tmp_path):
    need_root()
    need_tools("ip")
    logged = json_lines(stored / "logs/eve.json")
    shutil.copy(stored / "baseline-with-rule.json", stored / "state/baseline.json")
    with Network() as network:
        host = network.host()
        with host.entered():
            collector = socket.create_server(("127.0.0.1", 5514))
        with collector:
            collector.settimeout(30)
            agent = Agent(host, tmp_path / "agent", "--config", stored / "rimewatch.yaml", files=stored).start()
            with collector.accept()[0] as link:
                link.settimeout(30)
                received = b""
                while b"stopped: packets=604" not in received:
                    received += (part := link.recv(1 << 16))
                    assert part
                assert len(agent.status()["site"]["rules"]) == 2
                agent.stop()
    delivered = re.findall(r'"incident":"(\w+)","state":"(\w+)"', received.decode())
    assert sorted(delivered) == sorted((each["rimewatch"]["incident"], each["rimewatch"]["state"]) for each in logged)
    assert json_lines(stored / "logs/eve.json")[: len(logged)] == logged
