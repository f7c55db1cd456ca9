"""Notices that the broker has lost removal commands.

An empty queue tells nothing: its reader may have taken everything, and a broker that has lost its
data may have made the queue again from its definitions. So the daemon leaves a marker, in two parts
of one name, and the journal holds that name:

- a queue with one persistent message, which goes when the broker loses its data;
- an auto-delete exchange that is bound to the removals queue, which goes when that queue does.

The name is one that a reply queue could have, so a party needs no further permission.
"""

import secrets

import structlog
from aio_pika.abc import AbstractChannel

from twinless.daemon.broker import topology
from twinless.daemon.broker.connection import Connection
from twinless.daemon.broker.faults import Denied, Missing

log = structlog.get_logger()


class Marker:
    def __init__(self, party: str) -> None:
        self._replies, self._removals = topology.replies(party), topology.removals(party).queue
        #: The same in every attempt, so that failed attempts leave one queue behind and not many.
        self._next_name = self._new_name()
        self._warned = False

    async def renew(self, connection: Connection, known: str | None) -> str | None:
        """`known` if that marker is whole, or if the broker allows none; or else a new one."""
        if self._next_name == known:
            self._next_name = self._new_name()
        if known and not known.startswith(f"{self._replies}."):  # the party has been renamed
            known = None
        try:
            if known and await self._is_whole(connection, known):
                return known
            await self._create(connection, self._next_name)
            if known:
                await connection.attempt(lambda channel: _delete(channel, known))
        except Denied as error:
            if not self._warned:
                log.warning("a loss of removal commands would go unnoticed", trouble=str(error))
            self._warned = True
            return known
        return self._next_name

    def _new_name(self) -> str:
        return f"{self._replies}.{secrets.token_hex(8)}"

    async def _is_whole(self, connection: Connection, name: str) -> bool:
        async def count(channel: AbstractChannel) -> int | None:
            await channel.declare_exchange(name, passive=True)
            queue = await channel.declare_queue(name, passive=True)
            return queue.declaration_result.message_count

        try:
            return bool(await connection.attempt(count))
        except Missing:
            return False

    async def _create(self, connection: Connection, name: str) -> None:
        async def declare(channel: AbstractChannel) -> None:
            await channel.declare_exchange(name, durable=True, auto_delete=True)
            await (await channel.get_queue(self._removals, ensure=False)).bind(name, name)
            queue = await channel.declare_queue(name, durable=True, arguments=topology.SMALL_QUEUE)
            await queue.bind(self._replies, name)

        await connection.declare_exchange(self._replies)
        await connection.attempt(declare)
        await connection.publish_confirmed(self._replies, name, b"twinless marker")


async def _delete(channel: AbstractChannel, name: str) -> None:
    await channel.exchange_delete(name)
    await channel.queue_delete(name)
