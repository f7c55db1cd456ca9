"""A run's private work folder. Its layout is versioned together with the journal."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class WorkFolder:
    path: Path

    @classmethod
    def of(cls, state: Path, run: str) -> Self:
        return cls(state / "work" / run)

    @classmethod
    def all_in(cls, state: Path) -> list[Self]:
        return [cls(path) for path in state.glob("work/*")]

    @property
    def source(self) -> Path:
        """The snapshot of the table."""
        return self.path / "source"

    @property
    def shelf(self) -> Path:
        """The run's secrets, its alignment and its finished tags."""
        return self.path / "shelf"

    @property
    def commands(self) -> Path:
        """Removal commands, named by their part, from the preparation to the commit."""
        return self.path / "commands"

    @property
    def ledger(self) -> Path:
        """The run's entry in its job's `Ledger`, likewise."""
        return self.path / "ledger"

    @property
    def output_marker(self) -> Path:
        """Exists once a preparation has begun, and holds the output folder's path."""
        return self.path / "output"

    def wipe(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
