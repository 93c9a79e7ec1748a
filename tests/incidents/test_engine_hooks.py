"""What the engine adds around the tracker: muted alerts for a recorder, and a wall clock that is set."""

import pytest

from rimewatch.config import load_config
from rimewatch.eve import moment_of
from rimewatch.meter.layout import SECOND
from rimewatch.sensor import Options, Sensor, assemble
from tests.support import industrial as wire
from tests.support.captures import START, frames
from tests.support.industrial import HMI, Line
from tests.support.schema import conforming


class Screen(list):
    send = list.append

    def close(self):
        pass


def test_a_silenced_incident_is_recorded_as_muted_and_sent_nowhere(tmp_path):
    (tmp_path / "config.yaml").write_text(f"site: {{rules: [{{source: {HMI}, class: program}}]}}")
    shown, recorded = Screen(), []
    sensor = Sensor(load_config(tmp_path / "config.yaml"), Options(), [shown])
    sensor.recorders.append(recorded.append)
    sensor.feed(frames(Line("S7comm").exchange(wire.s7_download(), wire.s7_stop()).packets))
    sensor.finish()
    sensor.close()
    kept = [conforming(alert)["rimewatch"] for alert in recorded]
    assert [(ours["class"], ours["state"]) for ours in kept if ours.get("muted")] == [
        ("program", "open"),
        ("program", "close"),
    ]
    assert shown == [alert for alert in recorded if "muted" not in alert["rimewatch"]] and len(shown) == 2


@pytest.mark.parametrize("step_s", [1_700_000_000, -86400])
def test_an_incident_that_is_open_while_the_clock_is_set_is_dated_by_the_new_clock(step_s):
    events = []
    engine = assemble(load_config(None), Options(), events.append, live=True)
    before = frames(Line("S7comm").exchange(wire.s7_stop()).packets)
    before.index["stamp"] -= step_s * SECOND
    engine.feed(before)
    engine.advance((START + 5) * SECOND)
    engine.feed(frames(Line("S7comm", now=6, port=None).exchange(wire.s7_download()).packets))
    engine.finish()
    for alert in events[1:]:
        ours = alert["rimewatch"]
        for text in alert["timestamp"], ours["start"], ours["end"], ours["commands"][0]["at"]:
            assert moment_of({"timestamp": text}).timestamp() == pytest.approx(START, abs=10)
    assert [alert["rimewatch"]["state"] for alert in events][:2] == ["open", "update"]
