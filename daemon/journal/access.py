"""The journal for a command or a table process, whether or not a daemon is running."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from twinless.daemon.journal.lock import claim
from twinless.daemon.journal.schema import upgrade
from twinless.daemon.journal.stored import (
    FILE_NAME,
    JOURNAL_VERSION,
    connect,
    journal_errors,
    version_of,
)


def exists(state: Path) -> bool:
    """Whether a daemon has made a journal here."""
    with journal_errors(state):
        if not (state / FILE_NAME).exists():
            return False
        with closing(connect(state)) as database:
            return version_of(database) > 0


@contextmanager
def open_journal(state: Path) -> Iterator[sqlite3.Connection]:
    """One transaction on a journal that `exists`."""
    with journal_errors(state), closing(connect(state, create=False)) as database:
        if version_of(database) < JOURNAL_VERSION:
            with claim(state):  # not under an older daemon
                upgrade(database, state)
        with database:
            yield database
