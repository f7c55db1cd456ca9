"""Where a removal takes effect: the source, the output folder and the removal commands.

All that grows with the rows is written while preparing, out of sight. Committing ends a
transaction, adds the summary and renames.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from twinless.daemon.disk import sync, sync_folder, write_whole
from twinless.daemon.outputs.commands import cut_commands
from twinless.daemon.report import Summary
from twinless.daemon.runs.folder import WorkFolder
from twinless.daemon.runs.ledger import Ledger
from twinless.daemon.tables.base import Source
from twinless.protocol.rows.table import Positions, Removal


class PartyTransaction:
    def __init__(self, source: Source, run: str, job: str, output: Path, state: Path) -> None:
        self._source, self._run, self._job, self._configured = source, run, job, output
        self._work = WorkFolder.of(state, run)
        self._ledger = Ledger(state / "ledgers" / job / run, self._work.ledger, source)

    @property
    def _output(self) -> Path:
        """Where the outputs were staged, even if the job has been edited since."""
        marker = self._work.output_marker
        return Path(os.fsdecode(marker.read_bytes())) if marker.exists() else self._configured

    @property
    def _staging(self) -> Path:
        return self._output / f".{self._run}.partial"

    @property
    def _promise_file(self) -> Path:
        return self._work.output_marker.with_name("deletion.plan")

    def _promise(self) -> bytes:
        return self._promise_file.read_bytes() if self._promise_file.exists() else b""

    def commanded(self) -> Positions:
        return self._ledger.commanded()

    def ledger_stamp(self) -> bytes:
        return self._ledger.stamp()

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
        write_whole(self._promise_file, self._source.prepare(removal.removed, removal.twins))

    def recover(self) -> None:
        self._source.recover(self._promise())

    def roll_back(self) -> None:
        if not self._work.output_marker.exists():
            return
        self._source.roll_back()
        self._ledger.roll_back()
        for folder in (self._staging, self._work.commands):
            with suppress(FileNotFoundError, NotADirectoryError):
                shutil.rmtree(folder)
        self._work.output_marker.unlink()

    def commit(self, summary: Summary) -> Summary:
        """Safe to repeat. Returns the summary with the place of the outputs."""
        self._source.commit(self._promise())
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
        self._work.commands.mkdir()
        for command in cut_commands(self._run, self._job, ids):
            path = self._work.commands / str(command.part)
            path.write_bytes(command.model_dump_json().encode())
        sync_folder(self._work.commands)
