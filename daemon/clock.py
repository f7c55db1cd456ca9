"""The time of day, from one place, so that tests can play weeks in seconds."""

from datetime import UTC, datetime, timedelta

#: How far back limits count, and how long approvals, wishes to undo and removal commands last.
MONTH = timedelta(days=30)


def now() -> datetime:
    return datetime.now(UTC)


def from_timestamp(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def month_ago() -> float:
    """As a timestamp, which is how the journal keeps times."""
    return (now() - MONTH).timestamp()
