"""What the first release stored opens whole.

version_1.json holds the folders of two parties as commit 9c075ea left them, less the copies of the
tables in their work folders. Of five people, 3 repeats 1 and 4 repeats 2. There are three jobs:

    deleted    a dry run, and then a run in which the shop deleted from its database
    files      a run that the shop led, keeping the last of each group
    in-doubt   the bank has decided to commit, and the shop has voted but not heard of it
"""

import asyncio
import base64
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.federation import eventually, federation
from tests.support.threads import Threads
from twinless.daemon.journal.explain import explain
from twinless.daemon.journal.history import history, look_up
from twinless.daemon.settings.loading import load_config, load_key

pytestmark = pytest.mark.slow


def unpack(root):
    stored = Path(__file__).with_name("version_1.json").read_text().replace("{ROOT}", str(root))
    for name, content in json.loads(stored).items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        match content:
            case {"link": target}:
                path.symlink_to(target)
            case {"sql": lines}:
                with closing(sqlite3.connect(path)) as database:
                    database.executescript("\n".join(lines))
            case {"text": text}:
                path.write_text(text)
            case {"base64": data}:
                path.write_bytes(base64.b64decode(data))
        if path.suffix == ".key":
            path.chmod(0o600)


@pytest.fixture
async def net(tmp_path):
    async with federation(tmp_path, executor=Threads()) as members:
        for member in members:
            await member.stop()
            shutil.rmtree(member.folder)
        unpack(tmp_path)
        for member in members:
            member.config = load_config(member.folder / "twinless.toml")
            member.key = load_key(member.config)
        yield members


async def start(net):
    await asyncio.gather(*(member.start() for member in net))
    return net


def in_table(shop, job):
    with closing(sqlite3.connect(shop.folder / f"{job}.db")) as database:
        return [row for (row,) in database.execute("SELECT id FROM people")]


def restored(member):
    return sorted(row for command in member.commands for row in command["restore"])


async def test_the_history_reads_without_a_daemon(net):
    state = net["bank"].config.state
    assert [(it.job, it.status, it.dry_run) for it in history(state)] == [
        ("in-doubt", "running", False),
        ("files", "done", False),
        ("deleted", "done", False),
        ("deleted", "done", True),
    ]
    report = look_up(net["shop"].config.state, look_up(state, "deleted").run)
    assert (report.summary.removed, report.summary.deleted, report.common) == (2, True, 5)
    assert [row.run for row in explain(state, ["3"], "deleted")] == [report.run]
    assert not (state / "ledgers").exists()


@pytest.mark.parametrize(
    "term", ["parties", "match", "method", "align", "bags", "cleaning", "wire version"]
)
def test_a_run_that_failed_on_any_term_reads(tmp_path, term):
    stored = (Path(__file__).parents[1] / "journal-v1.sql").read_text()
    assert '"term":null' in stored
    with closing(sqlite3.connect(tmp_path / "journal.db")) as database:
        database.executescript(stored.replace('"term":null', f'"term":"{term}"'))
    assert [it.status for it in history(tmp_path)] == ["running", "failed", "done"]


async def test_a_run_in_doubt_commits_and_can_be_undone(net):
    bank, shop = await start(net)
    report = await bank.outcome(look_up(bank.config.state, "in-doubt").run)
    for member in net:
        assert (await member.outcome(report.run)).summary.removed == 2
        assert member.commanded(report) == ["3", "4"]
        assert member.latest("in-doubt") == ["1", "2", "5"]
    assert in_table(shop, "in-doubt") == [1, 2, 5]
    await shop.undo(report)
    assert in_table(shop, "in-doubt") == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("lost", ["work", "work/*/source"])
async def test_a_run_in_doubt_without_its_work_files_stays_unfinished_and_says_so(net, lost):
    shutil.rmtree(next(net["shop"].config.state.glob(lost)))
    _, shop = await start(net)
    failure = await eventually(lambda: shop.report().failure)
    assert "lacks what this party prepared" in failure.text
    assert (shop.report().stage, in_table(shop, "in-doubt")) == ("committing", [1, 2, 3, 4, 5])


async def test_a_deletion_is_undone_at_every_party(net):
    bank, shop = await start(net)
    report = look_up(bank.config.state, "deleted")
    assert (await bank.undo(report)).summary.awaiting_at == ["shop"]
    assert (await shop.undo(report, ids=["4"])).summary.restored == 1
    assert in_table(shop, "deleted") == [1, 2, 4, 5]
    await shop.undo(report)
    for member in net:
        assert member.latest("deleted") == ["1", "2", "3", "4", "5"]
        assert restored(member) == ["3", "4"]


async def test_a_ledger_steers_the_choice_of_twins_until_its_run_is_undone(net):
    bank, shop = await start(net)
    report = await bank.run("files")
    assert bank.pairs(report) == {"1": "3", "2": "4"}
    assert explain(shop.config.state, ["1"], "files")[-1].run == report.run
    await bank.undo(report)
    assert bank.pairs(await bank.run("files")) == {"3": "1", "4": "2"}


async def test_a_ledger_steers_a_new_job_on_the_same_file(net):
    for member in net:
        path = member.folder / "twinless.toml"
        job = path.read_text().split("[jobs.files]")[1].partition("\n\n")[0].replace("out/", "new/")
        path.write_text(f"{path.read_text()}\n[jobs.new]{job}")
        member.config = load_config(path)
    bank, _ = await start(net)
    assert bank.pairs(await bank.run("new")) == {"1": "3", "2": "4"}


async def test_a_request_id_that_has_succeeded_does_not_run_again(net):
    bank, _ = await start(net)
    reply = await bank.ask(job="deleted", request_id="deleted")
    assert reply.replayed and reply.report.summary.removed == 2
