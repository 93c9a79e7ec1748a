"""Every family's advice names commands that work as they are printed."""

import re
import shlex

import pytest

from rimewatch.detect.registry import DETECTORS, advice_steps
from tests.support import industrial as wire
from tests.support.alerts import alert
from tests.support.captures import START
from tests.support.industrial import Line
from tests.support.kept import Kept, command

FAMILIES = [family for detector in DETECTORS for family in detector.families]


def commands(steps):
    return [shlex.split(words) for words in re.findall("`sudo rimewatch (.*?)`", " ".join(steps))]


@pytest.mark.parametrize("outside", [False, True])
def test_every_family_offers_an_answer_and_no_name_off_the_wire_is_an_argument(outside):
    for family in FAMILIES:
        event = alert(src_name="$(reboot)", dest_name="$(reboot)", src_outside=outside)
        event["rimewatch"]["family"], event["alert"]["signature_id"] = family.name, family.signature_id
        steps = advice_steps(event)
        verbs = [words[0] for words in commands(steps)]
        assert verbs[-1] == "ack" and len(verbs) > 1, family
        assert "reboot" not in str(commands(steps))
        assert not re.search(r"add a (silencing )?rule|`rimewatch accept`|side: ", " ".join(steps)), family


def test_the_commands_for_a_stop_and_a_search_can_be_pasted(tmp_path):
    lines = Line("S7comm").exchange(wire.s7_stop()), *wire.search("10.1.0.50", (30, 31, 32))
    with Kept(tmp_path) as kept:
        heard = kept.hear([(START + at, frame) for line in lines for at, frame in line.packets])
        pasted = [words for event in heard for words in commands(advice_steps(event))]
        assert {words[0] for words in pasted} == {"maintenance", "mute", "ack"}
        for words in pasted:
            code, said = command(*words, "--state", tmp_path)
            assert code == 0, said
