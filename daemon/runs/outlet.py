"""Where a removal takes effect: the source, the output folder and the removal commands.

Everything that can fail for want of space or permission is done while preparing, out of sight.
Committing is a transaction's end and a rename.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from twinless.daemon.control.messages import IDS_PER_COMMAND, RemovalCommand
from twinless.daemon.report import Summary
from twinless.daemon.runs.disk import sync, sync_folder, write_whole
from twinless.daemon.runs.folder import WorkFolder
from twinless.daemon.runs.ledger import Ledger
from twinless.daemon.runs.samples import Samples
from twinless.daemon.tables.base import Source
from twinless.protocol.table import Positions, Removal

#: A command is cut short at about this size, however few IDs it has.
_COMMAND_BYTES = 2**20
_SAMPLE_GROUPS = 3
_SAMPLE_ROWS = 3


class FolderOutlet:
    def __init__(self, source: Source, run: str, job: str, output: Path, state: Path) -> None:
        self._source, self._run, self._job, self._configured = source, run, job, output
        self._work = WorkFolder.of(state, run)
        self._ledger = Ledger(state / "ledgers" / job, self._work.ledger, source)

    @property
    def _output(self) -> Path:
        """Where the outputs were staged, even if the job has been edited since."""
        marker = self._work.output_marker
        return Path(os.fsdecode(marker.read_bytes())) if marker.exists() else self._configured

    @property
    def _staging(self) -> Path:
        return self._output / f".{self._run}.partial"

    def commanded(self) -> Positions:
        return self._ledger.commanded()

    def prepare(self, removal: Removal) -> None:
        write_whole(self._work.output_marker, os.fsencode(self._output))
        self._staging.mkdir(mode=0o750, parents=True)
        self._source.write(removal.removed, self._staging)
        removed_ids = self._source.written_ids(removal.removed)
        if removal.kept_for is not None:
            self._write_groups(removed_ids, self._source.written_ids(removal.kept_for))
        named = ~np.isin(removal.removed, removal.spared)
        self._write_commands(removed_ids.filter(named))
        self._ledger.prepare(removal.removed[named])
        sync_folder(self._staging)
        self._source.hold(removal)

    def hold_again(self) -> None:
        self._source.hold_again()

    def roll_back(self) -> None:
        if not self._work.output_marker.exists():
            return
        self._source.roll_back()
        for folder in (self._staging, self._work.commands):
            with suppress(FileNotFoundError, NotADirectoryError):
                shutil.rmtree(folder)
        self._work.output_marker.unlink()

    def commit(self, summary: Summary) -> Summary:
        """Safe to repeat. Returns the summary with the place of the outputs."""
        self._source.commit()
        self._ledger.commit()
        final = self._output / self._run
        summary = summary.model_copy(update={"output": str(final)})
        if self._staging.exists():
            write_whole(self._staging / "summary.json", summary.as_file())
            self._staging.rename(final)
        if not final.exists():
            note = "The output files were deleted before the commit; the removal itself stands."
            return summary.model_copy(update={"output": None, "notes": [*summary.notes, note]})
        sync(self._output)
        try:
            self._link_latest()
        except OSError as error:  # a convenience must not hold up a commit
            note = f"{self._output / 'latest'} could not be pointed at this run: {error.strerror}."
            return summary.model_copy(update={"notes": [*summary.notes, note]})
        return summary

    def _link_latest(self) -> None:
        link = self._output / f".{self._run}.latest"
        try:
            with suppress(FileExistsError):
                link.symlink_to(self._run)
            link.replace(self._output / "latest")
        finally:
            link.unlink(missing_ok=True)

    def _write_groups(self, removed: pl.DataFrame, kept: pl.DataFrame) -> None:
        names = ["id"] if removed.width == 1 else removed.columns
        columns = [*zip(names, removed, strict=True)]
        columns += zip((f"kept_{name}" for name in names), kept, strict=True)
        pl.DataFrame([ids.alias(name) for name, ids in columns]).write_csv(
            self._staging / "groups.csv"
        )

    def _write_commands(self, ids: pl.DataFrame) -> None:
        sizes = sum(column.str.len_bytes().fill_null(0).to_numpy() for column in ids)
        weights = np.maximum(sizes, -(-_COMMAND_BYTES // IDS_PER_COMMAND)).cumsum(dtype=np.int64)
        starts = np.flatnonzero(np.diff(weights // _COMMAND_BYTES, prepend=-1)).tolist()
        self._work.commands.mkdir()
        for part, (start, stop) in enumerate(zip(starts, [*starts[1:], None], strict=False), 1):
            some = ids[start:stop]
            listed = some.to_series().to_list() if ids.width == 1 else list(map(list, some.rows()))
            command = RemovalCommand(
                run=self._run, job=self._job, part=part, parts=len(starts), ids=listed
            )
            (self._work.commands / str(part)).write_bytes(command.model_dump_json().encode())
        sync_folder(self._work.commands)


def sample_groups(source: Source, removal: Removal) -> Samples:
    """The first rows of the first few groups, the kept row first."""
    if removal.kept_for is None:
        return []
    groups: list[Positions] = [
        np.append(keeper, removal.removed[removal.kept_for == keeper])[:_SAMPLE_ROWS]
        for keeper in removal.twins[:_SAMPLE_GROUPS]
    ]
    rows = iter(source.sample(np.concatenate(groups)) if groups else [])
    return [[next(rows) for _ in group] for group in groups]
