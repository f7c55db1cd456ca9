"""Public tables with known answers, through daemon processes on RabbitMQ."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import oracle
from tests.support.network import Network

DATA = os.environ.get("TWINLESS_DATA")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not DATA, reason="TWINLESS_DATA names no folder of public tables"),
]

PARTIES = ("bank", "shop", "clinic")
ROUTES = ["routes_origin", "routes_destination"]
#: The files, their common rows, and the rows removed in each mode.
KNOWN = {
    "credit": (["credit_guest", "credit_host"], 30_000, {"ordered": 35, "unordered": 35}),
    "breast": (["breast_guest", "breast_host"], 569, {"ordered": 0, "unordered": 0}),
    "routes": (ROUTES, 67_663, {"ordered": 30_068, "unordered": 48_406}),
    "airlines": ([*ROUTES, "routes_airline"], 60_000, {"ordered": 0, "unordered": 25_817}),
}


def sources(files):
    return {party: Path(DATA, f"{file}.csv").absolute() for party, file in zip(PARTIES, files)}  # noqa: B905


def leader_of(files, match):
    return "bank" if match == "ordered" else list(sources(files))[-1]


@pytest.fixture(scope="module")
def network(rabbit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("public")
    with Network(folder, rabbit.url(rabbit.new_vhost()), PARTIES) as net:
        for name, (files, _, removed) in KNOWN.items():
            for match in removed:
                # Copies, since jobs on one file would share a record of removals.
                job, paths = f"{name}-{match}", sources(files).items()
                copies = {it: shutil.copy(path, folder / f"{job}-{it}.csv") for it, path in paths}
                net.add_job(job, copies, match, leader=leader_of(files, match))
        net.add_job("repeated", sources(["breast_guest_repeated_id", "breast_host"]))
        net.start()
        yield net


@pytest.mark.parametrize("match", ["ordered", "unordered"])
@pytest.mark.parametrize("name", KNOWN)
def test_known_counts_and_exact_ids(network, name, match):
    files, common, removed = KNOWN[name]
    paths = sources(files)
    leader = leader_of(files, match)
    tables = {party: oracle.read_table(paths[party]) for party in (leader, *paths)}
    expected, job = set(oracle.removals(tables, match)), f"{name}-{match}"

    summary = network[leader].run(job)

    assert (summary["common"], summary["removed"]) == (common, removed[match])
    for party, table in tables.items():
        daemon = network[party]
        assert set(oracle.read_table(daemon.output(job) / "removed.csv")) == expected
        kept = oracle.read_table(daemon.output(job) / "kept.csv")
        assert kept == {row_id: row for row_id, row in table.items() if row_id not in expected}
        commanded = [row_id for command in daemon.removal_commands() for row_id in command["ids"]]
        assert sorted(commanded) == sorted(expected)


def test_repeated_ids_are_refused(network):
    refusal = network["bank"].command("run", "repeated", status=2).stderr
    assert "is repeated at line 46, line 47" in refusal
