import math
from datetime import UTC, datetime

import numpy as np
import pytest

from rimewatch.errors import InputError
from rimewatch.meter.layout import SAMPLE, SECOND, halves
from rimewatch_trainer.captures.manifests import Attack, Hosts, is_manifest, read_manifests
from rimewatch_trainer.captures.times import parse_time
from rimewatch_trainer.simulator.scene import EPOCH, Scene
from tests.support.needs import shared
from tests.support.tables import CLEAN, save

MANIFEST = """file,family,origin,attackers,victims,attack_start_s,start,end,timezone,ports,other_traffic
day.pcap,brute_force,cic,172.16.0.1,10.0.0.50,,2017-07-04 09:20,2017-07-04 10:20,America/Halifax,21,benign
day.pcap,flood,cic,*,10.0.0.0/24,4.5,,,,80 8000-8100,
"""
TUESDAY = datetime(2017, 7, 4, 12, 20, tzinfo=UTC)
ATTACKS = [
    Attack(
        "brute_force",
        attackers=Hosts.parse("172.16.0.1"),
        victims=Hosts.parse("10.0.0.50"),
        start=TUESDAY,
        end=TUESDAY.replace(hour=13),
        ports=(range(21, 22),),
    ),
    Attack("flood", victims=Hosts.parse("10.0.0.0/24"), start=4.5, ports=(range(80, 81), range(8000, 8101))),
]
HEADER = MANIFEST.splitlines()[0]


def read(folder, content):
    save(folder / "day.pcap", b"")
    return read_manifests([save(folder / "MANIFEST.csv", content)])


def samples(*flows):
    rows = np.zeros(len(flows), SAMPLE)
    for row, (src, dst, port, start, stamp) in zip(rows, flows, strict=True):
        row["src_hi"], row["src_lo"], row["dst_hi"], row["dst_lo"] = *halves(src), *halves(dst)
        row["dst_port"], row["start"], row["stamp"] = port, start * SECOND, stamp * SECOND
    return rows


@pytest.mark.parametrize(
    "content",
    [
        MANIFEST,
        "\ufeffSchedule;;\r\n\r\n" + MANIFEST.replace(",", ";").replace("4.5", "4,5").replace("\n", "\r\n"),
        MANIFEST.upper().replace("DAY.PCAP", "day.pcap").replace("_", " "),
        MANIFEST.replace("2017-07-04", "4 July 2017").replace("America/Halifax", "UTC-3"),
        MANIFEST.replace("80 8000-8100", '"80, 8000 - 8100"') + ",,,,,,,,,,\n",
    ],
    ids=["clean", "spreadsheet", "upper case", "other times", "other lists"],
)
def test_several_rows_make_one_capture(tmp_path, content):
    [capture] = read(tmp_path, content)
    assert (capture.path, capture.origin, capture.other_traffic_benign) == (tmp_path / "day.pcap", "cic", True)
    assert capture.attacks == ATTACKS
    assert is_manifest(tmp_path / "MANIFEST.csv")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2017-07-04 09:20", "July 2017 09:20", "line 2: .*not a whole date"),
        ("2017-07-04 09:20", "09:20", "needs a date"),
        ("2017-07-04 09:20", "2017-11-05 01:30", "change of the clocks"),
        ("2017-07-04 09:20", "4 July 2017 09:20 ADT", "timezone column"),
        ("10:20", "02:20", "ends before it starts"),
        (",4.5,", ",n/a,", "`attack_start_s` is n/a"),
        ("America/Halifax", "", "needs a time zone"),
        ("America/Halifax", "EST", "not a time zone"),
        ("172.16.0.1", "172.16.1", "172.16.1"),
        ("172.16.0.1", "", "`attackers` is missing"),
        (",21,", ",ftp,", "`ports` has 'ftp'"),
        (",21,", ",70000,", "`ports` has '70000'"),
        ("4.5", '"4,500"', "decimal mark or thousands"),
        ("4.5", "-4", "counts seconds"),
        ("benign", "yes", "must be benign, none or unknown"),
        ("flood,cic", "flood,unb", "line 3: `origin`"),
        ("flood", "", "`family` is empty"),
        ("family", "kind", "no `family` column"),
        ("victims", "victms", "unknown column 'victms'"),
        ("attack_start_s", "start_ms", "unknown column 'start_ms'"),
        ("day.pcap,flood", "night.pcap,flood", "no such capture"),
        ("80 8000-8100,\n", "80 80", "line 3 has fewer cells"),
    ],
)
def test_refuses_what_would_mislabel(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=rf"MANIFEST\.csv: .*{cause}"):
        read(tmp_path, MANIFEST.replace(old, new))


@pytest.mark.parametrize("text", ["14/07/2017 9:20", "7/14/2017 9:20 AM", "2017/07/14 09:20", "2017-07-14T11:20+02:00"])
def test_dates_with_one_reading(text):
    assert parse_time(text, "utc", span=None) == datetime(2017, 7, 14, 9, 20, tzinfo=UTC)


def test_a_folder_of_attack_benign_and_empty_manifests(tmp_path):
    read(tmp_path / "attack", MANIFEST)
    [benign] = read(tmp_path / "benign", "file\nday.pcap\n")
    assert (benign.attacks, benign.other_traffic_benign) == ([], True)
    assert read(tmp_path / "empty", HEADER) == []
    assert is_manifest(tmp_path)
    assert [len(capture.attacks) for capture in read_manifests([tmp_path, tmp_path / "attack"])] == [2, 0]


def test_a_flow_table_is_no_manifest(tmp_path):
    assert not is_manifest(save(tmp_path / "t.csv", CLEAN))
    assert not is_manifest(save(tmp_path / "MANIFEST.csv", "file,rows\nt.csv,4\n"))
    assert not is_manifest(tmp_path)


def test_the_public_corpus():
    captures = read_manifests([shared("corpus")])
    assert (len(captures), sum(len(capture.attacks) for capture in captures)) == (379, 66)


def test_matches_actor_victim_port_and_time():
    attack = Attack(
        "scan", "", Hosts.parse("10.0.0.1 fd00::/64"), Hosts.parse("10.0.1.0/24 ::1"), 10, 20, (range(22, 24),)
    )
    flows = {
        ("10.0.0.1", "10.0.1.255", 22, 110, 110): True,
        ("fd00::ffff:1", "::1", 23, 100, 115): True,  # an older connection that is still going
        ("fd00:0:0:1::1", "::1", 22, 110, 111): False,
        ("10.0.1.9", "10.0.0.1", 22, 110, 111): False,  # the victim acts
        ("10.0.0.1", "10.0.2.0", 22, 110, 111): False,
        ("10.0.0.1", "10.0.1.9", 24, 110, 111): False,
        ("10.0.0.1", "10.0.1.9", 22, 105, 109): False,
        ("10.0.0.1", "10.0.1.9", 22, 121, 122): False,
    }
    assert attack.matches(samples(*flows), first_stamp=100 * SECOND).tolist() == list(flows.values())


def test_local_times_do_not_depend_on_the_first_packet():
    rows = samples(*(("172.16.0.1", "10.0.0.50", 21, *[TUESDAY.timestamp() + s] * 2) for s in (-1, 0, 3600, 3601)))
    assert ATTACKS[0].matches(rows, first_stamp=5).tolist() == [False, True, True, False]


def test_bystanders_are_no_part_of_an_attack_from_anywhere(tmp_path):
    [capture] = read(tmp_path, "file,family,attackers,victims,bystanders\nday.pcap,flood,*,10.0.0.1,10.0.0.0/24\n")
    rows = samples(("1.2.3.4", "10.0.0.1", 80, 1, 1), ("10.0.0.2", "10.0.0.1", 80, 1, 1))
    assert capture.attacks[0].matches(rows, 0).tolist() == [True, False]


def test_which_alerts_name_an_attack():
    guessing, flood = ATTACKS
    assert guessing.names("172.16.0.1", "8.8.8.8", None)
    assert not guessing.names("10.0.0.7", "10.0.0.50", None)
    assert flood.names("1.2.3.4", "10.0.0.7", None)
    assert not flood.names("10.0.0.7", None, None)
    spoofing = Attack("arp_spoof", attackers=Hosts.parse("00-0C-29-1D-B3-B1"))
    assert spoofing.names("10.0.0.1", None, "00:0c:29:1d:b3:b1")
    assert not spoofing.names("10.0.0.1", None, None)
    rows = samples(*[("10.0.0.1", "10.0.0.2", 0, 1, 1)] * 2)
    rows["src_mac"] = [0x000C291DB3B1, 1]
    assert spoofing.matches(rows, 0).tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "days", "cause"),
    [
        ("04/07/2017", [0], None),
        ("07/04/2017", [0], None),
        ("04/07/2017", [20], "neither reading falls"),
        ("04/07/2017", [-100, 0], "both readings fall"),
    ],
)
def test_the_capture_decides_a_date_that_reads_two_ways(tmp_path, text, days, cause):
    scene = Scene(1)
    scene.first, scene.last, hosts = -math.inf, math.inf, scene.hosts(2)
    for day in days:
        scene.ping(*hosts, TUESDAY.timestamp() - EPOCH + day * 86400)
    scene.write(tmp_path / "day.pcap")
    manifest = save(tmp_path / "MANIFEST.csv", MANIFEST.replace("2017-07-04", text))
    if cause:
        with pytest.raises(InputError, match=f"line 2: .*ambiguous.*{cause}"):
            read_manifests([manifest])
    else:
        assert read_manifests([manifest])[0].attacks == ATTACKS
