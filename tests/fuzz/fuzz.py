"""Coverage-guided fuzzing of the decoders. From the project's folder:

    pip install atheris
    python -m tests.fuzz.fuzz wire -max_total_time=600
    python -m tests.fuzz.fuzz request -max_total_time=600

Options after the target's name go to libFuzzer. It stops at the first exception and saves the
input as crash-…; give that file in place of the options to replay it.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

with atheris.instrument_imports(include=["twinless"]):
    from tests.fuzz.targets import TARGETS


def main(program, name, *options):
    target, seeds = TARGETS[name]
    with TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        replay = any(not option.startswith("-") for option in options)
        atheris.Setup([program, *options, *([] if replay else [corpus])], target)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv)
