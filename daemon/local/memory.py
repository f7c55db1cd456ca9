"""The daemon's two transports in memory, for parties that share a process."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable

from twinless.daemon.control.messages import Reply, Request
from twinless.daemon.transports import OnFrame, OnRequest, Responder

#: Sees every frame: its sender, its recipient and its bytes.
Tap = Callable[[str, str, bytes], None]


class MemoryNetwork:
    def __init__(self, tap: Tap | None = None) -> None:
        self._tap = tap
        self.inboxes: defaultdict[str, asyncio.Queue[tuple[str, bytes]]]
        self.inboxes = defaultdict(asyncio.Queue)

    def carry(self, sender: str, recipient: str, frame: bytes) -> None:
        if self._tap:
            self._tap(sender, recipient, frame)
        self.inboxes[recipient].put_nowait((sender, frame))


class MemoryPeers:
    trouble = None

    def __init__(self, network: MemoryNetwork, me: str) -> None:
        self._network, self._me = network, me

    def send(self, peer: str, frame: bytes) -> None:
        self._network.carry(self._me, peer, frame)

    async def serve(self, handle: OnFrame) -> None:
        while True:
            handle(*await self._network.inboxes[self._me].get())
            await asyncio.sleep(0)


class MemoryControl:
    trouble = None

    def __init__(self, on_command: Callable[[bytes], None] = lambda _: None) -> None:
        self._on_command = on_command
        self._requests: asyncio.Queue[tuple[Request, Responder]] = asyncio.Queue()

    async def follow(self, request: Request) -> AsyncIterator[Reply]:
        """Make a request, and yield its replies up to the final one."""
        replies: asyncio.Queue[Reply] = asyncio.Queue()
        self._requests.put_nowait(
            (request, lambda reply: replies.put_nowait(reply.model_copy(deep=True)))
        )
        while not (reply := await replies.get()).final:
            yield reply
        yield reply

    async def emit(self, command: bytes) -> bool:
        self._on_command(command)
        return True

    async def marker(self, known: str | None) -> str | None:
        return known  # nothing is lost on the way

    async def serve(self, handle: OnRequest) -> None:
        while True:
            await handle(*await self._requests.get(), False)
