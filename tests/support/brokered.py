"""Transports, outboxes and clients on a real broker, with no daemon around them."""

import asyncio
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from types import SimpleNamespace

import pika.spec
import structlog

from twinless.daemon.broker.client import BrokerClient
from twinless.daemon.broker.control import BrokerControl
from twinless.daemon.broker.peers import BrokerPeers
from twinless.daemon.control.messages import RemovalCommand, Reply
from twinless.daemon.journal import commands
from twinless.daemon.journal.writer import Journal
from twinless.daemon.observability.monitor import Monitor
from twinless.daemon.outputs.outbox import Outbox
from twinless.daemon.report import Report
from twinless.daemon.settings.config import Config
from twinless.protocol.crypto.identity import SecretKey

KEY = SecretKey(bytes(range(32)))


def config(name, broker, *peers, **settings):
    peers = dict.fromkeys(peers, str(KEY.public))
    return Config(name=name, key="unused.key", broker=broker, peers=peers, **settings)


async def until(condition, meanwhile=lambda: None):
    async with asyncio.timeout(60):
        while not condition():
            meanwhile()
            await asyncio.sleep(0.02)


@asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


@asynccontextmanager
async def peers(settings):
    """A serving peer transport; `got` lists what it has received."""
    made = BrokerPeers(settings)
    made.got = []
    async with running(made.serve(lambda peer, frame: made.got.append((peer, frame)))):
        yield made


async def get_through(sender, recipient, frame, names=("bank", "shop")):
    """Send `frame` again and again, as the layer above does, until it arrives."""
    await until(lambda: (names[0], frame) in recipient.got, lambda: sender.send(names[1], frame))


def reply(request, final):
    status = "done" if final else "running"
    report = Report(run="run", job="job", leader="bank", status=status, created=datetime.now(UTC))
    return Reply(request_id=request.request_id, nonce=request.nonce, final=final, report=report)


async def finish(request, respond):
    respond(reply(request, final=False))
    respond(reply(request, final=True))


@asynccontextmanager
async def control(settings, handle=finish, key=KEY):
    """A serving control transport; `got` lists the requests that it has handed on."""
    made = BrokerControl(settings, key)
    made.got = []

    async def record(request, respond, _redelivered):
        made.got.append(request)
        await handle(request, respond)

    async with running(made.serve(record)):
        yield made


@asynccontextmanager
async def outbox(settings, handle=finish):
    """A daemon's journal, control transport and outbox."""
    async with Journal(settings.state) as journal, control(settings, handle) as transport:
        box = Outbox(journal, transport, Monitor(), structlog.get_logger())
        async with running(box.serve()):
            yield SimpleNamespace(journal=journal, control=transport, outbox=box)


async def commit(daemon, made):
    """Release a command, and wait until the broker has every command that is due."""
    await daemon.journal.transaction(commands.stage, made.run, [made])
    await daemon.journal.transaction(commands.release, made.run)
    async with asyncio.timeout(60):
        while await daemon.journal.transaction(commands.count_due):
            await daemon.outbox.flush()
            await asyncio.sleep(0.02)


async def take_commands(settings, until_run):
    """Empty the queue until a command of that run has come, and return the commands' runs."""
    runs = []
    async with asyncio.timeout(60), BrokerClient(settings, KEY) as client:
        while until_run not in runs:
            runs += [each.run async for each in client.removals()]
    return runs


def command(part, ids=("secret-id",), run="run"):
    return RemovalCommand(run=run, job="job", part=part, parts=9, ids=list(ids))


async def emit(control, part, **options):
    return await control.emit(command(part, **options).model_dump_json().encode())


class _RawProperties(pika.spec.BasicProperties):
    def __init__(self, encoded):
        super().__init__()
        self._encoded = encoded

    def encode(self):
        return [self._encoded]


def _headers(table):
    return _RawProperties(b"\x20\x00" + len(table).to_bytes(4) + table)


def _nested(depth):
    table = b""
    for _ in range(depth):
        table = b"\x01kF" + len(table).to_bytes(4) + table
    return table


def publish_poison(channel, exchange, body):
    """Publish `body` several times, in ways that the AMQP library cannot decode. Says how often."""
    poisons = [
        (exchange, pika.BasicProperties(timestamp=2**63 - 1)),
        (exchange, pika.BasicProperties(content_type=b"\xff", correlation_id=b"\xff\xfe")),
        (exchange, _headers(b"\x02\xff\xfet\x01")),
        (exchange, _headers(b"\x01tT" + b"\x7f" * 8)),
        (exchange, _headers(_nested(2000))),
        (b"\xff\xfe", pika.BasicProperties(headers={"CC": [exchange]})),
    ]
    for key, properties in poisons:
        channel.basic_publish(exchange, key, body, properties, mandatory=True)
    return len(poisons)


def waiting(channel, queue):
    return channel.queue_declare(queue, passive=True).method.message_count
