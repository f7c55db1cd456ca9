"""What all file formats share: the source is only ever read."""

from __future__ import annotations

import hashlib
import os
from abc import abstractmethod
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import polars as pl

from twinless.daemon.tables.snapshot import SnapshotSource
from twinless.protocol.errors import InputError, SourceChanged
from twinless.protocol.rows.table import Positions

#: Any file may unpack to so many bytes, plus `MAX_EXPANSION` times its own size.
FREE_BYTES = 2**28
MAX_EXPANSION = 300


def unpacked_limit(packed: int) -> int:
    return FREE_BYTES + MAX_EXPANSION * packed


def too_large_unpacked(remedy: str) -> InputError:
    return InputError(
        f"the table unpacks to more than the limit of {FREE_BYTES // 2**20} MiB plus "
        f"{MAX_EXPANSION} times its packed size. {remedy}"
    )


class PathSource(SnapshotSource):
    """A table in one file or in several."""

    @property
    def label(self) -> str:
        return self.spec.source

    def files(self) -> Sequence[Path]:
        return [self.spec.path]

    def name_of(self, file: Path) -> str:
        """What an error calls one of the `files`."""
        return "this" if file == self.spec.path else str(file.relative_to(self.spec.path))

    @abstractmethod
    def read_files(self, files: Sequence[Path]) -> Iterator[pl.DataFrame]:
        """As `chunks`. The `files` can be opened, and none is empty."""

    def chunks(self) -> Generator[pl.DataFrame, None, None]:
        try:
            files = self.files()
            # Taken first, so that `prepare` also notices a change made during the reading.
            self._digest = self._digest_of(files)
        except OSError as error:
            file = Path(error.filename or self.spec.path)
            raise InputError(
                f"{self._the_file(file)} cannot be opened ({error.strerror}). "
                "Check its path and permissions."
            ) from None
        yield from self.read_files(files)

    def content_digest(self) -> bytes:
        return self._digest

    def prepare(self, removed: Positions, twins: Positions) -> bytes:
        what = "has changed"
        try:
            if self._digest_of(self.files()) == self._digest:
                return b""
        except OSError as error:
            what = f"cannot be opened any more ({error.strerror})"
        except InputError:
            pass
        raise SourceChanged(f"{self.label} {what} since the run read it. Run the job again.")

    def _digest_of(self, files: Sequence[Path]) -> bytes:
        digest = hashlib.sha256()
        for path in files:
            # A pipe could block for ever, and cannot be read again to see if it has changed.
            if path.exists() and not path.is_file():
                raise InputError(
                    f"{self.name_of(path)} is not a regular file. Save the table as a file."
                )
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").digest()
                if not file.tell():
                    raise InputError(f"{self._the_file(path)} is empty. Export or copy it again.")
            if path == self.spec.path:
                return content
            digest.update(os.fsencode(self.name_of(path)) + b"\0" + content)
        return digest.digest()

    def _the_file(self, file: Path) -> str:
        return "the file" if file == self.spec.path else self.name_of(file)


class FileSource(PathSource):
    """A table in one file."""

    @abstractmethod
    def parse(self, file: BinaryIO) -> Iterator[pl.DataFrame]:
        """As `chunks`, from the open file."""

    def read_files(self, files: Sequence[Path]) -> Iterator[pl.DataFrame]:
        with files[0].open("rb") as file:
            yield from self.parse(file)
