"""From a job's URL to a connection."""

import re

import sqlalchemy as sa

from twinless.daemon.tables.sql.database import Database
from twinless.daemon.tables.sql.mysql import MySQL
from twinless.daemon.tables.sql.postgresql import PostgreSQL
from twinless.daemon.tables.sql.sqlite import SQLite
from twinless.protocol.errors import InputError

KINDS: dict[str, type[Database]] = {
    "postgresql": PostgreSQL,
    "postgres": PostgreSQL,
    "mysql": MySQL,
    "mariadb": MySQL,
    "sqlite": SQLite,
}
#: An @ in a password would put the rest of it in the host's name, and so in error messages.
_STRAY_AT = re.compile(r"://[^:/]*:[^@]*@.*@")


def connect(source: str, table: str | None) -> Database:
    try:
        url = sa.make_url(source)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or _STRAY_AT.search(source):
        raise InputError(
            "`source` is not a URL of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE. "
            "In a password, write @ as %40."
        )
    kind = KINDS.get(url.get_backend_name())
    if kind is None:
        schemes = ", ".join(f"{scheme}://" for scheme in KINDS)
        raise InputError(f"`source` names an unknown kind of database. Use one of {schemes}.")
    if not table:
        raise InputError("a job on a database needs `table`. Set it to the table's name.")
    return kind(url, table)
