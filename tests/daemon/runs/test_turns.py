from itertools import product

from twinless.daemon.runs.turns import Standing
from twinless.protocol.run.states import State

OLDER, NEWER = "20270101", "20270102"


def standings(run):
    return [
        Standing(run, "job", state, cleared) for state, cleared in product(State, (False, True))
    ]


def test_two_runs_never_wait_for_each_other():
    for older, newer in product(standings(OLDER), standings(NEWER)):
        waiting = [a.waits_for(b) for a, b in ((older, newer), (newer, older))]
        assert not all(waiting)
        assert not waiting[0] or newer.deciding


def test_a_leader_proposes_after_older_runs_and_before_newer_ones():
    assert Standing(NEWER, "job", State.PROPOSING, False).waits_for(
        Standing(OLDER, "job", State.TAGGING, True)
    )
    assert not Standing(OLDER, "job", State.PROPOSING, False).waits_for(
        Standing(NEWER, "job", State.CHECKING, False)
    )


def test_a_follower_finishes_one_commit_before_it_checks_the_next_list():
    checking = Standing(NEWER, "job", State.CHECKING, False)
    assert checking.waits_for(Standing(OLDER, "job", State.PREPARED, False))
    assert not checking.waits_for(Standing(OLDER, "job", State.DONE, False))


def test_an_older_run_that_comes_late_waits_for_the_decision():
    late = Standing(OLDER, "job", State.JOINING, False)
    assert late.waits_for(Standing(NEWER, "job", State.PROPOSING, True))
    assert not late.waits_for(Standing(NEWER, "job", State.PROPOSING, False))
