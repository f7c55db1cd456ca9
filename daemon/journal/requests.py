"""What the daemon made of each request, so that a repeat gets the same answer and does nothing."""

import json
import sqlite3
from dataclasses import dataclass

#: Past this number, the requests that expire first are forgotten.
MAX_REMEMBERED = 100_000

SCHEMA = (
    "CREATE TABLE requests (key BLOB PRIMARY KEY, expires REAL NOT NULL, content TEXT, run TEXT, "
    "error TEXT)",
    "CREATE INDEX requests_by_expiry ON requests (expires)",
    "CREATE TABLE forgotten_requests (latest_expiry REAL NOT NULL)",
    "INSERT INTO forgotten_requests VALUES (0)",
    "CREATE TABLE request_ids (request_id TEXT PRIMARY KEY, content TEXT NOT NULL, key BLOB)",
)


@dataclass(frozen=True)
class Remembered:
    """With neither `run` nor `error`, the daemon had begun to act and was interrupted."""

    key: bytes
    expires: float
    #: From `content_of`. None if the request was withdrawn before it came.
    content: str | None
    run: str | None = None
    error: str | None = None

    @property
    def answered(self) -> bool:
        return bool(self.run or self.error)


def content_of(action: str, target: str | None, flag: bool, ids_digest: str | None) -> str:
    """What a request asks for. The target is a job or a run; the flag is the action's option."""
    return json.dumps([action, target, flag, ids_digest])


def recall(db: sqlite3.Connection, key: bytes) -> Remembered | None:
    row = db.execute("SELECT * FROM requests WHERE key = ?", (key,)).fetchone()
    return Remembered(*row) if row else None


def remember(db: sqlite3.Connection, request: Remembered) -> None:
    db.execute(
        "INSERT OR REPLACE INTO requests VALUES (:key, :expires, :content, :run, :error)",
        vars(request),
    )
    query = "SELECT expires FROM requests ORDER BY expires DESC LIMIT 1 OFFSET ?"
    if last := db.execute(query, (MAX_REMEMBERED,)).fetchone():
        db.execute("DELETE FROM requests WHERE expires <= ?", last)
        db.execute("UPDATE forgotten_requests SET latest_expiry = max(latest_expiry, ?)", last)


def forgotten_until(db: sqlite3.Connection) -> float:
    """An unknown request that expires by this time may be one that was forgotten."""
    return float(db.execute("SELECT latest_expiry FROM forgotten_requests").fetchone()[0])


def claim_id(db: sqlite3.Connection, request_id: str, request: Remembered) -> None:
    """Give the ID to `request`, whose run is about to start. An earlier run under it has failed."""
    db.execute(  # the earlier request may have been interrupted before it could note its run
        "UPDATE requests SET run = (SELECT run FROM runs WHERE request_id = :id) WHERE "
        "key = (SELECT key FROM request_ids WHERE request_id = :id) "
        "AND run IS NULL AND error IS NULL",
        {"id": request_id},
    )
    db.execute("UPDATE runs SET request_id = NULL WHERE request_id = ?", (request_id,))
    claim = (request_id, request.content, request.key)
    db.execute("INSERT OR REPLACE INTO request_ids VALUES (?, ?, ?)", claim)
    remember(db, request)


def has_started(db: sqlite3.Connection, request_id: str, request: Remembered) -> bool:
    """Whether this very attempt started the newest run under the ID."""
    query = "SELECT 1 FROM request_ids WHERE request_id = ? AND key = ?"
    return bool(db.execute(query, (request_id, request.key)).fetchone())


def content_under(db: sqlite3.Connection, request_id: str) -> str | None:
    """What the request that holds this ID asked for."""
    query = "SELECT content FROM request_ids WHERE request_id = ?"
    row = db.execute(query, (request_id,)).fetchone()
    return row[0] if row else None
