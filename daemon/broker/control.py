"""Requests in, replies and removal commands out, over RabbitMQ."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

import structlog

from twinless.daemon.broker import topology
from twinless.daemon.broker.address import control_address
from twinless.daemon.broker.connection import ANSWER_PATIENCE, Connection, Delivery
from twinless.daemon.broker.faults import BrokerError, Denied, Full
from twinless.daemon.broker.marker import Marker
from twinless.daemon.broker.reconnection import Reconnector, SendQueue, run_connections
from twinless.daemon.broker.wire import OVERSIZED
from twinless.daemon.control.envelope import (
    MAX_ENVELOPE_BYTES,
    TOO_LARGE,
    Envelope,
    Refusal,
    decode_request,
)
from twinless.daemon.control.messages import Reply, Request
from twinless.daemon.settings.config import Config
from twinless.daemon.transports import OnRequest
from twinless.protocol.crypto.identity import SecretKey

#: More than one, so that a request which keeps failing does not hold up the others.
_PREFETCH = 8
#: Seconds before a request that the handler could not take comes again.
RETRY_PAUSE = 2.0
#: Seconds between looks at the marker over one connection. A new connection looks at once.
MARKER_INTERVAL = 10.0

log = structlog.get_logger()


@dataclass(frozen=True)
class _ReplyAddress:
    """A `Responder`. Those of a repeated request are equal, so a set keeps one of them."""

    send_queue: SendQueue
    envelope: Envelope
    reply_to: str
    correlation_id: str | None

    def __call__(self, reply: Reply) -> None:
        exchange = topology.replies(self.envelope.party)
        if not self.reply_to.startswith(f"{exchange}."):
            # Some other client's own queue, which expects a single answer.
            if self.envelope.key or not (self.reply_to and reply.final):
                return
            exchange = ""
        self.send_queue.put(
            exchange,
            self.reply_to,
            self.envelope.wrap("reply", reply.model_dump_json().encode()),
            content_type=self.envelope.content_type,
            correlation_id=self.correlation_id,
        )


class BrokerControl:
    """A `ControlTransport` with a connection each for requests, replies and removal commands."""

    def __init__(self, config: Config, key: SecretKey) -> None:
        self._reconnector = Reconnector(control_address(config))
        self._envelope = Envelope.of(config, key)
        self._requests = topology.requests(config.name)
        self._removals = topology.removals(config.name)
        self._replies = topology.replies(config.name)
        self._presence = topology.presence(config.name)
        self._marker, self._next_marker_check = Marker(config.name), 0.0
        self._send_queue = SendQueue(32 * topology.MIB)
        self._emitter: Connection | None = None
        self._tried = asyncio.Event()
        self._full = False

    @property
    def trouble(self) -> str | None:
        return self._reconnector.trouble

    @property
    def starting(self) -> bool:
        """Whether the first login has yet to succeed or fail."""
        return not self._tried.is_set()

    async def emit(self, command: bytes) -> bool:
        if not (connection := await self._usable_emitter()):
            return False
        exchange, body = self._removals.exchange, self._envelope.wrap("removal", command)
        try:
            await connection.publish_confirmed(
                exchange, exchange, body, content_type=self._envelope.content_type
            )
        except Full:
            if not self._full:
                log.warning("removals_queue_full", queue=self._removals.queue)
            self._full = True
            return False
        except BrokerError as error:
            connection.fail(error)
            return False
        self._full = False
        return True

    async def marker(self, known: str | None) -> str | None:
        if not (connection := await self._usable_emitter()):
            raise BrokerError(f"{self._reconnector.address} takes no removal commands now.")
        if time.monotonic() < self._next_marker_check:
            return known
        try:
            found = await self._marker.renew(connection, known)
        except BrokerError as error:
            connection.fail(error)
            raise
        if found == known:  # a new marker counts only once the caller has stored it
            self._next_marker_check = time.monotonic() + MARKER_INTERVAL
        return found

    async def serve(self, handle: OnRequest) -> None:
        loops = [self._take_requests(handle), self._send_replies(), self._hold_emitter()]
        await run_connections(loops, [self._send_queue])

    async def _usable_emitter(self) -> Connection | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_PATIENCE):
                await self._tried.wait()
        connection = self._emitter
        return None if not connection or connection.lost or connection.blocked else connection

    async def _take_requests(self, handle: OnRequest) -> None:
        async def prepare(connection: Connection) -> None:
            await connection.declare(self._requests)
            await connection.consume(self._requests.queue, _PREFETCH)
            with suppress(Denied):  # then twinless's own clients cannot be used here either
                await connection.declare_small(self._presence)
                await connection.consume(self._presence, _PREFETCH)

        async def work(connection: Connection) -> None:
            retries: set[asyncio.Task[None]] = set()
            try:
                while True:
                    delivery = await connection.receive()
                    if await self._take(delivery, handle):
                        await connection.wait(delivery.ack())
                    else:
                        retries.add(retry := asyncio.create_task(_hand_back(connection, delivery)))
                        retry.add_done_callback(retries.discard)
            finally:
                for retry in retries:
                    retry.cancel()

        await self._reconnector.keep(
            self._requests.queue, prepare, work, max_body=MAX_ENVELOPE_BYTES
        )

    async def _take(self, delivery: Delivery, handle: OnRequest) -> bool:
        """Whether the delivery is dealt with."""
        respond = _ReplyAddress(
            self._send_queue, self._envelope, delivery.reply_to or "", delivery.correlation_id
        )
        request = await self._decode(delivery)
        if isinstance(request, Refusal):
            log.warning("request_dropped", why=request.why)
            named = request.request_id
            respond(Reply(request_id=named, nonce=request.nonce, final=True, error=request.text))
            return True
        try:
            await handle(request, respond, bool(delivery.redelivered))
        except Exception as error:  # its text could quote the request
            log.error("request_postponed", error=type(error).__name__)
            return False
        return True

    async def _decode(self, delivery: Delivery) -> Request | Refusal:
        if delivery.type == OVERSIZED:
            return TOO_LARGE
        return await asyncio.to_thread(decode_request, self._envelope, delivery.body)

    async def _send_replies(self) -> None:
        async def prepare(connection: Connection) -> None:
            await connection.declare_exchange(self._replies)
            await connection.test_publish(self._replies, outwait_alarm=True)

        # Replies outwait an outage: a client other than ours does not ask twice.
        await self._reconnector.keep(self._replies, prepare, self._send_queue.drain)

    async def _hold_emitter(self) -> None:
        async def prepare(connection: Connection) -> None:
            await connection.declare(self._removals)
            with suppress(Denied):  # the daemon need not be allowed to read its commands
                await connection.test_consume(self._removals.queue)
            self._emitter, self._next_marker_check = connection, 0.0
            self._tried.set()
            await connection.test_publish(self._removals.exchange, outwait_alarm=True)

        async def work(connection: Connection) -> None:
            await connection.wait(asyncio.Event().wait())

        await self._reconnector.keep(self._removals.queue, prepare, work, on_fault=self._tried.set)


async def _hand_back(connection: Connection, delivery: Delivery) -> None:
    await asyncio.sleep(RETRY_PAUSE)
    with suppress(BrokerError):  # a lost connection hands it back too
        await connection.wait(delivery.reject(requeue=True))
