"""Fuzz the file readers and the packet path with libFuzzer, under AddressSanitizer. Needs clang and atheris."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import atheris

from tests.fuzz.industrial import PROTOCOLS
from tests.fuzz.seeds import SEEDS

REPO = Path(__file__).resolve().parents[2]
FLAGS = "-fsanitize=address,fuzzer-no-link -fno-omit-frame-pointer -gline-tables-only"
LONGEST_INPUT = {"files": 2048, "decoder": 1024, "meter": 4096, "industrial": 2048}
RUN = """
import logging, sys, atheris, rimewatch
from tests.fuzz.{target} import target
assert rimewatch.__file__.startswith({lib!r}), "not the instrumented build"
logging.disable()
atheris.Setup(sys.argv, target)
atheris.Fuzz()
"""


def build(work):
    """An instrumented copy of the package. The one in the checkout is left alone."""
    command = ["setup.py", "--quiet", "build", "--build-lib", work / "lib", "--build-temp", work / "objects"]
    compiler = {"CC": "clang", "LDSHARED": "clang -shared", "CFLAGS": FLAGS}
    subprocess.run([sys.executable, *command], cwd=REPO, env=os.environ | compiler, check=True)


def fuzz(target, work, seconds, protocol=""):
    corpus = work / (target + protocol.replace("/", ""))
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    sanitizer = {
        "LD_PRELOAD": str(Path(atheris.path()) / "asan_with_fuzzer.so"),
        "ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=64:malloc_context_size=2",  # the RSS limit finds leaks
        "PYTHONMALLOC": "malloc",  # or small objects would share a block, out of the sanitizer's sight
        "PYTHONPATH": f"{work / 'lib'}:{REPO}",
        "RIMEWATCH_FUZZ_PROTOCOL": protocol,
        "OPENBLAS_NUM_THREADS": "1",
    }
    limits = [f"-max_total_time={seconds}", f"-max_len={LONGEST_INPUT[target]}", "-timeout=20", "-rss_limit_mb=1024"]
    options = [*limits, f"-artifact_prefix={work}/{target}-", "-len_control=0", "-print_final_stats=1"]
    command = [sys.executable, "-c", RUN.format(target=target, lib=str(work / "lib")), corpus, *options]
    return subprocess.run(command, env=os.environ | sanitizer).returncode


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--target", action="append", choices=SEEDS, help="default: all, one after the other")
    parser.add_argument("--protocol", action="append", choices=PROTOCOLS, help="a run of `industrial` for each")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--work", type=Path, default=REPO / "build/fuzz", help="for the build, corpora and findings")
    args = parser.parse_args()
    work = args.work.resolve()
    build(work)
    runs = (
        [("industrial", each) for each in args.protocol]
        if args.protocol
        else [(each, "") for each in args.target or SEEDS]
    )
    failed = [protocol or target for target, protocol in runs if fuzz(target, work, args.seconds, protocol)]
    if failed:
        sys.exit(f"faults in {', '.join(failed)}: the inputs are in {work}")


if __name__ == "__main__":
    main()
