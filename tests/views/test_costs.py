import re

import pytest

from rimewatch.daemon.samples import COLUMNS
from tests.support.kept import command


def sample_log(path, latencies, verdicts=("benign",)):
    path.parent.mkdir()
    rows = [
        f"2026-01-02T03:04:{number % 60:02}.000000+0000,1,10.0.0.1,1,10.0.0.2,2,6,{verdict},1,{value},1,5,3"
        for number, value in enumerate(latencies)
        for verdict in verdicts
    ]
    path.write_text("\n".join([",".join(COLUMNS), *rows]) + "\n")
    return path


def test_sample_logs_of_one_name_and_models_in_one_log_stand_side_by_side(tmp_path):
    slow = sample_log(tmp_path / "slow/samples.csv", range(1, 101))
    pair = sample_log(tmp_path / "pair/samples.csv", [2] * 10, ["a@0123abcd:benign", "<b>@89abcdef:scan"])
    page = tmp_path / "page.html"
    assert command("report", slow, pair, "-o", page)[0] == 0
    table = page.read_text().partition("Latency of a sample")[2].partition("</table>")[0]
    rows = [list(map(float, re.findall(r">([\d.]+) µs", row))) for row in table.split("<tr><td>")[1:]]
    assert rows == [pytest.approx(each, rel=0.03) for each in ([50.5, 50, 90, 99], [2] * 4, [2] * 4)]
    assert "&lt;b&gt;@89abcdef" in table
