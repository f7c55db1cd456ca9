"""A fake clock, an unreliable relay, the parties on it, and what must hold when all is quiet."""

import heapq
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from random import Random

from tests.simulation.node import Node
from tests.support import oracle
from twinless.protocol.crypto.hashing import derive
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.engine.effects import RunParams
from twinless.protocol.parties import Parties
from twinless.protocol.run.states import OVER, State
from twinless.protocol.wire.frames import Channel, Header
from twinless.protocol.wire.terms import EVERYTHING, Bag, Terms

RUN = "20270102-120000-0123456789abcdef"
#: The first leads. It is not the first in sorted order, which would hide some mix-ups.
NAMES = ("lead", "bank", "shop")
PATIENCE, GREETING_PATIENCE = 20, 15
_DEADLINE = 1000


@dataclass(frozen=True)
class Weather:
    """The chances of what happens to a frame, and the longest delay in seconds."""

    drop: float = 0
    repeat: float = 0
    replay: float = 0
    reflect: float = 0
    corrupt: float = 0
    delay: float = 0.002


def identity(name):
    return SecretKey(derive("test identity", name))


@cache
def keyring(name):
    return Keyring(name, identity(name), {p: identity(p).public for p in NAMES if p != name})


def tables_of(*columns):
    """One table for each text, with a row for each letter. A dash is an ID that it lacks."""
    return {
        name: {f"id{row}": {"x": cell} for row, cell in enumerate(column) if cell != "-"}
        for name, column in zip(NAMES, columns, strict=False)
    }


def usual_tables(parties):
    """Three batches, twins within and across them, and ID sets that differ."""
    return tables_of(*("aabbacab-", "xxyyxzyyx", "-pqqppqqp")[:parties])


class World:
    def __init__(self, tables, seed=0, match="ordered", align="open", window=2, **settings):
        """`settings` go into every party's brief."""
        self.random, self.weather, self.now = Random(seed), Weather(), 0.0
        #: Says of (sender, recipient, header) whether the frame is lost.
        self.blocks = lambda *_: False
        #: Every (sender, recipient, frame) that was sent, whether it arrived or not.
        self.sent = []
        self._letters, self._events, self._order = {}, [], count()
        parties = tuple(sorted(tables))
        bags = (Bag(label=EVERYTHING, cleaning="text"),) if match == "unordered" else ()
        terms = Terms(parties=parties, match=match, method="oblivious", align=align, bags=bags)
        defaults = {"run": RUN, "patience": PATIENCE, "greeting_patience": GREETING_PATIENCE}
        self.nodes = {}
        for name, rows in tables.items():
            roles = Parties(name, NAMES[0], parties)
            params = RunParams(
                job="job", parties=roles, terms=terms, window=window, **defaults | settings
            )
            self.nodes[name] = Node(self, params, keyring(name), rows)
        self.leader = self.nodes[NAMES[0]]
        self.after(0, self.leader.boot)

    def __getitem__(self, name):
        return self.nodes[name]

    def __iter__(self):
        return iter(self.nodes.values())

    def configure(self, name, **settings):
        self[name].params = replace(self[name].params, **settings)

    def after(self, seconds, action, *args):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), action, args))

    def pause(self):
        """The time of one step. A few are slow, so that others overtake them."""
        return self.random.random() ** 8 * 0.01

    def send(self, sender, recipient, frame):
        header = Header.parse(frame)
        if header.channel in (Channel.DATA, Channel.HEARTBEAT):
            first = self._letters.setdefault((sender, recipient, header), frame)
            assert frame == first, "a resend differs from the first"
        self.sent.append((sender, recipient, frame))
        if not self.blocks(sender, recipient, header):
            self.carry(sender, recipient, frame)

    def carry(self, sender, recipient, frame):
        chance, weather = self.random.random, self.weather
        frames = [(sender, recipient, frame)] * (chance() >= weather.drop)
        if chance() < weather.repeat:
            frames.append((sender, recipient, frame))
        if chance() < weather.replay:
            frames.append(self.random.choice(self.sent))
        if chance() < weather.reflect:
            frames.append((recipient, sender, frame))
        if chance() < weather.corrupt:
            damaged = bytearray(frame)
            damaged[self.random.randrange(len(frame))] ^= 1 << self.random.randrange(8)
            frames.append((sender, recipient, bytes(damaged)))
        for source, target, data in frames:
            self.after(chance() ** 4 * weather.delay, self[target].take, source, data)

    def replay_to(self, node):
        """Deliver, ahead of anything else, all that was ever sent to `node`."""
        for sender, recipient, frame in self.sent:
            if recipient == node.name:
                self.after(0, node.take, sender, frame)

    def play(self):
        while self._events:
            self.now, _, action, args = heapq.heappop(self._events)
            assert self.now < _DEADLINE, f"no end: {[(node.name, node.state) for node in self]}"
            action(*args)

    def expected(self):
        tables = {node.name: node.source.as_read for node in self}
        return set(oracle.removals(tables, self.leader.params.terms.match))

    def run(self):
        """Play to the end and check it. True if the run committed, False if it failed."""
        self.play()
        assert self.leader.state in OVER
        done = self.leader.state is State.DONE
        for node in self:
            assert node.state is self.leader.state or (node.state is None and not done)
            assert node.source.prepared is None and not node.shelf, "something was left behind"
            applies = done and not node.params.dry_run
            assert node.source.removed == (self.expected() if applies else None), "wrong rows"
            assert not done or node.checkpoint.tally.removed == len(self.expected()), "wrong rows"
        return done

    def blames(self):
        """Each failed party's reason and culprit."""
        return {node.name: (node.error.reason, node.error.culprit) for node in self if node.error}
