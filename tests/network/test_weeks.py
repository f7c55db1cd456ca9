"""A seeded model of many weeks, on whole daemons. TWINLESS_WEEKS sets how many seeds are played.

Two jobs share each party's source. A party has a file or deletes from a database, approves or does
not, and has a reader that obeys its commands. Between runs, the data and the keep rules change.
"""

import asyncio
import os
import sqlite3
from collections import defaultdict
from contextlib import closing
from random import Random

import pytest

from tests.support.clock import Calendar
from tests.support.federation import eventually, federation
from tests.support.threads import Threads
from twinless.daemon.journal import commands
from twinless.daemon.journal.access import open_journal
from twinless.daemon.runs.alone import undo_alone

pytestmark = pytest.mark.slow

SEEDS = int(os.environ.get("TWINLESS_WEEKS", "5"))
STEPS = 30
#: For each party, whether it deletes. The first leads the first job.
SET_UPS = [(False, True), (True, False), (False, False), (True, True), (False, True, False)]


class Party:
    def __init__(self, member, place, deletes):
        self.member, self.place, self.deletes = member, place, deletes
        self.path = member.folder / ("table.db" if deletes else "table.csv")
        #: The (ID, its cell, twin, its cell) that a person here has approved.
        self.approved = set()
        if deletes:
            self.sql("CREATE TABLE t (id TEXT PRIMARY KEY, x TEXT)")

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.path)) as database, database:
            return database.execute(statement, values).fetchall()

    def table(self):
        return {row_id for (row_id,) in self.sql("SELECT id FROM t")}

    async def dropped(self):
        """What the reader of commands has taken out, once it has had them all."""

        def all_sent():
            with open_journal(self.member.config.state) as database:
                return not commands.count_due(database)

        await eventually(all_sent)
        dropped = set()
        for command in self.member.commands:
            dropped = (dropped | set(command["ids"])) - set(command["restore"])
        return dropped


class Model:
    def __init__(self, net, random, deletes, calendar):
        self.net, self.random, self.calendar = net, random, calendar
        self.parties = [Party(member, n, deletes[n]) for n, member in enumerate(net)]
        #: By ID, a cell for each party. It is in the order of the files.
        self.rows = {}
        self.ids = (f"r{number}" for number in range(10**6))
        #: By ID, the twin for which it went, and the run that was first to remove it.
        self.gone, self.twins = {}, set()
        self.plans, self.in_line = [], True
        approves = [it.deletes or random.random() < 0.4 for it in self.parties]
        #: By job: its leader, and the rows in the plan of its last run.
        self.jobs, self.waiting = {}, {}
        for leader in (self.parties[0], random.choice(self.parties)):
            own = {}
            for party in self.parties:
                source = f"sqlite:///{party.path}" if party.deletes else str(party.path)
                own[party.member.name] = {"source": source, "approve": approves[party.place]}
                if party.deletes:
                    own[party.member.name] |= {"table": "t", "apply": "delete"}
            tables = {name: {"r": {"x": ""}} for name in own}
            self.jobs[net.add_job(tables, own, leader=leader.member.name)] = leader.member
        self.approvers = [party for party in self.parties if approves[party.place]]
        for _ in range(8):
            self.add_row()

    # The data

    def export(self):
        for party in self.parties:
            if not party.deletes:
                table = {row_id: {"x": cells[party.place]} for row_id, cells in self.rows.items()}
                party.member.export(next(iter(self.jobs)), table)

    def in_databases(self, statement, row_id):
        for party in self.parties:
            if party.deletes:
                party.sql(statement.format(cell=self.rows[row_id][party.place]), row_id)

    def cells(self):
        return tuple(self.random.choice("ab") for _ in self.parties)

    def add_row(self):
        row_id = next(self.ids)
        self.rows[row_id] = self.cells()
        self.in_databases("INSERT INTO t VALUES (?, '{cell}')", row_id)
        self.export()

    def free_row(self):
        """One on which no removal rests. Users who delete a twin lose the row themselves."""
        free = [row for row in self.rows if row not in self.gone and row not in self.twins]
        return self.random.choice(free) if len(free) > 1 else None

    def change_row(self):
        if row_id := self.free_row():
            self.rows[row_id] = self.cells()
            self.in_databases("UPDATE t SET x = '{cell}' WHERE id = ?", row_id)
            self.export()

    def drop_row(self):
        if row_id := self.free_row():
            self.in_databases("DELETE FROM t WHERE id = ?", row_id)
            del self.rows[row_id]
            self.export()

    def re_sort(self):
        self.rows = dict(self.random.sample(list(self.rows.items()), len(self.rows)))
        self.export()

    def change_keep(self):
        job, leader = self.random.choice(list(self.jobs.items()))
        leader.change(job, keep=self.random.choice(["first", "last", {"greatest": "id"}]))

    def wait(self):
        self.calendar.wait(self.random.choice([7, 7, 35]))
        self.plans = []

    # What people do

    async def everywhere(self, report):
        assert report.failure is None, report.failure.text
        return [await party.member.outcome(report.run) for party in self.parties]

    def pair(self, party, row_id, twin):
        return row_id, self.rows[row_id][party.place], twin, self.rows[twin][party.place]

    async def run(self, job=None):
        dry_run = job is None and self.random.random() < 0.15
        job = job or self.random.choice(list(self.jobs))
        report = await self.jobs[job].run(job, dry_run=dry_run)
        await self.everywhere(report)
        if report.summary.planned:
            plan = self.jobs[job].pairs(report, "plan")
            shown = [{self.pair(it, *pair) for pair in plan.items()} for it in self.parties]
            self.plans.append((report, shown))
        if dry_run:
            return report
        removed = self.jobs[job].pairs(report)
        for row_id, twin in removed.items():
            assert self.rows[row_id] == self.rows[twin], "a wrong removal"
            for party in self.approvers:
                assert self.pair(party, row_id, twin) in party.approved, "not approved"
            self.gone.setdefault(row_id, (twin, report.run))
            self.twins.add(twin)
        waiting = self.jobs[job].pairs(report, "plan").keys() if report.summary.planned else set()
        for party in self.parties:
            assert party.member.pairs(report) == removed
            if self.in_line:
                assert (
                    set(party.member.latest(job)) == self.rows.keys() - self.gone.keys() | waiting
                )
        self.waiting[job] = set(waiting)
        return report

    async def approve(self, everyone=False):
        if self.plans:
            report, shown = self.plans[-1] if everyone else self.random.choice(self.plans[-2:])
            for party in self.approvers:
                if everyone or self.random.random() < 0.75:
                    await party.member.approve(report)
                    party.approved |= shown[party.place]

    def choose_undo(self):
        run = self.random.choice(sorted({run for _, run in self.gone.values()}))
        rows = [row_id for row_id, (_, first) in self.gone.items() if first == run]
        some = self.random.sample(rows, 1) if self.random.random() < 0.4 else None
        return self.parties[0].member.report(run), some or rows, some

    async def undo(self):
        if not self.gone or not self.in_line:
            return
        removal, rows, ids = self.choose_undo()
        for party in self.random.sample(self.parties, len(self.parties)):
            report = await party.member.undo(removal, ids=ids)
            reports = await self.everywhere(report)
            if not report.summary.awaiting_at:
                break
            await self.check()
        assert [it.summary.restored for it in reports] == [len(rows)] * len(reports)
        for row_id in rows:
            del self.gone[row_id]
        for party in self.parties:
            party.approved = {pair for pair in party.approved if pair[0] not in rows}
            kept = (self.rows.keys() - self.gone.keys()) | (
                self.waiting[removal.job] & self.rows.keys()
            )
            assert set(party.member.latest(removal.job)) == kept

    async def undo_alone(self):
        if self.gone and self.in_line:
            removal, rows, ids = self.choose_undo()
            party = self.random.choice(self.parties)
            own = party.member.report(removal.run)
            report = await asyncio.to_thread(undo_alone, party.member.config, own, ids, None)
            assert report.summary.restored == len(rows)
            assert not await party.dropped() & set(rows)
            self.in_line = False

    # What must hold

    async def check(self):
        groups = defaultdict(set)
        for row_id, cells in self.rows.items():
            groups[cells].add(row_id)
        for party in self.parties:
            views = [self.rows.keys() - await party.dropped()]
            views += [party.table()] if party.deletes else []
            for rows in views:
                assert all(group & rows for group in groups.values()), "a group lost its last row"
                assert self.rows.keys() - rows <= self.gone.keys(), "a row that no run removed"
                assert not self.in_line or rows == self.rows.keys() - self.gone.keys()

    async def converge(self):
        for job in self.jobs:
            await self.run(job)
            await self.approve(everyone=True)
            report = await self.run(job)
            await self.check()
            if self.in_line:
                assert not report.summary.awaiting
                left = [cells for row_id, cells in self.rows.items() if row_id not in self.gone]
                assert len(left) == len(set(self.rows.values()))


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_many_weeks(tmp_path, monkeypatch, seed):
    random, deletes = Random(seed), SET_UPS[seed % len(SET_UPS)]
    names = ("bank", "shop", "clinic")[: len(deletes)]
    async with federation(tmp_path, names, Threads()) as net:
        model = Model(net, random, deletes, Calendar(monkeypatch))
        changes = [model.add_row, model.add_row, model.change_row, model.drop_row, model.re_sort]
        steps = [*changes, model.change_keep, model.wait, model.undo, model.undo]
        steps += 4 * [model.run] + 3 * [model.approve]
        for number in range(STEPS if len(deletes) == 2 else STEPS // 3):
            if number == STEPS // 2:
                await model.converge()
            if asyncio.iscoroutine(step := random.choice(steps)()):
                await step
            await model.check()
        if seed % 3 == 1:
            await model.undo_alone()
            await model.check()
        while len(set(model.rows.values())) == len(model.rows):
            model.add_row()
        await model.converge()
        assert model.gone
