import codecs
import html
import json
import re
import subprocess
import sys

import msgspec
import pytest

from rimewatch.config import Config
from rimewatch.eve import timestamp
from tests.detect.baseline.plant import MONITOR, PLC, Workbench, connection, in_process, outside, probes, routine
from tests.support import lan
from tests.support.bundles import tiny_bundle
from tests.support.captures import START
from tests.support.kept import Kept
from tests.support.needs import need_tools
from tests.support.report import rows_of

HOSTILE = '</li></svg><img src=x onerror="document.title=1"><script>document.title=2</script>'
EVENTFUL = routine(3600, 10) + probes(3700, MONITOR, PLC, range(1, 101)) + connection(4000, PLC, outside("9.9.9.9"), 23)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    bench = Workbench(tmp_path_factory.mktemp("report"), tiny_bundle(tmp_path_factory.mktemp("model")))
    bench.learn(routine(0, 10))
    bench.traffic = bench.capture(EVENTFUL, "eventful.pcap")
    bench.eve = bench.run(
        "replay", bench.traffic, "--json", "--baseline", bench.baseline, "--stats", bench.folder / "run"
    )
    return bench


def page_of(bench, *words):
    bench.run("report", *words, "-o", bench.folder / "page.html")
    return (bench.folder / "page.html").read_text()


def periods(count):
    for minute in range(1, count + 1):
        figures = {"seconds": 60, "cpu_percent": 1.5, "latency_us": {"p50": 4, "p99": 9, "max": 20}}
        figures["per_second"] = {"packets": 100, "kernel_drops": 2 * (minute == 3)}
        stamp = timestamp((START + 3600 + 60 * minute) * 10**6)
        yield json.dumps({"timestamp": stamp, "event_type": "stats", "rimewatch": figures}) + "\n"


def test_a_capture_gives_incidents_devices_and_charts(bench):
    page = page_of(bench, bench.traffic, "--baseline", bench.baseline)
    assert "made its first connection outside the site" in page and "Find out what 10.1.0.14 is" in page
    assert f"<b>{len(EVENTFUL):,}</b>packets" in page and "sudo rimewatch" not in page
    [row] = [row for row in rows_of(page, "Devices") if PLC.mac in row[0]]
    assert row[2:4] == ["Telnet (tcp/23)", "Modbus (tcp/502)"]
    assert sorted(re.findall("<h3>([0-9.]+)</h3>", page)) == ["10.1.0.10", "10.1.0.14"]  # three incidents, two stories
    assert page.count('class="chart"') == 3
    assert not re.search(r'src=|href="[^#]|url\(|@import', page)


def test_each_wireshark_filter_selects_its_incidents_packets(bench):
    need_tools("tshark")
    counts = []
    for text in re.findall(r'class="filter">([^<]+)', page_of(bench, bench.traffic, "--baseline", bench.baseline)):
        shown = subprocess.check_output(["tshark", "-n", "-r", bench.traffic, "-Y", html.unescape(text)])
        counts.append(shown.count(b"\n"))
    assert sorted(counts) == [6, 100, 100]  # the scanner is also a new device


def test_a_daemons_logs_are_read_through_rotation_and_a_power_cut(bench, tmp_path):
    lines = bench.eve.splitlines(keepends=True)
    (tmp_path / "eve.json.1").write_text("".join(lines[:1]))
    (tmp_path / "eve.json").write_bytes(
        codecs.BOM_UTF8 + "".join(lines[1:]).replace("\n", "\r\n").encode() + b'{"ti\0\0'
    )
    (tmp_path / "stats.json").write_text("".join(periods(10)))
    page = page_of(bench, tmp_path, bench.folder / "run", "--baseline", bench.baseline)
    assert "<b>3</b>incidents" in page and "still open" not in page
    assert "<b>60,000</b>packets" in page and "<b>120</b>packets dropped" in page
    assert "eve.json: 1 damaged line left out" in page and "Whole run: latency" in page
    assert page.count('class="chart"') == 4 and "habits: steady" in page


def test_a_daemons_directory_gives_its_logs_the_devices_and_their_configured_names(bench, tmp_path):
    config = msgspec.convert({"devices": [{"address": lan.PLC.ip, "name": "<Press>", "critical": True}]}, Config)
    with Kept(tmp_path, config) as sensor:
        sensor.hear(lan.stamped(lan.present(0, lan.PLC)))
    (tmp_path / "eve.json").touch()
    [row] = rows_of(page_of(bench, tmp_path), "Devices")
    assert row[0] == f"<Press> ({lan.PLC.ip}) Critical {lan.PLC.mac}" and "Siemens AG" in row[1]


def test_an_empty_log_is_a_page_without_incidents(bench, tmp_path):
    (tmp_path / "eve.json").touch()
    assert "<b>0</b>incidents" in page_of(bench, tmp_path / "eve.json")


def test_what_is_no_log_or_would_be_overwritten_is_refused(bench, tmp_path):
    (tmp_path / "eve.json").write_text(bench.eve)
    for words, cause in (
        ([bench.baseline], "neither Rimewatch's alerts nor its statistics"),
        ([tmp_path / "eve.json", bench.traffic], "either captures or logs"),
        ([tmp_path / "eve.json", tmp_path / "absent"], "absent: no such file"),
        ([tmp_path, "-o", tmp_path / "eve.json"], "would be overwritten"),
    ):
        code, _, errors = in_process("report", "-o", tmp_path / "page.html", *words)
        assert code == 2 and cause in errors


def test_no_training_library_is_imported(bench):
    script = "import sys; from rimewatch.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    words = "report", bench.traffic, "--model", bench.model, "-o", bench.folder / "page.html"
    loaded = subprocess.check_output([sys.executable, "-c", script, *words], text=True).split()
    assert "rimewatch.views.page" in loaded
    assert not {"matplotlib", "sklearn", "polars", "rimewatch_trainer"} & set(loaded)


def test_outside_text_stays_text_in_a_browser(bench, tmp_path):
    need_tools("chromium")
    event = json.loads(bench.eve.splitlines()[0])
    event["proto"] = event["alert"]["signature"] = event["rimewatch"]["family"] = HOSTILE
    event["rimewatch"]["reasons"][0]["text"] = HOSTILE
    (tmp_path / "eve.json").write_text(json.dumps(event))
    page_of(bench, tmp_path)
    offline = "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
    browser = "chromium", "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path}/profile", *offline
    done = subprocess.run(
        [*browser, "--dump-dom", bench.folder / "page.html"], capture_output=True, text=True, timeout=120
    )
    assert "<title>Rimewatch report</title>" in done.stdout
    assert f"<li>{html.escape(HOSTILE, quote=False)}</li>" in done.stdout
    assert "<img" not in done.stdout and "<script" not in done.stdout
