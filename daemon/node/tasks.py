"""Background tasks with an owner."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class _Stop(Exception):
    """Ends a task group."""


@asynccontextmanager
async def background() -> AsyncIterator[asyncio.TaskGroup]:
    """A task group that cancels its tasks when the block ends, and raises its first error bare."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
            raise _Stop
    except ExceptionGroup as group:
        error: BaseException | None = group.split(_Stop)[1]
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if error:
            raise error from error.__cause__
