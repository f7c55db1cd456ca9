"""Puts any exception into words that are safe to show."""

import errno
import traceback
from pathlib import Path

from twinless.protocol.errors import TwinlessError


def explain(error: BaseException) -> TwinlessError:
    """A library's own message may quote a cell, so only the type and the place are kept."""
    if isinstance(error, TwinlessError):
        return error
    if isinstance(error, MemoryError):
        return TwinlessError("this machine ran out of memory. Give it more, or use fewer workers.")
    if isinstance(error, OSError) and error.strerror:
        path = f" ({error.filename})" if error.filename else ""
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Free some space." if full else "Check the path and its permissions."
        return TwinlessError(f"{error.strerror}{path}. {remedy}")
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return TwinlessError(f"an unexpected {type(error).__name__}{place}. Please report it.")
