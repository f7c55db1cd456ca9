"""Moves the daemon's time of day on. Only daemons on `Threads` see it."""

from datetime import UTC, datetime, timedelta

from twinless.daemon import clock


class Calendar:
    def __init__(self, monkeypatch):
        self._ahead = timedelta()
        monkeypatch.setattr(clock, "now", lambda: datetime.now(UTC) + self._ahead)

    def wait(self, days):
        self._ahead += timedelta(days=days)
