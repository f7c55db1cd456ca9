import asyncio
from contextlib import ExitStack, aclosing

import pytest
from structlog.testing import capture_logs

from tests.support.brokered import (
    KEY,
    command,
    commit,
    config,
    control,
    emit,
    get_through,
    outbox,
    peers,
    reply,
    until,
)
from twinless.daemon.broker import connection
from twinless.daemon.broker.client import BrokerClient
from twinless.daemon.broker.reconnection import SendQueue
from twinless.daemon.control.messages import Request
from twinless.protocol.errors import TwinlessError

pytestmark = pytest.mark.slow

REQUEST = Request(request_id="r1", job="job")


async def test_everything_comes_back_after_a_crash_that_loses_every_queue(
    rabbit, broker_url, tmp_path
):
    bank = config("bank", broker_url, "shop", state=tmp_path)
    shop = config("shop", broker_url, "bank")
    crashed, notices = asyncio.Event(), []

    async def handle(request, respond):
        respond(reply(request, final=crashed.is_set()))

    async with (
        peers(bank) as sender,
        peers(shop) as recipient,
        outbox(bank, handle) as box,
        BrokerClient(bank, KEY) as client,
        aclosing(client.follow(REQUEST, notices.append)) as replies,
        aclosing(client.removals(follow=True)) as commands,
    ):
        daemon = box.control
        await get_through(sender, recipient, b"before")
        assert not (await anext(replies)).final
        await commit(box, command(1))
        assert await anext(commands) == command(1)

        with capture_logs() as logs:
            rabbit.kill()
            crashed.set()
            last, next_command = map(asyncio.ensure_future, (anext(replies), anext(commands)))
            await until(lambda: sender.trouble and daemon.trouble and notices)
            assert not await emit(daemon, 2)
            await asyncio.to_thread(rabbit.restart, wipe=True)
            await get_through(sender, recipient, b"after")
            assert (await last).final
            await until(lambda: not (sender.trouble or recipient.trouble or daemon.trouble))

        assert await next_command == command(1)
        assert await emit(daemon, 2)
        assert await anext(commands) == command(2)
        assert await client.daemon_is_up()
    assert sum(line["event"] == "broker_recovered" for line in logs) == 3


async def test_an_alarm_is_reported_outwaited_and_keeps_nobody_from_stopping(rabbit, broker_url):
    bank, shop = config("bank", broker_url, "shop"), config("shop", broker_url, "bank")
    async with peers(bank) as sender, peers(shop) as recipient, control(bank) as daemon:
        await get_through(sender, recipient, b"before")
        assert await emit(daemon, 1)
        with ExitStack() as alarm:
            async with peers(config("lab", broker_url, "bank")) as leaving:
                leaving.send("bank", b"before")
                await leaving._send_queues["bank"].emptied()
                alarm.enter_context(rabbit.alarm())
                for _ in range(3):  # more than the sockets hold
                    leaving.send("bank", bytes(12 * 2**20))
                await until(lambda: leaving.trouble)
            await until(lambda: sender.trouble, lambda: sender.send("shop", b"during"))
            sender.send("shop", b"held")
            assert "short of memory" in sender.trouble
            assert not await emit(daemon, 2)
            async with BrokerClient(bank, KEY) as client:
                with pytest.raises(TwinlessError, match="short of memory"):
                    await client.submit(REQUEST)
                assert [each async for each in client.removals()] == [command(1)]
        await until(lambda: ("bank", b"held") in recipient.got)
        await until(lambda: not (sender.trouble or daemon.trouble))
        assert await emit(daemon, 2)


@pytest.mark.parametrize("greeting", [b"", b"HTTP/1.1 400 Bad Request\r\n\r\n"])
async def test_a_server_that_is_no_broker_is_an_error(monkeypatch, greeting):
    monkeypatch.setattr(connection, "ANSWER_PATIENCE", 0.2)

    async def serve(reader, writer):
        writer.write(greeting)
        await reader.read()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"amqp://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(TwinlessError, match="no answer in AMQP"):
            async with BrokerClient(config("bank", url), KEY):
                pass


def test_a_send_queue_holds_no_more_than_its_bound():
    send_queue = SendQueue(10_000)
    for _ in range(100):
        send_queue.put("exchange", "key", bytes(3000))
    assert len(send_queue._waiting) == 3
