"""A run's private work folder. Losing it costs only work: a commit needs nothing from it."""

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
    def store(self) -> Path:
        """The run's secrets, its alignment and its finished tags."""
        return self.path / "store"

    def wipe(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
