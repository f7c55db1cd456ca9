"""Daemon processes on brokers that are set up as docs/broker.md says."""

import asyncio
import os
import re
import subprocess
import sys
from contextlib import aclosing
from itertools import permutations
from urllib.parse import urlencode

import pytest

from tests.support.network import Network, until
from tests.support.rabbit import CHECKOUT, WILDCARD
from twinless.daemon.broker.client import BrokerClient
from twinless.daemon.broker.definitions import (
    control_vhost,
    password_variable,
    shared_definitions,
    shovel_definitions,
)
from twinless.daemon.control.asking import last_report
from twinless.daemon.control.messages import Request
from twinless.daemon.settings.loading import load_config

pytestmark = pytest.mark.slow

PARTIES = ("bank", "shop")
PASSWORDS = {
    password_variable(party, at): f"s3cret/{party}@" for party in PARTIES for at in (None, *PARTIES)
}
TABLES = {"bank": "id,name\n1,Ann\n2,Ann\n3,Ann\n", "shop": "id,town\n1,Rome\n2,Oslo\n3,Rome\n"}


@pytest.fixture(autouse=True)
def tidy(rabbit):
    yield
    rabbit.forget()


def url(broker, party, vhost="federation", tls=False):
    return broker.url(vhost, party, PASSWORDS[password_variable(party)], tls)


def prepare(network):
    for daemon in network:
        (daemon.folder / "table.csv").write_text(TABLES[daemon.name])
    network.add_job("customers", dict.fromkeys(PARTIES, "table.csv"))


def client_of(daemon):
    return BrokerClient(load_config(daemon.write_config(), needs=["control"]), daemon.key)


async def first_command(daemon):
    async with client_of(daemon) as client, aclosing(client.removals(follow=True)) as commands:
        return await asyncio.wait_for(anext(commands), 60)


async def test_over_tls_a_refused_request_stays_refused_and_a_new_one_runs(rabbit, tmp_path):
    rabbit.load(shared_definitions(PARTIES, PASSWORDS))
    rabbit.admit("federation")
    urls = {party: url(rabbit, party, tls=True) for party in PARTIES}
    refused, queue = Request(request_id="nightly", job="customers"), "twinless.bank.requests"
    with Network(tmp_path, urls, tls=rabbit.tls_files) as network:
        bank = network["bank"]
        prepare(network)
        jobs, bank.settings["jobs"] = bank.settings["jobs"], {}
        async with client_of(bank) as client:
            await client.submit(refused)
            with rabbit.channel("federation") as channel:
                _, _, sealed = channel.basic_get(queue)  # a copy; it goes back to the queue
            network.start()
            until(lambda: "request refused" in bank.log.read_text())
            bank.stop()
            bank.settings["jobs"] = jobs
            bank.start()
            with rabbit.channel("federation") as channel:
                channel.basic_publish(queue, queue, sealed)
            (reply,) = [each async for each in client.follow(refused)]
            assert reply.replayed
            assert "no job 'customers'" in reply.error
            assert bank.latest() is None
            report = await last_report(
                client.follow(Request(request_id="nightly", job="customers"))
            )
        assert report.summary.removed == 1
        for daemon in network:
            assert daemon.outcome().status == "done"
            assert (await first_command(daemon)).ids == ["3"]
            assert "s3cret" not in daemon.log.read_text()


async def test_the_manuals_pika_example_runs_a_job_across_shovels(rabbit, tmp_path):
    """Each party's broker is a virtual host here. The shop's has a wildcard certificate."""
    files = rabbit.tls_files
    tls = {"cacertfile": files["ca"], "certfile": files["cert"], "keyfile": files["key"]}
    options = {"bank": tls, "shop": tls | {"server_name_indication": WILDCARD}}
    for party, peer in permutations(PARTIES):
        address = f"amqps://localhost:{rabbit.tls_port}/at-{peer}?{urlencode(options[peer])}"
        own = {"vhost": f"at-{party}", "control": True}
        rabbit.load(shovel_definitions(party, {peer: address}, PASSWORDS, **own))
    (example,) = re.findall(
        r"```python\n(.*?)```", (CHECKOUT / "docs/messages.md").read_text(), re.S
    )
    with Network(tmp_path, {p: url(rabbit, p, f"at-{p}") for p in PARTIES}) as network:
        for daemon in network:
            daemon.settings["control_broker"] = url(rabbit, daemon.name, control_vhost(daemon.name))
        prepare(network)
        network.start()
        environment = os.environ | {"CONTROL_BROKER": network["bank"].settings["control_broker"]}
        printed = await asyncio.to_thread(
            subprocess.check_output,
            [sys.executable, "-W", "error", "-c", example],
            env=environment,
            text=True,
            timeout=120,
        )
        assert printed == "removed 1\ndrop 3\n"
        assert (await first_command(network["shop"])).ids == ["3"]
        for daemon in network:
            assert daemon.outcome().status == "done"
            assert "s3cret" not in daemon.log.read_text()
