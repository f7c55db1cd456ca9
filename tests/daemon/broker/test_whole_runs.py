"""Daemon processes on brokers that are set up as docs/broker.md says."""

import os
import re
import subprocess
import sys
from urllib.parse import urlencode

import pytest

from tests.support.network import Network, until
from tests.support.rabbit import CHECKOUT
from twinless.daemon.broker.definitions import (
    control_vhost,
    password_variable,
    shared_definitions,
    shovel_definitions,
)

PARTIES = ("bank", "shop")
PASSWORDS = {
    password_variable(party, at): f"s3cret/{party}@{at}"
    for party in PARTIES
    for at in (None, *PARTIES)
}
TABLES = {"bank": "id,name\n1,Ann\n2,Ann\n3,Ann\n", "shop": "id,town\n1,Rome\n2,Oslo\n3,Rome\n"}


@pytest.fixture(autouse=True)
def tidy(rabbit):
    yield
    rabbit.forget()


def url(broker, party, vhost="federation", tls=False):
    return broker.url(vhost, party, PASSWORDS[password_variable(party)], tls)


def start(network):
    for daemon in network:
        (daemon.folder / "table.csv").write_text(TABLES[daemon.name])
    network.add_job("customers", dict.fromkeys(PARTIES, "table.csv"))
    network.start()


def assert_a_run_removes_the_twin(network):
    assert network["bank"].run("customers")["removed"] == 1
    for daemon in network:
        assert daemon.outcome().status == "done"
        assert until(daemon.removal_commands)[0]["ids"] == ["3"]
        assert "s3cret" not in daemon.log.read_text()


def test_a_run_over_tls_with_least_privilege(rabbit, tmp_path):
    rabbit.load(shared_definitions(PARTIES, PASSWORDS))
    urls = {party: url(rabbit, party, tls=True) for party in PARTIES}
    with Network(tmp_path, urls, tls=rabbit.tls_files) as network:
        start(network)
        assert_a_run_removes_the_twin(network)


def test_a_run_across_two_brokers_joined_by_shovels(rabbit, new_rabbit, tmp_path):
    files = rabbit.tls_files
    tls = urlencode({"cacertfile": files["ca"], "certfile": files["cert"], "keyfile": files["key"]})
    to_bank = {"bank": f"amqps://localhost:{rabbit.tls_port}?{tls}"}
    other = new_rabbit(definitions=shovel_definitions("shop", to_bank, PASSWORDS), shovel=True)
    rabbit.load(shovel_definitions("bank", {"shop": f"amqp://127.0.0.1:{other.port}"}, PASSWORDS))
    with Network(tmp_path, {"bank": url(rabbit, "bank"), "shop": url(other, "shop")}) as network:
        start(network)
        assert_a_run_removes_the_twin(network)


def test_the_manuals_pika_example_runs_a_job(rabbit, tmp_path):
    rabbit.load(shared_definitions(PARTIES, PASSWORDS, control=True))
    (example,) = re.findall(
        r"```python\n(.*?)```", (CHECKOUT / "docs/messages.md").read_text(), re.S
    )
    with Network(tmp_path, {party: url(rabbit, party) for party in PARTIES}) as network:
        for daemon in network:
            daemon.settings["control_broker"] = url(rabbit, daemon.name, control_vhost(daemon.name))
        start(network)
        environment = os.environ | {"CONTROL_BROKER": network["bank"].settings["control_broker"]}
        printed = subprocess.check_output(
            [sys.executable, "-W", "error", "-c", example], env=environment, text=True, timeout=120
        )
    assert printed == "removed 1\ndrop 3\n"
