"""Write labelled captures of simulated attacks and ordinary traffic. Nothing is sent."""

import argparse
from pathlib import Path

from rimewatch_trainer.simulator.corpus import write_corpus

parser = argparse.ArgumentParser(prog="python -m rimewatch_trainer.simulator", description=__doc__)
parser.add_argument("out", type=Path, help="folder for attack/ and benign/")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--variants", type=int, default=8, help="captures of each scenario (default: 8)")
args = parser.parse_args()
if args.variants < 1:
    parser.error("--variants must be at least 1")
write_corpus(args.out, args.seed, args.variants)
