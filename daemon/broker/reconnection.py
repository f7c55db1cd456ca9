"""Connections that come back by themselves.

Each connection has one job. An alarm stalls every connection that publishes, and a missing queue
concerns one peer, so connections share nothing but their log.
"""

import asyncio
import random
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import structlog
from aio_pika import Message

from twinless.daemon.broker.address import Address
from twinless.daemon.broker.connection import CLOSE_PATIENCE, Connection
from twinless.daemon.broker.faults import BrokerError, alarm

#: The most seconds between two attempts to connect.
MAX_PAUSE = 4.0

log = structlog.get_logger()


def pauses() -> Iterator[float]:
    """Seconds to wait between attempts, spread so that clients do not return all at once."""
    pause = 0.1
    while True:
        yield pause * random.uniform(0.7, 1)
        pause = min(2 * pause, MAX_PAUSE)


class Reconnector:
    """Some connections to one broker, and what is wrong with them."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._troubles: dict[str, str] = {}

    @property
    def trouble(self) -> str | None:
        return next(iter(self._troubles.values()), None)

    def note(self, name: str, trouble: str | None) -> None:
        """Record a connection's state. Trouble that repeats, or that several share, logs once."""
        if trouble:
            if trouble not in self._troubles.values():
                log.warning("broker_trouble", trouble=trouble)
            self._troubles[name] = trouble
        elif self._troubles.pop(name, None) and not self._troubles:
            log.info("broker_recovered")

    async def keep(
        self,
        name: str,
        prepare: Callable[[Connection], Awaitable[None]],
        work: Callable[[Connection], Awaitable[None]],
        on_fault: Callable[[], None] = lambda: None,
        **options: Any,
    ) -> None:
        """Connect, `prepare` and `work`, and after any fault do so again, until cancelled."""

        def on_block(blocked: bool) -> None:
            self.note(name, str(alarm(self.address)) if blocked else None)

        waits = pauses()
        while True:
            try:
                async with Connection(
                    self.address, name, on_block=on_block, **options
                ) as connection:
                    await prepare(connection)
                    self.note(name, None)
                    waits = pauses()
                    await work(connection)
            except BrokerError as error:
                self.note(name, str(error))
                on_fault()
            await asyncio.sleep(next(waits))


class SendQueue:
    """Transient messages on their way out: in order, unconfirmed, and bounded in bytes."""

    def __init__(self, max_bytes: int) -> None:
        self._room = max_bytes
        self._waiting: deque[tuple[str, str, bytes, dict[str, Any]]] = deque()
        self._open = True
        self._filled = asyncio.Event()
        self._empty = asyncio.Event()
        self._empty.set()

    def put(self, exchange: str, key: str, body: bytes, **properties: Any) -> None:
        if self._open and _weight(body) <= self._room:
            self._room -= _weight(body)
            self._waiting.append((exchange, key, body, properties))
            self._empty.clear()
            self._filled.set()

    def close(self) -> None:
        """Drop what waits, and whatever comes before the next `drain`."""
        self._open = False
        while self._waiting:
            self._take()
        self._empty.set()

    async def drain(self, connection: Connection) -> None:
        self._open = True
        await connection.stop_confirming()
        while True:
            while self._waiting:
                exchange, key, body, properties = self._take()
                await connection.send(exchange, key, Message(body, **properties))
            self._filled.clear()
            self._empty.set()
            await connection.wait(self._filled.wait())

    async def emptied(self) -> None:
        await self._empty.wait()

    def _take(self) -> tuple[str, str, bytes, dict[str, Any]]:
        item = self._waiting.popleft()
        self._room += _weight(item[2])
        return item


def _weight(body: bytes) -> int:
    return len(body) + 256  # keeping a message costs memory too


async def run_connections(
    loops: Iterable[Awaitable[None]], send_queues: Iterable[SendQueue]
) -> None:
    """Run until cancelled; then give what waits in the send queues a moment to leave."""
    tasks: list[asyncio.Future[None]] = [asyncio.ensure_future(loop) for loop in loops]
    tasks.append(asyncio.get_running_loop().create_future())  # a party may have no peers yet
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        done.pop().result()
    finally:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_PATIENCE):
                    for send_queue in send_queues:
                        await send_queue.emptied()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
