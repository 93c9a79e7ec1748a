import csv

import numpy as np

from rimewatch.daemon.samples import SampleLog
from rimewatch.engine import Scored
from rimewatch.meter.layout import SAMPLE, halves


def test_rows_read_back_as_they_were_scored(tmp_path):
    rows = np.zeros(2, SAMPLE)
    rows["stamp"], rows["flow"], rows["dst_port"], rows["proto"] = [1_700_000_000_000_042, 0], [0, 2**64 - 1], 65535, 6
    widest = "ffff:" * 7 + "ffff"
    for row, source in zip(rows, ("10.0.200.5", widest), strict=True):
        row["src_hi"], row["src_lo"] = row["dst_hi"], row["dst_lo"] = halves(source)
    scores, costs = np.array([0.00126, 1], np.float32), np.array([2.5, 0.04])
    scored = Scored(rows, np.array([1, 0]), scores, ["benign", '=a,"b"\n'], costs, 0)
    log = SampleLog(tmp_path / "samples.csv", None)
    log.write(scored, np.array([7.9, 1e15]))
    log.close()
    _, first, second = csv.reader((tmp_path / "samples.csv").read_text().splitlines())
    assert first[:-1] == [
        *("2023-11-14T22:13:20.000042Z", "0", "10.0.200.5", "0", "10.0.200.5", "65535", "6"),
        *('\'=a,"b"\\n', "0.0013", "2.500", "2", "7"),
    ]
    assert second[1:3] + second[7:10] == [str(2**64 - 1), widest, "benign", "1.0000", "0.040"]
