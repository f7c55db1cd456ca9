"""How a daemon reaches its peers and its own party. RabbitMQ is one way; memory is another."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from twinless.daemon.control.messages import Reply, Request

#: Takes the peer whose queue a frame came from (a claim, not a proof) and the frame. Never raises.
OnFrame = Callable[[str, bytes], None]
#: Sends a reply to whoever made one request, at best effort. It neither blocks nor raises.
Responder = Callable[[Reply], None]
#: The flag says that this very message may have been delivered before. Returns once the request is
#: in the journal. If it raises, the request is delivered again later.
OnRequest = Callable[[Request, Responder, bool], Awaitable[None]]


class PeerTransport(Protocol):
    """Carries frames between parties: mostly once and in order, but with no promise."""

    @property
    def trouble(self) -> str | None:
        """What keeps frames from moving at this end, fit for a log; None if nothing does."""

    def send(self, peer: str, frame: bytes) -> None:
        """Never blocks and never raises; a frame that cannot be sent is dropped."""

    async def serve(self, handle: OnFrame) -> None:
        """Move frames, through any outage, until cancelled."""


class ControlTransport(Protocol):
    """Where requests come in and removal commands go out."""

    @property
    def trouble(self) -> str | None: ...

    async def emit(self, command: bytes) -> bool:
        """Publish one `RemovalCommand`, given as JSON. False if it was not taken; never hangs."""

    async def marker(self, known: str | None) -> str | None:
        """`known`, unless commands emitted under that marker may be lost: then a new marker.

        Raises `TwinlessError` while it cannot tell.
        """

    async def serve(self, handle: OnRequest) -> None:
        """Take requests, through any outage, until cancelled."""
