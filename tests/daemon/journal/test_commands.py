import asyncio
import json
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
import structlog

from tests.support.brokered import running, until
from tests.support.clock import Calendar
from twinless.daemon import clock
from twinless.daemon.journal import commands, record
from twinless.daemon.journal.schema import upgrade
from twinless.daemon.journal.stored import connect
from twinless.daemon.journal.writer import Journal
from twinless.daemon.local.memory import MemoryControl
from twinless.daemon.observability.monitor import Monitor
from twinless.daemon.outputs import outbox
from twinless.daemon.outputs.commands import removal_commands, restore_commands
from twinless.daemon.tables.spec import ID_JOINER


@pytest.fixture
def db(tmp_path):
    with closing(sqlite3.connect(":memory:")) as database:
        upgrade(database, tmp_path)
        yield database


def removal(run, ids, job="job"):
    return removal_commands(run, job, pl.Series(ids), pl.Series([f"twin of {i}" for i in ids]))


def commit(db, run, made):
    commands.stage(db, run, made)
    commands.release(db, run)


def send(db):
    due = commands.next_due(db, 100)
    for number, _ in due:
        commands.note_sent(db, number)
    return [json.loads(command) for _, command in due]


def test_commands_are_cut_by_count_and_by_size_and_keep_ids_beside_their_twins():
    ids = [str(number) for number in range(12_000)]
    made = list(removal("r", ids))
    assert [(each.part, each.parts) for each in made] == [(1, 3), (2, 3), (3, 3)]
    assert max(len(each.ids) for each in made) <= 5000
    assert [i for each in made for i in each.ids] == ids
    assert all(each.kept_ids == [f"twin of {i}" for i in each.ids] for each in made)
    long = list(removal("r", ["x" * 100_000] * 40))
    assert max(len(each.model_dump_json()) for each in long) < 1.3 * 2**20
    assert list(restore_commands("r", "job", pl.Series([], dtype=pl.String))) == []


def test_an_id_of_several_columns_is_a_list():
    ids = pl.Series([f"7{ID_JOINER}a"])
    (made,) = restore_commands("r", "job", ids)
    assert (made.restore, made.ids, made.kept_ids) == ([["7", "a"]], [], [])
    assert next(restore_commands("r", "job", ids, split=False)).restore == ids.to_list()


def test_staged_commands_are_invisible_and_go_out_in_the_order_of_their_commits(db):
    for run in ("first", "second", "dropped"):
        commands.stage(db, run, removal(run, ["stale"] * 6000))
        commands.stage(db, run, removal(run, [run]))
    assert (send(db), commands.of_run(db, "first")) == ([], [])
    commands.discard(db, "dropped")
    for run in ("second", "first", "dropped"):
        commands.release(db, run)
    assert [command["ids"] for command in send(db)] == [["second"], ["first"]]
    commands.release(db, "first")
    commands.discard(db, "first")
    assert send(db) == []
    assert commands.of_run(db, "first") == list(removal("first", ["first"]))


def test_a_repeat_leaves_out_what_was_restored_later_and_keeps_its_name(db):
    commit(db, "one", removal("one", ["1", "2"]))
    commit(db, "other", removal("other", ["1"], job="unrelated"))
    commit(db, "undo", restore_commands("undo", "job", pl.Series(["1"])))
    commit(db, "two", removal("two", ["1"]))
    assert [command["ids"] for command in send(db)] == [["1", "2"], ["1"], [], ["1"]]
    assert commands.replace_marker(db, "new") == 4
    again = [(c["run"], c["part"], c["ids"], c["kept_ids"], c["restore"]) for c in send(db)]
    assert again == [
        ("one", 1, ["2"], ["twin of 2"], []),
        ("other", 1, ["1"], ["twin of 1"], []),
        ("undo", 1, [], [], ["1"]),
        ("two", 1, ["1"], ["twin of 1"], []),
    ]
    assert [command.ids for command in commands.of_run(db, "one")] == [["2"]]


def test_a_restore_counts_for_every_job_with_the_same_record(db):
    for job in ("job", "sibling"):
        record.add_sources(db, {job: "one table"})
    commit(db, "one", removal("one", ["1", "2"]))
    commands.stage(db, "undo", restore_commands("undo", "sibling", pl.Series(["1"])))
    assert commands.of_run(db, "one")[0].ids == ["1", "2"]
    commands.release(db, "undo")
    assert commands.of_run(db, "one")[0].ids == ["2"]


def test_only_the_last_30_days_are_sent_again_however_often(db, monkeypatch):
    start = clock.now()

    def on_day(day):
        monkeypatch.setattr(clock, "now", lambda: start + timedelta(days=day))

    for day, run in ((0, "old"), (5, "recent")):
        on_day(day)
        commit(db, run, removal(run, ["1"]))
        send(db)
    for day, runs in ((29, ["old", "recent"]), (31, ["recent"]), (36, [])):
        on_day(day)
        commands.replace_marker(db, f"day {day}")
        assert [command["run"] for command in send(db)] == runs
    assert commands.of_run(db, "old")


def test_old_commands_are_dropped_unless_they_wait_or_restore(db, monkeypatch):
    commit(db, "sent", removal("sent", ["1"]))
    commit(db, "undo", restore_commands("undo", "job", pl.Series(["1"])))
    commit(db, "half sent", removal("half sent", ["2"] * 6000))
    for number, _ in commands.next_due(db, 3):
        commands.note_sent(db, number)
    Calendar(monkeypatch).wait(31)
    commands.drop_old(db)
    assert [len(commands.of_run(db, run)) for run in ("sent", "undo", "half sent")] == [0, 1, 2]


def test_a_command_that_waited_in_version_1_is_still_due(tmp_path):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript((Path(__file__).parents[1] / "journal-v1.sql").read_text())
        before = json.loads(db.execute("SELECT command FROM outbox").fetchone()[0])
        upgrade(db, tmp_path)
        assert send(db) == [before | {"kept_ids": [], "restore": []}]


async def test_the_outbox_finds_commands_that_another_process_released(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "_POLL_SECONDS", 0.02)
    sent = []
    async with Journal(tmp_path) as journal:
        box = outbox.Outbox(journal, MemoryControl(sent.append), Monitor(), structlog.get_logger())
        async with running(box.serve()):
            await box.flush()
            with closing(connect(tmp_path)) as other, other:
                commit(other, "alone", restore_commands("alone", "job", pl.Series(["1"])))
            await until(lambda: sent)
            await asyncio.sleep(0.1)
    assert [json.loads(command)["restore"] for command in sent] == [["1"]]
