"""One connection to a broker, from the login to the first fault.

Every wait here ends when the connection is lost, and every fault is a `BrokerError`. To recover,
open another connection.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Self, TypeVar, cast

import aio_pika
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage, AbstractQueue
from aiormq.connection import TransportFactory
from yarl import URL

from twinless.daemon.broker.address import Address
from twinless.daemon.broker.faults import (
    BrokerError,
    Invalid,
    Refused,
    alarm,
    diagnose,
    not_classic,
)
from twinless.daemon.broker.library_logs import quiet_context
from twinless.daemon.broker.topology import MIB, SMALL_QUEUE, Route
from twinless.daemon.broker.wire import CleanReader

T = TypeVar("T")
Delivery = AbstractIncomingMessage

#: Seconds for the broker to answer a command, and to confirm a close.
ANSWER_PATIENCE = 10.0
CLOSE_PATIENCE = 1.0
_HEARTBEAT = 15


class Connection(TransportFactory):
    _channel: AbstractChannel

    def __init__(
        self,
        address: Address,
        name: str,
        max_body: int = 16 * MIB,
        on_block: Callable[[bool], None] = lambda blocked: None,
    ) -> None:
        """`name` shows in the broker's lists. A body over `max_body` arrives as `OVERSIZED`."""
        self.address = address
        #: Whether an alarm keeps the broker from reading this connection.
        self.blocked = False
        self._max_body = max_body
        self._on_block = on_block
        self._socket: asyncio.WriteTransport | None = None
        self._lost: asyncio.Future[BrokerError] = asyncio.get_running_loop().create_future()
        self._inbox: asyncio.Queue[Delivery] = asyncio.Queue()
        self._amqp = aio_pika.Connection(
            address.url.with_query({"heartbeat": _HEARTBEAT, **address.url.query, "name": name})
        )
        self._amqp.kwargs["transport_factory"] = self
        self._connected = False
        self._confirming = 0

    @property
    def lost(self) -> bool:
        return self._lost.done()

    async def __aenter__(self) -> Self:
        try:
            await self._ask(self._amqp.connect())
            self._connected = True
            self._amqp.close_callbacks.add(self._on_close)
            await self._ask(self._open_channel(on_return_raises=True))
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close in AMQP if the broker listens, and close the socket in any case."""
        graceful = self._connected and not (self.lost or self.blocked)
        self.fail(None)
        closing = _started(self._amqp.close())
        try:
            if graceful:
                await asyncio.wait([closing], timeout=CLOSE_PATIENCE)
        finally:
            if self._socket:
                self._socket.abort()
        await asyncio.wait([closing], timeout=CLOSE_PATIENCE)

    def fail(self, error: BaseException | None) -> None:
        """End every wait on this connection, present and future."""
        if not self.lost:
            self._lost.set_result(diagnose(self.address, error, self._connected))

    async def wait(self, work: Awaitable[T], patience: float | None = None) -> T:
        """Await `work`, unless the connection is lost or `patience` runs out first."""
        task = _started(work)
        either: list[asyncio.Future[Any]] = [task, self._lost]
        try:
            await asyncio.wait(either, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if task.done() and not task.cancelled():
                if error := task.exception():
                    raise diagnose(self.address, error, self._connected)
                return task.result()
        finally:
            task.cancel()
        # Time ran out, or the library cancelled the task, as it does when the broker is silent.
        self.fail(alarm(self.address) if self.blocked else None)
        raise self._lost.result()

    async def declare(self, route: Route) -> None:
        """Create what is missing. Where that is not allowed, whatever is there has to do."""

        async def bind(channel: AbstractChannel) -> None:
            queue = await channel.get_queue(route.queue, ensure=False)
            await queue.bind(route.exchange, route.exchange)

        if not await self.declare_exchange(route.exchange):
            return
        arguments: dict[str, Any] = route.arguments
        with suppress(Refused):
            with suppress(Invalid):  # the operator has set other limits
                await self.attempt(
                    lambda c: c.declare_queue(route.queue, durable=True, arguments=arguments)
                )
            await self.attempt(bind)

    async def declare_exchange(self, name: str) -> bool:
        """Whether that was allowed."""
        try:
            await self.attempt(lambda channel: channel.declare_exchange(name, durable=True))
        except Refused:
            return False
        return True

    async def attempt(self, command: Callable[[AbstractChannel], Awaitable[T]]) -> T:
        """Give `command` a channel of its own, so that the connection outlives a refusal."""

        async def run() -> T:
            async with self._amqp.channel(publisher_confirms=False) as channel:
                return await command(channel)

        return await self._ask(run())

    async def declare_small(self, queue: str) -> int:
        """Create the queue if it is missing, and return the number of its consumers."""
        found = await self.attempt(
            lambda channel: channel.declare_queue(queue, durable=True, arguments=SMALL_QUEUE)
        )
        return found.declaration_result.consumer_count or 0

    async def test_consume(self, queue: str) -> None:
        """Prove that the queue can be read and is a classic one, without taking a message.

        A quorum queue drops a message that was delivered too often, and lets two daemons share it.
        """

        async def consume(channel: AbstractChannel) -> None:
            found = await channel.get_queue(queue, ensure=False)
            await found.consume(_leave, arguments={"x-stream-offset": "next"})

        # RabbitMQ checks the permission and the queue. Then it refuses the argument, or for a
        # stream the lack of a prefetch count, in words that name the queue's type.
        try:
            await self.attempt(consume)
        except Invalid as error:
            for kind, words in (("quorum", "rabbit_quorum_queue"), ("stream", "prefetch count")):
                if words in str(error):
                    raise not_classic(self.address, queue, kind) from None

    async def test_publish(self, exchange: str, outwait_alarm: bool = False) -> None:
        """Prove that publishing works, with a message that is routed nowhere."""
        publish = self._publish(exchange, "", aio_pika.Message(b""), mandatory=False)
        await (self.wait(publish) if outwait_alarm else self._confirmed(publish, 0))

    async def publish_confirmed(
        self, exchange: str, key: str, body: bytes, **properties: Any
    ) -> None:
        """Return once the queue holds `body`, persistently. After an error it still may."""
        message = aio_pika.Message(body, delivery_mode=2, **properties)
        publish = self._publish(exchange, key, message, mandatory=True)
        await self._confirmed(publish, len(body))

    async def stop_confirming(self) -> None:
        """From now on, `send` does not wait for the broker."""
        await self._ask(self._open_channel(publisher_confirms=False))

    async def send(self, exchange: str, key: str, message: aio_pika.Message) -> None:
        await self.wait(self._publish(exchange, key, message, mandatory=False))

    async def consume(self, queue: str, prefetch: int) -> None:
        """Become the queue's only consumer; `receive` then gives its messages, in order.

        A `prefetch` of 0 sets no limit.
        """
        await self.test_consume(queue)
        await self._ask(self._channel.set_qos(prefetch_count=prefetch))
        await self._consume(await self._channel.get_queue(queue, ensure=False), no_ack=False)

    async def subscribe(self, exchange: str, key: str, queue: str) -> None:
        """Have `receive` give what is sent under `key`, through a queue that ends with us."""
        limits: dict[str, Any] = {"x-queue-type": "classic", "x-max-length": 1000}
        mine = await self._ask(self._channel.declare_queue(queue, exclusive=True, arguments=limits))
        await self._ask(mine.bind(exchange, key))
        await self._consume(mine, no_ack=True)

    async def receive(self) -> Delivery:
        return await self.wait(self._inbox.get())

    async def fetch(self, queue: str) -> Delivery | None:
        """The queue's first message, if it has one."""

        async def get() -> Delivery | None:
            return await (await self._channel.get_queue(queue, ensure=False)).get(
                fail=False, timeout=None
            )

        return await self.wait(get())

    async def create(self, url: URL, **_: Any) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Open the socket for the library, keeping the means to clean its input and to cut it."""
        reader, writer = await asyncio.open_connection(
            url.host, url.port, ssl=self.address.context, limit=MIB
        )
        self._socket = writer.transport
        return cast(asyncio.StreamReader, CleanReader(reader, self._max_body, self._block)), writer

    async def _open_channel(self, **options: Any) -> None:
        self._channel = await self._amqp.channel(**options)
        self._channel.close_callbacks.add(self._on_close)

    async def _ask(self, command: Awaitable[T]) -> T:
        return await self.wait(command, ANSWER_PATIENCE)

    async def _confirmed(self, publish: Awaitable[None], size: int) -> None:
        self._confirming += 1
        try:
            # The broker cannot confirm before the whole body has crossed the link.
            await self.wait(publish, ANSWER_PATIENCE + 8 * size / MIB)
        finally:
            self._confirming -= 1

    async def _publish(
        self, exchange: str, key: str, message: aio_pika.Message, mandatory: bool
    ) -> None:
        target = await self._channel.get_exchange(exchange, ensure=False)
        await target.publish(message, key, mandatory=mandatory)

    async def _consume(self, queue: AbstractQueue, no_ack: bool) -> None:
        gone = BrokerError(f"the queue {queue.name} was deleted from {self.address}.")
        channel = await self._ask(self._channel.get_underlay_channel())
        channel.on_consumer_cancel_callbacks.add(lambda _: self.fail(gone))
        await self._ask(queue.consume(self._inbox.put, no_ack=no_ack, exclusive=True))

    def _block(self, blocked: bool) -> None:
        self.blocked = blocked
        self._on_block(blocked)
        if blocked and self._confirming:
            self.fail(alarm(self.address))

    def _on_close(self, _: object, error: BaseException | None) -> None:
        self.fail(error)


async def _leave(_: object) -> None:
    """A message that is not acknowledged goes back to its queue."""


def _started(work: Awaitable[T]) -> asyncio.Future[T]:
    """A task whose failure asyncio does not report if nobody waits for it any more."""
    task: asyncio.Future[T] = quiet_context().run(asyncio.ensure_future, work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task
