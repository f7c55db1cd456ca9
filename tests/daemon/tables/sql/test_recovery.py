"""The gap between `prepare` and the decision, when a process or its connection has died."""

import io
import multiprocessing
import shutil
import signal

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa

from tests.daemon.tables.sql.tables import (
    ARCHIVE,
    PEOPLE,
    add_orders,
    create_people,
    delete,
    hold_and_die,
    ids,
    kind,
    read,
    removal,
    rows,
    servers,
    source,
    spec,
    write_at_once,
)
from tests.support.databases import execute
from twinless.daemon.tables.opening import open_source
from twinless.daemon.tables.sql.undo import undo
from twinless.protocol.errors import TwinlessError


def prepare_and_lose_the_locks(url, folder):
    table = read(url, folder)
    promise = table.prepare(*removal())
    table.roll_back()
    shutil.rmtree(folder / "one")
    return source(url, folder), promise


@pytest.mark.slow
def test_a_run_is_finished_after_sigkill(people, tmp_path):
    process = multiprocessing.get_context("spawn").Process(
        target=hold_and_die, args=(people, tmp_path)
    )
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert rows(people) == PEOPLE
    promise = (tmp_path / "promise").read_bytes()
    table = source(people, tmp_path)
    table.recover(promise)
    with pytest.raises(sa.exc.OperationalError, match=r"(?i)lock"):
        write_at_once(people, "DELETE FROM people WHERE id = 1")
    table.commit(promise)
    assert (ids(people), ids(people, ARCHIVE)) == ([1, 2, 5], [3, 4])


def test_a_run_is_rolled_back_after_a_crash(people, tmp_path):
    table, promise = prepare_and_lose_the_locks(people, tmp_path)
    table.recover(promise)
    table.roll_back()
    source(people, tmp_path).roll_back()
    execute(people, "UPDATE people SET name = name")
    assert (rows(people), rows(people, ARCHIVE)) == (PEOPLE, [])


@servers
def test_the_commit_outlives_its_connection(people, tmp_path):
    table = read(people, tmp_path)
    promise = table.prepare(*removal())
    if kind(people) == "postgresql":
        [(session,)] = table._held.ask("SELECT pg_backend_pid()")
        execute(people, f"SELECT pg_terminate_backend({session}, 9000)")
    else:
        [(session,)] = table._held.ask("SELECT connection_id()")
        execute(people, f"KILL {session}")
    table.commit(promise)
    assert (ids(people), ids(people, ARCHIVE)) == ([1, 2, 5], [3, 4])


def test_the_server_may_not_end_a_waiting_transaction(postgresql_url, tmp_path):
    name = create_people(postgresql_url).rpartition("/")[2]
    execute(postgresql_url, f"ALTER DATABASE {name} SET idle_in_transaction_session_timeout = '9s'")
    table = read(postgresql_url, tmp_path)
    table.prepare(*removal())
    assert table._held.ask("SHOW idle_in_transaction_session_timeout") == [("0",)]
    table.roll_back()


def test_a_repeated_commit_spares_a_new_row_with_an_old_id(people, tmp_path):
    promise = delete(people, tmp_path)
    execute(people, "INSERT INTO people VALUES (3, 'new')")
    table = source(people, tmp_path)
    table.recover(promise)
    table.commit(promise)
    table.commit(promise)
    assert (ids(people), ids(people, ARCHIVE)) == ([1, 2, 3, 5], [3, 4])


def test_a_plan_file_of_the_first_release_is_a_promise(people, tmp_path):
    digests = read(people, tmp_path)._digests.gather(np.array([2, 3, 0, 1]))
    digests.columns = ["mark", "seal"]
    digests.write_ipc(body := io.BytesIO())
    source(people, tmp_path).commit(b'[1, "people", ["id"], 2]\n' + body.getvalue())
    assert (ids(people), ids(people, ARCHIVE)) == ([1, 2, 5], [3, 4])


def test_a_promise_that_cannot_be_kept_is_no_commit(sqlite_url, tmp_path):
    table, promise = prepare_and_lose_the_locks(create_people(sqlite_url), tmp_path)
    for damaged in promise[:-9], promise[:9], b"7", promise.replace(b"[1", b"[2", 1):
        with pytest.raises(TwinlessError, match="damaged"):
            table.commit(damaged)
    moved = open_source(spec(str(tmp_path / "a.csv"), table=None, apply="files"), "one", tmp_path)
    with pytest.raises(TwinlessError, match="Name the database again"):
        moved.commit(promise)
    assert rows(sqlite_url) == PEOPLE


def test_a_restore_is_finished_after_a_crash(people, tmp_path):
    delete(people, tmp_path)
    crashed = source(people, tmp_path, "undo")
    promise = crashed.prepare_restore("one", pl.Series(["3"]))
    crashed.roll_back()
    table = source(people, tmp_path, "undo")
    table.recover(promise)
    assert (table.read().rows, ids(people)) == (4, [1, 2, 5])
    for each in table, table, source(people, tmp_path, "undo"):
        each.commit(promise)
        assert (ids(people), ids(people, ARCHIVE)) == ([1, 2, 3, 5], [4])


@pytest.mark.parametrize("loss", ["DELETE FROM", "DROP TABLE"])
def test_an_archive_that_lost_the_rows_is_not_taken_for_a_restore(people, tmp_path, loss):
    delete(people, tmp_path)
    table = source(people, tmp_path, "undo")
    promise = table.prepare_restore("one", pl.Series(["3", "4"]))
    table.roll_back()
    execute(people, f"{loss} {ARCHIVE}")
    table.recover(promise)
    with pytest.raises(TwinlessError, match="neither in"):
        table.commit(promise)


def test_what_changed_in_the_gap_is_archived_as_it_now_is(people, tmp_path):
    table, promise = prepare_and_lose_the_locks(people, tmp_path)
    execute(
        people,
        "ALTER TABLE people ADD city TEXT",
        "UPDATE people SET name = 'new', city = 'Oslo' WHERE id = 3",
        "DELETE FROM people WHERE id IN (1, 4)",
    )
    table.commit(promise)
    assert ids(people) == [2, 5]
    assert undo(spec(people), "one") == 1
    assert rows(people)[1] == (3, "new", "Oslo")


def test_a_child_from_the_gap_holds_up_the_commit_until_it_is_moved(people, tmp_path):
    table, promise = prepare_and_lose_the_locks(people, tmp_path)
    add_orders(people, "ON DELETE CASCADE", person=3)
    table.recover(promise)
    with pytest.raises(TwinlessError, match="orders"):
        table.commit(promise)
    assert (rows(people), rows(people, "orders")) == (PEOPLE, [(3,)])
    execute(people, "UPDATE orders SET person = 1")
    table.commit(promise)
    assert ids(people) == [1, 2, 5]


def test_a_run_in_the_gap_cannot_make_both_twins_go(people, tmp_path):
    table, promise = prepare_and_lose_the_locks(people, tmp_path)
    delete(people, tmp_path, run="two", removed=(0, 1), twins=(2, 3))
    with pytest.raises(TwinlessError, match="twinless undo two"):
        table.commit(promise)
    assert ids(people) == [3, 4, 5]
    undo(spec(people), "two")
    table.commit(promise)
    assert ids(people) == [1, 2, 5]


def test_a_run_in_the_gap_may_remove_the_same_rows(people, tmp_path):
    table, promise = prepare_and_lose_the_locks(people, tmp_path)
    delete(people, tmp_path, run="two")
    table.commit(promise)
    assert (ids(people), ids(people, ARCHIVE)) == ([1, 2, 5], [3, 4])
