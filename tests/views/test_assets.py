import csv
import io

import pytest

from rimewatch.decisions.actions import DeviceEdit
from rimewatch.errors import InputError
from rimewatch.views import assets

SEEN = dict.fromkeys(("first_seen", "last_seen"), "2030-01-07T08:00:00.000000+0000")


def device(number, **given):
    plain = {"id": f"d{number}", "mac": f"00:1b:1b:00:00:{number:02x}", "addresses": [f"10.1.0.{number}"], "name": None}
    return (
        plain
        | SEEN
        | {"vendor": "Maker, Inc.", "vlans": [], "port_macs": [], "former_macs": [], "critical": False}
        | given
    )


DEVICES = [
    device(1, name="=cmd|' /C calc'!A0", kind="controller", model="S7;@SUM(1)", firmware="+4.10"),
    device(2, name="007", zone="Küche", critical=True),
    device(3, mac=None, vlans=[10]),
    device(4, mac=None, vlans=[20], addresses=["10.1.0.3"]),
]
EXPORTED = assets.export(DEVICES)
HEADER = "mac,address,vlan,name,critical\n"


def edits(text):
    return assets.read(text.encode(), DEVICES).edits


@pytest.mark.parametrize("separator", ",;")
def test_no_cell_is_a_formula_whichever_separator_the_spreadsheet_expects(separator):
    cells = [cell for row in csv.reader(io.StringIO(EXPORTED), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.lstrip('" ').startswith(("=", "+", "-", "@"))]


@pytest.mark.parametrize("separator", ",;\t")
def test_only_what_was_edited_in_a_spreadsheet_changes(separator):
    assert assets.read(EXPORTED.encode(), DEVICES) == ([], 4, [])
    header, *rows = csv.reader(io.StringIO(EXPORTED.replace(",007,", ",7,").removeprefix("\ufeff")))
    rows[0][header.index("kind")], rows[1][header.index("critical")] = "Controller", "FALSCH"
    rows[1][header.index("zone")], rows[3][header.index("owner")] = "", " Ops, night "
    table = [["Assets; 2030"], [], [f" {name.title()}" for name in header], *rows[::-1], [""] * len(header)]
    saved = io.StringIO()
    csv.writer(saved, delimiter=separator).writerows(table)
    assert edits(saved.getvalue()) == [
        DeviceEdit("d4", owner="Ops, night", place="row 4"),
        DeviceEdit("d2", zone="", critical=False, place="row 6"),
    ]


def test_what_is_not_read_is_said():
    [note] = assets.read(b"MAC address,onwer,model\n001B.1B00.0002,me,mine\n", DEVICES).notes
    assert note.startswith("Not read: onwer, model.")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("00:1b:1b:00:00:99,,,x,no", "no device is known as 00:1b:1b:00:00:99"),
        ("1.23E+11,,,x,no", "not a MAC"),
        (",10.1.0,,x,no", "not an IP address"),
        (",10.1.0.3,,x,no", "could be any of"),
        (",,,x,no", "neither a MAC nor an address"),
        (",10.1.0.1,,x,perhaps", "write yes or no"),
        (",10.1.0.1,,Hall, left,no", "more cells"),
        (f",10.1.0.1,,{'x' * 64},no", "63 characters"),
        (',10.1.0.1,,"x,no', "quotation mark"),
        (",10.1.0.2,,other,no", "in row 2 too"),
    ],
)
def test_a_wrong_row_is_refused_by_its_number(row, cause):
    with pytest.raises(InputError, match=f"^row 4: .*{cause}"):
        edits(f"{HEADER},10.1.0.2,,good,no\n\n{row}\n")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no header"),
        (EXPORTED.encode("utf-16"), "UTF-8"),
        (b"mac,name,Name\n", "two columns"),
        (b"x" * (assets.MAX_BYTES + 1), "4 MB"),
        (b"address,name\n" + b"10.1.0.1,x\n" * 10_001, "10,000 rows"),
    ],
    ids=range(5),
)
def test_what_is_no_asset_list_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        assets.read(data, DEVICES)
