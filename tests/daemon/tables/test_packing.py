import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import pytest
import zstandard

from tests.support.sources import Read, refusal, saved
from twinless.daemon.local.stems import name_parties
from twinless.daemon.tables import files, snapshot
from twinless.daemon.tables.csv import source as delimited

TOP, REST = b"id\ta\n1\tx\n", b"".join(b"%d\t%d\n" % (n, n**7) for n in range(2, 500))


def zipped(*members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return buffer.getvalue()


PACKINGS = {
    "gz": (gzip.compress, gzip.decompress),
    "bz2": (bz2.compress, bz2.decompress),
    "xz": (lzma.compress, lzma.decompress),
    "zst": (zstandard.compress, lambda data: zstandard.decompress(data, 2**20)),
    "zip": (
        lambda data: zipped(("in/", ""), ("in/t.tsv", data), ("__MACOSX/in/._t.tsv", "")),
        lambda data: zipfile.ZipFile(io.BytesIO(data)).read("kept.tsv"),
    ),
}


@pytest.mark.parametrize("suffix", PACKINGS)
def test_outputs_are_packed_like_the_source(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 3000)
    pack, unpack = PACKINGS[suffix]
    path = saved(tmp_path, pack(TOP + REST), f"t.tsv.{suffix.upper()}")
    kept, _ = Read(path).write(*range(1, 499))
    assert (kept.name, unpack(kept.read_bytes())) == (f"kept.tsv.{suffix}", TOP)
    assert list(name_parties([path, Path("t.csv")])) == ["t", "t-2"]
    assert "is not a complete" in refusal(saved(tmp_path, pack(TOP + REST)[:-9], path.name))


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_every_stream_is_read_and_a_damaged_one_is_refused(tmp_path, suffix):
    first, second = map(PACKINGS[suffix][0], (TOP, REST))
    assert len(Read(saved(tmp_path, first + second, f"t.{suffix}")).ids) == 499
    assert "not a complete" in refusal(saved(tmp_path, first + b"?" + second[1:], f"t.{suffix}"))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (zipped(("a.csv", TOP), ("b.csv", TOP)), "t.zip", "holds 2 files"),
        (zipped(("a.csv", TOP), method=zipfile.ZIP_BZIP2), "t.zip", "not packed with Deflate"),
        (zipped(("a.xlsx", TOP)), "t.zip", "Unpack it first"),
        (gzip.compress(TOP), "t.tar.gz", "Unpack it first"),
    ],
    ids=["two files", "method", "workbook", "tar"],
)
def test_other_archives_must_be_unpacked(tmp_path, content, name, message):
    assert message in refusal(saved(tmp_path, content, name))


@pytest.mark.parametrize("suffix", PACKINGS)
def test_a_file_that_expands_is_refused(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(files, "FREE_BYTES", 0)
    monkeypatch.setattr(files, "MAX_EXPANSION", 10)
    text = TOP + b"2\t" + b"x" * 2**16
    path = saved(tmp_path, PACKINGS[suffix][0](text), f"t.{suffix}")
    assert "unpacks to more than the limit" in refusal(path)
    assert Read(saved(tmp_path, text)).ids == ["1", "2"]


@pytest.mark.parametrize(
    ("line", "message"), [(b"1\tx\n", "repeats so far"), (b"\n", "blank rows")]
)
def test_endless_repeats_are_refused_before_the_end(tmp_path, monkeypatch, line, message):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(delimited, "_TOP_CHARS", 8)
    monkeypatch.setattr(delimited, "MAX_BLANK_ROWS", 100)
    monkeypatch.setattr(snapshot, "_FIRST_CHECK_ROWS", 100)
    never_reached = b"\xff"
    path = saved(tmp_path, gzip.compress(TOP + line * 9000 + never_reached), "t.gz")
    assert message in refusal(path)
