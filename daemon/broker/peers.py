"""Frames between parties, over RabbitMQ."""

from collections.abc import Callable

import structlog

from twinless.daemon.broker import topology
from twinless.daemon.broker.address import shared_address
from twinless.daemon.broker.connection import Connection
from twinless.daemon.broker.reconnection import Reconnector, SendQueue, run_connections
from twinless.daemon.broker.topology import MIB
from twinless.daemon.broker.wire import OVERSIZED
from twinless.daemon.settings.config import Config
from twinless.daemon.transports import OnFrame
from twinless.protocol.wire.frames import MAX_FRAME_BYTES

#: For each peer. It holds references to frames that the sender keeps anyway, to send them again.
SEND_QUEUE_BYTES = 256 * MIB
#: Frames are handed on as they arrive, so this costs no memory; it keeps a long link full.
_PREFETCH = 256

log = structlog.get_logger()


class BrokerPeers:
    """A `PeerTransport` with two connections for each peer. The protocol resends what is lost."""

    def __init__(self, config: Config) -> None:
        self._me = config.name
        self._reconnector = Reconnector(shared_address(config))
        self._send_queues = {peer: SendQueue(SEND_QUEUE_BYTES) for peer in config.peers}

    @property
    def trouble(self) -> str | None:
        return self._reconnector.trouble

    def send(self, peer: str, frame: bytes) -> None:
        if send_queue := self._send_queues.get(peer):
            exchange = topology.frames(self._me, peer).exchange
            send_queue.put(exchange, exchange, frame)

    async def serve(self, handle: OnFrame) -> None:
        def take(peer: str, frame: bytes) -> bool:
            handle(peer, frame)
            return True

        await self._serve(take, _PREFETCH)

    async def serve_some(self, take: Callable[[str, bytes], bool]) -> None:
        """Like `serve`, but a frame for which `take` says False stays in its queue, in order."""
        # Such frames are held until the end, and any number of them may come before a wanted one.
        await self._serve(take, prefetch=0)

    async def _serve(self, take: Callable[[str, bytes], bool], prefetch: int) -> None:
        loops = [self._send_to(peer) for peer in self._send_queues]
        loops += [self._receive_from(peer, take, prefetch) for peer in self._send_queues]
        await run_connections(loops, self._send_queues.values())

    async def _send_to(self, peer: str) -> None:
        route, send_queue = topology.frames(self._me, peer), self._send_queues[peer]

        async def prepare(connection: Connection) -> None:
            await connection.declare(route)
            await connection.test_publish(route.exchange, outwait_alarm=True)

        await self._reconnector.keep(
            route.exchange, prepare, send_queue.drain, on_fault=send_queue.close
        )

    async def _receive_from(
        self, peer: str, take: Callable[[str, bytes], bool], prefetch: int
    ) -> None:
        route = topology.frames(peer, self._me)

        async def prepare(connection: Connection) -> None:
            await connection.declare(route)
            await connection.consume(route.queue, prefetch)

        async def work(connection: Connection) -> None:
            while True:
                delivery = await connection.receive()
                if delivery.type == OVERSIZED:
                    log.warning("frame_dropped", peer=peer, why=OVERSIZED)
                elif not take(peer, delivery.body):
                    continue
                await connection.wait(delivery.ack())

        await self._reconnector.keep(route.queue, prepare, work, max_body=MAX_FRAME_BYTES)
