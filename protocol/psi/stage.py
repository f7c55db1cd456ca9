"""The alignment stage: compare whole sets, else intersect shard by shard, then share the result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Concatenate, Literal, ParamSpec, TypeAlias, TypeVar

from twinless.protocol.engine.script import Script, advance, on_table, receive, send, together
from twinless.protocol.errors import bad_message
from twinless.protocol.parties import Parties
from twinless.protocol.psi import open as open_mode
from twinless.protocol.psi import private
from twinless.protocol.psi.id_set import IdSet
from twinless.protocol.psi.shards import Shard, capacity, fetch_list, offer_list, shard_count
from twinless.protocol.wire.codec import Message

T = TypeVar("T")
P = ParamSpec("P")
Intersect: TypeAlias = Callable[[Shard], Script[bytes]]

#: Common IDs in one message.
LIST_IDS = 2**18


class SameIds(Message):
    #: None if the sets differ.
    proof: bytes | None


class CommonCount(Message):
    count: int
    proof: bytes


def align(
    parties: Parties,
    mode: Literal["private", "open"],
    counts: Mapping[str, int],
    aligned: frozenset[str],
    window: int,
) -> Script[int]:
    """Set the `IdSet`'s `common`, and return how many they are.

    `counts` are the declared row counts. `aligned` are the parties that still have the result of
    an earlier epoch, which is of use only if the leader is among them.
    """
    intersect: Intersect = (
        partial(open_mode.intersect, parties)
        if mode == "open"
        else partial(private.intersect, parties, window=window)
    )
    if not min(counts.values()):
        yield from _settle(everything=False)
    elif parties.leader in aligned:
        yield from _share(parties, counts, [p for p in parties.followers if p not in aligned])
    elif len(set(counts.values())) > 1 or not (yield from _same_sets(parties, counts, intersect)):
        yield from _intersect_shards(parties, counts, intersect)
        yield from _share(parties, counts, list(parties.followers))
    total = max(counts.values())
    yield from advance(total, total)
    return (yield from _id_set(IdSet.common_count))


def _same_sets(parties: Parties, counts: Mapping[str, int], intersect: Intersect) -> Script[bool]:
    """Whether all parties hold the same IDs. If so, each `IdSet` is finished."""
    summary = yield from _id_set(IdSet.summary)
    match = yield from intersect(
        Shard(0, dict.fromkeys(counts, 1), summary, range(0), counts[parties.me])
    )
    proof = None
    if parties.leads:
        if match:
            yield from _settle(everything=True)
            proof = yield from _id_set(IdSet.proof)
        yield from together(send(peer, SameIds(proof=proof)) for peer in parties.followers)
    elif (proof := (yield from receive(parties.leader, SameIds)).proof) is not None:
        yield from _settle(everything=True)
        yield from _verify(parties.leader, proof)
    return proof is not None


def _verify(leader: str, proof: bytes) -> Script[None]:
    """Without this, "all of yours" would let a leader remove rows whose IDs it does not know."""
    if proof != (yield from _id_set(IdSet.proof)):
        raise bad_message(leader, "a claim to IDs that it does not hold")


def _intersect_shards(
    parties: Parties, counts: Mapping[str, int], intersect: Intersect
) -> Script[None]:
    shards, total = shard_count(counts), max(counts.values())
    sizes = {party: capacity(count, shards) for party, count in counts.items()}
    yield from _id_set(IdSet.begin, False)
    for index in range(shards):
        digests = yield from _id_set(IdSet.shard, index, shards, sizes[parties.me])
        span = range(total * index // shards, total * (index + 1) // shards)
        if common := (yield from intersect(Shard(index + 1, sizes, digests, span, total))):
            yield from _id_set(IdSet.mark, common)
    if parties.leads:
        yield from _id_set(IdSet.finish)


def _share(parties: Parties, counts: Mapping[str, int], lacking: list[str]) -> Script[None]:
    """Bring the leader's result to the followers that lack it."""
    if parties.leads:
        yield from together(_tell(peer, counts[peer]) for peer in lacking)
    elif parties.me in lacking:
        yield from _learn(parties, counts)


def _tell(peer: str, rows: int) -> Script[None]:
    count = yield from _id_set(IdSet.common_count)
    yield from send(peer, CommonCount(count=count, proof=(yield from _id_set(IdSet.proof))))
    if count != rows:
        for index, start in enumerate(range(0, count, LIST_IDS)):
            digests = yield from _id_set(IdSet.common_digests, start, LIST_IDS)
            yield from offer_list(peer, digests, index)


def _learn(parties: Parties, counts: Mapping[str, int]) -> Script[None]:
    leader = parties.leader
    claim = yield from receive(leader, CommonCount)
    count = claim.count
    if not 0 <= count <= min(counts.values()):
        raise bad_message(leader, "an impossible number of common IDs")
    everything = count == counts[parties.me]
    yield from _id_set(IdSet.begin, everything)
    if not everything:
        for index, start in enumerate(range(0, count, LIST_IDS)):
            digests = yield from fetch_list(leader, min(LIST_IDS, count - start), index)
            yield from _id_set(IdSet.mark, digests)
    if (yield from _id_set(IdSet.marked)) != count:
        raise bad_message(leader, "common IDs that repeat or that this party does not hold")
    yield from _id_set(IdSet.finish)
    yield from _verify(leader, claim.proof)


def _settle(everything: bool) -> Script[None]:
    yield from _id_set(IdSet.begin, everything)
    yield from _id_set(IdSet.finish)


def _id_set(method: Callable[Concatenate[IdSet, P], T], *args: P.args, **_: P.kwargs) -> Script[T]:
    """Call a method of the `IdSet`, where the table is."""
    result: T = yield from on_table(_call, method, args)
    return result


def _call(data: Any, method: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    return method(data.id_set, *args)
