"""Puts any exception into words that are safe to show."""

import traceback
from pathlib import Path

from twinless.daemon.disk import full_disk
from twinless.protocol.errors import TwinlessError


def explain(error: BaseException) -> TwinlessError:
    """As an expected error, with a remedy where there is one."""
    if isinstance(error, TwinlessError):
        return error
    if isinstance(error, MemoryError):
        return TwinlessError("this machine ran out of memory. Give it more, or use fewer workers.")
    if full := full_disk(error):
        return full
    if isinstance(error, OSError) and error.strerror:
        path = f" ({error.filename})" if error.filename else ""
        return TwinlessError(f"{error.strerror}{path}. Check the path and its permissions.")
    return TwinlessError(f"an unexpected {describe(error, depth=1)}. Please report it.")


def describe(error: BaseException, depth: int = 8) -> str:
    """An exception's type and where it arose. Its text is left out, since that may quote data."""
    frames = traceback.extract_tb(error.__traceback__)[::-1][:depth]
    places = " < ".join(place(frame.filename, frame.lineno) for frame in frames)
    text = f"{type(error).__name__} at {places}" if places else type(error).__name__
    if isinstance(error, BaseExceptionGroup):
        return f"{text}, holding {describe(error.exceptions[0], depth)}"
    return text


def place(filename: str, line: int | None) -> str:
    return f"{'/'.join(Path(filename).parts[-2:])}:{line}"
