"""Moves removal commands from the journal to the party's queue, at least once and in order."""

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
_COURTESY_SECONDS = 3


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
        self._stuck = False

    async def flush(self) -> None:
        """Send what the journal holds. Commands that cannot go now are left there."""
        self._tried.clear()
        self._filled.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(_COURTESY_SECONDS):
                await self._tried.wait()

    async def serve(self) -> None:
        while True:
            self._filled.clear()
            stuck = not await self._drain()
            if stuck and not self._stuck:
                self._log.warning("removal commands wait in the journal until their queue has room")
            self._stuck = stuck
            if not self._filled.is_set():
                self._tried.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._filled.wait()

    async def _drain(self) -> bool:
        try:
            while True:
                waiting = await self._journal.transaction(commands.count_due)
                self._monitor.outbox(waiting)
                if not waiting:
                    return True
                batch = await self._journal.transaction(commands.next_due, _BATCH)
                sent = []
                for number, command in batch:
                    if not await self._control.emit(command):
                        break
                    sent.append(number)
                await self._journal.transaction(commands.note_sent, sent)
                if len(sent) < len(batch):
                    return False
        except TwinlessError:
            return False
