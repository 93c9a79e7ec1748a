"""Writes a table the size of CSE-CIC-IDS2018 from a sample of it, and measures the memory that training on it takes."""

import argparse
import gzip
import lzma
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

LIMIT_MB = 4000
NOISY = ["Flow Duration", "Flow IAT Mean", "Flow IAT Max", "Fwd IAT Tot", "Fwd IAT Mean", "Fwd Pkts/s"]


def write_table(sample: Path, out: Path, rows: int) -> None:
    """Repeat the sample's rows with 5% noise on their timing, so that nearly all of them differ."""
    table = pl.read_csv(lzma.decompress(sample.read_bytes()), infer_schema=False)
    random = np.random.default_rng(0)
    with gzip.open(out, "wb", compresslevel=1) if out.suffix == ".gz" else out.open("wb") as file:
        for written in range(0, rows, len(table)):
            noisy = [
                (pl.col(name).cast(float) * random.uniform(0.95, 1.05, len(table))).round(3).alias(name)
                for name in NOISY
            ]
            file.write(table.with_columns(noisy).head(rows - written).write_csv(include_header=not written).encode())


def measure(table: Path, options: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-m", "rimewatch", "train", table, "-o", f"{folder}/model", *options], check=True
        )
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_mb = usage.ru_maxrss * 1024 / 1e6
    seconds = usage.ru_utime + usage.ru_stime
    print(f"{table.stat().st_size / 1e6:,.0f} MB on disk: peak {peak_mb:,.0f} MB, {seconds:,.0f} CPU seconds")
    return peak_mb > LIMIT_MB


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `rimewatch train`.")
    parser.add_argument("sample", type=Path, help="a CSE-CIC-IDS2018 sample, as .csv.xz")
    parser.add_argument("--rows", type=int, default=16_000_000)
    parser.add_argument("--keep", type=Path, help="write the table here (.csv or .csv.gz), or use it if it exists")
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        table = args.keep or Path(folder) / "big.csv.gz"
        if not table.exists():
            write_table(args.sample, table, args.rows)
        return measure(table, options)


if __name__ == "__main__":
    sys.exit(main())
