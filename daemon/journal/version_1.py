"""Reads what version 1 stored: runs, outbox, ledgers, and the promises in its work folders."""

import json
import os
import sqlite3
import struct
from pathlib import Path
from typing import Any

from twinless.daemon.control.messages import RemovalCommand
from twinless.daemon.journal import commands, requests, transactions
from twinless.daemon.report import Summary
from twinless.protocol.errors import TwinlessError
from twinless.protocol.kinds import Kind


def migrate(database: sqlite3.Connection, state: Path) -> None:
    _read_outbox(database)
    for path in sorted(state.glob("ledgers/*/[!.]*"), key=lambda path: path.name):
        database.execute(
            "INSERT OR IGNORE INTO transactions (run, job, committed) VALUES (?, ?, ?)",
            (path.name, path.parent.name, path.stat().st_mtime),
        )
        _read_ledger(database, path.name, path)
    runs = database.execute("SELECT run, request_id, over, entry FROM runs").fetchall()
    for run, request_id, over, text in runs:
        entry = json.loads(text)
        report, counts = entry["report"], entry["checkpoint"].pop("tally")
        if request_id:
            asked = requests.content_of(
                "run", report["job"], report["dry_run"], entry["ids_digest"]
            )
            database.execute("INSERT INTO request_ids VALUES (?, ?, NULL)", (request_id, asked))
        for part in filter(None, (report, report["summary"])):
            part["kind"] = Kind.DRY_RUN if part.pop("dry_run") else Kind.REMOVE
        report["names_ids"] = report["named_ids"] is not None
        if summary := report["summary"]:
            summary["deleted"] = bool(entry.get("deletes_from")) and summary["kind"] == Kind.REMOVE
        if (abort := entry["checkpoint"]["abort"]) and abort["term"] == "bags":
            abort["term"] = "shared bags"
        if counts:
            known = {"declared": counts["declared"], "common": counts["common"]}
            entry["checkpoint"]["counts"] = known
            report |= known
        database.execute("UPDATE runs SET entry = ? WHERE run = ?", (json.dumps(entry), run))
        if not over and entry["checkpoint"]["state"] != "confirming":
            _read_promise(database, entry, counts, state / "work" / run)


def _read_outbox(database: sqlite3.Connection) -> None:
    for (command,) in database.execute("SELECT command FROM outbox").fetchall():
        commands.add(database, RemovalCommand.model_validate_json(command))
    database.execute(
        "INSERT INTO deliveries (number, run, part) SELECT rowid, run, part FROM outbox"
    )
    database.execute("DROP TABLE outbox")


def _read_ledger(database: sqlite3.Connection, run: str, path: Path) -> None:
    """A version byte, then the hashes that `record.hash_ids` gives."""
    data = path.read_bytes()
    if data[:1] != b"\x01" or len(data) % 8 != 1:
        raise TwinlessError(
            f"the ledger {path} is damaged. Restore it from a backup, or delete it."
        )
    rows = ((run, id_hash) for (id_hash,) in struct.iter_unpack("<q", data[1:]))
    database.executemany("INSERT INTO removals (run, id_hash) VALUES (?, ?)", rows)


def _read_promise(
    database: sqlite3.Connection, entry: dict[str, Any], counts: dict[str, Any] | None, work: Path
) -> None:
    report, marker = entry["report"], work / "output"
    run = report["run"]
    voted = entry["checkpoint"]["state"] in ("prepared", "committing")
    if not (marker.exists() or (voted and report["kind"] == Kind.DRY_RUN)):
        return
    database.execute(
        "INSERT INTO transactions (run, job) VALUES (?, ?) "
        "ON CONFLICT DO UPDATE SET committed = NULL",
        (run, report["job"]),
    )
    if marker.exists():
        transactions.stage_in(database, run, Path(os.fsdecode(marker.read_bytes())))
    if counts is None or not voted:
        return
    sizes, plan = counts["group_sizes"], work / "source" / "deletion.plan"
    if marker.exists() and entry["deletes_from"] and counts["removed"] and not plan.exists():
        return  # the commit will say that the promise is missing
    summary = Summary(
        **{name: report[name] for name in ("run", "job", "leader", "kind")},
        **{name: counts[name] for name in ("rows", "common", "removed", "declared", "group_sizes")},
        party="",  # the commit fills it in
        distinct=counts["common"] - counts["removed"],
        groups=None if sizes is None else sum(sizes.values()),
        deleted=plan.exists(),
    )
    promise = plan.read_bytes() if plan.exists() else b""
    transactions.prepare(database, summary, promise, moves_latest=marker.exists())
    parts = sorted(work.glob("commands/*"), key=lambda path: int(path.name))
    commands.stage(
        database, run, (RemovalCommand.model_validate_json(p.read_bytes()) for p in parts)
    )
    if (work / "ledger").exists():
        _read_ledger(database, run, work / "ledger")
