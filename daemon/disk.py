"""Files that are whole or absent, even after a power cut."""

import os
from pathlib import Path
from tempfile import TemporaryFile

from twinless.protocol.errors import InputError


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
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def __contains__(self, name: str) -> bool:
        return (self._folder / name).exists()

    def __getitem__(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()

    def __setitem__(self, name: str, value: bytes) -> None:
        write_whole(self._folder / name, value)
