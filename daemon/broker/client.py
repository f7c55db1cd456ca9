"""Talks to this party's own daemon, through the broker."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Self

from twinless.daemon.broker import topology
from twinless.daemon.broker.address import control_address
from twinless.daemon.broker.connection import Connection
from twinless.daemon.broker.faults import BrokerError, Full
from twinless.daemon.broker.reconnection import pauses
from twinless.daemon.control.envelope import TOO_LARGE, Envelope, decode_request
from twinless.daemon.control.messages import MAX_REQUEST_BYTES, RemovalCommand, Reply, Request
from twinless.daemon.settings.config import Config
from twinless.protocol.crypto.hashing import derive
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.errors import InputError, TwinlessError

#: Takes a sentence for a person, on why nothing is happening.
Notice = Callable[[str], None]

#: Seconds of silence after which a request is sent again, and between looks at an empty queue.
QUIET = 3.0
_POLL = 0.5
#: Seconds for the daemon to answer a withdrawal.
WITHDRAWAL_PATIENCE = 10.0
NO_DAEMON = "the daemon is not up; the request waits in its queue. Start `twinless serve`."


def _ignore(_: str) -> None:
    pass


class BrokerClient:
    """Use it as `async with BrokerClient(config, key) as client`.

    Entering raises `TwinlessError` at once if the broker is out of reach or refuses the login.
    """

    def __init__(self, config: Config, key: SecretKey) -> None:
        self._party = config.name
        self._key = key
        self._address = control_address(config)
        self._envelope = Envelope.of(config, key)
        self._requests = topology.requests(config.name)
        self._replies = topology.replies(config.name)
        self._presence = topology.presence(config.name)
        self._connections: set[Connection] = set()
        self._shared: Connection | None = None
        self._turn = asyncio.Lock()

    async def __aenter__(self) -> Self:
        async with self._borrowed():
            return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections))
        self._connections.clear()

    async def daemon_is_up(self) -> bool:
        """Whether a daemon is reading this party's requests."""
        async with self._borrowed() as connection:
            return await connection.declare_small(self._presence) > 0

    async def submit(self, request: Request) -> None:
        """Return as soon as the broker has the request, whether or not a daemon is up."""
        body = self._encode(request)
        async with self._borrowed() as connection:
            await self._publish(connection, body, content_type=self._envelope.content_type)

    async def withdraw(self, request: Request) -> Reply | None:
        """Take back a request that this program has made, or cancel its run if it has one.

        The daemon's last reply has an `error` if the request never ran, and otherwise the run's
        report. None means that the daemon is down or silent: the request is out of the queue, and
        a run that had begun is cancelled when the daemon is back.
        """
        withdrawal = Request(
            request_id=request.request_id,
            action="withdraw",
            nonce=request.nonce,
            expires=request.expires,
            requested_by=request.requested_by,
        )
        await self.submit(withdrawal)
        last = None
        if await self.daemon_is_up():
            with suppress(TimeoutError):
                async with (
                    asyncio.timeout(WITHDRAWAL_PATIENCE),
                    aclosing(self.follow(withdrawal)) as replies,
                ):
                    async for reply in replies:
                        last = last if reply.notice else reply
        if last is None:
            await self._take_from_queue(request)
        return last

    async def follow(
        self, request: Request, notice: Notice = _ignore
    ) -> AsyncGenerator[Reply, None]:
        """Submit `request` and yield its replies, up to the final one.

        Once the broker has the request, this outwaits restarts of the daemon and of the broker.
        `notice` is told once of each such wait; it gets `NO_DAEMON` if no daemon is consuming.
        """
        body, tell = self._encode(request), _DistinctNotices(notice)
        submitted, waits = False, pauses()
        # A repeat brings the IDs again, if less often: without them, a daemon that had lost its
        # journal would take it for a run on the whole table.
        quiet = QUIET + len(body) / topology.MIB
        digest = derive(
            "reply topic", self._key.scalar, request.request_id, request.nonce or "", size=16
        )
        topic = f"{self._replies}.{digest.hex()}"
        while True:
            try:
                async with self._connected() as connection:
                    await connection.declare_exchange(self._replies)
                    queue = f"{self._replies}.{secrets.token_hex(16)}"
                    await connection.subscribe(self._replies, topic, queue)
                    while True:
                        up = await connection.declare_small(self._presence) > 0
                        # One copy is enough for a daemon that is down.
                        if up or not submitted:
                            await self._publish(connection, body, reply_to=topic)
                        submitted, waits = True, pauses()
                        tell(None if up else NO_DAEMON)
                        while reply := await self._next_reply(connection, request, quiet):
                            tell(reply.notice)
                            yield reply
                            if reply.final:
                                return
            except BrokerError as error:
                if not submitted:
                    raise
                tell(f"waiting for the broker: {error}")
            await asyncio.sleep(next(waits))

    async def removals(
        self, follow: bool = False, notice: Notice = _ignore
    ) -> AsyncGenerator[RemovalCommand, None]:
        """Yield the waiting removal commands; with `follow`, go on for ever, through outages.

        A command leaves the queue only when the next one is asked for. Messages that cannot be
        read stay in it, since the fault may lie with this client's key: they raise
        `TwinlessError` after the others or, with `follow`, go to `notice`.
        """
        route, tell, waits = topology.removals(self._party), _DistinctNotices(notice), pauses()
        unreadable = TwinlessError(
            f"{route.queue} holds messages that are not this party's removal commands. "
            "Use the daemon's configuration and key; if you do, purge the queue."
        )
        done: bytes | None = None  # handled, but its acknowledgement may have been lost
        while True:
            done_before = done
            try:
                async with self._connected() as connection:
                    await connection.declare(route)
                    skipped, waits = False, pauses()
                    while (delivery := await connection.fetch(route.queue)) or follow:
                        if not delivery:
                            tell(str(unreadable) if skipped else None)
                            await asyncio.sleep(_POLL)
                            continue
                        if not (delivery.redelivered and delivery.body == done):
                            if not (command := self._read_command(delivery.body)):
                                skipped = True
                                continue
                            yield command
                            done = delivery.body
                        await connection.wait(delivery.ack())
                    if skipped:
                        raise unreadable
                    return
            except BrokerError as error:
                # A caller who takes long over a command may have let the connection lapse.
                if not follow and done is done_before:
                    raise
                tell(f"waiting for the broker: {error}")
            await asyncio.sleep(next(waits))

    async def _publish(self, connection: Connection, body: bytes, **properties: str) -> None:
        exchange = self._requests.exchange
        await connection.publish_confirmed(exchange, exchange, body, **properties)

    async def _take_from_queue(self, request: Request) -> None:
        """Closing the connection puts the other requests back, in their order."""
        wanted = (request.action, request.request_id, request.nonce)
        async with self._connected() as connection:
            while delivery := await connection.fetch(self._requests.queue):
                found = decode_request(self._envelope, delivery.body)
                if (
                    isinstance(found, Request)
                    and (found.action, found.request_id, found.nonce) == wanted
                ):
                    await connection.wait(delivery.ack())

    def _encode(self, request: Request) -> bytes:
        """The nonce stays on `request`, so that sending that object again is a repeat."""
        json = request.stamp().model_dump_json(exclude_none=True).encode()
        if len(json) > MAX_REQUEST_BYTES:
            raise InputError(TOO_LARGE.text)
        return self._envelope.wrap("request", json)

    def _read_command(self, body: bytes) -> RemovalCommand | None:
        try:
            return RemovalCommand.model_validate_json(self._envelope.unwrap("removal", body))
        except ValueError:
            return None

    async def _next_reply(
        self, connection: Connection, request: Request, quiet: float
    ) -> Reply | None:
        """None after `quiet` seconds of silence."""
        try:
            delivery = await asyncio.wait_for(connection.receive(), quiet)
            reply = Reply.model_validate_json(self._envelope.unwrap("reply", delivery.body))
        except TimeoutError:
            return None
        except ValueError:
            raise TwinlessError(
                "cannot read the daemon's reply. Use the daemon's own key and version of twinless."
            ) from None
        # The broker could pass off another request's reply as this one's.
        return (
            reply
            if (reply.request_id, reply.nonce) == (request.request_id, request.nonce)
            else None
        )

    async def _open(self) -> Connection:
        connection = await Connection(self._address, f"twinless.{self._party}.client").__aenter__()
        self._connections.add(connection)
        try:
            await connection.declare(self._requests)
        except BaseException:
            await self._close(connection)
            raise
        return connection

    async def _close(self, connection: Connection) -> None:
        self._connections.discard(connection)
        await connection.close()

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Connection]:
        """A connection of the caller's own, which ends with the client at the latest."""
        connection = await self._open()
        try:
            yield connection
        finally:
            await self._close(connection)

    @asynccontextmanager
    async def _borrowed(self) -> AsyncIterator[Connection]:
        """The connection for short commands, opened anew after a fault."""
        async with self._turn:
            if self._shared and self._shared.lost:
                await self._close(self._shared)
            if not self._shared or self._shared.lost:
                self._shared = await self._open()
            try:
                yield self._shared
            except Full:
                raise
            except BaseException as error:
                self._shared.fail(error)
                raise


class _DistinctNotices:
    """Passes a notice on unless it was also the last."""

    def __init__(self, notice: Notice) -> None:
        self._notice = notice
        self._last: str | None = None

    def __call__(self, text: str | None) -> None:
        if text and text != self._last:
            self._notice(text)
        self._last = text
