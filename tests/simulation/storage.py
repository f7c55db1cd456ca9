"""What outlasts a crash, besides files: a journal, and a database table with its archive."""

import json
import sqlite3
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from tests.simulation.processes import Process
from twinless.daemon.journal.schema import upgrade
from twinless.protocol.crypto.hashing import derive
from twinless.protocol.errors import SourceChanged
from twinless.protocol.rows.table import Snapshot

_CHUNK_ROWS = 6


class MemoryJournal(sqlite3.Connection):
    """The one connection of all of a party's processes, whose transactions never overlap."""

    def __init__(self, content=None):
        super().__init__(":memory:")
        self.deserialize(content or _new_journal())
        #: "before" or "after": the next write raises an error, on this side of reaching the disk.
        self.failing = None
        #: Says whether every write fails.
        self.is_full = lambda: False

    def __exit__(self, kind, *details):
        if kind is None and self.in_transaction and Process.current:
            try:
                Process.current.step()
                self._fail_if_due()
            except BaseException:
                self.rollback()
                raise
        return super().__exit__(kind, *details)

    def _fail_if_due(self):
        failing, self.failing = self.failing, None
        if failing == "after":
            self.commit()
        if failing or self.is_full():
            raise sqlite3.OperationalError("database or disk is full")

    def close(self):
        """Closing a file loses nothing."""

    def column(self, query, *values):
        return [value for (value,) in self.execute(query, values)]


@cache
def _new_journal():
    with TemporaryDirectory() as state:
        database = sqlite3.connect(":memory:")
        upgrade(database, Path(state))
    content = database.serialize()
    database.close()
    return content


@dataclass
class Table:
    #: Every row that it ever had, as {ID: {column: cell}}.
    rows: dict
    #: By ID, the run that has deleted the row.
    archive: dict = field(default_factory=dict)
    #: By run, the rows that it read last.
    as_read: dict = field(default_factory=dict)
    #: The last process that opened a transaction and has not ended it.
    holder: Process | None = None

    @property
    def locked(self):
        return self.holder is not None and self.holder.alive


def _texts(name, values):
    return pl.Series(name, values, pl.String)


class MemorySource:
    """A `Source` with a database's transactions. A promise maps IDs to their run in the archive."""

    def __init__(self, spec, run, work):
        self._spec, self._run, self._process = spec, run, Process.current
        self._table = self._process.node.tables[spec.table]
        self._change = {}

    def _visible(self):
        archive = self._table.archive | self._change
        return {key: row for key, row in self._table.rows.items() if not archive.get(key)}

    def read(self):
        self._rows = self._table.as_read[self._run] = self._visible()
        self._ids = list(self._rows)
        digest = derive("table", repr(self._rows))
        shared = {name: bag.columns for name, bag in self._spec.shared_bags.items()}
        self.snapshot = Snapshot(len(self._ids), digest, ("x",), {}, shared, ("id", "x"), digest)
        return self.snapshot

    def _at(self, rows):
        return self._ids if rows is None else [self._ids[row] for row in rows]

    def _chunks(self, name, values):
        for start in range(0, len(values), _CHUNK_ROWS):
            yield _texts(name, values[start : start + _CHUNK_ROWS])

    def ids(self):
        return self._chunks("id", self._ids)

    def ids_of(self, rows):
        return _texts("id", self._at(rows))

    def written_ids(self, rows):
        return self.ids_of(rows).to_frame()

    def canonical_ids(self, ids):
        return _texts("id", ids)

    def cells(self, rows=None):
        cells = [self._rows[key]["x"] for key in self._at(rows)]
        return map(pl.Series.to_frame, self._chunks("x", cells))

    def texts(self, rows, columns):
        return self.cells(rows)

    def preference(self):
        rows = np.arange(len(self._ids))
        return rows[::-1] if self._spec.keep == "last" else rows

    def referenced(self, rows):
        return {}

    def write(self, removed, folder):
        gone = self._at(removed)
        (folder / "kept.json").write_text(json.dumps([it for it in self._ids if it not in gone]))
        self._process.step()  # the other files are yet to come

    def write_aligned(self, rows, folder):
        (folder / "aligned.json").write_text(json.dumps(sorted(self._at(rows))))

    def archived(self, run):
        ids = [key for key, by in self._table.archive.items() if by == run]
        return pl.DataFrame([_texts("id", ids), _texts("written", ids)])

    def prepare(self, removed, twins):
        if self._spec.apply != "delete" or not len(removed):
            return b""
        assert not self._change, "prepared twice"
        now = self._visible()
        if any(now.get(key) != self._rows[key] for key in self._at([*removed, *twins])):
            raise SourceChanged("the source changed.")
        return self._hold(dict.fromkeys(self._at(removed), self._run))

    def prepare_restore(self, run, ids):
        return self._hold(dict.fromkeys(ids.to_list()))

    def _hold(self, change):
        self._process.step()
        self.roll_back()
        assert not self._table.locked, "two runs are changing one table"
        self._change, self._table.holder = change, self._process
        return json.dumps(change).encode()

    def recover(self, promise):
        if promise:
            self._hold(json.loads(promise))

    def commit(self, promise):
        if promise:
            self.recover(promise)
            self._process.step()
            archive = self._table.archive | self._change
            self._table.archive = {key: run for key, run in archive.items() if run}
            self.roll_back()

    def roll_back(self):
        self._change = {}
        if self._table.holder is self._process:
            self._table.holder = None
