"""All that the simulation replaces in the daemon, besides what `running` takes as arguments."""

import gc
import os
import secrets
import shutil
from contextlib import nullcontext

import pytest

from tests.simulation.processes import Process
from tests.simulation.ring import BATCH_ROWS, Ring
from tests.simulation.storage import MemorySource
from tests.simulation.world import World
from twinless.daemon import clock
from twinless.daemon.journal import access, writer
from twinless.daemon.node import app
from twinless.daemon.outputs import transaction
from twinless.daemon.runs.registry import Registry
from twinless.daemon.tables import opening
from twinless.protocol.methods import choice


def _connect(state, **_):
    return World.current[state.parent.name].journal


def _after(check, change):
    def checked(*args, **options):
        if Process.current:
            check(Process.current)
        return change(*args, **options)

    return checked


def _watched_registry(services, *args):
    node = World.current[services.config.name]
    node.registry = Registry(services, *args)
    return node.registry


@pytest.fixture(autouse=True)
def simulated(monkeypatch):
    # The clock and chance
    monkeypatch.setattr(clock, "now", lambda: World.current.time_of_day())
    monkeypatch.setattr(secrets, "token_bytes", lambda size: World.current.secrets.randbytes(size))
    # The disk
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(os, "rename", _after(Process.step, os.rename))
    monkeypatch.setattr(os, "replace", _after(Process.step, os.replace))
    monkeypatch.setattr(shutil, "rmtree", _after(Process.step, shutil.rmtree))
    monkeypatch.setattr(os, "unlink", _after(Process.require_life, os.unlink))
    monkeypatch.setattr(access, "connect", _connect)
    monkeypatch.setattr(writer, "connect", _connect)
    monkeypatch.setattr(writer, "claim", nullcontext)  # a dead daemon's files stay open here
    monkeypatch.setattr(opening, "open_source", MemorySource)
    # What costs much and decides nothing
    monkeypatch.setattr(transaction, "write_report", lambda *_: None)
    monkeypatch.setattr(choice, "Lattice", Ring)
    monkeypatch.setenv("TWINLESS_TEST_BATCH_ROWS", str(BATCH_ROWS))
    # So that a mishap can wait for a state
    monkeypatch.setattr(app, "Registry", _watched_registry)
    gc.freeze()  # worlds leave many cycles, and collecting them need not visit all the libraries
    yield
    gc.unfreeze()
    World.close()
