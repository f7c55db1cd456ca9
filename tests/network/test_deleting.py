"""`apply = "delete"` on PostgreSQL, through daemon processes."""

import json

import pytest

from tests.daemon.tables.sql.tables import PEOPLE, add_orders, create_people, ids, rows
from tests.support.databases import execute
from tests.support.network import Network, finish, patched, until

pytestmark = pytest.mark.slow

# The daemon kills itself twice: just before the database's commit, and just after it. Each time its
# work folders are lost too.
DIE_WHILE_COMMITTING = """
import os, pathlib, shutil
from twinless.daemon.runs.workers import RunWorkers
def die_once(name):
    if not pathlib.Path(name).exists():
        pathlib.Path(name).touch()
        shutil.rmtree("state/work", ignore_errors=True)
        os.kill(os.getpid(), 9)
async def on_table(self, work, real=RunWorkers.on_table):
    if work.function.__name__ == "commit": die_once("before")
    result = await real(self, work)
    if work.function.__name__ == "commit": die_once("after")
    return result
RunWorkers.on_table = on_table
"""


@pytest.fixture
def urls(postgresql_url):
    execute(postgresql_url, "CREATE SCHEMA shop")
    shop = f"{postgresql_url}?options=-csearch_path%3Dshop"
    return {"bank": create_people(postgresql_url), "shop": create_people(shop)}


@pytest.fixture
def network(broker_url, urls, tmp_path):
    with Network(tmp_path, broker_url, workers=1) as running:
        running.add_job("people", urls, table="people", apply="delete", approve=False)
        yield running


def test_an_update_fails_the_run_and_a_foreign_key_holds_its_row_back(network, urls):
    bank, shop = network
    bank.start()
    client = bank.begin("run", "people")
    until(lambda: bank.latest() and bank.latest().stage == "greeting")
    execute(urls["bank"], "UPDATE people SET name = 'changed' WHERE id = 1")  # a kept twin
    shop.start()
    finish(client, status=1)
    assert [daemon.outcome().failure.reason for daemon in network] == ["source_changed"] * 2

    for daemon in network:
        assert ids(urls[daemon.name]) == [1, 2, 3, 4, 5]
        assert daemon.removal_commands() == []

    execute(urls["bank"], "UPDATE people SET name = 'secret ann' WHERE id = 1")
    add_orders(urls["shop"], "", person=4)
    bank.command("run", "people", status=3)
    assert shop.outcome().summary.held_back.referenced == {"orders": 1}
    assert "orders" not in bank.outcome().model_dump_json()
    for daemon in network:
        assert ids(urls[daemon.name]) == [1, 2, 4, 5]


def test_sigkill_during_the_commit_ends_in_line_and_undo_restores(network, urls):
    for daemon in network:
        daemon.program = patched(DIE_WHILE_COMMITTING)
    network.start()
    client = network["bank"].begin("run", "people", "--json")

    def revive_the_dead():
        for daemon in network:
            if daemon.process.poll() is not None:
                daemon.spawn()
        return client.poll() is not None

    until(revive_the_dead)
    run = json.loads(finish(client).stdout)["run"]
    for daemon in network:
        assert (daemon.folder / "after").exists()
        assert ids(urls[daemon.name]) == [1, 2, 5]
        assert [command["ids"] for command in daemon.removal_commands()] == [["3", "4"]]
    network["shop"].command("undo", run)
    for daemon in network:
        assert rows(urls[daemon.name]) == PEOPLE
