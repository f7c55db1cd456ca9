import pickle
import random
from dataclasses import replace
from itertools import combinations

import pytest
from gmpy2 import mpz

from tests.support.alignment import (
    id_set,
    id_sets_of,
    numbered,
    run,
    run_data_for,
    scripts_for,
    sent,
)
from tests.support.points import HARMLESS_POINTS, ORDER_EIGHT, REFUSED_POINTS, short
from tests.support.scripts import play
from twinless.protocol.crypto.curve import FIELD
from twinless.protocol.engine.script import Advance, Compute, OnTable
from twinless.protocol.errors import BadMessage
from twinless.protocol.psi import oprf
from twinless.protocol.psi.private import BlindedIds, EvaluatedIds, IdStore
from twinless.protocol.psi.shards import IdList
from twinless.protocol.psi.stage import CommonCount, SameIds

both_modes = pytest.mark.parametrize("mode", ["private", "open"])
THREE = {"b": numbered(100), "a": numbered(20, 110), "c": numbered(10, 90)}


def check(tables, mode, id_sets=None, expected=None, aligned=()):
    """Every party must end with the set intersection, in one order."""
    id_sets = id_sets or id_sets_of(tables)
    if expected is None:
        expected = set.intersection(*map(set, tables.values()))
    results, transcript = run(id_sets, mode, aligned)
    assert results == dict.fromkeys(tables, len(expected))
    orders = {tuple(ids[at] for at in id_sets[party].common) for party, ids in tables.items()}
    assert [sorted(order) for order in orders] == [sorted(expected)]
    return transcript


@both_modes
@pytest.mark.parametrize("parties", [2, 3, 4, 5, 8])
@pytest.mark.parametrize("seed", range(3))
def test_random_tables_give_the_intersection(mode, parties, seed, small_shards):
    rng = random.Random(seed * 10 + parties)
    pool = numbered((40, 70, 700 // parties)[seed])
    tables = {
        party: rng.sample(pool, rng.randint(len(pool) * 3 // 4, len(pool)))
        for party in rng.sample("abcdefgh", parties)
    }
    check(tables, mode)


@both_modes
@pytest.mark.parametrize(
    "lists",
    [
        ["", ""],
        ["", "xy"],
        ["xy", "xy", ""],
        ["x", "x"],
        ["x", "y"],
        ["x", "yx"],
        ["xy", "y"],
        ["xy", "yx", "xy"],
        ["xy", "xy", "xz"],
        ["xy", "yz", "zx"],
        ["xyz", "uvw"],
    ],
    ids="-".join,
)
def test_tiny_tables(mode, lists):
    check({party: list(ids) for party, ids in zip("abc", lists, strict=False)}, mode)


@both_modes
@pytest.mark.parametrize("sizes", [(2, 500), (500, 2), (300, 1, 70)])
def test_very_unequal_tables(mode, sizes, small_shards):
    check({party: numbered(size) for party, size in zip("abc", sizes, strict=False)}, mode)


@both_modes
def test_several_pieces_of_the_real_size(mode):
    check({"a": numbered(9000), "b": numbered(8000, 9100)}, mode)


@both_modes
@pytest.mark.parametrize("only", [[], ["nobody"], ["id5", "id30", "id30", "id77", "id105"]])
def test_a_request_narrows_the_leader(mode, only):
    id_sets = id_sets_of(THREE) | {"b": id_set(THREE["b"], only)}
    check(THREE, mode, id_sets, expected={"id30", "id77"} & set(only))


@both_modes
def test_equal_sets_cost_the_same_at_any_size(mode):
    def traffic(count):
        ids = numbered(count)
        transcript = check({"a": ids, "b": ids[::-1], "c": ids}, mode)
        return sum(len(send.body) for _, send in transcript)

    assert traffic(1) == traffic(5000)


@both_modes
def test_unequal_counts_skip_the_comparison_and_a_subset_needs_no_list(mode):
    transcript = check({"a": numbered(30), "b": numbered(10), "c": numbered(20)}, mode)
    assert not sent(transcript, SameIds)
    assert [s.peer for who, s in transcript if (who, s.kind) == ("a", "IdList")] == ["c"]


def test_open_lists_go_to_the_leader_only():
    assert {send.peer for who, send in check(THREE, "open") if who != "b"} == {"b"}


@both_modes
@pytest.mark.parametrize(
    "aligned", ["".join(some) for size in range(4) for some in combinations("abc", size)]
)
def test_resume(mode, aligned):
    before, after = id_sets_of(THREE), id_sets_of(THREE)
    run(before, mode)
    for party in aligned:
        after[party].restore(before[party].save())
    transcript = check(THREE, mode, after, aligned=aligned)
    if "b" in aligned:
        assert {send.kind for _, send in transcript} <= {"CommonCount", "NextIds", "IdList"}
        assert {send.peer for who, send in transcript if who == "b"} == set(THREE) - set(aligned)


class Cut(Exception):
    pass


def watched(script, watch):
    answer = None
    while True:
        try:
            wait = script.send(answer)
        except StopIteration as stop:
            return stop.value
        watch(wait)
        if hasattr(wait, "scripts"):
            wait = replace(wait, scripts=(watched(child, watch) for child in wait.scripts))
        answer = yield wait


def run_watched(id_sets, mode, watch):
    scripts = {party: watched(s, watch(party)) for party, s in scripts_for(id_sets, mode).items()}
    return play(scripts, run_data_for(id_sets))


def test_an_epoch_cut_off_at_any_step_spoils_nothing(small_shards):
    def cut_after(steps, id_sets):
        remaining = iter(range(steps))

        def watch(wait):
            if next(remaining, None) is None:
                raise Cut

        try:
            run_watched(id_sets, "open", lambda party: watch)
        except Cut:
            return True
        return False

    steps = 0
    while cut_after(steps, id_sets := id_sets_of(THREE)):
        check(THREE, "open", id_sets)
        # What was finished also outlives a later attempt that is not.
        cut_after(steps, id_sets)
        check(THREE, "open", id_sets, aligned="abc")
        steps += 1
    assert steps > 50


@both_modes
def test_work_can_cross_processes_and_progress_only_rises(mode, small_shards):
    waits = {party: [] for party in THREE}
    run_watched(id_sets_of(THREE), mode, lambda party: waits[party].append)
    for seen in waits.values():
        calls = [wait for wait in seen if isinstance(wait, Compute | OnTable)]
        assert pickle.loads(pickle.dumps(calls)) == calls
        done = [wait.done for wait in seen if isinstance(wait, Advance)]
        assert done == sorted(done) and done[0] < done[-1] == 100


def first_point(u):
    return lambda points: int(u).to_bytes(32, "little") + points[32:]


RESIZED = {
    "empty": lambda data: b"",
    "ragged": lambda data: data[:-1],
    "short": lambda data: data[:-32],
    "long": lambda data: data + data[:32],
}
BAD_POINTS = RESIZED | {
    "zero": first_point(0),
    "order 4": first_point(1),
    "order 8": first_point(ORDER_EIGHT[0]),
    "not reduced": first_point(FIELD + 9),
    "minus one": first_point(FIELD - 1),
}
BAD_LISTS = RESIZED | {
    "foreign": lambda data: bytes(16) + data[16:],
    "past the last": lambda data: b"\xff" * 16 + data[16:],
    "repeated": lambda data: data[16:32] + data[16:],
}
BAD_COUNTS = {"negative": lambda _: -1, "too many": lambda _: 81, "one more": lambda n: n + 1}


@pytest.mark.parametrize(
    ("kind", "route", "spoil"),
    [
        pytest.param(kind, route, spoil, id=f"{kind.__name__}-{route}-{name}")
        for kind, route, faults in [
            (BlindedIds, "ba", BAD_POINTS),
            (BlindedIds, "ac", BAD_POINTS),
            (EvaluatedIds, "cb", BAD_POINTS),
            (EvaluatedIds, "ca", BAD_POINTS),
            (IdStore, "cb", RESIZED),
            (IdList, "cb", RESIZED),
            (IdList, "ba", BAD_LISTS),
            (CommonCount, "ba", BAD_COUNTS),
        ]
        for name, spoil in faults.items()
    ],
)
def test_a_bad_message_is_blamed_on_its_sender(kind, route, spoil):
    def tamper(sender, send):
        if (sender + send.peer, send.kind) == (route, kind.__name__):
            (field, value), *rest = kind.decode(send.body)
            return replace(send, body=kind(**{field: spoil(value)}, **dict(rest)).encode())
        return None

    with pytest.raises(BadMessage) as caught:
        run(
            id_sets_of(THREE),
            "open" if (kind, route) == (IdList, "cb") else "private",
            tamper=tamper,
        )
    assert caught.value.culprit == route[0]


@pytest.mark.usefixtures("either_library")
@pytest.mark.parametrize("u", REFUSED_POINTS, ids=short)
def test_special_points_are_refused_in_queries_and_answers(u):
    points = int(u).to_bytes(32, "little")
    with pytest.raises(BadMessage, match="b sent a point"):
        oprf.evaluate("b", points, mpz(5))
    with pytest.raises(BadMessage, match="b sent a point"):
        oprf.unblind("b", b"ids", bytes(16), points, mpz(5), 16)


@pytest.mark.usefixtures("either_library")
@pytest.mark.parametrize("kind", [BlindedIds, EvaluatedIds])
@pytest.mark.parametrize("u", HARMLESS_POINTS, ids=short)
def test_an_odd_point_only_loses_its_own_id(kind, u):
    def tamper(sender, send):
        if send.kind != kind.__name__:
            return None
        points = first_point(u)(kind.decode(send.body).points)
        return replace(send, body=kind(points=points).encode())

    id_sets = id_sets_of({"a": numbered(10), "b": numbered(11)})
    assert run(id_sets, tamper=tamper)[0] == {"a": 9, "b": 9}


@pytest.mark.parametrize("without_kernel", ["a", "b", "ac", "abc"])
def test_parties_need_not_agree_on_the_kernel(without_kernel):
    assert run(id_sets_of(THREE), without_kernel=without_kernel)[0] == dict.fromkeys(THREE, 70)


@pytest.mark.parametrize(
    "claim", [SameIds(proof=bytes(16)), CommonCount(count=10, proof=bytes(16))], ids=repr
)
def test_a_leader_cannot_claim_ids_that_it_does_not_know(claim):
    def tamper(sender, send):
        return replace(send, body=claim.encode()) if send.kind == type(claim).__name__ else None

    with pytest.raises(BadMessage, match="IDs that it does not hold"):
        run(id_sets_of({"a": numbered(10), "b": numbered(10, 20)}), tamper=tamper)


def test_an_open_list_gains_nothing_by_repeats():
    def tamper(sender, send):
        if (sender, send.kind) == ("b", "IdList"):
            digests = IdList.decode(send.body).digests
            return replace(send, body=IdList(digests=digests[:16] * 3).encode())
        return None

    id_sets = id_sets_of({"a": numbered(5), "b": numbered(10, 13)})
    assert run(id_sets, "open", tamper=tamper)[0] == {"a": 0, "b": 0}
