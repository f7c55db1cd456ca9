import json

import aio_pika
import pytest
from pika.exceptions import ChannelClosedByBroker

from tests.support.brokered import (
    KEY,
    command,
    config,
    control,
    emit,
    get_through,
    peers,
    until,
    waiting,
)
from twinless.daemon.broker import topology
from twinless.daemon.broker.client import BrokerClient
from twinless.daemon.broker.definitions import (
    control_vhost,
    password_variable,
    shared_definitions,
    shovel_definitions,
)
from twinless.daemon.broker.probe import probe_broker
from twinless.daemon.control.messages import Request
from twinless.protocol.errors import InputError

PARTIES = ["bank", "shop", "bank-2"]
PASSWORDS = {password_variable(party): f"s3cret/{party}@é" for party in PARTIES}
OUT, IN = topology.frames("bank", "shop"), topology.frames("shop", "bank")
OTHERS = topology.frames("bank-2", "shop")


@pytest.fixture
def load(rabbit):
    def load(**options):
        rabbit.load(shared_definitions(PARTIES, PASSWORDS, **options))
        rabbit.admit("federation")

    yield load
    rabbit.forget()


def login(party):
    return party, PASSWORDS[password_variable(party)]


def settings(rabbit, party, *peers, own_vhost=False):
    own = rabbit.url(control_vhost(party), *login(party)) if own_vhost else None
    return config(party, rabbit.url("federation", *login(party)), *peers, control_broker=own)


@pytest.mark.slow
@pytest.mark.parametrize("own_vhost", [False, True])
async def test_the_rights_are_enough(rabbit, load, own_vhost, monkeypatch):
    """Even on RabbitMQ 4.2.6 and 4.3, where a passive declare needs the right to configure."""
    declare, passive = aio_pika.Channel.declare_queue, set()

    async def noting(channel, name, **options):
        passive.update([name] if options.get("passive") else [])
        return await declare(channel, name, **options)

    monkeypatch.setattr(aio_pika.Channel, "declare_queue", noting)
    load(control=own_vhost)
    bank = settings(rabbit, "bank", "shop", own_vhost=own_vhost)
    assert await probe_broker(bank) == []
    async with (
        peers(bank) as sender,
        peers(settings(rabbit, "shop", "bank")) as recipient,
        control(bank) as daemon,
        BrokerClient(bank, KEY) as client,
    ):
        await get_through(sender, recipient, b"frame")
        assert len([_ async for _ in client.follow(Request(request_id="r", job="j"))]) == 2
        assert await emit(daemon, 1)
        assert [each async for each in client.removals()] == [command(1)]
        assert await probe_broker(bank) == []
        assert await client.daemon_is_up()
        marker = await daemon.marker(None)
        assert await daemon.marker(marker) == marker
        assert sender.trouble is recipient.trouble is daemon.trouble is None
    assert passive == {marker}  # which the daemon has made, and so may configure


@pytest.mark.slow
def test_the_rights_are_no_more_than_enough(rabbit, load):
    load()
    mine, rerouting = "twinless.bank.replies.0a", {"x-dead-letter-exchange": OTHERS.exchange}
    forbidden = [
        ("basic_get", OTHERS.queue),
        ("basic_get", OUT.queue),
        ("basic_get", "twinless.bank-2.removals"),
        ("basic_get", "twinless.shop.requests"),
        ("basic_publish", OTHERS.exchange, OTHERS.exchange, b"forged"),
        ("basic_publish", IN.exchange, IN.exchange, b"forged"),
        ("basic_publish", "twinless.shop.requests", "twinless.shop.requests", b"forged"),
        ("basic_publish", "", OTHERS.queue, b"forged"),
        ("basic_publish", "amq.direct", "", b"forged"),
        ("queue_bind", mine, OTHERS.exchange, OTHERS.exchange),
        ("queue_bind", mine, "twinless.shop.replies", "key"),
        ("queue_bind", OTHERS.queue, OUT.exchange, "key"),
        ("queue_unbind", OUT.queue, OUT.exchange, OUT.exchange),
        ("queue_unbind", IN.queue, IN.exchange, IN.exchange),
        ("exchange_bind", OUT.exchange, OTHERS.exchange, OTHERS.exchange),
        ("queue_purge", OUT.queue),
        ("queue_delete", IN.queue),
        ("exchange_delete", OUT.exchange),
        ("queue_declare", "anything", False, True),
        ("queue_declare", f"{mine}0", False, False, True, False, rerouting),
    ]
    with rabbit.channel("federation", *login("bank")) as first:
        first.queue_declare(mine, exclusive=True)
        for method, *arguments in forbidden:
            channel = first.connection.channel()
            channel.confirm_delivery()
            with pytest.raises(ChannelClosedByBroker, match="ACCESS_REFUSED"):
                getattr(channel, method)(*arguments)


@pytest.mark.slow
async def test_the_probe_names_what_is_missing_and_takes_no_message(rabbit, load):
    load()
    with rabbit.channel("federation") as channel:
        channel.basic_publish(IN.exchange, IN.exchange, b"frame")
        channel.queue_delete(topology.removals("bank").queue)
        problems = await probe_broker(settings(rabbit, "bank", "shop", "lab"))
        method, _, body = channel.basic_get(IN.queue)
        assert (body, method.redelivered) == (b"frame", False)
        assert waiting(channel, OUT.queue) == waiting(channel, "twinless.bank.requests") == 0
    names = ["twinless.bank.to.lab", "twinless.bank.from.lab", "twinless.bank.removals"]
    for name, problem in zip(names, problems, strict=True):
        assert name in problem
        assert "twinless broker-config" in problem


@pytest.mark.slow
async def test_a_peer_that_the_broker_does_not_know_disturbs_no_other(rabbit, load):
    load()
    async with (
        peers(settings(rabbit, "bank", "lab", "shop")) as sender,
        peers(settings(rabbit, "shop", "bank")) as recipient,
    ):
        await until(lambda: sender.trouble, lambda: sender.send("lab", b"frame"))
        await get_through(sender, recipient, b"frame")
        assert "lab" in sender.trouble


def test_shared_definitions_hold_no_password():
    assert "s3cret" not in json.dumps(shared_definitions(PARTIES, PASSWORDS))


@pytest.mark.parametrize(
    ("parties", "cause"),
    [
        (["bank", "lab"], "TWINLESS_PASSWORD_LAB"),
        (["bank", ".*"], "no party's name"),
        (["bank", "Bank"], "same name"),
        (["bank"], "two parties"),
    ],
)
def test_bad_parties_are_refused(parties, cause):
    with pytest.raises(InputError, match=cause):
        shared_definitions(parties, PASSWORDS)


def shovel_to(address):
    links = {"TWINLESS_PASSWORD_BANK_AT_SHOP": "out", "TWINLESS_PASSWORD_SHOP_AT_BANK": "in"}
    (shovel,) = shovel_definitions("bank", {"shop": address}, PASSWORDS | links)["parameters"]
    return shovel["value"]["dest-uri"]


def test_a_shovel_always_verifies_its_peers_certificate():
    assert shovel_to("amqps://mq.shop.example?cacertfile=ca.pem&verify=verify_none") == (
        "amqps://bank:out@mq.shop.example:5671/federation"
        "?cacertfile=ca.pem&verify=verify_peer&server_name_indication=mq.shop.example"
    )
    with pytest.raises(InputError, match=r"no `cacertfile`.*Add \?cacertfile=FILE"):
        shovel_to("amqps://mq.shop.example")
    with pytest.raises(InputError, match="accepts any host's certificate"):
        shovel_to("amqps://mq.shop.example?cacertfile=ca.pem&server_name_indication=disable")
