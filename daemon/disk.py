"""Files that are whole or absent, even after a power cut, and the error for a full disk."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from twinless.protocol.errors import InputError, TwinlessError

_NO_ROOM = {
    errno.ENOSPC: "the disk is full{at}. Free some space there.",
    errno.EDQUOT: "the disk is full{at}: the user's quota is used up. Free some space there.",
    errno.EFBIG: "a file{at} has reached the system's limit on file size. Raise the limit.",
}


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Call a full disk a full disk, at `path`, whichever library meets it inside the block."""
    try:
        yield
    except Exception as error:
        if full := full_disk(error, path):
            raise full from None
        raise


def full_disk(error: BaseException | None, path: Path | None = None) -> TwinlessError | None:
    """The error to show if `error`, or one that it wraps, is a lack of room."""
    while error is not None and not isinstance(error, TwinlessError):
        if message := _NO_ROOM.get(_error_number(error)):
            place = path or getattr(error, "filename", None)
            return TwinlessError(message.format(at=f" at {place}" if place else ""))
        error = error.__cause__ or error.__context__
    return None


def _error_number(error: BaseException) -> int:
    if isinstance(error, OSError) and error.errno:
        return error.errno
    if getattr(error, "sqlite_errorname", None) == "SQLITE_FULL":
        return errno.ENOSPC
    # Polars gives the number only in its text, as Rust or Python spells it.
    found = re.search(r"\(os error (\d+)\)|\[Errno (\d+)\]", str(error))
    return int(found[1] or found[2]) if found else 0


def sync(path: Path) -> None:
    """Force a file's content, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_folder(folder: Path) -> None:
    for path in (*folder.iterdir(), folder, folder.parent):
        sync(path)


def write_whole(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.draft")
    with writing_to(path.parent):
        draft.write_bytes(data)
        sync(draft)
        draft.replace(path)
        sync(path.parent)


def require_writable(folder: Path, setting: str) -> str:
    """Creates nothing that lasts: the daemon makes the folder if it is missing."""
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"cannot write in {nearest} ({error.strerror}). "
            f"Let the daemon's user write there, or change `{setting}`."
        ) from None
    return str(folder)


class FolderRunStore:
    """A `RunStore` with one file for each value."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __contains__(self, name: str) -> bool:
        return (self._folder / name).exists()

    def __getitem__(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()

    def __setitem__(self, name: str, value: bytes) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(self._folder / name, value)
