import datetime
from ipaddress import ip_network

import msgspec
import pytest
import yaml

from rimewatch.detect.baseline.networks import narrowest, number
from rimewatch.detect.baseline.settings import SiteSettings
from rimewatch.detect.model.families import class_family
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.rules import Rules

NOON = int(datetime.datetime(2030, 1, 31, 12).timestamp()) * 10**6
HOUR = 3600 * 10**6


def settings(*rules):
    return msgspec.convert(yaml.safe_load(f"rules: [{', '.join(rules)}]"), SiteSettings)


def rules(*texts):
    made = Rules()
    made.replace(settings(*texts).rules)
    return made


def finding(family="scan", source="10.0.0.5", target="10.0.1.9", port=22, proto=6, stamp=NOON, kind="write"):
    ends = {"src_ip": source, "dest_ip": target, "dest_port": port, "src_mac": "aa:00:00:00:00:01"}
    return Finding(
        class_family(family, 1), 0, stamp, proto=proto, score=1, reasons=list, model="test", kind=kind, **ends
    )


@pytest.mark.parametrize(
    ("rule", "other"),
    [
        ("{family: Scan}", finding("flood")),
        ("{source: 10.0.0.5}", finding(source="10.0.0.6")),
        ("{source: [10.0.0.0/29, 'fd00::/8']}", finding(source="2001:db8::1")),
        ("{source: AA-00-00-00-00-01, family: scan}", finding("flood")),
        ("{destination: 10.0.1.1/24}", finding(target="10.0.2.9")),
        ("{port: [22, 80]}", finding(port=23)),
        ("{port: 22}", finding(proto=1)),
        ("{class: [Write, program]}", finding(kind="control")),
        ("{family: scan, expires: 2030-01-31}", finding(stamp=NOON + 12 * HOUR)),
        ("{family: scan, expires: 2030-01-31 12:30:00}", finding(stamp=NOON + HOUR)),
    ],
)
def test_a_rule_hides_and_counts_only_what_it_names(rule, other):
    site = rules(rule)
    assert [bool(site.silence(each)) for each in (finding(), other, finding())] == [True, False, True]
    assert site.status()[0]["hidden"] == 2


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("{note: all}", "would hide everything"),
        ("{family: scan, source: []}", "`source` is empty"),
        ("{source: 10.0.0.300}", "10.0.0.300"),
        ("{port: 70000}", "65535"),
        ("{family: scan, expires: 01/02/2030}", "not a date like"),
        ("{family: scan, src: 10.0.0.5}", "unknown field"),
    ],
)
def test_a_bad_rule_is_refused(rule, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        settings(rule)


def test_a_reload_swaps_rules_and_keeps_counts():
    site = rules("{port: 22}", "{port: 23}")
    site.silence(finding())
    site.replace(settings("{port: 22}", "{port: 80}").rules)
    assert [bool(site.silence(finding(port=port))) for port in (23, 80)] == [False, True]
    assert [rule["hidden"] for rule in site.status()] == [1, 1]


@pytest.mark.parametrize(
    ("addresses", "wanted"),
    [
        (["10.0.0.9", "10.0.0.2"], ("10.0.0.2", "10.0.0.9")),
        ([f"10.0.0.{last}" for last in range(16, 56)], ("10.0.0.16/28", "10.0.0.32/28", "10.0.0.48/29")),
        ([f"10.0.1.{last}" for last in range(1, 255, 2)], ("10.0.1.0/24",)),
        ([*(f"10.0.{third}.1" for third in range(17)), "fd00::1"], ("10.0.0.0/19", "fd00::1")),
    ],
)
def test_a_proposal_widens_no_further_than_it_must(addresses, wanted):
    assert narrowest(addresses, []) == wanted


def test_a_widened_proposal_spares_the_devices_that_were_not_scanned():
    scanned = [f"10.0.1.{last}" for last in range(1, 255, 2)]
    covered = {
        str(each)
        for text in narrowest(scanned, [number("10.0.1.20"), number("10.0.1.21")])
        for each in ip_network(text)
    }
    assert covered >= set(scanned) and "10.0.1.20" not in covered


def test_gaps_that_hold_hundreds_of_devices_are_not_filled():
    scanned = [f"10.0.{third}.1" for third in range(40)]
    devices = [number(f"10.0.{third}.{last}") for third in range(40) for last in range(2, 12)]
    assert narrowest(scanned, []) == ("10.0.0.0/18",)
    assert narrowest(scanned, devices) == tuple(scanned)
