"""Compressed text files. The end of a file's name says how it is packed."""

from __future__ import annotations

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import zstandard

from twinless.daemon.tables.files import too_large_unpacked, unpacked_limit
from twinless.daemon.tables.suffixes import PACKINGS
from twinless.protocol.errors import InputError

_DAMAGED = (OSError, EOFError, BadZipFile, zlib.error, lzma.LZMAError, zstandard.ZstdError)
#: Few, because Zstandard unpacks all that it is given, and that may be 32,000 times as much.
_FEED_BYTES = 2**10


class Packing:
    """How one file is packed, if it is. Its outputs are packed in the same way."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._file = file
        self._suffix = path.suffix.lower() if path.suffix.lower() in PACKINGS else ""
        name = path.stem if self._suffix else path.name
        if self._suffix == ".zip":
            with self._reading(), ZipFile(file) as archive:
                self._member = _only_member(archive)
            name = self._member.filename
        #: The end of the name of the file inside.
        self.inner_suffix = PurePath(name).suffix.lower()

    @property
    def packed(self) -> bool:
        return bool(self._suffix)

    def blocks(self, size: int) -> Iterator[bytes]:
        """The unpacked file from its start, about `size` bytes at a time."""
        self._file.seek(0)
        total = 0
        with self._reading():
            for block in self._unpack(size):
                total += len(block)
                if total > unpacked_limit(self._file.tell()):
                    raise too_large_unpacked("If that is right, unpack the file first.")
                yield block

    @contextmanager
    def create(self, folder: Path, name: str) -> Iterator[Any]:
        """A binary file. Higher levels would cost several times the CPU for a tenth less."""
        inner = name + (self.inner_suffix or ".csv")
        with ExitStack() as stack:
            file: Any = stack.enter_context((folder / (inner + self._suffix)).open("wb"))
            match self._suffix:
                case ".gz":
                    file = gzip.GzipFile(fileobj=file, mode="wb", compresslevel=1, mtime=0)
                case ".bz2":
                    file = bz2.BZ2File(file, "wb", compresslevel=1)
                case ".xz":
                    file = lzma.LZMAFile(file, "wb", preset=0)  # noqa: SIM115
                case ".zst":
                    file = zstandard.ZstdCompressor(1, write_checksum=True).stream_writer(file)
                case ".zip":
                    archive = stack.enter_context(ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1))
                    file = archive.open(inner, "w", force_zip64=True)
            yield stack.enter_context(file)

    def _unpack(self, size: int) -> Iterator[bytes]:
        file: Any = self._file
        match self._suffix:
            case ".bz2":
                return _streams(file, bz2.BZ2Decompressor, size)
            case ".xz":
                return _streams(file, lzma.LZMADecompressor, size)
            case ".zst":
                return _streams(file, _ZstdDecompressor, size)
            case ".gz":
                file = gzip.GzipFile(fileobj=file)
            case ".zip":
                file = ZipFile(file).open(self._member)  # noqa: SIM115
        return iter(lambda: file.read(size), b"")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGED as error:
            if getattr(error, "errno", None) and not self.packed:
                raise
            raise InputError(
                f"this is not a complete {PACKINGS[self._suffix]} file. "
                f"Copy it again, or drop {self._suffix} from its name."
            ) from None


class _ZstdDecompressor:
    """With the interface of the standard library's."""

    needs_input, eof, unused_data = True, False, b""

    def __init__(self) -> None:
        self._frame = zstandard.ZstdDecompressor().decompressobj()

    def decompress(self, data: bytes, max_length: int) -> bytes:
        unpacked = self._frame.decompress(data)
        self.eof, self.unused_data = self._frame.eof, self._frame.unused_data
        return unpacked


def _streams(file: BinaryIO, start: Callable[[], Any], size: int) -> Iterator[bytes]:
    """Unpack every stream in `file`.

    The libraries' own readers would lose rows in silence: those of a Zstandard file that is cut
    short, and those of a later bzip2 or xz stream whose start is damaged.
    """
    block, data = bytearray(), file.read(_FEED_BYTES)
    while data:
        stream = start()
        while not stream.eof:
            if stream.needs_input and not (data := data or file.read(_FEED_BYTES)):
                raise EOFError
            block += stream.decompress(data, size)
            data = b""
            while len(block) >= size:
                yield bytes(block[:size])
                del block[:size]
        data = stream.unused_data or file.read(_FEED_BYTES)
    if block:
        yield bytes(block)


def _only_member(archive: ZipFile) -> ZipInfo:
    """macOS adds hidden files to an archive."""
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not PurePath(member.filename).name.startswith(".")
    ]
    if len(members) != 1:
        raise InputError(
            f"the archive holds {len(members)} files. Unpack it and name the file with the table."
        )
    [member] = members
    if member.flag_bits & 1:
        raise InputError("the archive has a password. Unpack it first.")
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise InputError("the archive is not packed with Deflate. Unpack it first.")
    return member
