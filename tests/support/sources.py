"""Reading a file as a run would."""

from pathlib import Path

import numpy as np
import pytest

from twinless.daemon.tables.opening import open_source
from twinless.daemon.tables.spec import TableSpec
from twinless.protocol.errors import InputError


class Read:
    """A file that has been read, with its IDs and compared cells as plain lists."""

    def __init__(self, path: Path, work: Path | None = None, **settings):
        self.work = work or path.parent / "work"
        spec = TableSpec(source=str(path), **{"id": "id"} | settings)
        self.source = open_source(spec, "run", self.work)
        self.snapshot = self.source.read()
        self.ids = [one for chunk in self.source.ids() for one in chunk]
        self.cells = [row for chunk in self.source.cells() for row in chunk.rows()]

    def write(self, *removed: int) -> tuple[Path, Path]:
        """The paths of `kept` and `removed`."""
        folder = self.work / "out"
        folder.mkdir(exist_ok=True)
        self.source.write(positions(*removed), folder)
        kept, gone = sorted(folder.iterdir())
        return kept, gone

    def write_aligned(self, *rows: int) -> Path:
        folder = self.work / "aligned"
        folder.mkdir(exist_ok=True)
        self.source.write_aligned(positions(*rows), folder)
        [aligned] = folder.iterdir()
        return aligned


def positions(*rows: int):
    return np.array(rows, dtype=np.int64)


def saved(folder: Path, content: str | bytes, name: str = "table.csv") -> Path:
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def refusal(path: Path, **settings) -> str:
    """The error for a file that must be refused, less the file's name."""
    with pytest.raises(InputError) as caught:
        Read(path, **settings)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value).removeprefix(f"{path}: ")
