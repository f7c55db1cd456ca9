"""A run's folder of outputs. It is filled out of sight, and the commit renames it."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from twinless.daemon.disk import sync, write_whole
from twinless.daemon.report import Summary


@dataclass(frozen=True)
class OutputFolder:
    #: The job's `output`.
    parent: Path
    run: str

    @property
    def staging(self) -> Path:
        return self.parent / f".{self.run}.partial"

    @property
    def final(self) -> Path:
        return self.parent / self.run

    def write_pairs(self, name: str, rows: pl.DataFrame, twins: pl.DataFrame) -> None:
        """`id,kept_id`; an ID of several columns keeps their names."""
        names = ["id"] if rows.width == 1 else rows.columns
        prefix = "kept_"
        while any(prefix + name in names for name in names):
            prefix += "kept_"
        names += [prefix + name for name in names]
        columns = zip(names, (*rows, *twins), strict=True)
        with (self.staging / name).open("wb") as file:
            pl.DataFrame([ids.alias(name) for name, ids in columns]).write_csv(file)

    def discard(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            shutil.rmtree(self.staging)

    def publish(self, summary: Summary, *, moves_latest: bool) -> Summary:
        """Safe to repeat. Returns the summary, with a note on whatever went wrong."""
        if self.staging.exists():
            write_whole(self.staging / "summary.json", summary.as_file())
            self.staging.rename(self.final)
        if not self.final.exists():
            note = (
                "The output files were deleted before the commit, so `latest` is out of date. "
                "The result itself stands; run again for new files."
            )
            return summary.model_copy(update={"output": None, "notes": [*summary.notes, note]})
        sync(self.parent)
        try:
            if moves_latest:
                self._link_latest()
        except OSError as error:  # a convenience must not hold up a commit
            note = f"{self.parent / 'latest'} could not be pointed at this run: {error.strerror}."
            return summary.model_copy(update={"notes": [*summary.notes, note]})
        return summary

    def _link_latest(self) -> None:
        link = self.parent / f".{self.run}.latest"
        try:
            with suppress(FileExistsError):
                link.symlink_to(self.run)
            link.replace(self.parent / "latest")
        finally:
            link.unlink(missing_ok=True)
