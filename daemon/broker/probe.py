"""Tries everything that a daemon and its clients will ask of the broker, and moves no message."""

import secrets
from collections.abc import Awaitable, Callable
from functools import partial

from twinless.daemon.broker import topology
from twinless.daemon.broker.address import Address, control_address, shared_address
from twinless.daemon.broker.connection import Connection
from twinless.daemon.broker.faults import BrokerError, Refused
from twinless.daemon.broker.topology import Route
from twinless.daemon.settings.config import Config
from twinless.protocol.errors import InputError

Check = Callable[[Connection], Awaitable[None]]


async def probe_broker(config: Config) -> list[str]:
    """The problems with login, TLS, queues and permissions, each with its remedy; none if all is
    well. Like a daemon, this creates the queues that are missing where it may.
    """
    me = config.name
    shared: list[Check] = []
    for peer in config.peers:
        shared.append(partial(_try_sending, topology.frames(me, peer)))
        shared.append(partial(_try_reading, topology.frames(peer, me)))
    control: list[Check] = [partial(_try_replies, topology.replies(me))]
    for route in (topology.requests(me), topology.removals(me)):
        control += [partial(_try_sending, route), partial(_try_reading, route)]
    try:
        if config.control_broker:
            plan = [(shared_address(config), shared), (control_address(config), control)]
        else:
            plan = [(shared_address(config), shared + control)]
    except InputError as error:
        return [str(error)]
    problems = [problem for address, checks in plan for problem in await _try(address, checks)]
    return list(dict.fromkeys(problems))


async def _try(address: Address, checks: list[Check]) -> list[str]:
    problems: list[str] = []
    while True:
        try:
            async with Connection(address, "twinless.check") as connection:
                while checks:
                    await checks.pop(0)(connection)
            return problems
        except Refused as error:  # it cost the connection, but the other checks may pass
            problems.append(str(error))
        except BrokerError as error:
            return [*problems, str(error)]


async def _try_sending(route: Route, connection: Connection) -> None:
    await connection.declare(route)
    await connection.test_publish(route.exchange)


async def _try_reading(route: Route, connection: Connection) -> None:
    await connection.declare(route)
    await connection.test_consume(route.queue)


async def _try_replies(exchange: str, connection: Connection) -> None:
    await connection.declare_exchange(exchange)
    await connection.test_publish(exchange)
    queue = f"{exchange}.{secrets.token_hex(16)}"
    await connection.subscribe(exchange, queue, queue)
