"""What reading and writing a table costs, apart from the rest of a run."""

import shutil
import time
from collections import deque
from contextlib import contextmanager

import numpy as np
import psycopg

from tests.support.databases import fresh_database, postgresql_server
from twinless.daemon.tables.opening import open_source
from twinless.daemon.tables.spec import TableSpec


@contextmanager
def in_postgresql(tables):
    """Each party's settings for the same tables on a server, whose own CPU is not counted."""
    with postgresql_server() as server:
        url = fresh_database(server)
        fields = "".join(f", field{column} text" for column in range(tables.shape.columns))
        with psycopg.connect(url) as database:
            for party, path in tables.paths.items():
                database.execute(f"CREATE TABLE {party} (id text PRIMARY KEY{fields})")
                with database.cursor().copy(f"COPY {party} FROM STDIN CSV HEADER") as copy:
                    copy.write(path.read_bytes())
        yield {party: {"source": url, "table": party} for party in tables.paths}


def read_and_write(settings, folder):
    """The CPU seconds of all that a run asks of one source."""
    folder.mkdir()
    source, start = open_source(TableSpec(id="id", **settings), "run", folder), time.process_time()
    removed = np.arange(1, source.read().rows, 10)
    deque(source.ids(), 0)
    deque(source.cells(), 0)
    source.write(removed, folder)
    source.written_ids(removed)
    source.prepare(removed, removed - 1)
    cpu = time.process_time() - start
    shutil.rmtree(folder)
    return cpu
