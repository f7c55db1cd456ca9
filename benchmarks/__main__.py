"""Prints the table of docs/performance.md. Needs Linux, RabbitMQ and an otherwise idle machine."""

import argparse
import os
import secrets
import statistics
import tempfile
from pathlib import Path

from benchmarks.cases import CASES
from benchmarks.meter import x25519_seconds
from benchmarks.peers import Peers
from benchmarks.rig import Rig
from tests.support.rabbit import Rabbit


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; default: all")
    parser.add_argument("--rows", type=int, default=1_000_000, help="the base size")
    parser.add_argument("--seed", type=int, default=secrets.randbits(32))
    parser.add_argument("--peers", type=Path, help="the folder with the peers' scripts")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    peers = Peers(options.peers) if options.peers else None

    x = statistics.median(x25519_seconds() for _ in range(200))
    cores = len(os.sched_getaffinity(0))
    print(f"Seed {options.seed}, {cores} cores, X = {x * 1e6:.1f} µs at rest.\n")
    print("| case | target | measured |\n| --- | --- | --- |", flush=True)
    rabbit = Rabbit()
    try:
        with tempfile.TemporaryDirectory(prefix="twinless-bench-") as folder:
            rig = Rig(Path(folder), rabbit.start(), options.seed)
            for name in options.cases or CASES:
                for line in CASES[name](rig, options.rows, peers):
                    print(f"| {' | '.join(line)} |", flush=True)
    finally:
        rabbit.stop()


main()
