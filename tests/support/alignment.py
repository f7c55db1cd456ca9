"""Plays the alignment stage on plain lists of IDs."""

from types import SimpleNamespace

import polars as pl

from tests.support.scripts import play
from twinless.protocol.parties import Cast
from twinless.protocol.psi.id_set import Roster
from twinless.protocol.psi.stage import align

SALT = b"the same at every party"


def roster(ids, only=None, salt=SALT):
    chunks = (pl.Series(ids[at : at + 50], dtype=pl.String) for at in range(0, len(ids), 50))
    return Roster(salt, chunks, None if only is None else pl.Series(only, dtype=pl.String))


def numbered(*bounds):
    return [f"id{number}" for number in range(*bounds)]


def rosters_of(tables):
    return {party: roster(ids) for party, ids in tables.items()}


def scripts_for(rosters, mode="private", aligned=()):
    """The first party leads. Windows differ between parties, as they do between machines."""
    leader, parties = next(iter(rosters)), tuple(sorted(rosters))
    counts = {party: len(held) for party, held in rosters.items()}
    return {
        party: align(Cast(party, leader, parties), mode, counts, frozenset(aligned), window)
        for window, party in enumerate(parties, 1)
    }


def holdings_for(rosters):
    return {party: SimpleNamespace(roster=held) for party, held in rosters.items()}


def run(rosters, mode="private", aligned=(), tamper=None):
    return play(scripts_for(rosters, mode, aligned), holdings_for(rosters), tamper)


def sent(transcript, kind, sender=None):
    """The messages of one class, decoded, in the order of their indices."""
    sends = [s for who, s in transcript if s.kind == kind.__name__ and sender in (None, who)]
    return [kind.decode(send.body) for send in sorted(sends, key=lambda send: send.index)]
