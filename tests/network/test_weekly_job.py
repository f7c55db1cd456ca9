"""Two weeks of one job: a bank deletes from PostgreSQL, a shop has CSV, an insurer has Parquet."""

import csv
import json

import polars as pl
import pytest

from tests.support.databases import execute
from tests.support.network import Network
from tests.support.oracle import read_table

pytestmark = pytest.mark.slow

#: By ID: the name at the bank, the phone and town at the shop, the date of birth at the insurer.
PEOPLE = {
    1: ("José García", "020 7946 0001", "Köln", "1961-04-12"),
    2: ("Ada May Rook", "020 7946 0002", "Lyon", "1984-09-30"),
    3: ("Aylin Yıldız", "020 7946 0003", "NA", "1999-01-23"),
    4: ("Tom Reed", "020 7946 0004", "Graz", "1970-03-01"),
    # Different people, each close to one above.
    5: ("José García", "020 7946 0001", "Köln", "1991-04-12"),
    6: ("Ada Rook", "020 7946 0002", "Lyon", "1984-09-30"),
    7: ("Tom Reed", "+33 20 7946 0004", "Graz", "1970-03-01"),
    8: ("Tom Reed", "020 7946 0004", "Graz", "03/01/1970"),
    # Blank at the shop, so nothing says that they are one person.
    9: ("Kim Lee", "n/a", "NA", "1980-01-01"),
    10: ("Kim Lee", "", "", "1980-01-01"),
}
#: Re-entries, each with its original.
AGAIN = {
    11: (1, ("Jose Garcia", "020 7946 0001", "Koln", "1961-04-12")),  # accents
    12: (1, ("José  García", "+44 20 7946 0001", "Köln", "1961-04-12")),  # spaces, country code
    13: (2, ("Rook, Ada May", "020 7946 0002", "LYON", "30/09/1984")),  # order of names, a date
    14: (3, ("AYLIN\u200b YILDIZ", "020 7946 0003", "", "1999-01-23")),  # Turkish i, empty words
}
NEXT_WEEK = {
    15: ("REED Tom", "(020) 7946-0004", "Graz", "01.03.1970"),
    16: ("New", "1", "A", "2000-01-01"),
}


def export(net, url, people, new):
    """The shop lacks one row, and each party has an order of its own."""
    values = [f"({row}, '{people[row][0]}')" for row in new]
    execute(url, f"INSERT INTO customers VALUES {', '.join(values)}")
    with (net["shop"].folder / "clients.csv").open("w", encoding="cp1252", newline="") as file:
        rows = [(row, *people[row][1:3]) for row in reversed(people) if row != 6]
        csv.writer(file, delimiter=";").writerows([("Client ID", "phone", "town"), *rows])
    (parts := net["insurer"].folder / "policies").mkdir(exist_ok=True)
    for part in range(2):
        rows = [(row, cells[3]) for row, cells in people.items() if row % 2 == part]
        pl.DataFrame(rows, ["id", "born"], orient="row").write_parquet(parts / f"{part}.parquet")


def aligned(net):
    """The IDs that are ready for training, which must be the same list at every party."""
    bank, shop, insurer = (daemon.output("customers") for daemon in net)
    ids = list(read_table(bank / "aligned.csv"))
    text = (shop / "aligned.csv").read_text(encoding="cp1252")
    assert [line.partition(";")[0] for line in text.splitlines()[1:]] == ids
    assert pl.read_parquet(insurer / "aligned.parquet")["id"].cast(str).to_list() == ids
    assert ids == sorted(ids)
    return set(map(int, ids))


def test_plan_review_approve_remove_explain_and_undo(broker_url, postgresql_url, tmp_path):
    url = postgresql_url
    execute(
        url,
        "CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT)",
        "CREATE TABLE accounts (number INTEGER, customer INTEGER REFERENCES customers)",
    )
    sources = {
        "bank": {"source": url, "table": "customers", "apply": "delete", "aligned": True},
        "shop": {"source": "clients.csv", "encoding": "cp1252", "id": "client_id"},
        "insurer": {"source": "policies", "clean": {"born": {"date": ["%d/%m/%Y", "%d.%m.%Y"]}}},
    }
    sources["bank"]["clean"] = {"name": ["case", "accents", "words"]}
    sources["shop"]["clean"] = {"phone": {"phone": "GB"}, "town": ["case", "accents"]}
    sources["shop"]["empty"] = ["NA", "n/a"]
    people = PEOPLE | {row: cells for row, (_, cells) in AGAIN.items()}

    def customers():
        return {row for (row,) in execute(url, "SELECT id FROM customers")}

    def run(status):
        return json.loads(bank.command("run", "customers", "--json", status=status).stdout)

    def pairs(daemon, outcome, name):
        rows = read_table(daemon.output("customers", outcome["run"]) / f"{name}.csv")
        return {int(row): int(it["kept_id"]) for row, it in rows.items()}

    with Network(tmp_path, broker_url, tuple(sources), workers=1) as net:
        bank, shop, _ = net
        net.add_job("customers", sources, max_removed=None)
        export(net, url, people, new=people)
        execute(url, "INSERT INTO accounts VALUES (100, 1), (101, 12)")
        net.start()

        plan = run(status=3)
        assert (plan["removed"], plan["awaiting"], plan["awaiting_at"]) == (0, 4, ["bank"])
        twins = {row: original for row, (original, _) in AGAIN.items()}
        assert [pairs(daemon, plan, "plan") for daemon in net] == [twins] * 3
        page = (bank.output("customers") / "report.html").read_text()
        assert all(
            words in page for words in ("Rook, Ada May", "accounts", f"approve {plan['run']}")
        )
        assert "Köln" not in page and shop.outcome().summary.blank == 2

        for row, twin in pairs(bank, plan, "plan").items():
            execute(url, f"UPDATE accounts SET customer = {twin} WHERE customer = {row}")
        bank.command("approve", plan["run"])
        first = run(status=0)
        assert customers() == PEOPLE.keys() and aligned(net) == PEOPLE.keys() - {6}

        export(net, url, people | NEXT_WEEK, new=NEXT_WEEK)
        plan = run(status=3)
        assert pairs(shop, plan, "plan") == {15: 4}
        bank.command("approve", plan["run"])
        run(status=0)
        assert aligned(net) == {*PEOPLE, 16} - {6}
        assert shop.outcome().summary.still_removed == 4

        story = bank.command("explain", "13").stdout
        assert first["run"] in story and "approved" in story.lower()

        waiting = shop.command("undo", first["run"], "--json", status=3)
        assert json.loads(waiting.stdout)["awaiting_at"] == ["bank"]
        assert 13 not in customers()
        bank.command("undo", first["run"])
        assert customers() == {*people, 16} and aligned(net) == {*people, 16} - {6}
        assert "undone" in shop.command("status", first["run"]).stdout.lower().splitlines()[0]
        commands = [(it["ids"], sorted(it["restore"])) for it in shop.removal_commands()]
        assert commands[1:] == [(["15"], []), ([], ["11", "12", "13", "14"])]
