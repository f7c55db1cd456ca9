"""No cell, column name or row ID in any byte that the broker carries, nor in the logs."""

import re
import urllib.request

import pytest

from tests.support.network import TWINLESS, Network, patched
from tests.support.rabbit import free_ports
from tests.support.relay import Relay

pytestmark = pytest.mark.slow

SEALING_OFF = """
from twinless.protocol.crypto import aead
aead.seal = lambda key, plain, context: plain
aead.unseal = lambda key, sealed, context: sealed
"""
SECRET = re.compile(rb"(cell|column|rowid)zq")


def leaks(broker_url, folder, program):
    """The kinds of secret seen on the wire, in logs and in metrics, over good and failed runs."""
    tables = {
        party: {
            f"rowidzq{row}": {f"columnzq{party}": f"cellzq{row % 3}"} for row in range(extra, 30)
        }
        for extra, party in enumerate(["bank", "shop"])
    }
    with Relay(broker_url, record=True) as relay, Network(folder, relay.url) as network:
        network.add_tables("good", tables, match="unordered", align="open")
        network.add_tables("bad", tables, leader="shop")
        network.add_tables("worse", tables)
        for job in ("bad", "worse"):
            network["shop"].settings["jobs"][job]["columns"] = ["columnzqmissing"]
        ports = free_ports(2)
        for daemon, port in zip(network, ports, strict=True):
            daemon.program, daemon.settings["monitor"] = program, port
        network.start()
        bank = network["bank"]
        (bank.folder / "ids.txt").write_text("\n".join(tables["bank"]))
        assert "cellzq" in bank.command("run", "good", "--ids", "ids.txt").stdout  # the samples
        network["shop"].command("undo", bank.latest().run)
        network["shop"].command("run", "bad", status=2)
        bank.command("run", "worse", status=1)
        for daemon in network:
            assert daemon.removal_commands()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        seen = [direct.open(f"http://127.0.0.1:{port}/metrics").read() for port in ports]
        seen += [daemon.log.read_bytes() for daemon in network]
    assert sum(map(len, relay.streams)) > 10**6
    return {kind.decode() for data in seen + relay.streams for kind in SECRET.findall(data)}


def test_nothing_leaks(broker_url, tmp_path):
    assert leaks(broker_url, tmp_path, TWINLESS) == set()


def test_the_check_fails_with_sealing_switched_off(broker_url, tmp_path):
    # Even then no cell shows: none is ever put in a message.
    assert leaks(broker_url, tmp_path, patched(SEALING_OFF)) == {"column", "rowid"}
