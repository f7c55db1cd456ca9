"""All of a source that does not depend on its format."""

from __future__ import annotations

import hashlib
import io
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from twinless.daemon.disk import writing_to
from twinless.daemon.tables import ids as row_ids
from twinless.daemon.tables.cleaning import can_fail, clean, clean_all
from twinless.daemon.tables.columns import Layout, resolve
from twinless.daemon.tables.keep_rule import Ranking
from twinless.daemon.tables.numbering import Numbering
from twinless.daemon.tables.spec import Greatest, TableSpec
from twinless.daemon.tables.store import Store
from twinless.daemon.tables.values import BadCell, as_text, byte_order, check_cells
from twinless.protocol.errors import InputError, TwinlessError
from twinless.protocol.rows.table import Positions, RowId, Snapshot

#: The settings that shape what is compared, and so belong in the digest.
_SHAPING = {
    "table",
    "sheet",
    "encoding",
    "separator",
    "quote",
    "footer",
    "id",
    "columns",
    "bags",
    "shared_bags",
    "clean",
    "empty",
    "keep",
}
_SHOWN = 5
_FIRST_CHECK_ROWS = 2**18


class SnapshotSource(ABC):
    """A `Source` that copies its rows into the work folder and then answers from the copy.

    A format supplies:

    - `label`, which names the source at the start of an error;
    - `chunks`, the rows;
    - `prepare`, and the other steps of a transaction if it changes its source.

    It may replace `new_store`, `place`, `content_digest` and `write_rows`, whose defaults suit
    a database. After `read` it may use `layout` and `store` (the chunks as it gave them, with the
    columns renamed to `layout.names`). From `chunks` it raises `InputError` without
    the label, which `read` adds.
    """

    snapshot: Snapshot
    layout: Layout
    store: Store
    #: The remedy for a line without an ID that is no row at all, and if it is the first row.
    not_a_row = not_a_first_row = "or take out what is not a row of the table"

    def __init__(self, spec: TableSpec, run: str, work: Path) -> None:
        self.spec = spec
        self.run = run
        self.work = work
        #: The headings as the source spells them. A format whose headings may be blank or
        #: repeated sets this before its first chunk; otherwise it is that chunk's column names.
        self.header: Sequence[str] = ()
        #: Set with `header` by a format that gives real numbers or dates as text. See `resolve`.
        self.typed: set[tuple[str, str | None]] = set()

    @property
    @abstractmethod
    def label(self) -> str:
        """Such as "customers.csv" or "table customers". Never a password."""

    @abstractmethod
    def chunks(self) -> Generator[pl.DataFrame, None, None]:
        """Every row in source order, about `store.chunk_rows` at a time.

        There is at least one chunk, even if it is empty, and all have the same columns and types.
        Values keep their types: `values.as_text` gives each its text.
        """

    @abstractmethod
    def prepare(self, removed: Positions, twins: Positions) -> bytes: ...

    def check_privileges(self) -> None:  # noqa: B027
        """Nothing, for a source that is only read."""

    def referenced(self, rows: Positions) -> dict[str, Positions]:
        return {}

    def archived(self, run: str) -> pl.DataFrame:
        return pl.DataFrame(schema={"id": pl.String, "written": pl.String})

    def prepare_restore(self, run: str, ids: pl.Series) -> bytes:
        return b""

    def recover(self, promise: bytes) -> None:  # noqa: B027
        """Nothing, for a source that is only read."""

    def commit(self, promise: bytes) -> None:
        if promise:
            raise TwinlessError(
                f"this run changes a database, but the job's `source` is now {self.label}. "
                "Name the database again until the run has finished."
            )

    def roll_back(self) -> None:  # noqa: B027
        """Nothing, for a source that is only read."""

    def new_store(self, folder: Path) -> Store:
        """Where the chunks are kept."""
        return Store(folder)

    def place(self, row: int) -> str:
        """Where a person finds `row`, which is in the latest chunk or an earlier one."""
        return f"row {row + 1}"

    def content_digest(self) -> bytes:
        """A digest of every cell in order, wherever the chunks were cut."""
        digest = hashlib.sha256(repr(tuple(self.header)).encode())
        for chunk in self.store.chunks():
            text = io.BytesIO()
            _texts(chunk).write_csv(text, include_header=False)
            digest.update(text.getbuffer())
        return digest.digest()

    def write_rows(self, rows: Positions, folder: Path, name: str) -> None:
        """Write `rows`, in that order, to the file in `folder` whose name starts with `name`.

        By default this is UTF-8 CSV of the canonical texts. A null is nothing, and an empty text
        is `""`.
        """
        with (folder / f"{name}.csv").open("wb") as file:
            for index, chunk in enumerate(self.store.stream(rows)):
                _texts(chunk).write_csv(file, include_header=index == 0)

    def write(self, removed: Positions, folder: Path) -> None:
        with writing_to(folder):
            self.write_rows(np.delete(np.arange(self.store.rows), removed), folder, "kept")
            self.write_rows(np.sort(removed), folder, "removed")

    def write_aligned(self, rows: Positions, folder: Path) -> None:
        with writing_to(folder):
            self.write_rows(rows[byte_order(self.ids_of(rows))], folder, "aligned")

    def read(self) -> Snapshot:
        self.store = self.new_store(self.work / "rows")
        self._ids, self._written = Store(self.work / "ids"), Store(self.work / "written-ids")
        try:
            self._copy()
            self._check_unique("in all")
        except InputError as error:
            raise InputError(f"{self.label}: {error}", error.reason) from None
        settings = self.spec.model_dump_json(include=_SHAPING).encode()
        content, layout = self.content_digest(), self.layout
        self.snapshot = Snapshot(
            rows=self.store.rows,
            digest=hashlib.sha256(content + settings).digest(),
            columns=layout.compared,
            bags=layout.bags,
            shared_bags=layout.shared_bags,
            names=layout.names,
            content_digest=content,
        )
        return self.snapshot

    def ids(self) -> Iterator[pl.Series]:
        return (chunk.to_series() for chunk in self._ids.chunks() if chunk.height)

    def ids_of(self, rows: Positions) -> pl.Series:
        return self._ids.gather(rows).to_series()

    def cells(self, rows: Positions | None = None) -> Iterator[pl.DataFrame]:
        columns = self.layout.compared
        for chunk in self.store.chunks(columns) if rows is None else self.store.take(rows, columns):
            if chunk.height:
                yield clean_all(chunk, self.layout.cleanings, self.spec.empty)

    def texts(self, rows: Positions, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        return map(_texts, self.store.take(rows, columns))

    def preference(self) -> Positions:
        if self.layout.ranked is not None:
            chunks = (chunk.to_series() for chunk in self.store.chunks([self.layout.ranked]))
            return self._ranking.order(chunks, greatest=isinstance(self.spec.keep, Greatest))
        if self.spec.keep == "last":
            return np.arange(self.store.rows - 1, -1, -1, dtype=np.int64)
        return np.arange(self.store.rows, dtype=np.int64)

    def canonical_ids(self, ids: Sequence[RowId]) -> pl.Series:
        return row_ids.requested(ids, self.layout)

    def written_ids(self, rows: Positions) -> pl.DataFrame:
        return _texts(self._written.gather(rows))

    def sample(self, rows: Positions) -> list[dict[str, str]]:
        columns = list(dict.fromkeys(self.layout.ids + self.layout.compared))
        return _texts(self.store.gather(rows, columns)).fill_null("").to_dicts()

    def _copy(self) -> None:
        next_check = _FIRST_CHECK_ROWS
        with closing(self.chunks()) as chunks:
            for index, chunk in enumerate(chunks):
                if index == 0:
                    self.header = self.header or chunk.columns
                    self.layout = resolve(self.spec, self.header, self.typed)
                    self._ranking = Ranking(
                        self.layout.cleanings.get(self.layout.ranked or ""), self.spec.empty
                    )
                    numberings = [Numbering(name) for name in self.layout.numbering]
                chunk = chunk.clone()
                chunk.columns = list(self.layout.names)
                try:
                    # First, since the cells of a line that is no row may have any fault.
                    ids = self._filled_ids(chunk)
                    self.check_chunk(chunk)
                except BadCell as bad:
                    place = self.place(self.store.rows + bad.row)
                    raise InputError(f"{place}, column {bad.column!r} {bad}") from None
                for numbering in numberings:
                    numbering.add(chunk, ids)
                self.store.append(chunk)
                self._ids.append(ids.to_frame())
                self._written.append(chunk[list(self.layout.ids)])
                # A small packed file can hold billions of rows, but not with different IDs.
                if self.store.rows >= next_check:
                    self._check_unique("so far")
                    next_check = 8 * self.store.rows
        for numbering in numberings:
            numbering.check()

    def _filled_ids(self, chunk: pl.DataFrame) -> pl.Series:
        ids = row_ids.canonical(chunk, self.layout)
        if ids.has_nulls():
            empty = (ids.is_null().arg_true() + self.store.rows).to_list()
            raise InputError(
                f"the ID ({', '.join(self.layout.ids)}) is empty at {self._places(empty)}. "
                f"Fill it in, {self.not_a_row if empty[0] else self.not_a_first_row}."
            )
        return ids

    def check_chunk(self, chunk: pl.DataFrame) -> None:
        """Raise `BadCell` for the first cell that cannot be used."""
        columns = [chunk[name] for name in self.layout.used]
        check_cells(columns)
        for column in columns:
            if can_fail(cleaning := self.layout.cleanings.get(column.name, ())):
                clean(column, cleaning, self.spec.empty)
        if self.layout.ranked is not None:
            self._ranking.check(chunk[self.layout.ranked])

    def _check_unique(self, extent: str) -> None:
        hashes = np.concatenate([c.to_series().hash().to_numpy() for c in self._ids.chunks()])
        count, groups = row_ids.repeats(hashes, lambda rows: self._ids.gather(rows)["id"])
        if groups:
            places = "; another at ".join(self._places(group) for group in groups[:3])
            raise InputError(
                f"the same ID ({', '.join(self.layout.ids)}) is repeated at {places}"
                f"{f' ({count:,} repeats {extent})' if count > 1 else ''}. "
                "Give each row an ID of its own, or name more columns in `id`."
            )

    def _places(self, rows: Sequence[int]) -> str:
        shown = ", ".join(self.place(row) for row in rows[:_SHOWN])
        return shown + (" and more" if len(rows) > _SHOWN else "")


def _texts(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([as_text(column) for column in frame])
