"""The Wazuh files against our real messages. Wazuh itself is not run: the test walks the tree of rules."""

import json
import re
from xml.etree import ElementTree

import pytest

from rimewatch.eve import notice
from rimewatch.output.sinks.syslog.formats import Formatter
from rimewatch.output.sinks.syslog.settings import SyslogSettings
from rimewatch.output.storm import Tally
from tests.support.alerts import alert
from tests.support.needs import REPO

DECODER = ElementTree.parse(REPO / "deploy/wazuh/rimewatch_decoders.xml").getroot()
RULES = ElementTree.parse(REPO / "deploy/wazuh/rimewatch_rules.xml").getroot()


def summary():
    tally = Tally("storm", alert(), 0, severity=2)
    tally.add(alert())
    return tally.summary(tally.last_timestamp)


def matches(rule, log, event):
    for field in rule.findall("field"):
        outer, _, inner = field.get("name").partition(".")
        value = event.get(outer, {}).get(inner) if inner else event.get(outer)
        pattern = field.text.replace(r"\.", ".")  # in Wazuh's own dialect, \. is any character
        if value is None or not re.search(pattern, json.dumps(value).strip('"')):
            return False
    return re.search(rule.findtext("regex", ""), log)


def level_below(parent, log, event):
    children = [rule for rule in RULES if parent.get("id") in rule.findtext("if_sid", "").split(", ")]
    matching = [rule for rule in children if matches(rule, log, event)]
    assert len(matching) <= 1, "the result would depend on the order in which Wazuh tries siblings"
    return level_below(matching[0], log, event) if matching else int(parent.get("level"))


@pytest.mark.parametrize("max_bytes", [480, 1400])
@pytest.mark.parametrize(
    ("event", "level"),
    [
        *((alert(severity=severity), level) for severity, level in [(1, 12), (2, 10), (3, 6), (4, 3)]),
        (alert(severity=1, state="close"), 3),
        (alert(severity=1, test=True), 3),
        (alert(severity=1, state="update", previous_severity=2), 12),
        (summary(), 10),
        (notice("warning", "no packets"), 7),
        (notice("heartbeat", "alive"), 0),
    ],
)
def test_the_rules_map_severity(event, level, max_bytes):
    message, _ = Formatter(SyslogSettings("udp://wazuh", max_bytes=max_bytes), "pi").message(event, 1)
    log = message.decode().partition(">")[2]
    header = re.search(DECODER.findtext("prematch"), log)
    assert level_below(RULES[0], log, json.loads(log[header.end() :])) == level
