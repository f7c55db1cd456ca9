"""Threads in place of worker processes. They start at once, and see what a test has patched."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from twinless.daemon.safe_errors import explain


class TableThread:
    """Unlike a process it cannot be killed, so a call that is cancelled still runs to its end."""

    alive = True

    def __init__(self):
        self._thread = ThreadPoolExecutor(1)

    async def call(self, _run, function, *args, **_options):
        try:
            return await asyncio.wrap_future(self._thread.submit(function, *args))
        except Exception as error:
            raise explain(error) from error

    async def close(self):
        await asyncio.to_thread(self._thread.shutdown)


class Threads:
    """Serves as the executor and as the table processes."""

    capacity = 1

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    async def compute(self, _run, work):
        return await asyncio.to_thread(work.function, *work.args)

    async def forget(self, _run):
        pass

    async def take(self):
        return TableThread()

    async def give_back(self, table, *_, **__):
        await table.close()
