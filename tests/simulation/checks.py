"""What must hold at every call on a table, and whenever all is quiet."""

import csv
import json
from collections import defaultdict

from tests.simulation.ring import BATCH_ROWS
from tests.support import oracle
from twinless.daemon.journal.stored import entries
from twinless.daemon.runs.folder import WorkFolder
from twinless.protocol.kinds import Kind
from twinless.protocol.psi.id_set import IdSet
from twinless.protocol.run.data import RunData
from twinless.protocol.run.states import COMMITTED, State


def check_call(leader, node, run, function, args):
    def stored(name):
        return (WorkFolder.of(leader.config.state, run).store / name).exists()

    if function in (RunData.commit, RunData.roll_back, RunData.open, RunData.wish_undo):
        decided = leader.state_of(run) in COMMITTED
        assert decided == (function is RunData.commit), f"{node.name} goes against the leader"
    elif function is RunData.fingerprints:
        assert not stored(f"tags-{args[0] // BATCH_ROWS}"), "a finished batch redone"
    elif args and args[0] in (IdSet.summary, IdSet.shard):
        assert not stored("alignment"), "finished alignment redone"


def check_all(world):
    runs = {node.name: {it.report.run: it for it in entries(node.journal, "")} for node in world}
    done = _agreed_outcomes(runs)
    starts = [request for _, request in world.asked if request.action in ("run", "undo")]
    led = [it for name in runs for it in runs[name].values() if it.report.leader == name]
    refused = sum(len(node.refusals) for node in world)
    assert len(starts) - refused <= len(led) <= len(starts), "a request ran twice or was lost"
    model = Model(world, runs)
    # Runs that share a record commit in the same order everywhere.
    order = world.leader.journal.execute("SELECT committed, run FROM transactions ORDER BY 1")
    for at, run in order.fetchall():
        assert run in done, "a failed run left its transaction behind"
        model.apply(runs[world.leader.name][run].report, at)
    for node in world:
        _check_nothing_left(node, done)
        model.check(node)


def _agreed_outcomes(runs):
    """The runs that are done."""
    done = set()
    for run in {run for known in runs.values() for run in known}:
        found = [known[run] for known in runs.values() if run in known]
        states = {entry.checkpoint.state for entry in found}
        assert states in ({State.DONE}, {State.FAILED}), f"the outcomes are {states}"
        if State.DONE in states:
            assert len(found) == len(runs), "a party never heard of a run that is done"
            done.add(run)
        for entry in found:
            failure = entry.report.failure
            assert (failure is None) == (run in done) == (entry.report.summary is not None)
            assert not (failure and "unexpected" in failure.text), failure.text
    return done


def _names_in(folder):
    return {path.name for path in folder.iterdir()} if folder.exists() else set()


def _check_nothing_left(node, done):
    journal = node.journal
    assert set(journal.column("SELECT run FROM transactions WHERE committed")) == done
    for table in ("transactions", "removals", "plans", "commands"):
        assert set(journal.column(f"SELECT run FROM {table}")) <= done, f"{table} left behind"
    assert not any(table.locked for table in node.tables.values()), "a table is still locked"
    assert not _names_in(node.config.state / "work"), "work files were left behind"
    for job in node.config.jobs.values():
        assert _names_in(job.output) <= done | {"latest"}, "outputs were left behind"


def _pairs_in(path):
    return dict(list(csv.reader(path.read_text().splitlines()))[1:]) if path.exists() else {}


class Model:
    """The runs that are done, played one after another in plain Python."""

    def __init__(self, world, runs):
        self._world, self._runs = world, runs
        #: By table: each removed row's twin, and the run that removed it first.
        self._removed = defaultdict(dict)
        #: By table and row, when it was last restored.
        self._restored = defaultdict(float)
        #: By job, the run that `latest` must name.
        self._latest = {}

    def apply(self, report, at):
        table = self._world.leader.config.jobs[report.job].table
        summaries = {name: known[report.run].report.summary for name, known in self._runs.items()}
        if report.kind is Kind.UNDO:
            if not self._undo(report, table, summaries, at):
                return
        else:
            self._remove(report, table, summaries, at)
        if report.kind is not Kind.DRY_RUN:
            self._latest[report.job] = report.run
            for node in self._world:
                kept = json.loads((_folder(node, report) / "kept.json").read_text())
                read = node.tables[table].as_read[report.run]
                assert kept == [it for it in read if it not in self._removed[table]], "wrong kept"

    def _remove(self, report, table, summaries, at):
        found, removed = self._duplicates(report, table), self._removed[table]
        gone = {
            row: twin
            for row, twin in found.items()
            if report.kind is Kind.REMOVE
            and all(self._approves(node, report, table, row, at) for node in self._world)
        }
        planned = {row: twin for row, twin in found.items() if row not in gone}
        for node in self._world:
            folder, summary = _folder(node, report), summaries[node.name]
            assert _pairs_in(folder / "groups.csv") == gone, "wrong rows"
            assert _pairs_in(folder / "plan.csv") == planned, "wrong rows in the plan"
            assert summary.removed == len(found if report.dry_run else gone), "wrong rows"
            assert json.loads((folder / "summary.json").read_text())["removed"] == summary.removed
        for row, twin in gone.items():
            removed.setdefault(row, (twin, report.run))
        assert not any(twin in removed for twin, _ in removed.values()), "a group was emptied"

    def _duplicates(self, report, table):
        leader = self._world[report.leader]
        job, read = leader.config.jobs[report.job], leader.tables[table].as_read[report.run]
        order = list(read)[:: -1 if job.keep == "last" else 1]
        order.sort(key=self._removed[table].__contains__)
        tables = {leader.name: {key: read[key] for key in order}}
        for node in self._world:
            tables.setdefault(node.name, node.tables[table].as_read[report.run])
        return oracle.removals(tables, job.match)

    def _approves(self, node, report, table, row, at):
        job = node.config.jobs[report.job]
        if not job.needs_approval or (job.apply != "delete" and row in self._removed[table]):
            return True
        words = [
            (approval.at.timestamp(), not approval.revoked)
            for entry in self._runs[node.name].values()
            for approval in entry.report.approvals
            if approval.at.timestamp() < at
            and row in _pairs_in(_folder(node, entry.report) / "plan.csv")
        ]
        return max([*words, (self._restored[table, row], False)])[1]

    def _undo(self, report, table, summaries, at):
        """False if it had to wait for a party, or had no row to restore."""
        removed, waits = self._removed[table], summaries[report.leader].awaiting_at
        assert all(summary.awaiting_at == waits for summary in summaries.values())
        rows = {row for row, (_, run) in removed.items() if run == report.undoes}
        request_id = self._runs[report.leader][report.run].report.request_id
        (named,) = (it.ids for _, it in self._world.asked if it.request_id == request_id)
        rows = set() if waits else rows.intersection(named or rows)
        for node in self._world:
            assert summaries[node.name].restored == len(rows), "wrong rows restored"
            if rows and node.config.jobs[report.job].needs_approval:
                assert any(
                    (it.report.leader, it.report.undoes) == (node.name, report.undoes)
                    and it.report.created.timestamp() < at
                    for it in self._runs[node.name].values()
                ), f"{node.name} has not asked for the undo"
        for row in rows:
            del removed[row]
            self._restored[table, row] = at
        return bool(rows)

    def check(self, node):
        jobs = node.config.jobs
        record, dropped, seen = defaultdict(dict), defaultdict(set), set()
        for job, row, twin, run in node.journal.execute(
            "SELECT job, id, kept_id, run FROM removals JOIN transactions USING (run) "
            "WHERE undone_by IS NULL AND NOT repeats"
        ):
            assert row not in record[jobs[job].table], "a row is on the record twice"
            record[jobs[job].table][row] = twin, run
        for command in node.commands:
            if (command.run, command.part) not in seen:
                seen.add((command.run, command.part))
                dropped[jobs[command.job].table] |= set(command.ids)
                dropped[jobs[command.job].table] -= set(command.restore)
        for name, job in jobs.items():
            removed = self._removed[job.table]
            archive = {row: run for row, (_, run) in removed.items() if job.apply == "delete"}
            assert node.tables[job.table].archive == archive, "wrong rows in the table"
            assert record[job.table] == removed, "wrong rows on the record"
            assert dropped[job.table] == set(removed), "wrong rows in the commands"
            link = job.output / "latest"
            latest = link.readlink().name if link.is_symlink() else None
            assert latest == self._latest.get(name), "`latest` names the wrong run"


def _folder(node, report):
    return node.config.jobs[report.job].output / report.run
