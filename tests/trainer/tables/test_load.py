import csv

import numpy as np
import pytest

from rimewatch.detect.model.headings import meter_name
from rimewatch.errors import InputError
from rimewatch.meter.flow.catalogue import MEASUREMENTS
from rimewatch_trainer.tables.columns import role
from rimewatch_trainer.tables.load import open_tables, read_tables
from rimewatch_trainer.tables.options import TableOptions
from tests.support.needs import shared
from tests.support.tables import CLEAN, HEADER, ROWS, contents, save

ORIGINAL = "cicflowmeter-original"
EXCERPTS = {  # dialect, benign class, number of classes
    "cic_ddos2019_pandas_resaved": (ORIGINAL, "BENIGN", 16),
    "cic_ddos2019_raw_truncated": (ORIGINAL, "BENIGN", 2),
    "cicids2017_corrected": ("cicflowmeter-corrected", "BENIGN", 16),
    "cicids2017_external_ip_hyphen": (ORIGINAL, "BENIGN", 4),
    "cicids2017_pandas_resaved_ufffd": (ORIGINAL, "BENIGN", 12),
    "cicids2017_stripped_grouped": (ORIGINAL, "BENIGN", 7),
    "cicids2017_trafficlabelling_endash": (ORIGINAL, "BENIGN", 4),
    "cse_cic_ids2018_abbreviated": (ORIGINAL, "Benign", 2),
    "cse_cic_ids2018_snake_case_all15": (ORIGINAL, "Benign", 15),
    "iotid20_underscores_preprocessed": ("iotid20", "0", 2),
    "rt_iot2022": ("rt-iot2022", "benign", 10),
    "unsw_nb15_bom": ("unsw-nb15", "Normal", 10),
}


def read(tmp_path, content, **options):
    return read_tables([save(tmp_path / "t.csv", content)], TableOptions(**options))


def labelled(*labels):
    return "x,Label\n" + "".join(f"{i * i},{label}\n" for i, label in enumerate(labels))


@pytest.mark.parametrize("name", EXCERPTS)
def test_public_datasets(name):
    data = read_tables([shared("tables", "dialects", f"{name}.csv")])
    assert (data.dialect, data.benign, len(data.classes)) == EXCERPTS[name]
    assert data.deployable == data.dialect.startswith("cicflowmeter")
    assert np.isfinite(data.values).all()
    leaks = {"id", "label", "Src Port", "Dst Port", "id.orig_p", "id.resp_p", "Timestamp", "Src_IP", "Inbound", ""}
    assert not leaks & set(data.features)


@pytest.mark.parametrize("name", ["cicids2017_mlcve_raw", "cse_cic_ids2018_snake_case_all15"])
def test_every_original_heading_maps_to_the_column_in_its_place(name):
    header = next(csv.reader(shared("tables", "dialects", f"{name}.csv").read_text().splitlines()))
    later = ("wd RST", "Bwd Act Data", "Bwd Seg Size Min", "ICMP", "Retrans", "Connection")
    expected = [feature.name for feature in MEASUREMENTS if not any(part in feature.name for part in later)]
    mapped = dict.fromkeys(meter_name(heading) for heading in header if not role(heading.strip()))
    assert [name for name in mapped if name != "Protocol"] == expected


@pytest.mark.parametrize(
    ("name", "dialect"),
    [("nfstream", "nfstream"), ("netflow-headings", "netflow"), ("pypi-cicflowmeter-0.1.6", "cicflowmeter-pypi")],
)
def test_other_meters_tables_are_not_deployable_and_keep_no_dates(name, dialect):
    data = read_tables([shared("tables", "other-meters", f"{name}.csv.xz")])
    assert (data.dialect, data.deployable) == (dialect, False)
    assert np.median(data.values, axis=0).max() < 9e8 and not [it for it in data.features if "seen" in it]


def test_dates_are_dropped_by_heading_or_by_value_and_a_column_on_request(tmp_path):
    header = "x,y,src2dst_first_seen_ms,LAST_SWITCHED,when,Label\n"
    rows = "".join(f"{i * i},{i % 7},{i % 5},{i % 3},{1_700_000_000_000 + i**3 * 10**5},{i % 2}\n" for i in range(40))
    assert read(tmp_path, header + rows).features == ["x", "y"]
    assert read(tmp_path, header + rows, drop=("Y",)).features == ["x"]
    with pytest.raises(InputError, match="no column 'whem' to drop; did you mean 'when'"):
        read(tmp_path, header + rows, drop=("whem",))


def test_a_text_column_may_start_empty(tmp_path):
    rows = "".join(f"{i * i},{'' if i < 2500 else 'ab'[i % 2]},{i % 2}\n" for i in range(2600))
    assert "server=a" in read(tmp_path, "x,server,Label\n" + rows).features


def test_a_table_that_counts_whole_frames_is_told_by_its_values(tmp_path):
    def dialect(smallest):
        rows = "".join(f"6,{i * i},{smallest + i},{i % 2}\n" for i in range(30))
        return read(tmp_path, "protocol,flow_duration,pkt_len_min,label\n" + rows).dialect

    assert (dialect(0), dialect(54)) == (ORIGINAL, "cicflowmeter-pypi")


def test_the_corrected_datasets_wrapped_header_lengths_are_left_out():
    path = shared("tables", "dialects", "cicids2017_corrected.csv")
    assert read_tables([path], TableOptions(all_columns=True)).columns(["Bwd Header Length"]).values.min() < 0
    assert not {"Fwd Header Length", "Bwd Header Length"} & set(read_tables([path]).features)


def test_ciciot2023_takes_labels_from_file_names(tmp_path):
    header, *rows = shared("tables", "dialects", "ciciot2023_39col_no_label.csv").read_text().splitlines()
    for i, name in enumerate(["Benign_Final/BenignTraffic1", "DDoS-ICMP_Flood", "DDoS-ICMP_Flood12", "XSS"]):
        save(tmp_path / f"{name}.pcap.csv", "\n".join([header, *rows[i::4]]))
    data = read_tables([tmp_path])
    assert data.class_counts() == {"BenignTraffic": 10, "DDoS-ICMP_Flood": 20, "XSS": 10}
    assert (data.dialect, data.deployable) == ("ciciot2023", False)


@pytest.mark.parametrize(
    ("mark", "dialect", "kept"),
    [
        ("Protocol", ORIGINAL, []),
        ("ICMP Code", "cicflowmeter-corrected", ["SYN Flag Count"]),
        ("Bwd Act Data Pkts", "cicflowmeter-latest", ["SYN Flag Count", "Bwd Init Win Bytes"]),
    ],
)
def test_only_columns_that_mean_the_same_in_the_meter_are_used(tmp_path, mark, dialect, kept):
    table = f"Flow Duration,SYN Flag Count,Bwd Init Win Bytes,{mark},Label\n1,1,1,0,BENIGN\n2,2,2,0,Bot\n"
    data = read(tmp_path, table)
    assert (data.dialect, data.features, data.deployable) == (dialect, ["Flow Duration", *kept], True)
    everything = read(tmp_path, table, all_columns=True)
    assert (len(everything.features), everything.deployable) == (3, len(kept) == 2)


@pytest.mark.parametrize(
    ("rows", "dialect"),
    [("9,0\n8000000,7000000", ORIGINAL), ("124,124\n70,70", "iotid20"), ("0.5,0\n0.25,0", "cicflowmeter-rescaled")],
)
def test_values_tell_apart_tables_with_the_same_headings(tmp_path, rows, dialect):
    [table] = open_tables([save(tmp_path / "t.csv", f"flow_duration,idle_max\n{rows}\n")], None)
    assert table.dialect.name == dialect


def test_says_what_it_dropped(tmp_path, caplog):
    caplog.set_level("INFO")
    assert read(tmp_path, CLEAN).provenance["dropped_columns"] == {
        "identifiers": ["Flow ID"],
        "ports": ["Dst Port"],
        "columns that mean something else in the meter": ["SYN Flag Count"],
    }
    assert "Dropped ports: Dst Port." in caplog.messages
    assert "ends a flow at its first FIN" in caplog.text


def test_ports_and_repeats_stay_only_when_asked_for(tmp_path):
    table = CLEAN + ROWS[0] + "\n" + ROWS[0].replace(",80,", ",81,") + "\n"
    assert len(read(tmp_path, table)) == 4
    assert len(read(tmp_path, table, keep_ports=True)) == 5
    assert len(read(tmp_path, table, keep_repeats=True)) == 6


def test_spellings_of_a_label_are_one_class(tmp_path):
    table = labelled("BENIGN", "BENIGN", "benign ", "Web - XSS", "Web \u2013 XSS", "Web \ufffd XSS", "Web ~ XSS")
    data = read(tmp_path, table.encode().replace(b"~", b"\x96"))
    assert data.class_counts() == {"BENIGN": 3, "Web - XSS": 4}


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ({}, {"BENIGN": 2, "Bot": 1, "DoS": 1}),
        ({"keep_attempted": True}, {"BENIGN": 1, "Bot": 1, "DoS": 1, "DoS - Attempted": 1}),
        ({"binary": True}, {"BENIGN": 2, "attack": 2}),
        ({"benign": ("bot",)}, {"benign": 3, "DoS": 1}),
    ],
)
def test_label_options(tmp_path, options, counts):
    assert read(tmp_path, labelled("DoS", "BENIGN", "DoS - Attempted", "Bot"), **options).class_counts() == counts


def test_zero_is_benign_unless_told_otherwise(tmp_path):
    assert read(tmp_path, labelled(0, 1, "1.0")).class_counts() == {"0": 1, "1": 2}
    assert read(tmp_path, labelled(0, 1, 1), benign=("1",)).benign == "1"


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (labelled(0, 1, 2), {}, "say which is benign"),
        (labelled("good", "bad"), {}, "no benign class among bad, good"),
        (labelled("Normal", "Normal"), {}, "training needs attacks"),
        (labelled(*range(300)), {}, "more than 200 different labels"),
        (CLEAN, {"benign": ("Norml",)}, "no row has the label 'Norml'"),
        (CLEAN, {"label": "Kind"}, "no column 'Kind'"),
        (CLEAN.replace("Label", "Kind"), {}, "name the label column with --label"),
    ],
    ids=range(7),
)
def test_unusable_labels(tmp_path, table, options, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, table, **options)


def test_text_is_one_hot_and_counters_and_free_text_are_dropped(tmp_path):
    rows = [f"{i},note {i},{('TCP', 'udp', 'tcp')[i % 3]},{('ok', 'bad')[i % 2]},{i % 2}" for i in range(30)]
    data = read(tmp_path, "\n".join(["n,remark,proto,kind,label", *rows]), label="KIND", benign=("ok",))
    assert data.features == ["proto=tcp", "proto=udp"]
    assert contents(data) == [("bad", 0, 1), ("bad", 1, 0), ("ok", 0, 1), ("ok", 1, 0)]


def test_points_out_a_column_that_gives_the_label_away(tmp_path):
    noise = np.random.default_rng(0).random((200, 2))
    rows = [f"{a},{b + 5 * (i % 2)},{i % 2}" for i, (a, b) in enumerate(noise)]
    warning = read(tmp_path, "\n".join(["noise,ttl,label", *rows])).provenance["notes"][-1]
    assert "predict the label alone: ttl (100.0% right)." in warning


def test_files_are_joined_on_the_columns_they_share(tmp_path):
    save(tmp_path / "a.csv", CLEAN)
    save(tmp_path / "b.csv", "Flow Duration,Tot Fwd Pkts,Label\n7,7,Benign\n")
    assert read_tables([tmp_path]).features == ["Flow Duration", "Total Fwd Packet"]
    save(tmp_path / "c.csv", "flow_duration,fwd_pkts_per_sec,Attack_type\n7,7,Thing_Speak\n")
    with pytest.raises(InputError, match="different tools cannot be mixed"):
        read_tables([tmp_path])


def test_a_large_class_is_sampled_and_weighted_back(tmp_path):
    rows = [f"a,80,{i},3,1.5,0,{'Bot' if i < 10 else 'BENIGN'}" for i in range(1010)]
    data = read(tmp_path, "\n".join([HEADER, *rows]), max_rows=110, keep_repeats=True)
    assert data.class_counts() == {"BENIGN": 100, "Bot": 10}
    assert np.bincount(data.labels, data.stands_for).tolist() == [1000, 10]


def test_a_label_with_a_separate_accent_is_mapped_as_it_is_typed(tmp_path):
    rows = "".join(f"{n * n},{n % 7},{label}\n" for n, label in enumerate(["BENIGN", "Rele\u0301"] * 10))
    (table := tmp_path / "flows.csv").write_text("a,b,Label\n" + rows, encoding="utf-8")
    assert read_tables([table], TableOptions(map=("Rel\u00e9=scan",))).classes == ["BENIGN", "Rel\u00e9"]
