"""Takes small tables through a method, with every party in this process."""

import multiprocessing
import os
from dataclasses import replace
from functools import partial

import pytest

from tests.support.scripts import play
from twinless.protocol.crypto.hashing import derive, split
from twinless.protocol.engine.script import together
from twinless.protocol.methods.base import TAG_BYTES, Setting
from twinless.protocol.methods.classic.method import Classic
from twinless.protocol.methods.oblivious.diffie_hellman import DiffieHellman
from twinless.protocol.methods.oblivious.lattice import Lattice
from twinless.protocol.parties import Parties

classic = partial(Classic, group="ffdhe2048")
METHODS = {"lattice": Lattice, "classic": classic}
TWO_PARTY_METHODS = METHODS | {"diffie_hellman": DiffieHellman}
NAMES = "abcdefgh"


class Run:
    """One run over `rows`: tuples with a cell for each of the parties a, b, c and so on.

    Hash keys are pinned, so that two runs differ only in the parties' secrets.
    """

    def __init__(self, method, rows, *, leader="a", spanning=False):
        self.method, self.rows, self.leader, self.spanning = method, rows, leader, spanning
        parties = tuple(NAMES[: len(rows[0])])
        self.settings = {
            party: Setting(Parties(party, leader, parties), len(rows), spanning, os.urandom(64))
            for party in parties
        }

    def epoch(self, *, tamper=None, first_batch=0, windows=None, without_kernel=()):
        """The leader's tags. Leaves `methods` and `transcript` to look at."""
        self.methods = {party: self.method(setting) for party, setting in self.settings.items()}
        scripts = {
            party: self._script(party, first_batch, (windows or {}).get(party, 2))
            for party in self.methods
        }
        results, self.transcript = play(scripts, tamper=tamper, without_kernel=without_kernel)
        tags = b"".join(results.pop(self.leader))
        assert all(result is None for batches in results.values() for result in batches)
        return split(tags, TAG_BYTES)

    def sent(self, kind, sender, recipient):
        return [
            kind.decode(send.body)
            for party, send in self.transcript
            if (send.kind, party, send.peer) == (kind.__name__, sender, recipient)
        ]

    def fingerprints(self, party):
        key = derive("test key", "" if self.spanning else party)
        cells = [str(row[NAMES.index(party)]).encode() for row in self.rows]
        return self.methods[party].multiset_hash()([(key, cells)])

    def _script(self, party, first_batch, window):
        method = self.methods[party]
        batches = split(self.fingerprints(party), method.batch_rows * method.multiset_hash().width)
        yield from method.set_up()
        unfinished = list(enumerate(batches))[first_batch:]
        return (yield from together((method.tag(*batch) for batch in unfinished), window))


def groups(items):
    """For each item, the place of the first that equals it."""
    first = {}
    return [first.setdefault(item, place) for place, item in enumerate(items)]


def changing(kind, sender, field, change):
    def tamper(party, send):
        if (party, send.kind) != (sender, kind.__name__):
            return None
        message = kind.decode(send.body)
        changed = message.model_copy(update={field: change(getattr(message, field))})
        return replace(send, body=changed.encode())

    return tamper


def first_item(value, width=32):
    return lambda packed: int(value).to_bytes(width, "little") + packed[width:]


def variants(*weakenings):
    """Run a test with no weakening and with each one, and tell it whether privacy should hold."""
    names = ["real", *(weaken.__name__ for weaken in weakenings)]
    return pytest.mark.parametrize("sound", [None, *weakenings], ids=names, indirect=True)


def in_forked_worker(function):
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    worker = context.Process(target=lambda: writer.send(function()))
    worker.start()
    writer.close()
    result = reader.recv()
    worker.join()
    return result


def distinct(items):
    return len(set(items)) == len(items)
