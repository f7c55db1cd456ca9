"""Measures the figures of docs/performance.md. Needs Linux, RabbitMQ and an idle machine."""

import argparse
import compileall
import os
import secrets
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.cases import CASES
from benchmarks.peers import Peers
from benchmarks.rig import Rig
from tests.support.rabbit import CHECKOUT, Rabbit

PAGE = CHECKOUT / "docs" / "performance.md"


def update_page(name, row):
    """Put `row` in place of the page's row that has the same first cell."""
    lines = PAGE.read_text().splitlines()
    updated = [row if line.startswith(f"| {name} |") else line for line in lines]
    if row not in updated:
        print(f"{PAGE.name} has no row for: {name}", file=sys.stderr)
    PAGE.write_text("\n".join(updated) + "\n")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; default: main")
    parser.add_argument("--rows", type=int, default=1_000_000, help="the base size")
    parser.add_argument("--seed", type=int, default=secrets.randbits(32))
    parser.add_argument("--peers", type=Path, help="the folder with the peers' scripts")
    parser.add_argument("--peers-env", type=Path, help="their virtual environment, if it exists")
    parser.add_argument("--write", action="store_true", help=f"put the figures into {PAGE.name}")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    peers = Peers(options.peers, options.peers_env) if options.peers else None
    for package in ("daemon", "protocol"):  # as pip does when it installs a wheel
        compileall.compile_dir(CHECKOUT / package, quiet=1)

    rabbit = Rabbit()
    try:
        with tempfile.TemporaryDirectory(prefix="twinless-bench-") as folder:
            rig = Rig(Path(folder), rabbit, options.seed, peers)
            cores = len(os.sched_getaffinity(0))
            print(f"Seed {options.seed}, {cores} cores, X = {rig.x * 1e6:.1f} µs at rest.")
            for case in (case for name in options.cases or ["main"] for case in CASES[name]):
                start = time.monotonic()
                for cells in case(rig, options.rows):
                    print(row := f"| {' | '.join(cells)} |", flush=True)
                    if options.write:
                        update_page(cells[0], row)
                print(f"{case.__name__} took {time.monotonic() - start:.0f} s\n", flush=True)
    finally:
        rabbit.stop()


main()
