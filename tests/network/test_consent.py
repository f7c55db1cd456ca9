"""What a careless or curious partner could once do, on real daemons with default settings.

These tests use only commands, settings and files that the first release had, so they can be run
against it, where each fails.
"""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.network import Network, finish, until
from tests.support.oracle import read_table, write_table

pytestmark = pytest.mark.slow

ROWS = 2000
IDS = [f"r{row}" for row in range(ROWS)]
#: Twenty values, each in a hundred rows.
TOWNS = {row_id: {"town": f"town {row % 20}"} for row, row_id in enumerate(IDS)}
#: 3 is a re-entry of 1, and 4 of 2.
NAMES = {"1": "ann", "2": "bob", "3": "ann", "4": "bob", "5": "cy"}
PEOPLE = {row_id: {"name": name} for row_id, name in NAMES.items()}
DELETING = {"table": "people", "apply": "delete"}


def column(cell):
    return {row_id: {"x": cell(row)} for row, row_id in enumerate(IDS)}


def sql(path, *statements):
    with closing(sqlite3.connect(path, timeout=30)) as database, database:
        return [database.execute(statement).fetchall() for statement in statements][-1]


def database(daemon, job, table):
    path = daemon.folder / f"{job}.db"
    values = ", ".join(
        f"('{row_id}', '{next(iter(row.values()))}')" for row_id, row in table.items()
    )
    sql(
        path,
        "CREATE TABLE people (id TEXT PRIMARY KEY, x TEXT)",
        f"INSERT INTO people VALUES {values}",
    )
    return {"source": f"sqlite:///{path}"} | DELETING


def in_table(daemon, job):
    return [row[0] for row in sql(daemon.folder / f"{job}.db", "SELECT id FROM people ORDER BY 1")]


def export(daemon, job, table):
    return write_table(daemon.folder / f"{job}.csv", table, list(next(iter(table.values()))))


@pytest.fixture(scope="module")
def net(rabbit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("consent")
    with Network(folder, rabbit.url(rabbit.new_vhost()), workers=1) as network:
        bank, shop = network

        def add(job, ours, theirs, own=None, deletes=False, **settings):
            sources = {
                "bank": {"source": export(bank, job, ours)},
                "shop": database(shop, job, theirs)
                if deletes
                else {"source": export(shop, job, theirs)},
            }
            sources = {party: it | (own or {}).get(party, {}) for party, it in sources.items()}
            network.add_job(job, sources, **{"max_removed": None} | settings)

        add(
            "blank-export", column(lambda row: f"person {min(row, ROWS - 36)}"), TOWNS, deletes=True
        )
        add("empty-cells", *[{str(row): {"x": "" if row < 40 else row} for row in range(999)}] * 2)
        add("constant", column(lambda row: "same"), TOWNS, {"bank": {"max_removed": 1}})
        guesses = column(lambda row: "same" if row >= 20 else f"town {row}")
        add("guessing", guesses, TOWNS, {"bank": {"max_removed": 1}}, match="unordered")
        phones = [
            {"1": {"a": "111", "b": "222"}, "2": {"a": "111", "b": "333"}},
            {"1": {"a": "333", "b": "444"}, "2": {"a": "222", "b": "444"}},
        ]
        add("bag-name", *phones, bags={"phones": ["a", "b"]})
        limits = {"bank": {"max_removed": 1}, "shop": {"max_removed": 0.1}}
        add("named", column(lambda row: "same"), TOWNS, limits)
        add("keep", PEOPLE, PEOPLE, {"shop": {"keep": "last"}})
        add("first", PEOPLE, PEOPLE)
        for daemon in network:
            jobs = daemon.settings["jobs"]
            jobs["second"] = jobs["first"] | {"output": "out/second"}
        for job in ("undo", "weeks"):
            add(job, PEOPLE, PEOPLE, deletes=True)
        add("updates", PEOPLE, PEOPLE, deletes=True, match="unordered")
        network.start()
        yield network


def attempt(daemon, *words):
    """A command's JSON, whatever its exit status."""
    process = daemon.begin(*words, "--json")
    process.wait(60)
    return json.loads(finish(process, process.returncode).stdout)


def record_of(daemon, run):
    return until(lambda: (it := attempt(daemon, "status", run))["ended"] and it)


def run_approved(net, job):
    """The run that removes, after a plan that the shop approves, if there is one."""
    outcome = attempt(net["bank"], "run", job)
    if outcome.get("awaiting"):
        net["shop"].command("approve", outcome["run"])
        outcome = attempt(net["bank"], "run", job)
    return outcome


def standing(daemon, *jobs):
    """The IDs that a reader of all the waiting commands ends up without."""
    dropped = set()
    for command in daemon.removal_commands():
        if command["job"] in jobs:
            dropped = (dropped | set(command["ids"])) - set(command.get("restore", ()))
    return dropped


def test_an_export_that_comes_out_blank_or_constant_after_a_preview_deletes_nothing(net):
    bank, shop = net
    assert attempt(bank, "run", "blank-export", "--dry-run")["removed"] == 16
    export(bank, "blank-export", column(lambda row: ""))
    outcome = attempt(bank, "run", "blank-export")
    assert len(in_table(shop, "blank-export")) == ROWS
    assert (outcome["removed"], outcome["blank"], outcome["awaiting"]) == (0, ROWS, 0)
    export(bank, "blank-export", column(lambda row: "N/A"))
    assert attempt(bank, "run", "blank-export")["failure"]["reason"] == "refused"
    assert len(in_table(shop, "blank-export")) == ROWS


def test_customers_with_empty_cells_stay_different(net):
    outcome = attempt(net["bank"], "run", "empty-cells")
    assert (outcome["removed"], outcome["common"]) == (0, 999)
    assert len(read_table(net["shop"].output("empty-cells") / "kept.csv")) == 999


@pytest.mark.parametrize("job", ["constant", "guessing"])
def test_a_dry_run_on_chosen_values_shows_the_leader_no_group_and_no_count(net, job):
    bank = net["bank"]
    outcome = attempt(bank, "run", job, "--dry-run")
    assert outcome["status"] == "failed"
    for daemon in net:
        record = record_of(daemon, outcome["run"])
        assert (record["failure"]["party"], record["failure"]["share"]) == ("shop", 1)
        assert (record["declared"], record["common"]) == ({"bank": ROWS, "shop": ROWS}, ROWS)
        assert record["summary"] is None and not (daemon.folder / "out" / job).exists()
    shown = json.dumps([outcome["failure"], record_of(bank, outcome["run"])["failure"]])
    assert not any(count in shown for count in ("1,980", "1980", "1,960", "1960"))


def test_a_private_bag_stays_private_when_a_peer_uses_its_name(net):
    assert attempt(net["bank"], "run", "bag-name")["removed"] == 0


def test_runs_on_named_ids_count_together_against_max_removed(net):
    bank, shop = net
    outcomes = []
    for part in range(2):
        (bank.folder / "ids.txt").write_text("\n".join(IDS[200 * part :][:200]))
        outcomes.append(attempt(bank, "run", "named", "--ids", "ids.txt"))
    assert len(standing(shop, "named")) == 180
    assert [outcome["status"] for outcome in outcomes] == ["done", "failed"]
    assert record_of(shop, outcomes[1]["run"])["names_ids"]


def test_only_the_leader_runs_a_job_so_only_its_keep_rule_counts(net):
    bank, shop = net
    assert "only bank, the leader" in shop.command("run", "keep", status=2).stderr
    bank.run("keep")
    assert list(read_table(shop.output("keep") / "kept.csv")) == ["1", "2", "5"]


def test_two_jobs_on_a_re_sorted_export_leave_a_row_of_every_group(net):
    bank, shop = net
    bank.run("first")
    export(bank, "first", dict(reversed(PEOPLE.items())))
    bank.run("second")
    assert standing(bank, "first", "second") == standing(shop, "first", "second") == {"3", "4"}


def test_an_undo_restores_every_party_and_takes_back_the_commands(net):
    bank, shop = net
    run = run_approved(net, "undo")["run"]
    assert in_table(shop, "undo") == ["1", "2", "5"]
    shop.command("undo", run)
    assert in_table(shop, "undo") == list(PEOPLE)
    assert list(read_table(bank.output("undo") / "kept.csv")) == list(PEOPLE)
    assert standing(bank, "undo") == standing(shop, "undo") == set()


def test_rows_that_a_peer_has_deleted_stay_out_of_kept_in_the_second_week(net):
    bank, shop = net
    run_approved(net, "weeks")
    assert bank.run("weeks")["common"] == 3
    assert list(read_table(bank.output("weeks") / "kept.csv")) == in_table(shop, "weeks")


def test_an_update_to_another_row_does_not_fail_an_unordered_delete(net):
    bank, shop = net
    plan = attempt(bank, "run", "updates", "--dry-run")
    shop.begin("approve", plan["run"]).communicate()
    client = bank.begin("run", "updates")
    for number in range(10**6):
        sql(shop.folder / "updates.db", f"UPDATE people SET x = 'cy {number}' WHERE id = '5'")
        try:
            client.wait(0.005)
            break
        except subprocess.TimeoutExpired:
            continue
    finish(client)
    assert in_table(shop, "updates") == ["1", "2", "5"]


@pytest.mark.parametrize("party", ["bank", "shop"])
def test_a_job_that_was_edited_does_not_run_until_the_daemon_restarts(net, party):
    path = net[party].folder / "twinless.toml"
    written = path.read_text()
    path.write_text(
        written.replace('"output" = "out/keep"', '"output" = "out/keep", approve = true')
    )
    try:
        outcome = attempt(net["bank"], "run", "keep")
        shown = outcome if party == "bank" else record_of(net["shop"], outcome["run"])
        assert "Restart the daemon" in shown["failure"]["text"]
    finally:
        path.write_text(written)
