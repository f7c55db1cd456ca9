"""Moves removal commands from the journal to the party's queue, at least once and in order.

When the broker has lost its data, the commands of the last 30 days are sent again.
"""

import asyncio
from contextlib import suppress

from structlog.typing import FilteringBoundLogger

from twinless.daemon.journal import commands
from twinless.daemon.journal.writer import Journal
from twinless.daemon.observability.monitor import Monitor
from twinless.daemon.transports import ControlTransport
from twinless.protocol.errors import TwinlessError

_BATCH = 16
#: Another process may release commands, and a queue may get room, without telling the outbox.
_POLL_SECONDS = 2
#: How long a run waits for its commands to go out before it reports its end regardless.
_FLUSH_SECONDS = 3


class Outbox:
    def __init__(
        self,
        journal: Journal,
        control: ControlTransport,
        monitor: Monitor,
        log: FilteringBoundLogger,
    ) -> None:
        self._journal, self._control, self._monitor, self._log = journal, control, monitor, log
        self._filled = asyncio.Event()
        self._tried = asyncio.Event()

    async def flush(self) -> None:
        """Send what the journal holds. Commands that cannot go now are left there."""
        self._tried.clear()
        self._filled.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                await self._tried.wait()

    async def serve(self) -> None:
        stuck = False
        while True:
            self._filled.clear()
            with suppress(TwinlessError):  # the transport and the runs report their own faults
                await self._check_marker()
                await self._send_due()
            with suppress(TwinlessError):
                waiting = await self._count_due()
                was_stuck, stuck = stuck, waiting > 0 and not self._filled.is_set()
                if stuck and not was_stuck:
                    self._log.warning("removal commands wait in the journal for the broker")
            if not self._filled.is_set():
                self._tried.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._filled.wait()

    async def _check_marker(self) -> None:
        known = await self._journal.transaction(commands.marker)
        found = await self._control.marker(known)
        if found and found != known:
            again = await self._journal.transaction(commands.replace_marker, found)
            if again:
                self._log.warning(
                    "the broker lost its data; sending commands again", commands=again
                )

    async def _send_due(self) -> None:
        while batch := await self._journal.transaction(commands.next_due, _BATCH):
            await self._count_due()
            for number, command in batch:
                if not await self._control.emit(command):
                    return
                await self._journal.transaction(commands.note_sent, number)

    async def _count_due(self) -> int:
        waiting = await self._journal.transaction(commands.count_due)
        self._monitor.outbox(waiting)
        return waiting
