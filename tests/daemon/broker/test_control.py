import json

import pika
import pytest
from structlog.testing import capture_logs

from tests.support.brokered import (
    KEY,
    config,
    control,
    emit,
    finish,
    publish_poison,
    until,
    waiting,
)
from tests.support.rabbit import open_channel
from twinless.daemon.broker import control as control_module
from twinless.daemon.broker import topology
from twinless.daemon.broker.client import BrokerClient
from twinless.daemon.broker.probe import probe_broker
from twinless.daemon.control.messages import Request

pytestmark = pytest.mark.slow

REQUESTS, REMOVALS = topology.requests("bank"), topology.removals("bank")


@pytest.fixture
def bank(broker_url):
    return config("bank", broker_url, control_broker=broker_url)


@pytest.fixture
async def channel(bank, broker_url):
    async with BrokerClient(bank, KEY):
        pass  # it has declared the queue
    with open_channel(broker_url) as opened:
        opened.queue_declare("inbox", exclusive=True)
        yield opened


def ask(channel, body, **properties):
    properties = pika.BasicProperties(reply_to="inbox", correlation_id="c1", **properties)
    channel.basic_publish("", REQUESTS.queue, body, properties)


async def answer(channel):
    await until(lambda: waiting(channel, "inbox"))
    _, properties, body = channel.basic_get("inbox", auto_ack=True)
    assert properties.correlation_id == "c1"
    return json.loads(body)


async def test_another_client_gets_the_final_reply_alone(bank, channel):
    async with control(bank):
        ask(channel, '{"job": "customers", "request_id": "r1"}', timestamp=2**63 - 1, priority=1)
        reply = await answer(channel)
    assert (reply["request_id"], reply["final"], reply["report"]["status"]) == ("r1", True, "done")
    assert waiting(channel, "inbox") == 0


async def test_bad_requests_are_answered_and_leave_no_trace_in_the_log(bank, channel):
    with capture_logs() as logs:
        poisoned = publish_poison(channel, REQUESTS.exchange, b"secret")
        ask(channel, '{"request_id": "r1", "secret": 1}')
        ask(channel, b"secret".ljust(16 * 2**20 - 1))
        ask(channel, '{"job": "customers", "request_id": "r2"}')
        async with control(bank) as daemon:
            malformed, oversized, good = [await answer(channel) for _ in range(3)]
    assert (malformed["request_id"], malformed["final"]) == ("r1", True)
    assert "`secret`" in malformed["error"]
    assert "larger than 15 MiB" in oversized["error"]
    assert good["error"] is None
    assert [request.request_id for request in daemon.got] == ["r2"]
    assert [line["why"] for line in logs] == ["malformed"] * (poisoned + 1) + ["oversized"]
    assert "secret" not in str(logs)
    assert waiting(channel, REQUESTS.queue) == 0


async def test_plain_json_starts_nothing_on_the_shared_broker(broker_url, channel):
    with capture_logs() as logs:
        async with control(config("bank", broker_url)) as daemon:
            ask(channel, '{"job": "customers", "request_id": "r1"}')
            await until(lambda: logs)
    assert logs[0]["why"] == "unauthentic"
    assert not daemon.got
    assert waiting(channel, "inbox") == 0


async def test_a_request_that_is_not_taken_comes_again_and_holds_up_no_other(
    bank, channel, monkeypatch
):
    monkeypatch.setattr(control_module, "RETRY_PAUSE", 0.05)

    async def handle(request, respond):
        if request.request_id == "unlucky":
            raise OSError("the disk is full")
        await finish(request, respond)

    async with control(bank, handle) as daemon:
        for name in ("unlucky", "lucky"):
            ask(channel, Request(request_id=name, job="job").model_dump_json())
        assert (await answer(channel))["request_id"] == "lucky"
        await until(lambda: len(daemon.got) > 3)
    await until(lambda: waiting(channel, REQUESTS.queue) == 1)


async def test_emit_says_no_while_the_queue_is_full_or_gone(bank, channel):
    limits = {"x-max-length": 1, "x-overflow": "reject-publish"}
    channel.queue_declare(REMOVALS.queue, durable=True, arguments=limits)
    async with control(bank) as daemon:
        assert [await emit(daemon, part) for part in (1, 2)] == [True, False]
        assert json.loads(channel.basic_get(REMOVALS.queue, auto_ack=True)[2])["part"] == 1
        assert await emit(daemon, 2)
        channel.queue_delete(REMOVALS.queue)
        assert not await emit(daemon, 3)
        await until(lambda: daemon.trouble)
        await until(lambda: not daemon.trouble)
        assert await emit(daemon, 3)


@pytest.mark.parametrize("kind", ["quorum", "stream"])
async def test_a_queue_that_is_not_classic_is_refused_by_name(bank, broker_url, kind):
    with open_channel(broker_url) as channel:
        for route in (REQUESTS, REMOVALS):
            channel.queue_declare(route.queue, durable=True, arguments={"x-queue-type": kind})
        channel.basic_publish("", REQUESTS.queue, '{"job": "customers", "request_id": "r1"}')
    async with control(bank) as daemon:
        assert not await emit(daemon, 1)
        assert f"is a {kind} queue" in daemon.trouble
        problems = await probe_broker(bank)
    assert not daemon.got
    for route, problem in zip((REQUESTS, REMOVALS), problems, strict=True):
        assert problem.startswith(route.queue)
        assert f"is a {kind} queue" in problem


async def test_a_second_daemon_of_one_name_takes_no_request_and_says_why(bank, channel):
    async with control(bank) as first:
        ask(channel, '{"job": "customers", "request_id": "r1"}')
        await answer(channel)
        async with control(bank) as second:
            await until(lambda: second.trouble)
            for _ in range(2):
                ask(channel, '{"job": "customers", "request_id": "r2"}')
                await answer(channel)
            assert "another daemon" in second.trouble
    assert (len(first.got), second.got) == (3, [])
