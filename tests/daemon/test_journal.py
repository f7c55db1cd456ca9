import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from twinless.daemon.journal.commands import count_due
from twinless.daemon.journal.history import history, look_up
from twinless.daemon.journal.lock import daemon_is_running
from twinless.daemon.journal.stored import Entry
from twinless.daemon.journal.writer import Journal
from twinless.daemon.report import Report
from twinless.protocol.errors import InputError, TwinlessError
from twinless.protocol.run.states import State


def entry(run, status="done"):
    report = Report(run=run, job="job", leader="bank", status=status, created=datetime.now(UTC))
    return Entry(report=report, parties=("bank", "shop"))


async def test_one_daemon_for_each_state_folder(tmp_path):
    assert not daemon_is_running(tmp_path)
    async with Journal(tmp_path):
        assert daemon_is_running(tmp_path)
        assert tmp_path.stat().st_mode & 0o777 == 0o700
        with pytest.raises(TwinlessError, match="another daemon"):
            await Journal(tmp_path).__aenter__()
    assert not daemon_is_running(tmp_path)


async def test_history_and_prefixes(tmp_path):
    assert history(tmp_path) == []
    async with Journal(tmp_path) as journal:
        for run in ("2027-ab", "2027-ac"):
            await journal.save(entry(run))
    assert [report.run for report in history(tmp_path)] == ["2027-ac", "2027-ab"]
    assert look_up(tmp_path, "2027-ab").run == "2027-ab"
    for prefix, words in (("2027-a", "more than one"), ("2028", "no run"), ("", "no run")):
        with pytest.raises(InputError, match=words):
            look_up(tmp_path, prefix)


async def test_progress_moves_no_checkpoint_and_revives_no_run(tmp_path):
    async with Journal(tmp_path) as journal:
        await journal.save(entry("live", "waiting"))
        await journal.save(entry("over"))
        for run in ("live", "over"):
            await journal.update_report(entry(run, "running").report)
        (live,) = await journal.unfinished()
        assert (live.report.status, live.checkpoint.state) == ("running", State.WAITING)
    assert look_up(tmp_path, "over").status == "done"


async def test_a_full_disk_changes_nothing(tmp_path):
    async with Journal(tmp_path) as journal:
        journal._database.execute("PRAGMA max_page_count = 60")
        with pytest.raises(TwinlessError, match="full"):
            await journal.save(entry("large", "waiting"), bytes(10**6))
        assert await journal.unfinished() == []


async def test_a_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "journal.db")) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(TwinlessError, match="newer twinless"):
        await Journal(tmp_path).__aenter__()


async def test_version_1_opens(tmp_path):
    """A pinned journal. When the format changes, this must pass through a migration."""
    with closing(sqlite3.connect(tmp_path / "journal.db")) as database:
        database.executescript(Path(__file__).with_name("journal-v1.sql").read_text())
    async with Journal(tmp_path) as journal:
        (in_doubt,) = await journal.unfinished()
        assert (in_doubt.checkpoint.state, in_doubt.checkpoint.counts.common) == ("prepared", 40)
        assert await journal.transaction(count_due) == 1
    failed, done = (report for report in history(tmp_path) if report.over)
    assert (done.summary.group_sizes, failed.failure.reason) == ({2: 2, 3: 12}, "refused")
