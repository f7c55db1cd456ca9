"""Draws a whole schedule from a seed: what people do, the weather and the mishaps."""

from functools import partial
from random import Random

from tests.simulation import stories
from tests.simulation.network import Weather
from tests.simulation.node import Node
from tests.simulation.stories import ACTS
from tests.simulation.world import NAMES, PATIENCE, World, tables_of
from twinless.protocol.errors import Reason
from twinless.protocol.run.states import State

# Mishaps


def _crash(world, node):
    node.crash(world.random.uniform(0, 2))


def _cut_a_link(world, node):
    """In one direction, for a few seconds."""
    link = node.name, world.random.choice([it.name for it in world if it is not node])
    until = world.now + world.random.uniform(0, 3)
    world.relay.blocks = lambda *frame: frame[:2] == link and world.now < until


def _replay(world, node):
    world.relay.replay_to(node)


def _cancel_and_crash(world, node):
    """So that the journal may never hear of an abort that is on its way to the peers."""
    node.cancel()
    node.at(None, partial(_crash, world), world.random.randrange(8))
    if world.random.random() < 0.5:
        until = world.now + 0.1
        world.relay.blocks = lambda *_: world.now < until
        for other in world:
            other.at(State.PREPARED, world.relay.replay_to, world.random.randrange(8))


def _ask_to_cancel(world, node):
    for runner in node.runners:
        world.ask(node.name, action="cancel", run=runner.report.run)


def _change_source(world, node):
    _crash(world, node)
    node.change_source()


def _lose_work_files(world, node):
    _crash(world, node)
    node.lose_work_files()


def _stay_away(world, node):
    node.crash(world.random.uniform(1, 2.5) * PATIENCE)


def _fail_a_write(world, node):
    node.fail_next_write(world.random.choice(["before", "after"]))


def _fill_the_disk(world, node):
    until = world.now + world.random.uniform(0, 4)
    node.journal.is_full = lambda: world.now < until


def _own(mishap):
    return lambda _, node: mishap(node)


_TRANSIENT = [_crash, _crash, _crash, _cut_a_link, _replay]
_TRANSIENT += map(_own, [Node.lose_table_process, Node.stop])
_FATAL = [_cancel_and_crash, _ask_to_cancel, _lose_work_files, _stay_away]
_FATAL += [_fail_a_write, _fill_the_disk]
_FATAL += map(_own, [Node.cancel, Node.fail_next_call])

# What people do. Each returns a world, and a function that plays it and says whether all went well.


def _fresh_world(random, seed, parties):
    rows = random.choice([0, 1, 4, 7, 7, 7, 10])
    cells = random.choice(["ab", "aab", "aaaabbb-"])
    world = World(
        tables_of(*("".join(random.choices(cells, k=rows)) for _ in range(parties))),
        seed,
        match=random.choice(["ordered", "unordered"]),
        align="private" if random.random() < 0.1 else "open",
    )
    for node in world:
        if random.random() < 0.4:
            world.configure(node.name, apply="files")
    return world


def _one_run(random, seed, parties):
    world = _fresh_world(random, seed, parties)
    return world, partial(world.run, dry_run=random.random() < 0.05)


def _one_of_two_is_enough(reasons):
    """The other may time out on the record's lock, or find that its rows are gone."""
    return len(reasons) < 2 and set(reasons) <= {Reason.BUSY, Reason.SOURCE_CHANGED}


def _two_jobs(random, seed, parties):
    world, gap = _fresh_world(random, seed, parties), random.random() ** 2 * 0.1
    shared = random.random() < 0.8
    stories.add_second_job(world, random.choice(NAMES[:2]), "customers" if shared else "suppliers")

    def play():
        reasons = stories.run_both_jobs(world, gap)
        return _one_of_two_is_enough(reasons) if shared else not reasons

    return world, play


def _acts(random, seed, parties):
    """Mostly one act, since the mishaps are soon used up."""
    first = random.choice([0, 1, 2, 2, 3, 4, 4, 4, 5])
    count = 2 if ACTS[first] is stories.approve else random.choice([1] * 9 + [len(ACTS)])
    world = stories.before_act(parties, first, seed)
    return world, lambda: all(act(world) for act in ACTS[first : first + count])


def _undo_in_a_race(random, seed, parties):
    """With the same undo from another party, or with the job's next run."""
    world = stories.before_act(parties, ACTS.index(stories.undo), seed)
    undo = {"action": "undo", "run": stories.removing_run(world)}
    first, second = stories.approvers(world)
    requests = [(second, undo), random.choice([(first, undo), (NAMES[0], {})])]
    random.shuffle(requests)
    gap = random.random() ** 2 * 0.1
    return world, lambda: _one_of_two_is_enough(stories.at_once(world, *requests, gap))


_STORIES = {_one_run: 40, _two_jobs: 15, _acts: 40, _undo_in_a_race: 5}
#: The short states of the commit would seldom be hit by chance. None is from the start.
_MOMENTS = [None, State.GREETING, State.JOINING, State.ALIGNING, State.FINGERPRINTING]
_MOMENTS += [State.TAGGING, State.COMMITTING, State.ABORTING, State.DONE]
_LEADER_MOMENTS = [State.READING, State.PROPOSING, State.VOTING, State.VOTING, State.CONFIRMING]
_FOLLOWER_MOMENTS = [State.REJOINING, State.CHECKING, State.CHECKING, State.PREPARED]


def play_schedule(seed):
    """Returns its world. Transient faults must not fail a run."""
    random = Random(seed)
    (story,) = random.choices(list(_STORIES), list(_STORIES.values()))
    world, play = story(random, seed, parties=random.choice([2, 2, 3]))
    chances = [random.choice([0, 0.03, 0.2]) for _ in range(5)]
    world.relay.weather = Weather(*chances, delay=random.choice([0.002, 0.1, 1.5]))

    mishaps = random.choices(_TRANSIENT, k=random.randrange(5))
    # A changed source voids approvals, which the checks do not follow.
    possible = [*_FATAL, _change_source] if story is _one_run else _FATAL
    fatal = random.choices(possible, k=random.choice([0, 0, 0, 1, 1, 2]))
    for mishap in mishaps + fatal:
        node = random.choice(list(world))
        usual, other = _LEADER_MOMENTS, _FOLLOWER_MOMENTS
        if node is not world.leader:
            usual, other = other, usual
        state = random.choice(_MOMENTS + usual + (other if story is not _one_run else []))
        node.at(state, partial(mishap, world), int(random.random() ** 2 * 16))
    assert play() or fatal, f"transient faults ended in {world.blames()}"
    return world
