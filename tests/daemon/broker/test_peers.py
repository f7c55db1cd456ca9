import asyncio
import random

import pytest
from structlog.testing import capture_logs
from yarl import URL

from tests.support.brokered import (
    KEY,
    config,
    get_through,
    peers,
    publish_poison,
    running,
    until,
    waiting,
)
from tests.support.rabbit import open_channel
from twinless.daemon.broker import topology
from twinless.daemon.broker.peers import MAX_FRAME_BYTES, BrokerPeers
from twinless.daemon.node import probes, serve
from twinless.daemon.report import new_run_id
from twinless.daemon.settings.loading import keyring_for
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.errors import TwinlessError
from twinless.protocol.run.aborts import to_abort
from twinless.protocol.run.inbound import inspect_frame
from twinless.protocol.wire.control import encrypt_control

pytestmark = pytest.mark.slow

ROUTE = topology.frames("bank", "shop")


def bank(url):
    return peers(config("bank", url, "shop"))


def shop(url):
    return peers(config("shop", url, "bank"))


async def test_frames_of_any_size_keep_their_order_from_before_the_first_connection(broker_url):
    source = random.Random(1)
    sizes = [0, 1, 131064, 131065, 2**20, 12 * 2**20 + 200, *range(300)]
    frames = [source.randbytes(size) for size in sizes]
    async with bank(broker_url) as sender, shop(broker_url) as recipient:
        for frame in frames:
            sender.send("shop", frame)
        sender.send("stranger", b"dropped")
        await until(lambda: len(recipient.got) == len(frames))
        assert recipient.got == [("bank", frame) for frame in frames]
        assert sender.trouble is recipient.trouble is None


async def test_a_last_frame_leaves_at_shutdown_for_a_peer_that_has_never_been_up(broker_url):
    async with bank(broker_url) as sender:
        sender.send("shop", b"first")
        await sender._send_queues["shop"].emptied()
        sender.send("shop", b"last")
    async with shop(broker_url) as recipient:
        await until(lambda: len(recipient.got) == 2)
    assert recipient.got == [("bank", b"first"), ("bank", b"last")]


async def test_poison_wedges_nothing(broker_url):
    async with bank(broker_url) as sender, shop(broker_url) as recipient:
        await get_through(sender, recipient, b"before")
        with open_channel(broker_url) as channel, capture_logs() as logs:
            count = publish_poison(channel, ROUTE.exchange, b"odd")
            channel.basic_publish(ROUTE.exchange, ROUTE.exchange, bytes(MAX_FRAME_BYTES + 1))
            await get_through(sender, recipient, b"after")
    assert recipient.got.count(("bank", b"odd")) == count
    assert [line["event"] for line in logs] == ["frame_dropped"]


async def test_a_deleted_queue_or_exchange_comes_back(broker_url):
    async with bank(broker_url) as sender, shop(broker_url) as recipient:
        await get_through(sender, recipient, b"before")
        with open_channel(broker_url) as channel:
            channel.queue_delete(ROUTE.queue)
            await get_through(sender, recipient, b"new queue")
            channel.exchange_delete(ROUTE.exchange)
            await get_through(sender, recipient, b"new exchange")
        assert sender.trouble is recipient.trouble is None


async def test_a_full_queue_with_the_operators_own_limits_drops_frames_and_no_more(broker_url):
    with open_channel(broker_url) as channel:
        limits = {"x-max-length": 2, "x-overflow": "reject-publish"}
        channel.queue_declare(ROUTE.queue, durable=True, arguments=limits)
        async with bank(broker_url) as sender:
            await until(
                lambda: waiting(channel, ROUTE.queue) == 2, lambda: sender.send("shop", b"x")
            )
            sender.send("shop", b"x")
            async with shop(broker_url) as recipient:
                await get_through(sender, recipient, b"after")
            assert sender.trouble is None


async def test_a_wrong_password_is_logged_once_and_tried_until_it_is_right(rabbit, broker_url):
    vhost = URL(broker_url).name
    rights = {"user": "late", "vhost": vhost, "configure": ".*", "write": ".*", "read": ".*"}
    with capture_logs() as logs:
        async with bank(rabbit.url(vhost, "late", "s3cret")) as sender:
            await until(lambda: sender.trouble)
            await asyncio.sleep(0.3)
            sender.send("shop", b"not hoarded")
            assert "refused the login" in sender.trouble
            user = {"name": "late", "password": "s3cret", "tags": []}
            rabbit.load({"users": [user], "permissions": [rights]})
            async with shop(broker_url) as recipient:
                await get_through(sender, recipient, b"at last")
    assert ("bank", b"not hoarded") not in recipient.got
    assert sum("refused the login" in line.get("trouble", "") for line in logs) == 1
    assert "s3cret" not in str(logs)


async def test_a_second_daemon_of_one_name_gets_nothing_and_says_why(broker_url):
    async with bank(broker_url) as sender, shop(broker_url) as first:
        await get_through(sender, first, b"one")
        async with shop(broker_url) as second:
            await until(lambda: second.trouble)
            await get_through(sender, first, b"two")
            assert "another daemon" in second.trouble
            assert not second.got


async def test_a_check_without_the_daemon_leaves_it_the_frames_of_runs(broker_url, monkeypatch):
    shop_key = SecretKey.generate()
    at_bank, at_shop = config("bank", broker_url, "shop"), config("shop", broker_url, "bank")
    at_bank.peers["shop"] = str(shop_key.public)
    monkeypatch.setattr(serve, "load_key", lambda _: shop_key)
    keyring, abort = keyring_for(at_bank, KEY), to_abort(TwinlessError("stop"), "bank")
    # More than a daemon takes at once, so the probe's answer waits behind them.
    frames = [encrypt_control(keyring, "shop", new_run_id(), 0, abort) for _ in range(300)]
    transport = BrokerPeers(at_bank)
    prober = probes.Prober(at_bank, keyring, transport.send)
    async with running(transport.serve(lambda *got: prober.take(inspect_frame(keyring, *got)[0]))):
        for frame in frames:
            transport.send("shop", frame)
        assert [finding.verdict for finding in await serve.ask_peers(at_shop)] == ["ok"]
    async with shop(broker_url) as daemon:
        await until(lambda: len(daemon.got) >= len(frames))
    assert daemon.got[: len(frames)] == [("bank", frame) for frame in frames]
