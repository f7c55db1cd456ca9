"""What all file formats share: the file is only ever read."""

from __future__ import annotations

import hashlib
from abc import abstractmethod
from collections.abc import Generator, Iterator
from typing import BinaryIO

import polars as pl

from twinless.daemon.tables.snapshot import SnapshotSource
from twinless.protocol.errors import InputError, SourceChanged
from twinless.protocol.rows.table import Removal


class FileSource(SnapshotSource):
    @property
    def label(self) -> str:
        return self.spec.source

    @abstractmethod
    def parse(self, file: BinaryIO) -> Iterator[pl.DataFrame]:
        """As `chunks`, from the open file."""

    def chunks(self) -> Generator[pl.DataFrame, None, None]:
        path = self.spec.path
        try:
            # A pipe could block for ever, and cannot be read again to see if it has changed.
            if path.exists() and not path.is_file():
                raise InputError("this is not a regular file. Save the table as one file.")
            file = path.open("rb")
        except OSError as error:
            raise InputError(
                f"the file cannot be opened ({error.strerror}). Check its path and permissions."
            ) from None
        with file:
            # Taken first, so that `prepare` also notices a change made during the reading.
            self._digest = hashlib.file_digest(file, "sha256").digest()
            if not file.tell():
                raise InputError("the file is empty. It needs a header at least.")
            file.seek(0)
            yield from self.parse(file)

    def content_digest(self) -> bytes:
        return self._digest

    def prepare(self, removal: Removal) -> None:
        try:
            with self.spec.path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").digest() == self._digest:
                    return
            what = "has changed"
        except OSError as error:
            what = f"cannot be opened any more ({error.strerror})"
        raise SourceChanged(f"{self.label} {what} since the run read it. Run the job again.")
