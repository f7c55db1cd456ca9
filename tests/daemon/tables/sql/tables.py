"""A small table of people, and the steps of a run on it."""

import os
import signal
import traceback

import numpy as np
import pytest

from tests.support.databases import execute
from twinless.daemon.tables.spec import TableSpec
from twinless.daemon.tables.sql.source import DatabaseSource
from twinless.protocol.errors import TwinlessError

PEOPLE = [(1, "secret ann"), (2, "secret bob"), (3, "secret ann"), (4, "secret bob"), (5, None)]
ARCHIVE = "people_twinless_archive"
IMPATIENCE = {
    "sqlite": "PRAGMA busy_timeout = 0",
    "postgresql": "SET lock_timeout = 20",
    "mariadb": "SET innodb_lock_wait_timeout = 0",
}
servers = pytest.mark.parametrize("database_url", ["postgresql", "mariadb"], indirect=True)


def kind(url):
    return url.partition(":")[0]


def quoted(url, name):
    mark = "`" if kind(url) == "mariadb" else '"'
    return mark + name.replace(mark, 2 * mark) + mark


def create_people(url, key="PRIMARY KEY"):
    execute(
        url,
        f"CREATE TABLE people (id INTEGER {key}, name VARCHAR(40))",
        "INSERT INTO people VALUES (5, NULL), (3, 'secret ann'), (1, 'secret ann'),"
        " (4, 'secret bob'), (2, 'secret bob')",
    )
    return url


def write_at_once(url, statement):
    execute(url, IMPATIENCE[kind(url)], statement)


def add_orders(url, action, person):
    execute(
        url,
        f"CREATE TABLE orders (person INTEGER,"
        f" FOREIGN KEY (person) REFERENCES people (id) {action})",
        f"INSERT INTO orders VALUES ({person})",
    )


def add_trigger(url, body, event="DELETE", name="t"):
    action = f"BEGIN {body}; END"
    if kind(url) == "postgresql":
        row = "OLD" if event == "DELETE" else "NEW"
        function = f"$$ BEGIN {body}; RETURN {row}; END $$"
        execute(url, f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS {function}")
        action = f"EXECUTE FUNCTION {name}()"
    execute(url, f"CREATE TRIGGER {name} BEFORE {event} ON people FOR EACH ROW {action}")


def rows(url, table="people"):
    return execute(url, f"SELECT * FROM {quoted(url, table)} ORDER BY 1")


def ids(url, table="people"):
    return [row[0] for row in execute(url, f"SELECT id FROM {table} ORDER BY 1")]


def spec(url, **settings):
    return TableSpec(**{"source": url, "table": "people", "id": "id", "apply": "delete"} | settings)


def source(url, folder, run="one", **settings):
    """A new object, as after a restart, on the run's folder."""
    (folder / run).mkdir(exist_ok=True)
    return DatabaseSource(spec(url, **settings), run, folder / run)


def read(url, folder, run="one", **settings):
    table = source(url, folder, run, **settings)
    table.read()
    return table


def removal(removed=(2, 3), twins=(0, 1)):
    """By default the people 3 and 4 go, and 1 and 2 stay for them."""
    return np.array(removed, dtype=np.int64), np.array(twins, dtype=np.int64)


def delete(url, folder, run="one", removed=(2, 3), twins=(0, 1), **settings):
    table = read(url, folder, run, **settings)
    promise = table.prepare(*removal(removed, twins))
    table.commit(promise)
    return promise


def refused(url, folder, message, error=TwinlessError, **settings):
    """A delete fails, quotes no cell, changes no row and keeps no lock."""
    before = rows(url)
    with pytest.raises(error, match=message) as caught:
        delete(url, folder, **settings)
    assert "secret" not in "".join(traceback.format_exception(caught.value))
    assert rows(url) == before
    write_at_once(url, "UPDATE people SET id = id WHERE id = 1")


def hold_and_die(url, folder):
    table = read(url, folder)
    (folder / "promise").write_bytes(table.prepare(*removal()))
    os.kill(os.getpid(), signal.SIGKILL)
