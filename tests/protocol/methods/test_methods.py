import os
import pickle
import random
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from tenseal import sealapi

from tests.protocol.methods.runs import METHODS, TWO_PARTY_METHODS, Run, groups
from twinless.protocol.methods.choice import choose_method
from twinless.protocol.methods.classic.method import Classic
from twinless.protocol.methods.oblivious import seal_io
from twinless.protocol.methods.oblivious.diffie_hellman import DiffieHellman
from twinless.protocol.methods.oblivious.lattice import Lattice

pytestmark = pytest.mark.slow
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
with_two_parties = pytest.mark.parametrize(
    "method", TWO_PARTY_METHODS.values(), ids=TWO_PARTY_METHODS
)


def table(parties, count):
    generator = random.Random(parties)
    values = 2 if count < 100 else 50
    return [tuple(generator.randrange(values) for _ in range(parties)) for _ in range(count)]


def small_batches(method):
    def build(setting):
        built = method(setting)
        built.batch_rows = 4
        return built

    return build


@each_method
@pytest.mark.parametrize(
    ("parties", "leader", "spanning"),
    [(2, "a", False), (2, "b", True), (3, "b", False), (5, "e", True)],
)
def test_equal_rows_and_no_others_get_equal_tags(method, parties, leader, spanning):
    rows = table(parties, 24)
    tags = Run(method, rows, leader=leader, spanning=spanning).epoch()
    assert groups(tags) == groups(tuple(sorted(row)) if spanning else row for row in rows)


@with_two_parties
def test_a_single_row(method):
    assert len(Run(method, [("x", "y")]).epoch()) == 1


@with_two_parties
def test_a_partial_last_batch_and_a_second_epoch_give_the_same_tags(method):
    rows = table(2, 7)
    rows[-1] = rows[0]
    run = Run(small_batches(method), rows)
    tags = run.epoch()
    assert groups(tags) == groups(rows)
    assert run.epoch(first_batch=1) == tags[4:]


@each_method
def test_followers_with_unequal_windows_do_not_wait_for_each_other(method):
    rows = table(3, 9)
    tags = Run(small_batches(method), rows).epoch(windows={"a": 2, "b": 1, "c": 3})
    assert groups(tags) == groups(rows)


@pytest.mark.parametrize(
    ("method", "parties", "without_kernel"),
    [
        *((DiffieHellman, 2, off) for off in ("", "a", "b", "ab")),
        *((Lattice, 2, off) for off in ("a", "b")),
        *((Lattice, 3, off) for off in ("ab", "c")),
    ],
)
def test_parties_need_not_agree_on_the_kernel(method, parties, without_kernel):
    rows = table(parties, 21)
    assert groups(Run(method, rows).epoch(without_kernel=without_kernel)) == groups(rows)


@pytest.mark.parametrize(
    ("parties", "spanning", "expected"),
    [(2, False, DiffieHellman), (2, True, Lattice), (3, False, Lattice)],
)
def test_only_two_parties_with_no_shared_bag_do_without_lattices(parties, spanning, expected):
    for setting in Run(None, table(parties, 1), spanning=spanning).settings.values():
        assert type(choose_method(SimpleNamespace(method="oblivious"), setting)) is expected


def test_classic_in_the_default_group():
    rows = table(2, 10)
    assert groups(Run(partial(Classic, group="ffdhe3072"), rows).epoch()) == groups(rows)


def test_a_million_rows_with_a_shared_bag_take_under_450_bytes_each():
    run = Run(Lattice, table(2, Lattice.batch_rows), spanning=True)
    run.settings = {party: replace(it, rows=10**6) for party, it in run.settings.items()}
    assert groups(run.epoch()) == groups(tuple(sorted(row)) for row in run.rows)
    keys, *batch = (len(send.body) for _, send in run.transcript)
    assert len(batch) == 2
    assert keys / 10**6 + sum(batch) / Lattice.batch_rows < 450


@each_method
def test_work_survives_the_trip_to_a_worker(method, monkeypatch):
    def shipping(function, *args):
        function, args = pickle.loads(pickle.dumps((function, args)))
        return pickle.loads(pickle.dumps(function(*args)))
        yield

    for module in ("oblivious.lattice", "classic.method"):
        monkeypatch.setattr(f"twinless.protocol.methods.{module}.compute", shipping)
    rows = table(3, 10)
    assert groups(Run(method, rows).epoch()) == groups(rows)


def test_without_memory_files_no_secret_key_is_written(monkeypatch):
    filed = set()
    save, load = seal_io.save, seal_io.load
    monkeypatch.setattr(seal_io, "MEMORY_FILES", False)
    monkeypatch.setattr(seal_io, "save", lambda item: filed.add(type(item)) or save(item))
    monkeypatch.setattr(
        seal_io, "load", lambda item, *rest: filed.add(type(item)) or load(item, *rest)
    )
    rows = table(2, 10)
    assert groups(Run(Lattice, rows).epoch()) == groups(rows)
    assert sealapi.PublicKey in filed and sealapi.SecretKey not in filed


def test_a_python_without_memfd_keeps_its_files_in_shared_memory(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with seal_io._scratch_file() as (_, path):
        assert re.fullmatch(r"/dev/shm/.* \(deleted\)", str(Path(path).readlink()))
    rows = table(2, 10)
    assert groups(Run(Lattice, rows).epoch()) == groups(rows)


def test_routing_and_hashing_do_not_load_seal():
    code = "import sys, twinless.protocol.methods.choice; sys.exit('tenseal' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
