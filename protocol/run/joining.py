"""The first stages: every party says what it brings, and they find the IDs that all hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import Field, NonNegativeInt, PositiveInt

from twinless.protocol.crypto.hashing import derive
from twinless.protocol.engine.script import Script, exchange
from twinless.protocol.psi import stage as psi
from twinless.protocol.run.data import TableInfo
from twinless.protocol.run.params import RunParams
from twinless.protocol.wire.codec import Message
from twinless.protocol.wire.frames import WIRE_VERSION
from twinless.protocol.wire.terms import Terms

#: Batches in flight, times the number of peers. It bounds memory at every party.
_MAX_IN_FLIGHT = 64


class Ready(Message):
    """A party has read its table."""

    rows: NonNegativeInt = Field(lt=2**31)
    #: Its share of the run key.
    contribution: bytes = Field(min_length=32, max_length=32)
    #: Whether it has the common IDs from an earlier epoch.
    has_alignment: bool
    window: PositiveInt
    #: Whether it asks for the `aligned` output.
    aligned: bool


class Counted(Message):
    """A party has the common count for its record. Until all have, none may fail the run for it."""


@dataclass(frozen=True)
class Joined:
    declared: dict[str, int]
    #: The parties that have the common IDs from an earlier epoch.
    have_alignment: frozenset[str]
    #: How many batches may be in flight.
    window: int
    aligned: bool
    run_key: bytes = field(repr=False)


def join(params: RunParams, terms: Mapping[str, Terms], table: TableInfo) -> Script[Joined]:
    parties = params.parties
    ours = Ready(
        rows=table.declared,
        contribution=table.contribution,
        has_alignment=table.has_alignment,
        window=params.window,
        aligned=params.aligned,
    )
    theirs = yield from exchange(parties.peers, ours)
    ready = {party: theirs.get(party, ours) for party in parties.names}
    shares = [
        derive("share", it.contribution, terms[party].encode()) for party, it in ready.items()
    ]
    return Joined(
        declared={party: it.rows for party, it in ready.items()},
        have_alignment=frozenset(party for party, it in ready.items() if it.has_alignment),
        window=min(max(it.window for it in ready.values()), _MAX_IN_FLIGHT // len(parties.peers)),
        aligned=any(it.aligned for it in ready.values()),
        run_key=derive("run key", str(WIRE_VERSION), params.run, *shares),
    )


def align(params: RunParams, joined: Joined) -> Script[int]:
    """Returns the number of common rows."""
    mode = params.terms.align
    return psi.align(params.parties, mode, joined.declared, joined.have_alignment, joined.window)
