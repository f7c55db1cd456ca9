"""The last stage: the parties agree on which rows go, or on which come back.

    follower → leader     Allowance   how many new rows its max_removed still allows
    leader   → followers  PairList    each row to remove and its twin, if every allowance is kept
    follower → leader     HeldBack    after its checks: the pairs that it holds back
    leader   → followers  HeldBack    the pairs that each party holds back

So no group leaves the leader past anyone's limit, and no party writes anything until all have
checked the list. The vote and the commit follow in `party`.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeInt

from twinless.protocol.crypto.hashing import split
from twinless.protocol.engine.script import TICK, Script, exchange, on_table, pause, receive, send
from twinless.protocol.errors import Reason, TwinlessError, bad_message
from twinless.protocol.parties import Parties
from twinless.protocol.rows.groups import PAIR_BYTES, Pairs, pack_bits, refusal, unpack_bits
from twinless.protocol.rows.table import Mask
from twinless.protocol.run.data import RunData
from twinless.protocol.run.limits import check_new_rows
from twinless.protocol.run.outputs import Holds
from twinless.protocol.run.params import RunParams
from twinless.protocol.wire.codec import Message

PIECE_BYTES = 2**22
#: How long a run waits for a record of removals that an older run has locked.
LOCK_SECONDS = 30


class Allowance(Message):
    rows: NonNegativeInt


class Piece(Message):
    """Part of something that grows with the rows."""

    data: bytes
    last: bool


class PairList(Piece):
    """Packed `Pairs`, of slots."""


class HeldBack(Piece):
    """One bit for each pair. From the leader: those of every party, one after another."""


class UndoWanted(Message):
    #: Hashes of the IDs to restore; None for all of the run's.
    ids: bytes | None


class UndoAgreed(Message):
    agrees: bool
    has_rows: bool


class Agreement(NamedTuple):
    pairs: Pairs
    holds: Holds
    #: By party, the pairs that it holds back.
    held: dict[str, Mask]


def _lock_record(params: RunParams) -> Script[None]:
    """Runs that share a record of removals decide one after the other.

    A follower asks only once its leader has the lock, so one leader's runs never block each other.
    Two leaders may each hold what the other waits for. Then the younger run gives up first.
    """
    waited = 0.0
    while holder := (yield from on_table(RunData.begin)):
        if waited >= min(LOCK_SECONDS, params.patience / 2) * (1 if holder < params.run else 2):
            raise TwinlessError(
                f"run {holder} is still deciding on the same rows. "
                f"See `twinless status {holder}`, and run again when it is over.",
                Reason.BUSY,
            )
        yield from pause()
        waited += TICK


def propose(params: RunParams, batches: int, common: int) -> Script[Agreement]:
    """At the leader."""
    parties = params.parties
    yield from _lock_record(params)
    pairs = yield from on_table(RunData.propose, batches)
    allowances = {parties.me: (yield from on_table(RunData.allowance))}
    for follower in parties.followers:
        allowances[follower] = (yield from receive(follower, Allowance)).rows
    count = len(pairs.rows)
    check_new_rows((yield from on_table(RunData.count_new, pairs)), allowances, count, common)
    holds = yield from on_table(RunData.holds, pairs)
    # Before any follower sees the pairs, but after all that can fail here: the journal keeps their
    # hashes, so the followers must count them too.
    yield from on_table(RunData.use_allowance, pairs)
    packed, held = pairs.pack(), {parties.me: holds.any}
    for follower in parties.followers:
        yield from _send(follower, PairList, packed)
    for follower in parties.followers:
        held[follower] = unpack_bits(follower, (yield from _get(follower, HeldBack, count)), count)
    return Agreement(pairs, holds, held)


def announce(parties: Parties, held: Mapping[str, Mask]) -> Script[None]:
    """At the leader."""
    packed = pack_bits(np.concatenate([held[party] for party in parties.names]))
    for follower in parties.followers:
        yield from _send(follower, HeldBack, packed)


def check(params: RunParams, common: int) -> Script[Agreement]:
    """At a follower."""
    parties, leader = params.parties, params.parties.leader
    yield from send(leader, Allowance(rows=(yield from on_table(RunData.allowance))))
    pairs = Pairs.unpack(leader, (yield from _get(leader, PairList, common * PAIR_BYTES)), common)
    if not (yield from on_table(RunData.could_be_twins, pairs)):
        raise refusal(leader, "a row that differs from its twin here, or is blank or protected")
    yield from _lock_record(params)
    allowance = yield from on_table(RunData.allowance)  # another run may have used some since
    count, new = len(pairs.rows), (yield from on_table(RunData.count_new, pairs))
    check_new_rows(new, {parties.me: allowance}, count, common)
    yield from on_table(RunData.use_allowance, pairs)
    holds = yield from on_table(RunData.holds, pairs)
    yield from _send(leader, HeldBack, pack_bits(holds.any))
    bits = count * len(parties.names)
    masks = unpack_bits(leader, (yield from _get(leader, HeldBack, bits)), bits)
    held = dict(zip(parties.names, np.split(masks, len(parties.names)), strict=True))
    if not np.array_equal(held[parties.me], holds.any):
        raise refusal(leader, "other rows than this party agreed to")
    return Agreement(pairs, holds, held)


def union(held: Mapping[str, Mask]) -> Mask:
    by_anyone: Mask = np.any(list(held.values()), axis=0)
    return by_anyone


def agree_to_undo(params: RunParams) -> Script[tuple[bytes | None, list[str], bool]]:
    """Returns the rows to restore, the parties yet to ask for that, and whether any has rows."""
    parties = params.parties
    if parties.leads:
        wanted = yield from on_table(RunData.wish_undo)
        yield from _lock_record(params)
        for follower in parties.followers:
            yield from send(follower, UndoWanted(ids=wanted))
    else:
        yield from on_table(RunData.roll_back)
        wanted = (yield from receive(parties.leader, UndoWanted)).ids
        if len(wanted or b"") % 8:
            raise bad_message(parties.leader, "a list that is cut short")
        yield from _lock_record(params)
    agrees, has_rows = yield from on_table(RunData.answer_undo, wanted)
    ours = UndoAgreed(agrees=agrees, has_rows=has_rows)
    answers = (yield from exchange(parties.peers, ours)) | {parties.me: ours}
    missing = [party for party in parties.names if not answers[party].agrees]
    return wanted, missing, any(answer.has_rows for answer in answers.values())


def _send(peer: str, kind: type[Piece], data: bytes) -> Script[None]:
    pieces = split(data, PIECE_BYTES) or [b""]
    for index, piece in enumerate(pieces):
        yield from send(peer, kind(data=piece, last=index == len(pieces) - 1), index)


def _get(peer: str, kind: type[Piece], most_bytes: int) -> Script[bytes]:
    pieces = []
    for index in range(most_bytes // PIECE_BYTES + 1):
        piece = yield from receive(peer, kind, index)
        pieces.append(piece.data)
        if piece.last:
            return b"".join(pieces)
    raise bad_message(peer, f"a {kind.__name__} that is too long")
