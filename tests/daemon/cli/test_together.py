"""The commands and the Python clients that talk to daemons, and the manual's examples of them."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.manual import TABLES, examples, write_tables
from tests.support.network import Network, finish
from tests.support.rabbit import free_ports
from twinless.daemon.api import Client, InputError, RemovalCommand, TwinlessError
from twinless.protocol.crypto.identity import SecretKey


@pytest.fixture(scope="module")
def network(rabbit, tmp_path_factory):
    with Network(tmp_path_factory.mktemp("net"), rabbit.url(rabbit.new_vhost()), workers=1) as net:
        write_tables(net["bank"].folder)
        write_tables(net["shop"].folder)
        table = {"source": "sqlite:///bank.db", "table": "t", "apply": "delete"}
        rows = [line.split(",") for line in TABLES["bank.csv"].split()[1:]]
        with closing(sqlite3.connect(net["bank"].folder / "bank.db")) as database, database:
            database.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, born, opened)")
            database.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
        net.add_job("customers", {"bank": "bank.csv", "shop": "shop.csv"})
        net.add_job("stored", {"bank": table, "shop": "shop.csv"})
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


def test_the_manuals_commands_work(network, client):
    folder, shown = network["bank"].folder, {}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    for script in examples("commands.md", "sh"):
        shell = subprocess.Popen(
            ["sh", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, **pipes
        )
        shown.setdefault(script.split()[1], []).append(finish(shell).stdout)
    assert "3. What was removed" in shown["demo"][0]
    assert (folder / "out/groups.csv").read_text() == "id,kept_id\n3,1\n"
    assert json.loads(shown["local"][1]).items() >= {"removed": 1, "dry_run": True}.items()
    assert shown["check"][0].endswith("All is well.\n")
    assert shown["run"][0].startswith("No duplicates among 2 common rows")
    assert re.search(r"customers +bank +done, 1 removed", shown["status"][0])
    assert re.search(r"request +nightly-2027-01-02", shown["status"][0])
    (pictured,) = map(json.loads, examples("commands.md", "json"))
    assert json.loads(shown["removals"][0]) | {"run": pictured["run"]} == pictured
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


def test_a_command_stays_queued_until_the_next_is_asked_for(client):
    summary = client.run("customers", request_id="once")
    assert client.run("customers", request_id="once") == summary
    with closing(client.removals(follow=True)) as commands:
        first = next(commands)
    assert first == RemovalCommand(run=summary.run, job="customers", part=1, parts=1, ids=["3"])
    assert list(client.removals()) == [first]
    assert list(client.removals()) == []
    with pytest.raises(TwinlessError, match="too late"):
        client.cancel(summary.run)
    with pytest.raises(InputError, match="different request"):
        client.run("customers", request_id="once", dry_run=True)


def test_undo_puts_the_rows_back(network, client):
    bank = network["bank"]
    run = client.run("stored").run
    with closing(sqlite3.connect(bank.folder / "bank.db")) as database:
        assert database.execute("SELECT id FROM t").fetchall() == [(1,), (2,), (4,)]
        assert json.loads(bank.command("undo", run[:-2], "--json").stdout)["restored"] == 1
        assert database.execute("SELECT count(*) FROM t").fetchone() == (4,)
    assert bank.latest().undone
    assert json.loads(bank.command("cancel", run, "--json", status=1).stdout)["status"] == "done"
    assert "never changes" in network["shop"].command("undo", run, status=2).stderr


def test_a_request_waits_for_the_daemon_and_can_be_cancelled(idle):
    bank = idle["bank"]
    queued = bank.command("run", "customers", "--no-wait", "--request-id", "early")
    assert (queued.stdout, "not up" in queued.stderr) == ("early\n", True)
    assert "queued request" in bank.command("status", "early", status=2).stderr
    assert "not up" in bank.command("cancel", "2027", "--no-wait").stderr
    with pytest.raises(TimeoutError):
        Client(bank.folder / "twinless.toml").run("customers", request_id="early", timeout=0.2)
    bank.settings["greeting_patience"] = 600
    impatient, patient = (
        bank.begin("run", "customers", "--request-id", "early", "--json") for _ in "ab"
    )
    assert "not up" in impatient.stderr.readline()
    bank.start()
    while not (line := impatient.stderr.readline()).startswith("Run "):
        assert line
    run = line.split()[1]
    impatient.send_signal(signal.SIGINT)
    assert finish(impatient, status=130).stderr.endswith(f"twinless cancel {run}\n")
    assert "Nothing was removed" in bank.command("cancel", "early").stdout
    done = finish(patient, status=1)
    assert "cancelled" in done.stderr
    assert json.loads(done.stdout)["run"] == run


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
