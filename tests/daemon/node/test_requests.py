"""What a repeated, late or withdrawn request does, with a real journal and runs that only wait."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import structlog

from tests.support.brokered import KEY
from twinless.daemon import clock
from twinless.daemon.control.messages import Request
from twinless.daemon.journal import requests as memory
from twinless.daemon.journal.stored import Entry
from twinless.daemon.journal.writer import Journal
from twinless.daemon.node.requests import RequestHandler
from twinless.daemon.report import Report
from twinless.protocol.errors import InputError, TwinlessError


class Daemon:
    """Stands in for the actions and for the registry of runs. `acted` lists what was done."""

    def __init__(self, journal):
        self.journal, self.acted, self.active, self.refusal = journal, [], {}, None
        services = SimpleNamespace(journal=journal, log=structlog.get_logger())
        self.handler = RequestHandler(services, self, self, None, None, KEY)

    def get(self, run):
        if report := self.active.get(run):
            reporter = SimpleNamespace(watch=lambda watcher: watcher(report))
            return SimpleNamespace(report=report, reporter=reporter)
        return None

    async def start(self, request, named):
        self._note(request)
        run = f"run-{len(self.acted)}"
        fields = {"job": "job", "leader": "bank", "status": "running", "created": clock.now()}
        self.active[run] = Report(run=run, request_id=request.request_id, **fields)
        await self.journal.save(Entry(report=self.active[run], parties=("bank", "shop")))
        return run

    async def approve(self, request):
        self._note(request)
        return request.run

    async def cancel(self, request):
        self._note(request)
        run = (await self.journal.by_name(request.run)).report.run
        await self.end(run, "failed")
        return run

    def _note(self, request):
        if self.refusal:
            raise InputError(self.refusal)
        self.acted.append(request.action)

    async def end(self, run, status):
        report = self.active.pop(run).model_copy(update={"status": status})
        await self.journal.save(Entry(report=report, parties=("bank", "shop")))

    async def ask(self, request, redelivered=False):
        replies = []
        await self.handler.handle(request, replies.append, redelivered)
        (reply,) = replies
        assert (reply.request_id, reply.nonce) == (request.request_id, request.nonce)
        return reply

    async def finish(self, request, status="done"):
        run = (await self.ask(request)).report.run
        await self.end(run, status)
        return run


@asynccontextmanager
async def started(state):
    async with Journal(state) as journal:
        yield Daemon(journal)


@pytest.fixture
async def daemon(tmp_path):
    async with started(tmp_path) as made:
        yield made


def new(request_id="nightly", **fields):
    return Request(request_id=request_id, **{"job": "job"} | fields).stamp()


def withdrawal(request):
    return Request(request_id=request.request_id, action="withdraw", nonce=request.nonce)


@pytest.mark.parametrize("fields", [{}, {"action": "undo", "run": "earlier"}])
async def test_an_id_succeeds_once_and_only_a_new_request_retries_it(daemon, fields):
    first = new(**fields)
    failed = await daemon.finish(first, "failed")
    reply = await daemon.ask(first)
    assert (reply.report.run, reply.replayed) == (failed, False)  # the run is its own

    retry = await daemon.ask(new(**fields))
    joined = await daemon.ask(new(**fields))
    assert retry.report.run == joined.report.run != failed
    assert not retry.replayed
    assert not joined.replayed
    await daemon.end(retry.report.run, "done")

    replies = [await daemon.ask(request) for request in (new(**fields), first)]
    assert [(r.report.status, r.replayed) for r in replies] == [("done", True), ("failed", True)]
    assert (await daemon.journal.by_name("nightly")).report.run == retry.report.run
    assert len(daemon.acted) == 2


@pytest.mark.parametrize(
    "change", [{"job": "other"}, {"dry_run": True}, {"ids": []}, {"action": "undo", "run": "job"}]
)
async def test_a_changed_request_is_refused_under_a_used_id_or_nonce(daemon, change):
    await daemon.finish(first := new())
    assert "request ID was used for a different" in (await daemon.ask(new(**change))).error
    assert "nonce was used" in (await daemon.ask(first.model_copy(update=change))).error
    assert (await daemon.ask(first)).report.status == "done"
    assert daemon.acted == ["run"]


async def test_without_a_nonce_a_redelivery_is_a_repeat_and_a_new_message_is_not(daemon):
    plain = Request(request_id="nightly", job="job")
    daemon.refusal = "no such job"
    await daemon.ask(plain)
    daemon.refusal = None
    assert (await daemon.ask(plain, redelivered=True)).error == "no such job"
    failed = await daemon.finish(plain, "failed")
    reply = await daemon.ask(plain, redelivered=True)
    assert (reply.report.run, reply.replayed) == (failed, False)  # the run is its own
    assert (await daemon.ask(plain)).report.status == "running"


async def test_a_refusal_outlives_its_cause_and_a_restart(tmp_path):
    request = new()
    async with started(tmp_path) as daemon:
        daemon.refusal = "no such job"
        assert not (await daemon.ask(request)).replayed
    async with started(tmp_path) as daemon:
        reply = await daemon.ask(request)
        assert (reply.error, reply.replayed, daemon.acted) == ("no such job", True, [])
        assert (await daemon.ask(new())).report


async def test_a_repeated_cancel_or_approval_does_not_act_again(daemon):
    await daemon.ask(new())
    await daemon.ask(cancel := new("c", action="cancel", run="nightly"))
    retry = (await daemon.ask(new())).report.run
    assert (await daemon.ask(cancel)).replayed
    await daemon.end(retry, "done")
    await daemon.ask(approval := new("a", action="approve", run=retry))
    assert (await daemon.ask(approval)).replayed
    assert daemon.acted == ["run", "cancel", "run", "approve"]


async def test_an_expired_request_does_nothing_but_still_gets_its_outcome(daemon, monkeypatch):
    await daemon.finish(done := new())
    late = [new("late"), *(new("late", action=a, run="run-1") for a in ("approve", "cancel"))]
    tomorrow = clock.now() + timedelta(days=1, seconds=1)
    monkeypatch.setattr(clock, "now", lambda: tomorrow)
    for request in late:
        assert "the request expired" in (await daemon.ask(request)).error
    assert (await daemon.ask(done)).report.status == "done"
    assert daemon.acted == ["run"]


async def test_a_request_that_had_to_be_forgotten_cannot_run(daemon, monkeypatch):
    monkeypatch.setattr(memory, "MAX_REMEMBERED", 3)
    daemon.refusal = "no such job"
    refused = [new(str(n), expires=clock.now() + timedelta(hours=n)) for n in range(1, 7)]
    for request in refused:
        await daemon.ask(request)
    daemon.refusal = None
    assert all([(await daemon.ask(request)).error for request in refused])
    assert await daemon.journal.transaction(
        lambda db: db.execute("SELECT count(*) FROM requests").fetchone()
    ) == (3,)
    assert (await daemon.ask(new())).report
    assert daemon.acted == ["run"]


async def test_a_withdrawal_stops_its_own_request_only_whichever_comes_first(daemon):
    early, started_one = new(), new()
    assert "withdrawn" in (await daemon.ask(withdrawal(early))).error
    assert "withdrawn" in (await daemon.ask(early)).error
    await daemon.ask(started_one)
    assert (await daemon.ask(withdrawal(started_one))).report.status == "failed"
    retry = (await daemon.ask(new())).report.run
    for request in (early, started_one):
        await daemon.ask(withdrawal(request))
    assert list(daemon.active) == [retry]
    assert (
        "needs the `nonce`" in (await daemon.ask(Request(request_id="r", action="withdraw"))).error
    )


async def test_a_daemon_that_stops_between_acting_and_answering_does_not_act_again(
    daemon, monkeypatch
):
    remember = memory.remember

    def fail_answers(db, request):
        if request.answered:
            raise sqlite3.OperationalError("database or disk is full")
        remember(db, request)

    first, second, approval = new(), new("other"), new("a", action="approve", run="run-1")
    with monkeypatch.context() as patch:
        patch.setattr(memory, "remember", fail_answers)
        for request in (first, second, approval):
            with pytest.raises(TwinlessError, match="full"):
                await daemon.ask(request)
    await asyncio.gather(*(daemon.end(run, "failed") for run in list(daemon.active)))
    daemon.refusal = "too many are waiting"
    await daemon.ask(new("other"))  # it takes the ID from the failed run
    daemon.refusal = None
    assert [(await daemon.ask(each)).report.run for each in (first, second)] == ["run-1", "run-2"]
    assert "interrupted" in (await daemon.ask(approval)).error
    assert daemon.acted == ["run", "run", "approve"]


async def test_the_ids_of_a_version_1_journal_keep_their_meaning(tmp_path):
    with closing(sqlite3.connect(tmp_path / "journal.db")) as db:
        db.executescript((Path(__file__).parents[1] / "journal-v1.sql").read_text())
    async with started(tmp_path) as daemon:
        done = await daemon.ask(new("d88d6aa9", job="job-2363aea8"))
        assert (done.report.summary.removed, done.replayed) == (26, True)
        assert "different request" in (await daemon.ask(new("d88d6aa9"))).error
        assert (await daemon.ask(new("d89f63c9", job="job-c67b8c25"))).report.status == "running"
