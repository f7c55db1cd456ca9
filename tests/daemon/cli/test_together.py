"""The commands and the Python clients that talk to daemons, and the manual's examples of them."""

import json
import re
import shlex
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.manual import TABLES, examples, shell, write_tables
from tests.support.network import Network, finish
from tests.support.rabbit import free_ports
from twinless.daemon.api import Client, InputError, RemovalCommand, TwinlessError
from twinless.daemon.control.asking import current_user
from twinless.protocol.crypto.identity import SecretKey

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def network(rabbit, tmp_path_factory):
    with Network(tmp_path_factory.mktemp("net"), rabbit.url(rabbit.new_vhost()), workers=1) as net:
        write_tables(net["bank"].folder)
        write_tables(net["shop"].folder)
        rows = [line.split(",") for line in TABLES["bank.csv"].split()[1:]]
        with closing(sqlite3.connect(net["bank"].folder / "bank.db")) as database, database:
            for table in ("stored", "lost"):
                database.execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, born, opened)")
                database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", rows)
                deleting = {"source": "sqlite:///bank.db", "table": table, "apply": "delete"}
                (net["shop"].folder / f"{table}.csv").write_text(TABLES["shop.csv"])
                net.add_job(table, {"bank": deleting, "shop": f"{table}.csv"})
        net["bank"].settings["jobs"]["lost"]["approve"] = False
        net.add_job("customers", {"bank": "bank.csv", "shop": "shop.csv"})
        for daemon in net:
            (daemon.folder / "sites.csv").write_text("site,n,v\nLeeds,1,x\nLeeds,2,x\nYork,1,x\n")
        sources = {"bank": "sites.csv", "shop": {"source": "sites.csv", "approve": True}}
        net.add_job("sites", sources, id=["site", "n"], clean={"site": "case"})
        net.start()
        yield net


@pytest.fixture
def client(network):
    """The bank's, with no removal command left from another test."""
    client = Client(network["bank"].folder / "twinless.toml")
    list(client.removals())
    return client


@pytest.fixture
def idle(rabbit, tmp_path):
    """Parties whose daemons are not up."""
    with Network(tmp_path, rabbit.url(rabbit.new_vhost()), ("bank", "shop", "mill", "farm")) as net:
        for daemon in net:
            write_tables(daemon.folder)
        net.add_job("customers", {"bank": "bank.csv", "shop": "shop.csv"})
        yield net


def failures(done):
    findings = json.loads(done.stdout)["findings"]
    return {found["subject"]: found["text"] for found in findings if found["verdict"] == "failed"}


def ids_in(daemon, table):
    with closing(sqlite3.connect(daemon.folder / "bank.db")) as database:
        return [row for (row,) in database.execute(f"SELECT id FROM {table} ORDER BY id")]


def test_the_manuals_commands_work(network, client, twinless, monkeypatch):
    folder, shown = network["bank"].folder, {}
    monkeypatch.chdir(folder)
    for script in examples("commands.md", "sh"):
        if "export" in script or "check" in script:
            shown[script.split()[1]] = [shell(script, folder).stdout]
        elif "demo" not in script:  # which has a test of its own
            for line in script.replace("\\\n", "").splitlines():
                _, *words = shlex.split(line)
                shown.setdefault(words[0], []).append(twinless(*words).stdout)
    assert (folder / "out/groups.csv").read_text() == "id,kept_id\n3,1\n"
    assert json.loads(shown["local"][1]).items() >= {"removed": 1, "dry_run": True}.items()
    assert shown["check"][0].endswith("All is well.\n")
    assert shown["run"][0].startswith("No duplicates among 2 common rows")
    assert shown["approve"][0].startswith("Approved the 1 removal")
    assert "set `approve = true`" in shown["approve"][0]
    assert shown["approve"][1].startswith("Took back the approval")
    assert re.search(r"customers +bank +done, 1 removed in the output files", shown["status"][0])
    assert re.search(r"request +nightly-2027-01-02", shown["status"][1])
    assert shown["explain"][0].startswith("Row 3 was removed, as a duplicate of 1.")
    (pictured,) = map(json.loads, examples("commands.md", "json"))
    assert json.loads(shown["removals"][0]) | {"run": pictured["run"]} == pictured
    assert shown["removals"][1] == shown["removals"][0]
    assert "at every party: 1 row restored here" in shown["undo"][0]
    assert len(json.loads((folder / "definitions.json").read_text())["users"]) == 2
    assert len(json.loads((folder / "bank-broker.json").read_text())["parameters"]) == 1


def test_the_manuals_python_works_and_leaves_logging_alone(network, client):
    program = "\n".join(examples("python.md", "python"))
    program += (
        "import logging, structlog\nassert not (logging.root.handlers or structlog.is_configured())"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=network["bank"].folder, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert re.fullmatch(r"\S+ 1 \['3'\]\n(\w+\n)+", done.stdout)


def test_the_nightly_recipe_retries_a_failure_and_runs_once_a_night(network, client):
    source = network["shop"].folder / "shop.csv"
    source.rename(late := source.with_name("late.csv"))
    # The shop's export arrives while the script sleeps.
    script = f'sleep() {{ mv "{late}" "{source}"; }}; date() {{ echo monday; }}\n'
    script += examples("recipes.md", "sh")[0]
    before, results = len(client.runs(None)), []
    for _ in range(2):
        assert shell(script, network["bank"].folder, strict=False).stdout == "Done.\n"
        results.append(json.loads((network["bank"].folder / "result.json").read_text()))
    assert [report.status for report in client.runs(None)[: -before or None]] == ["done", "failed"]
    assert [(it["removed"], it["replayed"]) for it in results] == [(1, False), (1, True)]
    client.undo(results[0]["run"])


def test_a_command_stays_queued_until_the_next_is_asked_for(network, client, twinless):
    outcome = client.run("customers", request_id="once")
    again = client.run("customers", request_id="once")
    assert again == outcome.model_copy(update={"replayed": True}) != outcome
    said = twinless("run", "customers", "--request-id", "once", at=network["bank"]).stdout
    assert "so nothing ran now" in said.splitlines()[0]
    assert "1 duplicate removed" in outcome._repr_html_()
    with closing(client.removals(follow=True)) as commands:
        first = next(commands)
    assert first == RemovalCommand(
        run=outcome.run, job="customers", part=1, parts=1, ids=["3"], kept_ids=["1"]
    )
    assert list(client.removals()) == [first] == list(client.removals(run="once"))
    assert list(client.removals()) == []
    with pytest.raises(TwinlessError, match="too late"):
        client.cancel(outcome.run)
    with pytest.raises(InputError, match="different request"):
        client.run("customers", request_id="once", dry_run=True)
    client.undo(outcome.run)


def test_a_delete_is_planned_approved_explained_and_undone(network, twinless, monkeypatch):
    bank, shop = network
    said = twinless("run", "stored", at=bank, status=3).stdout
    plan = bank.latest().run
    assert said.startswith("Nothing is removed yet: 1 duplicate held back by bank")
    assert f"twinless approve {plan}\n" in said
    assert "bank must act" in twinless("status", plan, at=shop).stdout
    assert "never removed" in twinless("explain", 3, "--job", "stored", at=bank).stdout

    with monkeypatch.context() as patch:
        patch.setitem(bank.settings, "broker", "amqp://bank:${NO_SUCH_PASSWORD}@localhost/")
        patch.setitem(bank.settings, "key", "no-such.key")
        approval = json.loads(twinless("approve", plan, "--json", at=bank).stdout)
    assert (approval["who"], approval["planned"]) == (current_user(), 1)
    assert ids_in(bank, "stored") == [1, 2, 3, 4]
    run = json.loads(twinless("run", "stored", "--json", at=bank).stdout)["run"]
    assert ids_in(bank, "stored") == [1, 2, 4]
    said = twinless("status", plan, at=bank).stdout
    assert re.search(rf"approved +by {current_user()} on ", said)
    assert re.search(r"columns +born, opened\n +keep +first\n +source SHA-256 +\w{64}\n", said)
    assert "What to do next" not in said
    said = twinless("explain", 3, "--job", "stored", at=bank).stdout
    assert re.search(rf"deleted from bank's table\n.*\n +approved +by {current_user()}", said)
    assert "only read" in twinless("explain", 3, "--job", "stored", at=shop).stdout

    said = twinless("undo", run, at=shop, status=3).stdout
    assert said.startswith("Nothing is restored yet: bank must ask")
    waiting = shop.latest().run
    assert "Nothing was restored" in twinless("cancel", waiting, at=shop).stdout
    assert twinless("status", waiting, at=shop).stdout.startswith("This undo was withdrawn")
    assert re.search(rf"{waiting} .* undo, withdrawn\n", twinless("status", at=shop).stdout)
    assert ids_in(bank, "stored") == [1, 2, 4]
    assert json.loads(twinless("undo", run[:-2], "--json", at=bank).stdout)["restored"] == 1
    assert ids_in(bank, "stored") == [1, 2, 3, 4]
    assert twinless("status", run, at=bank).stdout.startswith("Undone: 1 row restored on ")
    assert re.search(rf"{run} .* undone\n", twinless("status", at=bank).stdout)
    found = json.loads(twinless("explain", 3, "--job", "stored", "--json", at=bank).stdout)
    assert (found["removed"], found["removals"][0]["undone"]["party"]) == (False, "bank")
    assert json.loads(twinless("cancel", run, "--json", at=bank, status=1).stdout)["run"] == run


def test_revoking_names_a_run_that_is_under_way(network, client, twinless):
    bank, shop = network
    plan = client.run("customers", dry_run=True).run
    assert "under way" not in twinless("approve", plan, "--revoke", at=bank).stdout
    shop.process.send_signal(signal.SIGSTOP)
    try:
        asking = bank.begin("run", "customers")
        run = asking.stderr.readline().split()[1]
        said = twinless("approve", plan, "--revoke", at=bank).stdout
    finally:
        shop.process.send_signal(signal.SIGCONT)
    finish(asking)
    assert f"twinless cancel {run}" in said


def test_ids_of_several_columns_are_explained_and_undone_one_by_one(
    network, client, twinless, tmp_path
):
    bank, shop = network
    plan = client.run("sites")
    assert (plan.awaiting, plan.awaiting_at) == (2, ["shop"])
    elsewhere = shop.folder / "elsewhere.toml"  # a machine with the key, but not the journal
    elsewhere.write_text(f'state = "{tmp_path}"\n{shop.write_config().read_text()}')
    assert Client(elsewhere).approve(plan.run).approvals[-1].who == current_user()
    run = client.run("sites").run
    for spelling in ("York", " YORK"):
        assert [it.kept_id for it in client.explain((spelling, 1))] == [["Leeds", "1"]]
    assert client.explain(("Leeds", 1)) == []
    assert (
        "for each of: site, n" in twinless("explain", 1, "--job", "sites", at=bank, status=2).stderr
    )

    (tmp_path / "ids").write_text("york,1\n")
    said = twinless("undo", run, "--alone", "--ids", tmp_path / "ids", at=bank).stdout
    assert "at bank alone: 1 row restored" in said
    assert "The peers were not told" in said
    assert twinless("status", run, at=bank).stdout.startswith("Partly undone: 1 row restored")
    assert twinless("explain", "york", 1, at=bank).stdout.startswith("Row (york, 1) is back")
    assert twinless("explain", "york", 1, at=shop).stdout.startswith("Row (york, 1) was removed")
    assert client.undo(run, alone=True).restored == 1
    assert twinless("status", run, at=bank).stdout.startswith("Undone: 2 rows restored")


def test_an_undo_alone_needs_only_the_archive(network, client, twinless, tmp_path):
    bank, run = network["bank"], client.run("lost").run
    lost = bank.folder / "lost.toml"
    lost.write_text(f'state = "{tmp_path}"\n{bank.write_config().read_text()}')
    undo = ("--config", lost, "undo", "--alone")
    assert "Name one of stored, lost with --job" in twinless(*undo, run, status=2).stderr
    assert "whole ID" in twinless(*undo, run[:-2], "--job", "lost", status=2).stderr
    assert ids_in(bank, "lost") == [1, 2, 4]
    said = twinless(*undo, run, "--job", "lost").stdout
    assert "1 row restored" in said
    assert "The peers were not told" in said
    assert ids_in(bank, "lost") == [1, 2, 3, 4]


def test_a_follower_is_told_who_leads_even_without_a_broker(tmp_path, twinless):
    net = Network(tmp_path, "amqp://shop:${NO_SUCH_PASSWORD}@localhost/")
    net.add_job("customers", {"bank": "bank.csv", "shop": "shop.csv"})
    assert "only bank, the leader" in twinless("run", "customers", at=net["shop"], status=2).stderr
    with pytest.raises(InputError, match="only bank, the leader"):
        Client(net["shop"].write_config()).submit("customers")


def test_a_request_waits_for_the_daemon_and_can_be_withdrawn_or_cancelled(idle, twinless):
    bank = idle["bank"]
    client = Client(bank.write_config())
    impatient = ("run", "customers", "--request-id", "impatient", "--timeout")
    assert "request is withdrawn" in twinless(*impatient, 0.2, at=bank, status=1).stderr
    assert client.withdraw(client.submit("customers")) is None
    queued = twinless("run", "customers", "--no-wait", "--request-id", "early", at=bank)
    assert (queued.stdout, "not up" in queued.stderr) == ("early\n", True)
    assert "queued request" in twinless("status", "early", at=bank, status=2).stderr
    assert "not up" in twinless("cancel", "2027", "--no-wait", at=bank).stderr
    with pytest.raises(TimeoutError):
        client.run("customers", request_id="early", timeout=0.2)
    bank.settings["greeting_patience"] = 600
    interrupted, patient = (
        bank.begin("run", "customers", "--request-id", "early", "--json") for _ in "ab"
    )
    assert all("not up" in it.stderr.readline() for it in (interrupted, patient))
    bank.start()
    runs = set()
    for process in (interrupted, patient):
        while not (line := process.stderr.readline()).startswith("Run "):
            assert line
        runs.add(line.split()[1])
    (run,) = runs
    interrupted.send_signal(signal.SIGINT)
    assert finish(interrupted, status=130).stderr.endswith(f"twinless cancel {run}\n")
    assert "Nothing was removed" in twinless("cancel", "early", at=bank).stdout
    done = finish(patient, status=1)
    assert "cancelled" in done.stderr
    assert json.loads(done.stdout)["run"] == run
    assert [report.request_id for report in client.runs()] == ["early"]

    # The shop never answers, so this run lasts until its timeout.
    assert "is cancelled, and changed nothing" in twinless(*impatient, 2, at=bank, status=1).stderr
    assert client.status("impatient").failure.reason == "cancelled"


def test_asking_the_daemon_imports_no_heavy_library(network):
    program = """if True:
        import sys
        from twinless.daemon.api import Client
        from twinless.daemon.cli import main
        assert main(["run", "customers", "--dry-run", "--ids", "-"]) == main(["removals"]) == 0
        assert main(["status"]) == 0
        assert not {"polars", "tenseal", "numpy", "sqlalchemy"} & set(sys.modules)
    """
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=network["bank"].folder, input=b"1\n3\n", capture_output=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(b"Dry run: would remove 1 of 2")


def test_check_finds_what_is_wrong_with_each_peer(idle):
    bank, shop, mill = idle["bank"], idle["shop"], idle["mill"]
    idle.add_job("ours", {"bank": "bank.csv"}, parties=["bank", "shop"])
    shop.settings["jobs"]["customers"]["match"] = "unordered"
    bank.settings["peers"]["mill"] = str(SecretKey.generate().public)
    shop.spawn(), mill.start(), shop.wait_until_serving()
    found = failures(bank.command("check", "--json", status=1))
    assert len(found) == 4
    assert '"match" differs' in found["peer shop, job customers"]
    assert "no such job" in found["peer shop, job ours"]
    assert "key" in found["peer mill"]
    assert "does not answer" in found["peer farm"]


def test_check_shows_the_terms_and_what_may_surprise(tmp_path):
    net = Network(tmp_path, "amqp://shop:${NO_SUCH_PASSWORD}@localhost/")
    shop, sources = net["shop"], {"bank": "", "shop": "shop.csv"}
    write_tables(shop.folder)
    (shop.folder / "some.txt").write_text("id\n1\n1\n9\n")
    bag = {"towns": {"columns": ["town"], "with": ["bank"]}}
    net.add_job("a", sources, keep="last", protect="some.txt", shared_bags=bag)
    net.add_job("b", sources, keep="last", protect="missing.txt", leader="shop")
    net.add_job("c", sources, protect="suspects.txt")
    found = {it.subject: f"{it.verdict}: {it.text}" for it in Client(shop.write_config()).check()}
    assert re.match(r"ok: .*leader bank.*shared bags towns \(bank, shop;", found["terms of a"])
    assert found["keep of a"].startswith("note: it does not count, since bank leads")
    assert not {"keep of b", "keep of c"} & found.keys()
    assert found["protect of a"].startswith("note: the source has 1 of the 2 IDs")
    assert found["protect of b"].startswith("failed: cannot read the IDs")
    assert found["protect of c"].startswith("ok: the source has 2 of the 2 IDs")


def test_check_finds_what_is_wrong_here(tmp_path):
    net = Network(tmp_path, f"amqp://bank:hunter2@127.0.0.1:{free_ports(1)[0]}/")
    bank = net["bank"]
    write_tables(bank.folder)
    net.add_job("a", {"bank": "bank.csv", "shop": ""}, columns=["bron"], output="bank.csv/out")
    net.add_job("b", {"bank": "${UNSET_SOURCE}", "shop": ""})
    bank.settings["cluster"] = "tcp://dask.example:8786"
    (bank.folder / "party.key").chmod(0o644)
    done = bank.command("check", "--json", status=1)
    found = failures(done)
    assert list(found) == ["key", "source of a", "output of a", "source of b", "cluster", "broker"]
    assert "without TLS" in found["cluster"]
    assert "chmod 600" in found["key"]
    assert "Did you mean 'born'?" in found["source of a"]
    assert "UNSET_SOURCE" in found["source of b"]
    assert (done.stderr, "hunter2" in done.stdout) == ("", False)
    assert not bank.state.exists()

    (bank.folder / "twinless.toml").write_text("name = ")
    assert "not valid TOML" in bank.command("check", status=2).stdout
