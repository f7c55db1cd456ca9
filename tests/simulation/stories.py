"""What people do, step by step. Each act says whether its run committed."""

from functools import cache

from tests.simulation.world import NAMES, World, usual_tables

#: For greetings that no daemon has sent.
SOME_RUN = "20270102-120000-0123456789abcdef"
#: By the number of parties, each one's settings. Two parties always approve.
_SETTINGS = {
    2: {"lead": {"approve": True}, "bank": {"approve": True}},
    3: {
        "lead": {"apply": "files"},
        "bank": {"approve": True},
        "shop": {"apply": "files", "approve": True, "aligned": True},
    },
}


def approvers(world):
    return [node.name for node in world if node.config.jobs["job"].needs_approval]


def removing_run(world):
    """The second run: the first made the plan."""
    return world.run_of([n for n, (_, it) in enumerate(world.asked) if it.action == "run"][1])


def plan(world):
    if done := world.run():
        summary = world.leader.report.summary
        assert summary.awaiting and summary.awaiting_at == sorted(approvers(world))
        assert not summary.removed
    return done


def approve(world):
    """Whoever is told that the daemon was interrupted asks again."""
    for name in approvers(world):
        while not world[name].report.approvals:
            world.ask(name, action="approve", run=world.last_run)
            world.settle()
            assert all("interrupted" in error for error in world[name].refusals)
    return True


def remove(world):
    if done := world.run():
        summary = world.leader.report.summary
        assert summary.removed and not summary.awaiting
    return done


def ask_to_undo(world):
    first, second = approvers(world)
    if done := world.run(first, action="undo", run=removing_run(world)):
        assert all(node.report.summary.awaiting_at == [second] for node in world)
    return done


def undo(world):
    """Of all rows with three parties, and of one row with two."""
    run, second = removing_run(world), approvers(world)[1]
    ids = ["id1"] if len(world.nodes) == 2 else None
    if done := world.run(second, action="undo", run=run, ids=ids):
        count = len(ids) if ids else world.leader.entry(run).report.summary.removed
        assert all(node.report.summary.restored == count for node in world)
        assert all(node.entry(run).report.undone_rows == count for node in world)
    return done


#: The last plan shows that an undo ends the approvals.
ACTS = (plan, approve, remove, ask_to_undo, undo, plan)


@cache
def _saved(parties, acts):
    if acts:
        world = before_act(parties, acts - 1)
        assert ACTS[acts - 1](world)
    else:
        world = World(usual_tables(parties))
        for name, settings in _SETTINGS[parties].items():
            world.configure(name, **settings)
    return world.save()


def before_act(parties, number, seed=0):
    """A world in which the acts before this one have gone well."""
    return World.load(_saved(parties, number), seed)


def add_second_job(world, leader, table="customers"):
    """It keeps the rows that the first job removes, unless the record prevents that."""
    for node in world:
        world.configure(node.name, "other", leader=leader, keep="last", table=table)


def at_once(world, first, second, gap=0):
    """Make two requests, each a (party, fields). Returns the reasons of those that failed."""
    numbers = [world.ask(first[0], **first[1])]
    world.after(gap, lambda: numbers.append(world.ask(second[0], **second[1])))
    world.settle()
    reports = [
        world[party].entry(world.run_of(number)).report
        for number, (party, _) in zip(numbers, (first, second), strict=True)
    ]
    return [report.failure.reason for report in reports if report.failure]


def run_both_jobs(world, gap=0):
    leader = world.leader.config.jobs["other"].led_by
    return at_once(world, (NAMES[0], {}), (leader, {"job": "other"}), gap)


def at_every_step(start, act, name, mishap, stride=1):
    """The outcome of `act` in a world from `start`, for a mishap before each step of one party."""
    calm = start()
    assert act(calm)
    outcomes = []
    for step in range(0, calm[name].steps, stride):
        world = start()
        world[name].at(None, mishap, step)
        try:
            outcomes.append(act(world))
        except Exception as error:
            error.add_note(f"the mishap came before step {step} of {name}")
            raise
    return outcomes
