"""One table, saved in the ways that people and spreadsheets save it."""

import bz2
import gzip
import lzma
import zipfile

import polars as pl
import pytest

from rimewatch.errors import InputError
from rimewatch_trainer.tables import sheet
from rimewatch_trainer.tables.load import read_tables
from tests.support.tables import CLEAN, HEADER, ROWS, contents, save

EXPECTED = [("BENIGN", 1500, 3, 1234.5), ("BENIGN", 2500000, 12, 0.25), ("PortScan", 0, 1, -1), ("PortScan", 40, 2, -1)]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line ending": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1500", "1.500").replace("2500000", "2.500.000").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1500", '"1,500"').replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": CLEAN.replace("1234.5", '"1234,5"').replace("0.25", '"0,25"'),
    "title": 'sep=,\n"Flows, by day",,,,,,\n\n' + CLEAN,
    "comments": CLEAN.replace("\nc", "\n# the scan, at noon\n#3"),
    "blank rows": CLEAN.replace("\nc", "\n\n,,,,,,\nc") + ",,,,,,\n",
    "repeated header": CLEAN.replace("\nc", f"\n\ufeff{HEADER}\nc"),
    "upper-case header": CLEAN.replace(HEADER, HEADER.upper()),
    "other spellings": CLEAN.replace(" Total Fwd Packets,Flow Bytes/s", "tot_fwd_pkts,FlowByts/s"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "line break in a cell": CLEAN.replace("\nb,", '\n"b\nb",'),
    "cut off in a number": CLEAN + "e,80,15",
    "cut off in the label": CLEAN + "e,80,15,1,1,1,Port",
    "cut off before the label": CLEAN + "e,80,15,1,1,1,",
    "cut off in a quotation": CLEAN + 'e,80,15,1,1,1,"Port',
}

REFUSED = {
    "": "is empty",
    HEADER: "no rows below the header",
    "\n".join(ROWS): "no header",
    CLEAN.replace("b,443,", "b,"): "line 3 has fewer cells",
    CLEAN.replace("0.25", "0,25"): "line 3 has 8 cells",
    CLEAN.replace("2500000", "long"): "line 3, column Flow Duration: 'long' is not a number",
    CLEAN.replace("\nb,", '\n"b,'): "line 3 has a misplaced quotation mark",
    CLEAN.replace("1234.5", '"1,234"').replace("0.25", "7"): "'1,234' could hold a decimal mark or thousands",
    GERMAN.replace("1234,5", "1.234").replace("0,25", "7"): "'1.234' could hold a decimal mark or thousands",
    GERMAN.replace("1500", "15.5"): "'15.5' does not fit the file's decimal mark",
    CLEAN.replace("SYN Flag Count", "Flow Duration"): "columns 3 and 6 are both 'Flow Duration'",
    CLEAN.encode("utf-16"): "not UTF-8",
    CLEAN.replace("PortScan", "Dénis").encode("cp1252"): "not UTF-8",
    CLEAN + "1" * sheet.MAX_LINE: "longer than the limit",
}


@pytest.mark.parametrize("form", SAME)
def test_gives_the_same_rows(tmp_path, form):
    data = read_tables([save(tmp_path / "t.csv", SAME[form])])
    assert data.features == ["Flow Duration", "Total Fwd Packet", "Flow Bytes/s"]
    assert contents(data) == EXPECTED
    assert any("incomplete" in note for note in data.provenance["notes"]) == form.startswith("cut off")


@pytest.mark.parametrize(("content", "cause"), REFUSED.items(), ids=REFUSED.values())
def test_refuses_by_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"t\.csv: .*{cause}"):
        read_tables([save(tmp_path / "t.csv", content)])


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("XZ", lzma), ("bz2", bz2)])
def test_compressed(tmp_path, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert contents(read_tables([save(tmp_path / f"t.csv.{suffix}", packed)])) == EXPECTED
    with pytest.raises(InputError, match="cannot be unpacked"):
        read_tables([save(tmp_path / f"t.csv.{suffix}", packed[:-20])])


def test_a_folder_of_parquet_zip_and_csv(tmp_path):
    pl.read_csv("\n".join([HEADER, *ROWS[:2]]).encode()).write_parquet(tmp_path / "a[1].parquet")
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr("day/b.csv", f"{HEADER}\n{ROWS[2]}\n")
        archive.writestr("__MACOSX/day/._b.csv", "\0")
    save(tmp_path / "deeper" / "c.CSV", "\n".join(",".join(line.split(",")[::-1]) for line in (HEADER, ROWS[3])))
    save(tmp_path / "no rows.csv", HEADER)
    save(tmp_path / "README.txt", "not a table")
    assert contents(read_tables([tmp_path])) == EXPECTED


def test_block_size_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(sheet, "BLOCK_CELLS", 7)
    assert contents(read_tables([save(tmp_path / "t.csv", SAME["cut off in the label"])])) == EXPECTED


@pytest.mark.parametrize(
    ("name", "cause"),
    [("t.parquet", "not a readable Parquet"), ("t.zip", "cannot be unpacked"), ("t.pcap.gz", "in a manifest")],
)
def test_a_file_that_is_no_table(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        read_tables([save(tmp_path / name, CLEAN)])
