"""Plays the alignment stage on plain lists of IDs."""

from types import SimpleNamespace

import polars as pl

from tests.support.scripts import play
from twinless.protocol.parties import Parties
from twinless.protocol.psi.id_set import IdSet
from twinless.protocol.psi.stage import align

SALT = b"the same at every party"


def id_set(ids, only=None, salt=SALT):
    chunks = (pl.Series(ids[at : at + 50], dtype=pl.String) for at in range(0, len(ids), 50))
    return IdSet(salt, chunks, None if only is None else pl.Series(only, dtype=pl.String))


def numbered(*bounds):
    return [f"id{number}" for number in range(*bounds)]


def id_sets_of(tables):
    return {party: id_set(ids) for party, ids in tables.items()}


def scripts_for(id_sets, mode="private", aligned=()):
    """The first party leads. Windows differ between parties, as they do between machines."""
    leader, parties = next(iter(id_sets)), tuple(sorted(id_sets))
    counts = {party: len(held) for party, held in id_sets.items()}
    return {
        party: align(Parties(party, leader, parties), mode, counts, frozenset(aligned), window)
        for window, party in enumerate(parties, 1)
    }


def run_data_for(id_sets):
    return {party: SimpleNamespace(id_set=held) for party, held in id_sets.items()}


def run(id_sets, mode="private", aligned=(), tamper=None, without_kernel=()):
    return play(scripts_for(id_sets, mode, aligned), run_data_for(id_sets), tamper, without_kernel)


def sent(transcript, kind, sender=None):
    """The messages of one class, decoded, in the order of their indices."""
    sends = [s for who, s in transcript if s.kind == kind.__name__ and sender in (None, who)]
    return [kind.decode(send.body) for send in sorted(sends, key=lambda send: send.index)]
