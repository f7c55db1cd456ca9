"""Draws a whole run from a seed: its tables, its weather and its mishaps."""

from functools import cache, partial
from random import Random

from tests.simulation.node import Node
from tests.simulation.world import PATIENCE, Weather, World, tables_of, usual_tables
from twinless.protocol.run.states import FOLLOWER_MOVES, LEADER_MOVES, State

EARLIER_RUN = "20270101-120000-0123456789abcdef"


@cache
def _earlier(parties, commits):
    world = World(usual_tables(parties), run=EARLIER_RUN)
    if not commits:
        world.leader.at(State.VOTING, Node.cancel)
    assert world.run() == commits
    return world


def _tables(random, parties):
    rows = random.choice([0, 1, 4, 7, 7, 7, 10])
    letters = random.choice(["ab", "aab", "aaaabbb-"])
    return tables_of(*("".join(random.choices(letters, k=rows)) for _ in range(parties)))


def _crash(world, node):
    node.crash(world.random.uniform(0, 2))


def _cut_a_link(world, node):
    """In one direction, for a few seconds."""
    link = node.name, world.random.choice(node.params.parties.peers)
    mended = world.now + world.random.uniform(0, 3)
    world.blocks = lambda *frame: frame[:2] == link and world.now < mended


def _cancel_and_crash(world, node):
    """So that the journal may never hear of an abort that is on its way to the peers."""
    node.cancel()
    node.at(None, partial(_crash, world), world.random.randrange(8))
    if world.random.random() < 0.5:
        mended = world.now + 0.1
        world.blocks = lambda *_: world.now < mended
        for other in world:
            other.at(State.PREPARED, world.replay_to, world.random.randrange(8))


def _change_source(world, node):
    _crash(world, node)
    node.change_source()


def _lose_work_files(world, node):
    _crash(world, node)
    node.shelf.clear()


def _stay_away(world, node):
    node.crash(world.random.uniform(1, 2.5) * PATIENCE)


def _own(mishap):
    return lambda _, node: mishap(node)


TRANSIENT = [_crash, _crash, _crash, _cut_a_link, World.replay_to, _own(Node.lose_table_process)]
FATAL = [_cancel_and_crash, _change_source, _lose_work_files, _stay_away]
FATAL += map(_own, [Node.cancel, Node.fail_next_call, Node.fail_next_record])


def draw(seed):
    """A world that is ready to run, and whether all its faults are transient."""
    random = Random(seed)
    parties = random.choice([2, 3])
    world = World(
        _tables(random, parties),
        seed,
        match=random.choice(["ordered", "unordered"]),
        align="private" if random.random() < 0.1 else "open",
        dry_run=random.random() < 0.05,
    )
    earlier = _earlier(parties, random.random() < 0.5)
    world.sent += earlier.sent
    for node in world:
        node.journal |= earlier[node.name].journal
    chances = [random.choice([0, 0.03, 0.2]) for _ in range(5)]
    world.weather = Weather(*chances, delay=random.choice([0.002, 0.1, 1.5]))

    mishaps = random.choices(TRANSIENT, k=random.randrange(5))
    fatal = random.choices(FATAL, k=random.choice([0, 0, 0, 1, 1, 2]))
    for mishap in mishaps + fatal:
        node = random.choice(list(world))
        moves = LEADER_MOVES if node is world.leader else FOLLOWER_MOVES
        # By state, since the short states of the commit would seldom be hit by chance.
        state = random.choice(sorted(set(moves.values()) - {State.FAILED}))
        node.at(state, partial(mishap, world), int(random.random() ** 2 * 30))
    return world, not fatal
