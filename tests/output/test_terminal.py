import io
import json
import time

import pytest

from rimewatch.eve import notice
from rimewatch.output.terminal import IncidentTable, JsonLines, LiveLines
from tests.support.alerts import alert


@pytest.fixture
def central_europe(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def shown(kind, *events):
    stream = io.StringIO()
    sink = kind(stream)
    for event in events:
        sink.send(event)
    sink.close()
    return stream.getvalue()


def test_the_table_has_the_last_word_on_each_incident(central_europe):
    flood = alert(2, family="flood", severity=1, src="fd00::5", dest="fd00::9", sources=900, targets=1, reasons=[])
    assert shown(IncidentTable, alert(1), flood | {"vlan": [7]}, alert(1, "close", seconds=75, flows=5000)) == (
        "Start                    Lasted   Severity  Family  Source               Target                     "
        "Flows  Score\n"
        "2026-01-02 04:04:05 CET  0:01:15  medium    scan    10.0.0.5             10.0.0.9:22 (+2 more) TCP  "
        "5,000  0.98\n"
        "    Rimewatch scan, MAC 02:00:00:00:00:05\n"
        "    - 1,000 ports tried in 5 s\n"
        "    - 99% of its flows got no answer\n"
        "2026-01-02 04:04:05 CET  0:00:00  high      flood   fd00::5 (+899 more)  [fd00::9]:22 TCP           "
        "1,200  0.98\n"
        "    Rimewatch flood, VLAN 7, MAC 02:00:00:00:00:05\n"
        "\n2 incidents.\n"
    )


def test_times_are_local_and_keep_their_order_when_the_clocks_go_back(central_europe):
    starts = "2026-10-25T01:10:00.000000+0000", "2026-10-25T00:50:00.000000+0000"
    table = shown(IncidentTable, *(alert(number, start=start) for number, start in enumerate(starts)))
    assert 0 < table.index("02:50:00 CEST") < table.index("02:10:00 CET")
    assert shown(LiveLines, alert()).startswith("2026-01-02 04:04:05 CET [medium] scan open")


def test_an_empty_table_says_so():
    assert shown(IncidentTable, notice("stats", "quiet")) == "No incidents.\n"


def test_json_lines_hold_the_alerts_alone():
    lines = shown(JsonLines, alert(1), notice("heartbeat", "alive"), alert(2)).splitlines()
    assert [json.loads(line) for line in lines] == [alert(1), alert(2)]


def test_a_name_from_the_network_cannot_forge_a_line_or_steer_the_terminal():
    hostile = alert(reasons=[{"feature": "name", "value": "", "text": "cam\n\x1b[2J\u202e"}])
    assert shown(LiveLines, hostile).endswith("incident i1; cam\\n\\x1b[2J\\u202e\n")
    assert "    - cam\\n\\x1b[2J\\u202e\n" in shown(IncidentTable, hostile)
