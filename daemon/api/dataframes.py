"""Carries a caller's table into a run as a file, and its results back in the caller's kind."""

import sys
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, cast

import polars as pl
from polars.exceptions import PolarsError

from twinless.daemon.tables.spec import TableSpec, fold_name
from twinless.daemon.tables.values import as_text
from twinless.protocol.errors import InputError


class Input(Protocol):
    #: The file that the run reads.
    source: Path

    def rows(self, folder: Path, name: str) -> Any:
        """The rows of the output "kept", "removed" or "aligned" in the party's folder."""

    def groups(self, path: Path) -> Any: ...


def as_input(data: Any, spec: TableSpec, scratch: Path) -> Input:
    if isinstance(data, str | PathLike):
        return FileInput(Path(data))
    if isinstance(data, pl.DataFrame):
        return PolarsInput(data, spec, scratch)
    pandas = sys.modules.get("pandas")  # an extra: whoever has such a frame has imported it
    if pandas and isinstance(data, pandas.DataFrame):
        return PandasInput(data, spec, scratch)
    raise InputError(f"give a path or a pandas or Polars DataFrame, not a {type(data).__name__}.")


class FileInput:
    def __init__(self, path: Path) -> None:
        self.source = path.absolute()

    def rows(self, folder: Path, name: str) -> Path:
        # The user may have saved an earlier result here in another format.
        return max(folder.glob(f"{name}.*"), key=lambda path: path.stat().st_mtime_ns)

    def groups(self, path: Path) -> Path:
        return path


class PolarsInput:
    def __init__(self, frame: pl.DataFrame, spec: TableSpec, scratch: Path) -> None:
        self.source, self._frame = scratch, frame
        self._ids = {fold_name(name) for name in spec.id_columns}
        # Parquet cannot hold Python objects, and leaving them out would make more rows equal.
        objects = frame.select(pl.selectors.object()).columns
        if objects and spec.columns is None:
            raise InputError(
                f"column {objects[0]!r} holds Python objects, which cannot be compared. "
                "Make it text, or choose other `columns`."
            )
        # Nor has it integers of 128 bits.
        long = pl.col(pl.Int128, pl.UInt128).cast(pl.String)
        frame.drop(pl.selectors.object()).with_columns(long).write_parquet(scratch)

    def rows(self, folder: Path, name: str) -> Any:
        return self._frame[self.positions(folder, name)]

    def positions(self, folder: Path, name: str) -> pl.Series:
        """Where each row of that output stands in the frame."""
        columns = [column for column in self._frame.columns if fold_name(column) in self._ids]
        everything, chosen = (
            pl.read_parquet(path, columns=columns, glob=False).to_struct("id").to_frame()
            for path in (self.source, folder / f"{name}.parquet")
        )
        return chosen.join(everything.with_row_index(), on="id", maintain_order="left")["index"]

    def groups(self, path: Path) -> Any:
        return pl.read_csv(path, infer_schema=False, glob=False)


class PandasInput:
    def __init__(self, frame: Any, spec: TableSpec, scratch: Path) -> None:
        self.source, self._frame = scratch, frame
        columns = [(str(name), column) for name, column in frame.items()]
        names = {fold_name(name) for name, _ in columns}
        if len(names) < len(columns):
            raise InputError("two columns have the same name. Rename one.")
        wanted = {fold_name(name) for name in spec.id_columns} - names
        columns += [
            (str(name), frame.index.get_level_values(level).to_series())
            for level, name in enumerate(frame.index.names)
            if name is not None and fold_name(str(name)) in wanted
        ]
        table = pl.DataFrame({name: _to_polars(column) for name, column in columns})
        self._inner = PolarsInput(table, spec, scratch)

    def rows(self, folder: Path, name: str) -> Any:
        return self._frame.iloc[self._inner.positions(folder, name).to_numpy()]

    def groups(self, path: Path) -> Any:
        return self._inner.groups(path).to_pandas()


def _to_polars(column: Any) -> pl.Series:
    if getattr(column.dtype, "ordered", False):  # a Categorical, whose order `keep` may need
        labels = as_text(_to_polars(column.cat.categories.to_series()))
        if labels.is_unique().all():
            codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
            return labels.cast(pl.Enum(labels)).gather(codes)
    # Arrow would force mixed values into one type, and so make a date equal to a time on that day.
    mixed = column.dtype == object and len(set(map(type, column.dropna()))) > 1
    if not mixed:
        try:
            return cast(pl.Series, pl.from_pandas(column))
        except (TypeError, ValueError, OverflowError, NotImplementedError, PolarsError):
            pass  # an unusual type; cells are compared as text in any case
    cells = zip(column, column.isna(), strict=True)
    return pl.Series([None if empty else str(cell) for cell, empty in cells], dtype=pl.String)
