"""Every write to /dev/full fails as it does on a full disk."""

import resource
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

from tests.support.sources import Read, positions, saved
from twinless.daemon.disk import writing_to
from twinless.daemon.safe_errors import explain
from twinless.protocol.errors import TwinlessError

FULL = Path("/dev/full")
FRAME = pl.DataFrame({"id": range(5000), "a": "x"})


def fill_sqlite(_):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("pragma max_page_count = 1; create table t (a)")


def wrapped(file):
    try:
        file.write(bytes(2**20))
    except OSError as error:
        raise RuntimeError("a library's own error") from error


WRITERS = {
    "Python": lambda file: file.write(b"x"),
    "Polars CSV": FRAME.write_csv,
    "Polars Arrow": FRAME.write_ipc,
    "Polars Parquet": FRAME.write_parquet,
    "pyarrow": lambda file: pq.write_table(FRAME.to_arrow(), file),
    "SQLite": fill_sqlite,
    "wrapped": wrapped,
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_full_disk_is_named_whichever_library_meets_it(write):
    with pytest.raises(Exception) as raw, FULL.open("wb") as file:
        write(file)
    assert str(explain(raw.value)).startswith("the disk is full")
    with pytest.raises(TwinlessError, match="the disk is full at /out"), writing_to(Path("/out")):
        raise raw.value


def test_other_errors_pass_through(tmp_path):
    with pytest.raises(FileNotFoundError), writing_to(tmp_path):
        (tmp_path / "missing").read_bytes()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_outputs_name_their_folder(tmp_path, suffix):
    getattr(FRAME, f"write_{suffix}")(tmp_path / f"t.{suffix}")
    source = Read(tmp_path / f"t.{suffix}").source
    for name, write in {"kept": source.write, "aligned": source.write_aligned}.items():
        (tmp_path / f"{name}.{suffix}").symlink_to(FULL)
        with pytest.raises(TwinlessError, match=f"^the disk is full at {tmp_path}\\. Free"):
            write(positions(1), tmp_path)


def test_the_copy_of_a_source_names_the_work_folder(tmp_path):
    path = saved(tmp_path, FRAME.write_csv())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(TwinlessError, match=f"at {tmp_path}/work/.* limit on file size"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
        try:
            Read(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
