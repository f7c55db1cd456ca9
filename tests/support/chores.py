"""Functions for worker processes, which must be able to import them."""

import gc
import os

from twinless.protocol.engine.script import WorkerState
from twinless.protocol.errors import InputError


class Tracked(WorkerState):
    calls = 0

    def count(self):
        self.calls += 1
        return self.calls


def living_states():
    gc.collect()
    return sum(isinstance(thing, WorkerState) for thing in gc.get_objects())


def die_unless(marker):
    if not marker.exists():
        marker.touch()
        os._exit(1)
    return os.getpid()


def refuse():
    raise InputError("refused, as it should be")


def quote_a_cell(cell):
    raise ValueError(cell)
