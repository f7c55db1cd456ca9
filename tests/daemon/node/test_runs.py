"""What a daemon does with requests, refusals, limits and restarts."""

import asyncio
import json
import os
import sqlite3
from contextlib import closing

import psutil
import pytest
import pytest_asyncio

from tests.support import oracle
from tests.support.federation import eventually, federation, pairs
from tests.support.threads import Threads
from twinless.daemon.control.messages import Request
from twinless.daemon.journal.explain import explain
from twinless.daemon.journal.history import history
from twinless.daemon.journal.writer import Journal
from twinless.daemon.outputs.transaction import PartyTransaction
from twinless.daemon.settings.config import Limits
from twinless.protocol.errors import InputError, Reason, TwinlessError
from twinless.protocol.run import decision
from twinless.protocol.run.party import Party

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]

SMALL = pairs(40)
#: A hundred batches.
LARGE = pairs(800, period=301)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setenv("TWINLESS_TEST_BATCH_ROWS", "8")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def net(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    async with federation(folder, executor=Threads(), greeting_patience=3) as members:
        yield members


def expected(tables, **options):
    return set(oracle.removals(tables, "ordered", **options))


async def failed_everywhere(net, report, reason):
    """Each party's failure, after checking that the run left nothing behind."""
    failures = {}
    for member in net:
        failures[member.name] = (await member.outcome(report.run)).failure
        assert failures[member.name].reason is reason
        await eventually(lambda member=member: not member.work_files())
        assert member.commanded(report) == []
        assert list(member.folder.glob(f"out/{report.job}/*{report.run}*")) == []
    return failures


async def under_way(member, job):
    """Start a run, and return its task once the leader has some tags."""
    task = asyncio.create_task(member.run(job))

    def tagging():
        report = member.report()
        return report and report.job == job and any(member.config.state.glob("work/*/*/tags-*"))

    await eventually(tagging)
    return task


async def test_outputs_and_summary(net):
    job = net.add_job(SMALL)
    report = await net["bank"].run(job, requested_by="nightly")
    folder = net["bank"].output(report)
    assert (folder.parent / "latest").resolve() == folder
    assert {path.name for path in folder.parent.iterdir()} == {"latest", report.run}
    summary = json.loads((folder / "summary.json").read_text())
    assert summary == json.loads(report.summary.as_file())
    assert (summary["groups"], summary["group_sizes"]) == (14, {"2": 2, "3": 12})
    assert summary["stages"]["tagging"]["bytes_received"] > 40 * 32
    assert net["bank"].report(report.run).requested_by == "nightly"
    theirs = net["shop"].output(report)
    names = {"kept.csv", "removed.csv", "groups.csv", "summary.json", "report.html", "samples.json"}
    assert {path.name for path in theirs.iterdir()} == names
    assert json.loads((theirs / "summary.json").read_text())["groups"] == 14


async def test_samples_are_among_the_outputs_and_in_no_reply(net):
    tables = SMALL | {
        "bank": {row: {"a": f"secret {it['a']}"} for row, it in SMALL["bank"].items()}
    }
    report = await net["bank"].run(net.add_job(tables))
    assert "secret" not in report.model_dump_json()
    groups = json.loads((net["bank"].output(report) / "samples.json").read_text())
    assert groups[0] == [{"id": row, "a": "secret a0"} for row in ("r0", "r14", "r28")]


async def test_a_folder_named_latest_does_not_hold_up_the_commit(net):
    job = net.add_job(SMALL)
    (net["bank"].config.jobs[job].output / "latest" / "copied").mkdir(parents=True)
    report = await net["bank"].run(job)
    assert "could not be pointed at this run" in report.summary.notes[0]
    assert set(net["bank"].commanded(report)) == expected(SMALL)


async def test_a_dry_run_changes_nothing_and_plans_everything(net):
    job = net.add_job(SMALL)
    report = await net["bank"].run(job, dry_run=True)
    assert report.summary.removed == len(expected(SMALL))
    for member in net:
        assert member.report(report.run).summary.dry_run
        assert set(member.pairs(report, "plan")) == expected(SMALL)
        assert not list(member.config.jobs[job].output.glob("*/kept.*"))
        assert not (member.config.jobs[job].output / "latest").exists()
        assert member.commanded(report) == []


async def test_named_ids_narrow_the_run_and_leave_the_journal(net):
    named = ["r1", "r15", "r29", "r2", "not-an-id"]
    report = await net["bank"].run(net.add_job(SMALL), ids=named)
    assert net["shop"].removed(report) == expected(SMALL, only=named) == {"r15", "r29"}
    assert (report.summary.rows, report.summary.common) == (40, 4)
    assert "Of the 5 IDs named, 1 " in report.summary.notes[0]
    assert b"not-an-id" not in (net["bank"].config.state / "journal.db").read_bytes()


async def test_naming_no_ids_removes_nothing(net):
    report = await net["bank"].run(net.add_job(SMALL), ids=[])
    assert (report.summary.common, report.summary.removed) == (0, 0)


async def test_no_common_ids_fails_unless_min_common_is_0(net):
    tables = {"bank": {"007": {"a": "x"}, "008": {"a": "x"}}, "shop": {"7": {"b": "y"}}}
    report = await net["bank"].run(net.add_job(tables))
    await failed_everywhere(net, report, Reason.FEW_COMMON)
    assert "leading zeros" in report.failure.text
    assert (report.declared, report.common) == ({"bank": 2, "shop": 1}, 0)
    report = await net["bank"].run(net.add_job(tables, min_common=0))
    assert (report.status, report.summary.common) == ("done", 0)
    assert "leading zeros" in report.summary.notes[0]


async def test_only_the_leader_starts_runs_and_one_at_a_time(net):
    job = net.add_job(SMALL, leader="shop")
    assert "only shop, the leader" in (await net["bank"].ask(job=job)).error
    first, second = await asyncio.gather(*(net["shop"].run(job) for _ in range(2)))
    assert first.ended < second.ended and first.status == second.status == "done"
    assert net["bank"].removed(second) == expected({"shop": SMALL["shop"]} | SMALL)


async def test_the_same_run_again_gives_the_same_commands(net):
    job = net.add_job(SMALL)
    for _ in range(2):
        assert set(net["shop"].commanded(await net["bank"].run(job))) == expected(SMALL)
    assert len(explain(net["shop"].config.state, ["r14"], job)) == 1


async def test_a_peer_learns_nothing_of_a_job_that_it_is_not_in(net):
    job = net.add_job(SMALL, {"shop": {"parties": ["shop", "insurer"]}})
    reply = await net["bank"].ask(action="check")
    (finding,) = (finding for finding in reply.findings if finding.job == job)
    assert (finding.verdict, "insurer" in finding.text) == ("unknown_job", False)


async def test_a_request_id_runs_once(net):
    job = net.add_job(SMALL)
    same = [net["bank"].run(job, request_id="once") for _ in range(2)]
    reports = [*await asyncio.gather(*same), await net["bank"].run(job, request_id="once")]
    assert len({report.run for report in reports}) == 1
    assert [report.job for report in history(net["shop"].config.state)].count(job) == 1
    for change in ({"dry_run": True}, {"ids": ["r1"]}):
        reply = await net["bank"].ask(job=job, request_id="once", **change)
        assert "a different request" in reply.error


async def test_unknown_job_here(net):
    assert "no job 'nothing'" in (await net["bank"].ask(job="nothing")).error


async def test_unknown_job_at_the_peer(net):
    job = net.add_job(SMALL)
    del net["shop"].config.jobs[job]
    failures = await failed_everywhere(net, await net["bank"].run(job), Reason.UNKNOWN_JOB)
    assert failures["bank"].text.startswith("shop has no such job")


def sharing(bag, column, peer):
    return {"shared_bags": {bag: {"columns": [column], "with": [peer]}}}


@pytest.mark.parametrize(
    ("term", "bank", "shop"),
    [
        ("match", {}, {"match": "unordered"}),
        ("method", {"method": "classic"}, {}),
        ("align", {}, {"align": "open"}),
        ("leader", {}, {"parties": ["shop", "bank"]}),
        ("shared bags", sharing("phones", "a", "shop"), sharing("phone", "b", "bank")),
        ("shared bags", sharing("phones", "a", "shop"), {}),
        (
            "shared bags",
            sharing("x", "a", "shop") | {"clean": {"a": "case"}},
            sharing("X", "b", "bank"),
        ),
        ("cleaning", {"match": "unordered"}, {"match": "unordered", "clean": {"b": "case"}}),
    ],
)
async def test_differing_terms_are_named_at_every_party(net, term, bank, shop):
    report = await net["bank"].run(net.add_job(SMALL, {"bank": bank, "shop": shop}))
    for failure in (await failed_everywhere(net, report, Reason.TERMS)).values():
        assert f'the term "{term}" differs' in failure.text


async def test_bad_ids_at_the_leader_fail_before_anything_is_sent(net):
    job = net.add_job(SMALL)
    net["bank"].config.jobs[job].path.write_text("id,a\n1,x\n2,y\n1,z\n")
    await asyncio.sleep(0.1)
    net.frames, net.recording = [], True
    report = await net["bank"].run(job)
    net.recording = False
    assert report.failure.bad_input
    assert [frame for *_, frame in net.frames if report.run.encode() in frame] == []


async def test_a_followers_trouble_keeps_its_details_at_home(net):
    job = net.add_job(SMALL, {"shop": {"columns": ["diagnosis"]}})
    failures = await failed_everywhere(net, await net["bank"].run(job), Reason.INPUT)
    assert "diagnosis" in failures["shop"].text
    assert failures["bank"].party == "shop"
    assert not failures["bank"].bad_input
    assert "diagnosis" not in repr([failures["bank"], net["shop"].logs.entries])


@pytest.mark.parametrize("party", ["bank", "shop"])
async def test_max_removed(net, party):
    job = net.add_job(SMALL, {party: {"max_removed": 0.5}})
    failures = await failed_everywhere(net, await net["bank"].run(job), Reason.REFUSED)
    for failure in failures.values():
        assert (failure.party, failure.share) == (party, 0.65)
        assert "max_removed" in failure.text and "26" not in failure.text


async def test_an_output_that_cannot_be_written_fails_every_party(net):
    job = net.add_job(SMALL, {"shop": {"output": net["shop"].folder / "a-file" / "out"}})
    (net["shop"].folder / "a-file").touch()
    failures = await failed_everywhere(net, await net["bank"].run(job), Reason.INPUT)
    assert "change `output`" in failures["shop"].text


@pytest.mark.parametrize("party", ["bank", "shop"])
async def test_cancel(net, party):
    task = await under_way(net["bank"], net.add_job(LARGE))
    reply = await net[party].ask(action="cancel", run=net["bank"].report().run[:-4])
    assert reply.report.status == "failed"
    failures = await failed_everywhere(net, await task, Reason.CANCELLED)
    assert {failure.party for failure in failures.values()} == {party}


async def test_cancel_by_request_id_right_behind_the_request(net):
    asked = net["bank"].run(net.add_job(LARGE), request_id="regretted")
    report, _ = await asyncio.gather(asked, net["bank"].ask(action="cancel", run="regretted"))
    assert report.failure.reason is Reason.CANCELLED


async def test_a_source_that_changes_under_a_live_run(net):
    job = net.add_job(LARGE)
    task = await under_way(net["bank"], job)
    with net["shop"].config.jobs[job].path.open("a") as source:
        source.write("late,b0\n")
    await failed_everywhere(net, await task, Reason.SOURCE_CHANGED)


async def test_a_source_that_changes_during_a_restart(net):
    job = net.add_job(LARGE)
    task = await under_way(net["bank"], job)
    await net["shop"].stop()
    source = net["shop"].config.jobs[job].path
    source.write_text(source.read_text().replace("r7,b1", "r7,b0"))
    await net["shop"].start()
    await failed_everywhere(net, await task, Reason.SOURCE_CHANGED)


async def test_every_worker_and_table_process_dies(tmp_path):
    others = set(psutil.Process().children(recursive=True))
    async with federation(tmp_path) as net:
        task = await under_way(net["bank"], net.add_job(LARGE))
        for child in set(psutil.Process().children(recursive=True)) - others:
            child.kill()
        report = await task
        assert net["bank"].removed(report) == net["shop"].removed(report) == expected(LARGE)


async def test_an_absent_peer_is_named(net):
    await net["shop"].stop()
    report = await net["bank"].run(net.add_job(SMALL))
    assert report.failure.text.startswith("shop did not answer in 3 s")
    await net["shop"].start()  # it finds the stale greetings, and must not be left waiting
    await failed_everywhere(net, report, Reason.ABSENT)


async def test_a_journal_that_cannot_be_written(net, monkeypatch):
    """Undecided, the run fails; once decided, it waits for the disk and loses nothing."""
    save, broken = Journal.save, {}

    async def full_disk(journal, entry, *rest):
        if entry.report.stage == broken["stage"] and broken["times"]:
            broken["times"] -= 1
            raise TwinlessError("database or disk is full")
        await save(journal, entry, *rest)

    monkeypatch.setattr(Journal, "save", full_disk)
    for stage in ("aligning", "prepared"):
        broken.update(stage=stage, times=1)
        await failed_everywhere(net, await net["bank"].run(net.add_job(SMALL)), Reason.LOCAL)
    broken.update(stage="committing", times=2)
    report = await net["bank"].run(net.add_job(SMALL))
    assert broken["times"] == 0
    assert net["bank"].removed(report) == net["shop"].removed(report) == expected(SMALL)


async def test_the_requester_hears_why_the_end_cannot_be_recorded(net, monkeypatch):
    save, heard = Journal.save, []

    async def full_disk(journal, entry, *rest):
        if entry.report.over and entry.report.request_id and not heard:
            raise TwinlessError("database or disk is full")
        await save(journal, entry, *rest)

    monkeypatch.setattr(Journal, "save", full_disk)
    async for reply in net["bank"].control.follow(
        Request(request_id="full", job=net.add_job(SMALL))
    ):
        heard += [reply.report.failure.text] if reply.report.failure else []
    assert (heard[0], reply.report.status) == ("database or disk is full", "done")


async def test_a_commit_that_cannot_finish_says_why_and_turns_later_runs_away(net, monkeypatch):
    def broken(*_):
        raise TwinlessError("the database is down")

    job = net.add_job(SMALL)
    other = net.add_job(
        SMALL, {"shop": {"source": net["shop"].config.jobs[job].source}}, leader="shop"
    )
    with monkeypatch.context() as patch:
        patch.setattr(PartyTransaction, "commit", broken)
        patch.setattr(decision, "LOCK_SECONDS", 0.5)
        first = asyncio.create_task(net["bank"].run(job))
        await eventually(lambda: (r := net["bank"].report()) and r.job == job and r.failure)
        report = net["bank"].report()
        assert (report.stage, report.failure.text) == ("committing", "the database is down")
        assert (await net["shop"].run(other)).failure.reason is Reason.BUSY
    assert set(net["shop"].commanded(await first)) == expected(SMALL)


async def test_force_frees_a_follower_whose_leader_is_gone(net, monkeypatch):
    monkeypatch.setattr(Party, "_count_vote", lambda *_: None)
    job = net.add_job(SMALL)
    request = asyncio.create_task(net["bank"].run(job))
    report = await eventually(lambda: (r := net["shop"].report()) and r.stage == "prepared" and r)
    await net["bank"].stop()
    request.cancel()
    gentle = asyncio.create_task(net["shop"].ask(action="cancel", run=report.run))
    await asyncio.sleep(1)
    assert net["shop"].report().stage == "prepared"
    await net["shop"].ask(action="cancel", run=report.run, force=True)
    await gentle
    await net["bank"].start()
    await failed_everywhere(net, report, Reason.CANCELLED)


async def test_commands_wait_in_the_journal_for_a_queue_that_is_full(net, monkeypatch):
    async def full(_):
        return False

    with monkeypatch.context() as patch:
        patch.setattr(net["shop"].control, "emit", full)
        patch.setattr("twinless.daemon.outputs.commands.IDS_PER_COMMAND", 80)
        report = await net["bank"].run(net.add_job(LARGE))
        assert report.status == "done"
        assert net["shop"].commanded(report) == []
        await net["shop"].stop()
    await net["shop"].start()
    await eventually(lambda: len(net["shop"].commanded(report)) == report.summary.removed)
    parts = [(c["part"], c["parts"]) for c in net["shop"].commands if c["run"] == report.run]
    assert parts == [(1, 3), (2, 3), (3, 3)]


async def test_garbage_and_replays_disturb_nothing(net):
    net.frames, net.recording = [], True
    await net["bank"].run(net.add_job(SMALL))
    task = await under_way(net["bank"], net.add_job(LARGE))
    net.recording = False
    runs = len(history(net["shop"].config.state))
    for sender, recipient, frame in net.frames:
        flipped = frame[:-1] + bytes([frame[-1] ^ 1])
        for bad in (frame, frame[:60], flipped, b"\0\3" + frame[2:], os.urandom(90), b""):
            net.network.carry(sender, recipient, bad)
        net.network.carry(recipient, sender, frame)
        net.network.carry("stranger", recipient, frame)
    report = await task
    assert net["bank"].removed(report) == net["shop"].removed(report) == expected(LARGE)
    assert len(history(net["shop"].config.state)) == runs


async def test_limits(tmp_path):
    limits = Limits(peer_rows=100, runs=1, waiting=1, daily_runs=3)
    async with federation(tmp_path, executor=Threads(), limits=limits) as net:
        report = await net["bank"].run(net.add_job(pairs(101)))
        assert "peer_rows = 101" in str(await failed_everywhere(net, report, Reason.LIMIT))

        job = net.add_job(SMALL)
        replies = await asyncio.gather(*(net["bank"].ask(job=job) for _ in range(3)))
        assert replies[0].report.ended <= replies[1].report.ended
        assert replies[1].report.status == "done"
        assert "limits.waiting" in replies[2].error

        assert (await net["bank"].run(job, dry_run=True)).status == "done"
        failures = await failed_everywhere(net, await net["bank"].run(job), Reason.LIMIT)
        assert "limits.daily_runs" in failures["shop"].text

        await net["bank"].stop()
        net["bank"].config = net["bank"].config.model_copy(update={"limits": Limits(runs=3)})
        await net["bank"].start()
        await net["shop"].stop()
        runs = asyncio.gather(*(net["bank"].run(net.add_job(SMALL)) for _ in range(3)))
        state = net["bank"].config.state
        await eventually(lambda: [report.stage for report in history(state, 3)] == ["greeting"] * 3)
        await net["shop"].start()
        assert {report.failure and report.failure.reason for report in await runs} == {
            None,
            Reason.BUSY,
        }


async def test_a_job_that_vanishes_during_a_restart(net):
    job = net.add_job(LARGE)
    task = await under_way(net["bank"], job)
    await net["shop"].stop()
    run = net["shop"].report().run
    settings = net["shop"].config.jobs.pop(job)

    def set_state(state):
        with closing(sqlite3.connect(net["shop"].config.state / "journal.db")) as journal, journal:
            update = (
                "UPDATE runs SET entry = json_set(entry, '$.checkpoint.state', ?) WHERE run = ?"
            )
            journal.execute(update, (state, run))

    set_state("prepared")
    with pytest.raises(InputError, match="Put the job back"):
        await net["shop"].start()
    set_state("tagging")
    await net["shop"].start()
    net["shop"].config.jobs[job] = settings
    await failed_everywhere(net, await task, Reason.INPUT)
