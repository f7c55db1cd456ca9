import asyncio
import logging
from contextlib import aclosing

import aio_pika
import pytest

from tests.support.brokered import (
    KEY,
    command,
    config,
    control,
    emit,
    publish_poison,
    reply,
    running,
    until,
    waiting,
)
from tests.support.rabbit import free_ports, open_channel
from twinless.daemon.broker import client as client_module
from twinless.daemon.broker import topology
from twinless.daemon.broker.client import NO_DAEMON, BrokerClient
from twinless.daemon.control.messages import Request
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.errors import InputError, TwinlessError

pytestmark = pytest.mark.slow

REQUEST = Request(request_id="secret-request", job="customers", ids=["secret-id"])
REQUESTS, REMOVALS = topology.requests("bank"), topology.removals("bank")


@pytest.fixture
def bank(broker_url, monkeypatch):
    monkeypatch.setattr(client_module, "QUIET", 0.1)
    monkeypatch.setattr(client_module, "_POLL", 0.02)
    return config("bank", broker_url)


async def collect(stream):
    return [item async for item in stream]


@pytest.mark.parametrize("plain", [False, True])
async def test_a_request_gets_every_reply(broker_url, plain):
    bank = config("bank", broker_url, control_broker=broker_url if plain else None)
    async with control(bank) as daemon, BrokerClient(bank, KEY) as client:
        replies = await collect(client.follow(REQUEST))
        assert await client.daemon_is_up()
    assert [each.final for each in replies] == [False, True]
    assert daemon.got == [REQUEST]


async def test_one_copy_waits_for_a_daemon_that_is_not_up(bank, broker_url):
    notices = []
    async with BrokerClient(bank, KEY) as client:
        assert not await client.daemon_is_up()
        async with running(collect(client.follow(REQUEST, notices.append))) as following:
            await until(lambda: notices)
            await asyncio.sleep(0.4)
            with open_channel(broker_url) as channel:
                assert waiting(channel, REQUESTS.queue) == 1
            async with control(bank):
                assert (await following)[-1].final
    assert notices == [NO_DAEMON]


async def test_a_withdrawal_takes_only_its_request_from_a_daemon_that_is_down(bank):
    before, unwanted, after = (Request(request_id="same", job="job") for _ in range(3))
    async with BrokerClient(bank, KEY) as client:
        for request in (before, unwanted, after, unwanted):
            await client.submit(request)
        assert await client.withdraw(unwanted) is None
        async with control(bank) as daemon:
            await until(lambda: len(daemon.got) == 3)
            assert (await client.withdraw(after)).final
    got = [(request.action, request.nonce) for request in daemon.got[:4]]
    assert got == [
        ("run", before.nonce),
        ("run", after.nonce),
        ("withdraw", unwanted.nonce),
        ("withdraw", after.nonce),
    ]


async def test_the_reply_to_an_earlier_attempt_is_not_taken_for_this_ones(bank):
    async def answer_both(request, respond):
        respond(reply(request, final=True).model_copy(update={"nonce": "old", "error": "stale"}))
        respond(reply(request, final=True))

    async with control(bank, answer_both), BrokerClient(bank, KEY) as client:
        assert [each.error for each in await collect(client.follow(REQUEST))] == [None]


async def test_a_programs_own_amqp_logs_stay_and_ours_do_not_join_them(bank, broker_url, caplog):
    caplog.set_level(logging.DEBUG)

    def libraries():
        return {record.name.split(".")[0] for record in caplog.records} & {"aio_pika", "aiormq"}

    async with control(bank), BrokerClient(bank, KEY) as client:
        await collect(client.follow(REQUEST))
    assert libraries() == set()
    async with await aio_pika.connect(broker_url) as own, own.channel():
        assert libraries() == {"aio_pika", "aiormq"}


async def test_a_restarted_daemon_is_asked_again(bank):
    async def accept(request, respond):
        respond(reply(request, final=False))

    async with BrokerClient(bank, KEY) as client, aclosing(client.follow(REQUEST)) as replies:
        async with control(bank, accept):
            assert not (await anext(replies)).final
        async with control(bank) as restarted:
            assert (await collect(replies))[-1].final
    assert restarted.got[-1] == REQUEST


async def test_the_shared_broker_sees_nothing_of_the_control_messages(bank, broker_url):
    async with BrokerClient(bank, KEY) as client:
        async with control(bank) as daemon:
            assert await emit(daemon, 1)
        async with running(collect(client.follow(REQUEST))):
            with open_channel(broker_url) as channel:
                await until(lambda: waiting(channel, REQUESTS.queue))
                seen = [channel.basic_get(route.queue) for route in (REQUESTS, REMOVALS)]
    for method, properties, body in seen:
        assert properties.delivery_mode == 2
        assert "secret" not in f"{method} {properties} {body}"


async def test_a_client_with_another_key_is_told_so_and_destroys_nothing(bank):
    async with control(bank) as daemon:
        assert await emit(daemon, 1)
        async with BrokerClient(bank, SecretKey.generate()) as stranger:
            with pytest.raises(TwinlessError, match="daemon's own key"):
                await collect(stranger.follow(REQUEST))
            with pytest.raises(TwinlessError, match="not this party's removal commands"):
                await collect(stranger.removals())
    assert not daemon.got
    async with BrokerClient(bank, KEY) as client:
        assert await collect(client.removals()) == [command(1)]


async def test_a_command_stays_until_the_next_is_asked_for(bank):
    async with control(bank) as daemon, BrokerClient(bank, KEY) as client:
        assert [await emit(daemon, part) for part in (1, 2, 3)] == [True] * 3
        async with aclosing(client.removals()) as commands:
            assert [await anext(commands), await anext(commands)] == [command(1), command(2)]
        assert await collect(client.removals()) == [command(2), command(3)]
        assert await collect(client.removals()) == []


async def test_a_connection_lost_during_a_command_does_not_repeat_it(bank):
    async with control(bank) as daemon, BrokerClient(bank, KEY) as client:
        assert [await emit(daemon, part) for part in (1, 2)] == [True] * 2
        async with aclosing(client.removals()) as commands:
            assert await anext(commands) == command(1)
            for connection in client._connections:
                await connection.close()
            assert await collect(commands) == [command(2)]


async def test_following_removals_goes_past_poison(bank, broker_url):
    notices = []
    async with control(bank) as daemon, BrokerClient(bank, KEY) as client:
        assert await emit(daemon, 1)
        with open_channel(broker_url) as channel:
            publish_poison(channel, REMOVALS.exchange, b"forged")
        async with aclosing(client.removals(True, notices.append)) as commands:
            assert await anext(commands) == command(1)
            second = asyncio.ensure_future(anext(commands))
            await until(lambda: notices)
            assert await emit(daemon, 2)
            assert await second == command(2)
    assert len(notices) == 1


async def test_a_request_that_cannot_be_queued_is_an_error(bank, broker_url):
    with open_channel(broker_url) as channel:
        limits = {"x-max-length": 1, "x-overflow": "reject-publish"}
        channel.queue_declare(REQUESTS.queue, durable=True, arguments=limits)
    async with BrokerClient(bank, KEY) as client:
        await client.submit(REQUEST)
        with pytest.raises(TwinlessError, match="is full"):
            await client.submit(REQUEST)
        with pytest.raises(InputError, match="Name fewer IDs"):
            await client.submit(Request(request_id="big", job="job", ids=["x" * 2**24]))


async def test_a_broker_that_cannot_be_used_is_an_error_with_its_cause(rabbit):
    causes = {
        f"amqp://bank:s3cret@127.0.0.1:{free_ports(1)[0]}/x": "connection refused",
        rabbit.url("/", password="s3cret"): "refused the login",
        rabbit.url("nowhere"): "no such virtual host",
    }
    for url, cause in causes.items():
        with pytest.raises(TwinlessError, match=cause) as raised:
            async with BrokerClient(config("bank", url), KEY):
                pass
        assert "s3cret" not in str(raised.value)
