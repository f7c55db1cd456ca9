"""Takes small tables through a method, with every party in this process."""

import os
from functools import partial

from tests.support.scripts import play
from twinless.protocol.crypto.hashing import derive, split
from twinless.protocol.engine.script import together
from twinless.protocol.methods.base import TAG_BYTES, Setting
from twinless.protocol.methods.classic.method import Classic
from twinless.protocol.methods.oblivious.lattice import Oblivious
from twinless.protocol.parties import Parties

classic = partial(Classic, group="ffdhe2048")
METHODS = {"oblivious": Oblivious, "classic": classic}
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

    def epoch(self, *, tamper=None, first_batch=0, windows=None):
        """The leader's tags. Leaves `methods` and `transcript` to look at."""
        self.methods = {party: self.method(setting) for party, setting in self.settings.items()}
        scripts = {
            party: self._script(party, first_batch, (windows or {}).get(party, 2))
            for party in self.methods
        }
        results, self.transcript = play(scripts, tamper=tamper)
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
        return self.methods[party].fold()([(key, cells)])

    def _script(self, party, first_batch, window):
        method = self.methods[party]
        batches = split(self.fingerprints(party), method.batch_rows * method.fold().width)
        yield from method.set_up()
        unfinished = list(enumerate(batches))[first_batch:]
        return (yield from together((method.tag(*batch) for batch in unfinished), window))


def groups(items):
    """For each item, the place of the first that equals it."""
    first = {}
    return [first.setdefault(item, place) for place, item in enumerate(items)]
