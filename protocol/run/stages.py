"""The stages of each kind of run, in order. A stage takes its inputs and returns its result.

Data flows one way: source, common IDs, fingerprints, blinded batches, tags, groups, removal.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from twinless.protocol.engine.script import Script, exchange, on_table
from twinless.protocol.kinds import Kind
from twinless.protocol.methods.base import Setting
from twinless.protocol.methods.choice import MethodFactory
from twinless.protocol.run import decision, limits, tagging
from twinless.protocol.run.checkpoint import Counts
from twinless.protocol.run.data import RunData
from twinless.protocol.run.joining import Counted, align, join
from twinless.protocol.run.outputs import Removal, Restoration
from twinless.protocol.run.params import RunParams
from twinless.protocol.run.states import Event
from twinless.protocol.wire.terms import Terms


@dataclass(frozen=True)
class Epoch:
    """What the stages get once every party has been greeted."""

    params: RunParams
    #: Every party's, this one's included.
    terms: Mapping[str, Terms]
    method: MethodFactory
    #: Tells the state machine that a stage is over.
    move: Callable[[Event], None]
    #: Tells it what the run's record may show.
    note: Callable[[Counts], None]


def find_and_remove(epoch: Epoch) -> Script[None]:
    params, parties = epoch.params, epoch.params.parties
    table = yield from on_table(RunData.open)
    joined = yield from join(params, epoch.terms, table)
    epoch.note(Counts(declared=joined.declared))
    limits.check_peer_rows(params, table.rows, joined.declared)
    yield from on_table(RunData.bind, joined.run_key)
    epoch.move(Event.FINISH)

    common = yield from align(params, joined)
    epoch.note(Counts(declared=joined.declared, common=common))
    yield from exchange(parties.peers, Counted())
    limits.check_common(params, table.rows, joined.declared, common)
    yield from on_table(RunData.keep_alignment)
    epoch.move(Event.FINISH)

    shares_values = epoch.terms[parties.leader].shares_values
    setting = Setting(parties, common, shares_values, table.method_secret)
    method = epoch.method(params.terms, setting) if common else None
    blank, protected = (yield from tagging.fingerprint(method, table.rows)) if method else (0, 0)
    epoch.move(Event.FINISH)

    batches = (yield from tagging.tag(parties, method, common, joined.window)) if method else 0
    epoch.move(Event.FINISH)

    if parties.leads:
        pairs, holds, held = yield from decision.propose(params, batches, common)
        epoch.move(Event.FINISH)
        yield from decision.announce(parties, held)
    else:
        pairs, holds, held = yield from decision.check(params, common)
    removal = Removal(
        declared=joined.declared,
        pairs=pairs,
        holds=holds,
        held=decision.union(held),
        held_by=[party for party in parties.names if held[party].any()],
        blank=blank,
        protected=protected,
        aligned=joined.aligned,
    )
    yield from on_table(RunData.prepare_removal, removal)


def undo(epoch: Epoch) -> Script[None]:
    params = epoch.params
    wanted, missing, has_rows = yield from decision.agree_to_undo(params)
    if missing or not has_rows:
        epoch.move(Event.SKIP)
        yield from on_table(RunData.prepare_undo, Restoration(wanted, missing, {}, aligned=False))
        return
    table = yield from on_table(RunData.restore, wanted)
    joined = yield from join(params, epoch.terms, table)
    epoch.note(Counts(declared=joined.declared))
    if joined.aligned:  # the new `latest` needs the common rows
        limits.check_peer_rows(params, table.rows, joined.declared)
        epoch.move(Event.FINISH)
        epoch.note(Counts(declared=joined.declared, common=(yield from align(params, joined))))
    epoch.move(Event.SKIP)
    restoration = Restoration(wanted, (), joined.declared, joined.aligned)
    yield from on_table(RunData.prepare_undo, restoration)


Stages: TypeAlias = tuple[Callable[[RunData], object], Callable[[Epoch], Script[None]]]

#: For each kind: what the leader does before it sends anything, and what every party does then.
#: A dry run differs only in its output transaction, which plans every pair.
STAGES: dict[Kind, Stages] = {
    Kind.REMOVE: (RunData.open, find_and_remove),
    Kind.DRY_RUN: (RunData.open, find_and_remove),
    Kind.UNDO: (RunData.wish_undo, undo),
}
