"""Lets blocking code call coroutines, even where a loop already runs, as in a notebook."""

import asyncio
from collections.abc import Awaitable
from concurrent.futures import Future
from contextlib import closing
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


class Portal:
    """An event loop in a thread of its own, which keeps connections alive between calls."""

    def __init__(self) -> None:
        started: Future[asyncio.AbstractEventLoop] = Future()
        self._closing = asyncio.Event()

        async def stay() -> None:
            started.set_result(asyncio.get_running_loop())
            await self._closing.wait()

        self._thread = Thread(target=asyncio.run, args=[stay()], name="twinless", daemon=True)
        self._thread.start()
        self._loop = started.result()

    def call(self, work: Awaitable[T]) -> T:
        """On Ctrl-C the work is cancelled, and has tidied up by the time this raises."""
        outcome: Future[asyncio.Future[T]] = Future()
        tasks: list[asyncio.Future[T]] = []

        def begin() -> None:
            tasks.append(asyncio.ensure_future(work))
            tasks[0].add_done_callback(outcome.set_result)

        self._loop.call_soon_threadsafe(begin)
        try:
            outcome.result()
        except KeyboardInterrupt:
            self._loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            outcome.result()
            raise
        return tasks[0].result()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()


def block(work: Awaitable[T]) -> T:
    with closing(Portal()) as portal:
        return portal.call(work)
