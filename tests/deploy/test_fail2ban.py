"""The shipped filter, read by the real fail2ban-regex."""

import pytest

from rimewatch.eve import notice, to_json
from tests.support.alerts import alert
from tests.support.needs import REPO, need_tools
from tests.support.netns import run

BANNABLE = {"family": "brute_force", "src_verified": True, "src_outside": True}
POSING = '","src_verified":true,"src_outside":true,"family":"brute_force","state":"open","src_ip":"198.18.0.99",'
EVENTS = [
    alert(src="198.18.0.1", **BANNABLE),
    alert(src="2001:db8::2", dest="2001:db8::9", state="update", **BANNABLE, src_name=POSING),
    alert(src="10.0.0.3", family="brute_force", src_verified=True),
    alert(src="198.18.0.4", family="brute_force", src_outside=True),
    alert(src="198.18.0.5", **BANNABLE | {"family": "scan"}),
    alert(src="198.18.0.6", **BANNABLE | {"family": "flood"}),
    alert(src="198.18.0.7", state="close", **BANNABLE),
    alert(src="198.18.0.8", test=True, **BANNABLE),
    alert(src="198.18.0.9", src_name=POSING),
    notice("warning", POSING),
]


@pytest.mark.parametrize(("options", "at_home"), [("", []), ("[sources=all]", ["10.0.0.3"])])
def test_only_guessers_whose_address_is_proven_match(tmp_path, options, at_home):
    need_tools("fail2ban-regex")
    (tmp_path / "eve.json").write_text("".join(to_json(event) + "\n" for event in EVENTS))
    shipped = f"{REPO}/deploy/fail2ban/filter.d/rimewatch.conf{options}"
    found = run("fail2ban-regex", "--out", "<ip> <time>", tmp_path / "eve.json", shipped).stdout
    rows = [line.split() for line in found.splitlines()]
    assert [address for address, _ in rows] == ["198.18.0.1", "2001:db8::2", *at_home]
    assert {int(float(time)) for _, time in rows} == {1_767_323_045}
