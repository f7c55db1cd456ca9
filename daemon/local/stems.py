"""Names the parties of a local run after their files."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

from twinless.daemon.tables.suffixes import PACKINGS


def name_parties(files: Iterable[Path]) -> dict[str, Path]:
    """A file's stem, with "-2", "-3" and so on where an earlier file has taken it."""
    parties: dict[str, Path] = {}
    for file in files:
        stem = Path(file.stem).stem if file.suffix.lower() in PACKINGS else file.stem
        # Each name becomes a folder, and some file systems ignore letter case.
        taken = {name.casefold() for name in parties}
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        parties[next(name for name in names if name.casefold() not in taken)] = file
    return parties
