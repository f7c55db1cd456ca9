"""Carries a caller's table into a run as a file, and its results back in the caller's kind."""

import sys
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, cast

import polars as pl
from polars.exceptions import PolarsError

from twinless.daemon.tables.spec import TableSpec, fold_name
from twinless.protocol.errors import InputError


class Input(Protocol):
    #: The file that the run reads.
    source: Path

    def split(self, folder: Path) -> tuple[Any, Any]:
        """The kept and the removed rows, given the party's folder of outputs."""

    def groups(self, path: Path) -> Any: ...


def hold(data: Any, spec: TableSpec, scratch: Path) -> Input:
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

    def split(self, folder: Path) -> tuple[Path, Path]:
        # The user may have saved an earlier result here in another format.
        kept = max(folder.glob("kept.*"), key=lambda path: path.stat().st_mtime_ns)
        return kept, kept.with_name(kept.name.replace("kept", "removed", 1))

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

    def split(self, folder: Path) -> tuple[Any, Any]:
        gone = self.removed_mask(folder)
        return self._frame.filter(~gone), self._frame.filter(gone)

    def removed_mask(self, folder: Path) -> pl.Series:
        ids = [name for name in self._frame.columns if fold_name(name) in self._ids]
        rows = pl.read_parquet(self.source, columns=ids, glob=False).to_struct()
        gone = pl.read_parquet(folder / "removed.parquet", columns=ids, glob=False).to_struct()
        return rows.is_in(gone.implode())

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

    def split(self, folder: Path) -> tuple[Any, Any]:
        gone = self._inner.removed_mask(folder).to_numpy()
        return self._frame.loc[~gone], self._frame.loc[gone]

    def groups(self, path: Path) -> Any:
        return self._inner.groups(path).to_pandas()


def _to_polars(column: Any) -> pl.Series:
    # Arrow would force mixed values into one type, and so make a date equal to a time on that day.
    mixed = column.dtype == object and len(set(map(type, column.dropna()))) > 1
    if not mixed:
        try:
            return cast(pl.Series, pl.from_pandas(column))
        except ImportError:
            raise InputError("pandas frames need pyarrow. Install twinless[pandas].") from None
        except (TypeError, ValueError, OverflowError, NotImplementedError, PolarsError):
            pass  # an unusual type; cells are compared as text in any case
    cells = zip(column, column.isna(), strict=True)
    return pl.Series([None if empty else str(cell) for cell, empty in cells], dtype=pl.String)
