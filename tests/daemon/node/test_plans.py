"""Limits over time, plans and approvals, the record of removals, and undoing."""

import asyncio
import sqlite3
from contextlib import closing
from functools import partial

import pytest
import pytest_asyncio

from tests.support.clock import Calendar
from tests.support.federation import federation
from tests.support.threads import Threads
from twinless.daemon.api.records import commands_of
from twinless.daemon.journal import counted
from twinless.daemon.journal.access import open_journal
from twinless.daemon.journal.explain import explain
from twinless.daemon.outputs.consent import PartyConsent
from twinless.daemon.runs import alone
from twinless.daemon.settings.config import Job as Settings
from twinless.protocol.errors import Reason

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]


def table(cells):
    """A row for each letter, numbered from 1. A dash is a missing row, and a space a blank one."""
    return {str(row): {"x": cell.strip()} for row, cell in enumerate(cells, 1) if cell != "-"}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def net(tmp_path_factory):
    async with federation(tmp_path_factory.mktemp("plans"), executor=Threads()) as members:
        yield members


@pytest.fixture
def calendar(monkeypatch):
    return Calendar(monkeypatch)


class Job:
    """The bank leads, and has a file. The shop has a file, or deletes from a database."""

    def __init__(self, net, cells, bank=None, shop=None, deletes=False, **settings):
        self.bank, self.shop = net
        own = {"bank": bank or {}, "shop": shop or {}}
        self.name = net.add_job(dict.fromkeys(own, table(cells)), own, **settings)
        self.path = self.shop.folder / f"{self.name}.db"
        if deletes:
            self.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, x TEXT)")
            for row_id, row in table(cells).items():
                self.sql("INSERT INTO t VALUES (?, ?)", row_id, row["x"])
            self.shop.change(self.name, source=f"sqlite:///{self.path}", table="t", apply="delete")

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.path)) as database, database:
            return database.execute(statement, values).fetchall()

    def rows(self):
        return "".join(str(row) for (row,) in self.sql("SELECT id FROM t"))

    def export(self, cells):
        for member in (self.bank, self.shop):
            member.export(self.name, table(cells))

    def kept(self, member=None, name="kept"):
        return "".join((member or self.bank).latest(self.name, name))

    async def run(self, **fields):
        report = await self.bank.run(self.name, **fields)
        self.theirs = await self.shop.outcome(report.run)
        return report

    async def remove(self):
        await self.shop.approve(await self.run())
        return await self.run()


async def test_rows_go_once_they_are_approved_and_new_ones_wait(net):
    job = Job(net, "abab", deletes=True)
    plan = await job.run()
    assert (plan.summary.removed, plan.summary.awaiting, plan.summary.awaiting_at) == (
        0,
        2,
        ["shop"],
    )
    assert job.bank.pairs(plan, "plan") == job.shop.pairs(plan, "plan") == {"3": "1", "4": "2"}
    assert job.rows() == job.kept() == "1234" and not job.bank.commanded(plan)
    assert (job.theirs.summary.held_back.not_approved, plan.summary.held_back.not_approved) == (
        2,
        0,
    )

    approved = await job.shop.approve(plan, requested_by="dpo")
    assert [(it.who, it.revoked) for it in approved.approvals] == [("dpo", False)]
    job.bank.export(job.name, table("ababa"))
    job.sql("INSERT INTO t VALUES (5, 'a')")
    report = await job.run(requested_by="nightly")
    assert (report.summary.removed, job.bank.pairs(report, "plan")) == (2, {"5": "1"})
    assert job.rows() == job.kept() == "125"
    (command,) = commands_of(job.shop.config, report.run)
    assert (command.ids, command.kept_ids) == (["3", "4"], ["1", "2"])
    (row,) = explain(job.shop.config.state, ["4"], job.name)
    assert (row.run, row.kept_id, row.leader, row.approval.who) == (report.run, "2", "bank", "dpo")
    assert explain(job.bank.config.state, ["4"], job.name)[0].requested_by == "nightly"


async def test_an_approval_is_of_both_rows_cells(net):
    job = Job(net, "abab", deletes=True)
    await job.shop.approve(await job.run(dry_run=True))
    job.sql("UPDATE t SET x = 'c' WHERE x = 'a'")
    report = await job.run()
    assert (job.bank.pairs(report), job.bank.pairs(report, "plan")) == ({"4": "2"}, {"3": "1"})


@pytest.mark.parametrize("end", ["revoked", "expired"])
async def test_an_approval_ends(net, calendar, end):
    job = Job(net, "aa", deletes=True)
    earlier, plan = await job.run(), await job.run()
    for report in (earlier, plan):
        await job.shop.approve(report)
    if end == "revoked":
        await job.shop.approve(plan, revoke=True)
    else:
        calendar.wait(31)
        assert (
            "no plan from the last 30 days"
            in (await job.shop.ask(action="approve", run=plan.run)).error
        )
    assert (await job.run()).summary.awaiting == 1 and job.rows() == "12"


async def test_a_party_that_starts_to_delete_must_approve_rows_that_are_on_its_record(net):
    job = Job(net, "aa", deletes=True)
    job.shop.change(job.name, apply="files")
    first = await job.run()
    job.shop.change(job.name, apply="delete")
    second = await job.run()
    assert (first.summary.removed, second.summary.removed, job.rows()) == (1, 0, "12")
    third = await job.remove()
    assert job.rows() == "1"
    assert f"run {third.run} has removed" in (await job.shop.undo(first)).failure.text
    assert (await job.shop.undo(third)).summary.restored == 1 and job.rows() == "12"


async def test_a_plans_twin_stays_the_twin_until_the_keep_rule_changes(net):
    job = Job(net, "aa", {"keep": "last"}, {"approve": True})
    assert job.bank.pairs(await job.run(), "plan") == {"1": "2"}
    job.export("aaa")
    assert job.bank.pairs(await job.run(), "plan") == {"1": "2", "3": "2"}
    job.bank.change(job.name, keep="first")
    assert job.bank.pairs(await job.run(), "plan") == {"2": "1", "3": "1"}


async def test_a_dry_run_on_named_ids_does_not_change_a_plans_twin(net):
    job = Job(net, "aaa", deletes=True)
    await job.shop.approve(await job.run())
    await job.run(ids=["2", "3"], dry_run=True)
    assert job.bank.pairs(await job.run()) == {"2": "1", "3": "1"}


async def test_a_row_on_the_record_is_never_kept_while_its_group_has_another(net):
    job = Job(net, "aa")
    await job.run()
    job.bank.change(job.name, keep="last")
    assert job.bank.pairs(await job.run()) == {"2": "1"}


async def test_a_follower_holds_back_a_twin_that_only_its_record_has(net):
    one = Job(net, "aa")
    await one.run()
    same_file = {"source": one.shop.config.jobs[one.name].source}
    other = Job(net, "aa", {"keep": "last"}, same_file)
    report = await other.run()
    assert (report.summary.removed, report.summary.awaiting_at) == (0, ["shop"])
    assert other.theirs.summary.held_back.twin_removed == 1


async def test_a_job_keeps_its_record_when_its_source_changes(net):
    job = Job(net, "aa")
    await job.run()
    moved = job.bank.config.jobs[job.name].path.with_suffix(".new.csv")
    job.bank.change(job.name, source=str(moved))
    job.bank.export(job.name, dict(reversed(table("aa").items())))
    assert job.bank.pairs(await job.run()) == {"2": "1"}


@pytest.mark.parametrize(
    ("cells", "kept"),
    [("aab", "13"), ("acb", "123"), ("-ab", "23")],
    ids=["same", "changed", "twin gone"],
)
async def test_a_row_that_a_peer_deleted_stays_removed_while_it_and_its_twin_last(net, cells, kept):
    job = Job(net, "aab", deletes=True)
    await job.remove()
    job.bank.export(job.name, table(cells))
    summary = (await job.run()).summary
    assert (summary.still_removed, summary.no_longer_duplicates) == (kept == "13", kept != "13")
    assert job.kept() == kept


async def test_a_run_on_named_ids_puts_no_row_back_for_later_runs(net):
    job = Job(net, "aab")
    await job.run()
    assert (await job.run(ids=["2", "3"])).summary.no_longer_duplicates == 0
    job.shop.export(job.name, table("a-b"))
    await job.run()
    assert job.kept() == "13"


async def test_a_row_that_is_no_longer_a_duplicate_is_kept_also_after_an_undo(net):
    job = Job(net, "aa")
    await job.run()
    job.export("aabb")
    job.shop.export(job.name, table("acbb"))
    second = await job.run()
    assert (second.summary.no_longer_duplicates, job.kept()) == (1, "123")
    await job.bank.undo(second)
    assert job.kept() == job.kept(job.shop) == "1234"


async def test_blank_and_protected_rows_never_match(net):
    protect = net["shop"].folder / "protect.txt"
    protect.write_text("id\n4\nnot-here\n")
    job = Job(net, "  aaa", shop={"protect": protect})
    assert job.bank.pairs(await job.run()) == {"5": "3"}
    assert (job.theirs.summary.blank, job.theirs.summary.protected, job.theirs.common) == (2, 1, 5)
    assert "lacks 1 of the IDs that `protect` lists" in job.theirs.summary.notes[0]
    protect.write_text("")
    for member in net:
        member.change(job.name, blank_rows="match")
    assert job.bank.pairs(await job.run()) == {"2": "1", "4": "3", "5": "3"}
    protect.unlink()
    assert (await job.run()).failure.reason is Reason.INPUT
    assert "protect.txt" in job.theirs.failure.text


@pytest.mark.parametrize("line", ["2,1", "2; Ann", "2\tAnn", "002", "2.0"])
async def test_a_slip_in_the_protect_file_fails_the_run(net, line):
    protect = net["shop"].folder / "protect.txt"
    protect.write_text(line)
    job = Job(net, "aa", shop={"protect": protect})
    assert (await job.run()).status == "failed"
    assert "spells differently" in job.theirs.failure.text


async def test_a_run_goes_by_the_protect_file_as_it_was_at_its_start(net, monkeypatch):
    def emptying(*args):
        protect.write_text("")
        return holds(*args)

    protect, holds = net["bank"].folder / "protect.txt", PartyConsent.holds
    job = Job(net, "aa")
    await job.run()
    protect.write_text("2")
    job.bank.change(job.name, protect=protect)
    job.shop.export(job.name, table("a"))
    monkeypatch.setattr(PartyConsent, "holds", emptying)
    assert (await job.run()).status == "done" and job.kept() == "12"


async def test_max_removed_counts_the_new_rows_of_30_days(net, calendar):
    def export(duplicates, rows=300):
        cells = {str(row): {"x": str(max(row, duplicates))} for row in range(rows)}
        for member in net:
            member.export(job.name, cells)

    job = Job(net, "a", {"keep": "first"}, {"max_removed": None})
    export(30)
    assert (await job.run(dry_run=True)).summary.removed == 30
    export(30, rows=100)
    first = await job.run()
    assert first.summary.removed == 30
    await job.bank.undo(first)
    export(31)
    assert (await job.run()).failure.party == "shop"
    calendar.wait(31)
    export(60)
    assert (await job.run()).summary.removed == 60


async def test_after_30_days_a_runs_commands_are_those_of_its_rows_on_the_record(net, calendar):
    def listed(report):
        return [(it.ids, it.kept_ids) for it in commands_of(job.bank.config, report.run)]

    job = Job(net, "aab")
    first, repeat = await job.run(), await job.run()
    job.export("aabb")
    second = await job.run()
    assert listed(first) == listed(repeat) == [(["2"], ["1"])]
    assert listed(second) == [(["2", "4"], ["1", "3"])]
    calendar.wait(31)
    recent = await job.run()
    assert (listed(first), listed(repeat)) == ([(["2"], ["1"])], [])
    assert listed(second) == [(["4"], ["3"])]
    assert listed(recent) == [(["2", "4"], ["1", "3"])]
    await job.bank.undo(first)
    assert listed(first) == []


async def test_a_max_removed_of_1_is_no_limit_on_a_table_that_is_new_each_day(net):
    job = Job(net, "a", max_removed=1)
    for day in range(3):
        job.export("---" * day + "aaa")
        assert (await job.run()).summary.removed == 2


async def test_twenty_rows_may_go_from_a_small_table(net):
    assert (await Job(net, "a" * 21, max_removed=None).run()).summary.removed == 20
    assert (await Job(net, "a" * 22, max_removed=None).run()).failure.reason is Reason.REFUSED


async def test_a_row_that_is_counted_already_cannot_be_tested_against_every_other(net):
    job = Job(net, "aaaaaaaaaa", shop={"max_removed": 0.2})
    outcomes = []
    for twin in range(3):
        guess = {str(row): {"x": "same" if row in (twin, 10) else str(row)} for row in range(11)}
        guess["10"]["x"] = guess[str(twin + 1)]["x"] = "guess"
        job.bank.export(job.name, guess)
        outcomes.append((await job.run(dry_run=True)).status)
    assert outcomes == ["done", "done", "failed"]


async def test_a_leader_that_fails_before_it_sends_the_pairs_keeps_no_trace_of_them(net):
    job = Job(net, "aa", deletes=True, leader="shop")
    job.sql("CREATE TRIGGER unlisted AFTER DELETE ON t BEGIN SELECT 1; END")
    assert "unlisted" in (await job.shop.run(job.name, dry_run=True)).failure.text
    with open_journal(job.shop.config.state) as database:
        assert counted.before(database, job.name, "") == (b"", b"")


async def test_only_a_full_run_moves_latest(net):
    job = Job(net, "aabb")
    full = await job.run()
    await job.run(ids=["1", "2"])
    await job.run(dry_run=True)
    for member in net:
        assert (member.config.jobs[job.name].output / "latest").resolve() == member.output(full)


async def test_every_party_gets_the_same_aligned_rows_also_after_an_undo(net):
    job = Job(net, "abacd", {"aligned": True}, deletes=True)
    job.bank.export(job.name, dict(reversed(table("aba-de").items())))
    removal = await job.remove()
    assert job.kept(job.bank, "aligned") == job.kept(job.shop, "aligned") == "235"
    await job.shop.undo(removal)
    await job.bank.outcome()
    assert job.kept(job.bank, "aligned") == job.kept(job.shop, "aligned") == "1235"


async def test_an_undo_waits_for_every_party_that_approves(net, calendar):
    job = Job(net, "aabb", {"approve": True}, deletes=True)
    await job.bank.approve(await job.run())
    removal = await job.remove()
    waiting = await job.bank.undo(removal)
    assert (waiting.summary.awaiting_at, waiting.summary.restored, job.rows()) == (
        ["shop"],
        0,
        "13",
    )
    calendar.wait(31)
    assert (await job.shop.undo(removal, ids=["2"])).summary.awaiting_at == ["bank"]
    assert (await job.bank.undo(removal)).summary.awaiting_at == ["shop"]

    undo = await job.shop.undo(removal, ids=["2"])
    assert (undo.summary.restored, job.rows(), job.kept(), job.kept(job.shop)) == (1, *["123"] * 3)
    for member in net:
        (command,) = commands_of(member.config, undo.run)
        assert (command.restore, command.ids) == (["2"], [])
        assert commands_of(member.config, removal.run)[0].ids == ["4"]
        assert member.report(removal.run).undone_rows == 1
        assert explain(member.config.state, ["2"], job.name)[0].undone.party == "shop"
    assert (await job.shop.undo(removal, ids=["2"])).failure.bad_input


async def test_an_undo_that_waits_can_be_cancelled_until_it_is_made(net):
    job = Job(net, "aa", {"approve": True}, deletes=True)
    await job.bank.approve(await job.run())
    removal = await job.remove()
    waiting = [await job.shop.undo(removal) for _ in range(2)][-1]
    cancelled = await job.shop.ask(action="cancel", run=waiting.run)
    assert cancelled.report.withdrawn
    waiting = await job.bank.undo(removal)
    assert (waiting.summary.awaiting_at, job.rows()) == (["shop"], "1")
    await job.bank.outcome((await job.shop.undo(removal)).run)
    too_late = await job.bank.ask(action="cancel", run=waiting.run)
    assert (too_late.report.withdrawn, job.rows()) == (None, "12")


async def test_an_undo_ends_the_approval(net):
    job = Job(net, "aa", deletes=True)
    await job.shop.undo(await job.remove())
    assert (await job.run()).summary.awaiting == 1 and job.rows() == "12"
    await job.remove()
    assert job.rows() == "1"


async def test_both_runs_that_deleted_one_id_can_be_undone(net):
    job = Job(net, "abab", deletes=True)
    first = await job.remove()
    job.sql("INSERT INTO t VALUES (3, 'a ')")
    job.shop.change(job.name, approve=False)
    second = await job.run()
    for removal in (second, first):
        await job.bank.outcome((await job.shop.undo(removal)).run)
    assert job.rows() == job.kept() == job.kept(job.shop) == "1234"
    assert job.sql("SELECT x FROM t WHERE id = 3") == [("a ",)]


async def test_an_undo_that_one_party_cannot_make_changes_nothing_anywhere(net):
    job = Job(net, "aa", shop={"approve": False}, deletes=True)
    removal = await job.run()
    job.sql("INSERT INTO t VALUES (2, 'someone else')")
    assert (await job.bank.undo(removal)).failure.party == "shop"
    assert job.kept() == "1" and not explain(job.bank.config.state, ["2"], job.name)[0].undone
    job.sql("DELETE FROM t WHERE id = 2")
    job.sql("DELETE FROM t_twinless_archive")
    assert (await job.bank.undo(removal)).status == "failed"
    assert "neither the table nor its archive" in (await job.shop.outcome()).failure.text


async def test_only_a_removal_can_be_undone(net):
    job = Job(net, "aa", shop={"approve": True})
    for report in (await job.run(dry_run=True), await job.run()):
        assert "nothing to undo" in (await job.bank.ask(action="undo", run=report.run)).error


async def test_an_undo_alone_restores_one_party(net):
    job = Job(net, "aa", deletes=True)
    await job.remove()
    report = await asyncio.to_thread(alone.undo_alone, job.shop.config, job.theirs, None, "ops")
    assert (report.summary.restored, job.rows(), job.kept(job.shop), job.kept()) == (
        1,
        "12",
        "12",
        "1",
    )
    assert explain(job.shop.config.state, ["2"], job.name)[0].undone.requested_by == "ops"
    assert commands_of(job.shop.config, report.run)[0].restore == ["2"]


async def test_an_undo_fails_if_some_rows_have_left_the_archive(net):
    job = Job(net, "aabb", shop={"approve": False}, deletes=True)
    removal = await job.run()
    job.sql("DELETE FROM t_twinless_archive WHERE id = 2")
    assert "1 of the rows" in (await job.shop.undo(removal)).failure.text and job.rows() == "13"
    assert (await job.shop.undo(removal, ids=["4"])).summary.restored == 1


async def test_a_new_cell_that_cannot_be_cleaned_does_not_block_an_undo(net):
    job = Job(net, "11", shop={"approve": False, "clean": {"x": "number"}}, deletes=True)
    removal = await job.run()
    job.sql("INSERT INTO t VALUES (3, 'ask')")
    assert (await job.shop.undo(removal)).summary.restored == 1 and job.rows() == "123"


async def test_an_undo_that_restores_nothing_writes_nothing(net):
    job = Job(net, "aab", shop={"approve": True})
    await job.remove()
    nothing = await job.run()  # it is not the first to remove its row
    job.shop.export(job.name, table("--b"))
    undo = await job.bank.undo(nothing)
    assert "no rows to restore" in (await job.shop.outcome(undo.run)).summary.notes[0]
    assert job.kept(job.shop) == "13"


async def test_an_undo_says_which_rows_a_file_no_longer_has(net):
    job = Job(net, "aab")
    removal = await job.run()
    job.bank.export(job.name, table("a-b"))
    assert "no longer has 1 of these rows" in (await job.bank.undo(removal)).summary.notes[1]


async def test_undoing_one_run_leaves_out_what_another_removed_even_if_it_has_changed(net):
    job = Job(net, "aa")
    await job.run()
    job.bank.export(job.name, table("ccbb"))
    job.shop.export(job.name, table("aabb"))
    await job.bank.undo(await job.run())
    assert job.kept() == job.kept(job.shop) == "134"


async def test_a_killed_undo_alone_says_how_to_finish_it(net, monkeypatch):
    def killed(_config, _entry, data, _error=None):
        data.table.roll_back()  # as the database does when the process dies
        raise RuntimeError

    job = Job(net, "aa", shop={"approve": False}, deletes=True)
    await job.run()
    undo = partial(asyncio.to_thread, alone.undo_alone, job.shop.config, job.theirs, None, "ops")
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(alone, "_finish", killed)
        await undo()
    reply = await job.shop.ask(action="cancel", run=job.shop.report().run)
    assert f"twinless undo {job.theirs.run} --alone" in reply.error
    await undo()
    assert job.rows() == "12" and (await job.run()).status == "done"


@pytest.mark.parametrize("protected", [False, True])
async def test_a_peers_empty_export_does_not_remove_a_row_that_is_back_in_kept(net, protected):
    protect = net["bank"].folder / "protect.txt"
    protect.write_text("")
    job = Job(net, "aa", {"protect": protect})
    await job.run()
    if protected:
        protect.write_text("2")
    else:
        job.shop.export(job.name, table("ab"))
        await job.run()
    job.shop.config.jobs[job.name].path.write_text("id,x\n")
    for _ in range(2):
        assert (await job.run()).status == "done" and job.kept() == "12"
    with open_journal(job.bank.config.state) as database:
        query = "SELECT count(back_in_kept) FROM transactions WHERE job = ?"
        assert database.execute(query, (job.name,)).fetchone() == (1,)


async def test_a_removed_row_needs_a_new_approval_for_a_new_twin_only(net, calendar):
    job = Job(net, "aab", shop={"approve": True})
    await job.remove()
    calendar.wait(40)
    assert (await job.run()).summary.removed == 1
    job.export("abb")
    report = await job.run()
    assert (job.kept(job.shop), job.shop.commanded(report)) == ("123", [])


async def test_the_approval_of_a_row_that_was_on_the_record_lasts(net, calendar):
    job = Job(net, "aa")
    await job.run()
    job.shop.change(job.name, approve=True)
    await job.remove()
    calendar.wait(31)
    assert (await job.run()).summary.removed == 1


async def test_a_row_that_changes_and_is_removed_again_stays_removed(net):
    job = Job(net, "aa", shop={"approve": False}, deletes=True)
    await job.run()
    job.sql("INSERT INTO t VALUES (2, 'a')")
    job.bank.export(job.name, table("bb"))
    for _ in range(2):
        await job.run()
        assert job.kept() == job.rows() == "1"


async def test_a_run_that_fails_for_one_partys_min_common_has_the_count_at_the_other(net):
    job = Job(net, "abcd", {"min_common": 1})
    job.shop.export(job.name, table("ab"))
    report = await job.run()
    assert (report.failure.reason, report.common, job.theirs.common) == (Reason.FEW_COMMON, 2, 2)


async def test_tables_share_a_record_only_if_they_are_the_same():
    def identity(source, table):
        return Settings(
            parties=["a", "b"], match="ordered", id="id", source=source, table=table
        ).identity

    usual = identity("postgresql://one:secret@db/crm", "customers")
    assert usual == identity("postgres://other@db:5432/crm?sslmode=require", "public.customers")
    assert "secret" not in usual
    assert usual != identity("postgresql://db:5433/crm", "customers")
    assert usual != identity("postgresql://db/crm", "eu.customers")


async def test_jobs_on_one_source_decide_one_after_the_other(net):
    one = Job(net, "aabb")
    same = [{"source": member.config.jobs[one.name].source} for member in net]
    other = Job(net, "aabb", same[0] | {"keep": "last"}, same[1])
    first, second = await asyncio.gather(one.run(), other.run())
    assert one.shop.pairs(first) == other.shop.pairs(second) != {}
