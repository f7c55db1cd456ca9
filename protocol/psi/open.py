"""Open intersection of one shard: the followers show the leader their digests."""

from twinless.protocol.digests import DIGEST_BYTES, as_digests, sort_order
from twinless.protocol.engine.script import Script, compute
from twinless.protocol.parties import Parties
from twinless.protocol.psi.shards import Shard, fetch_list, offer_list


def intersect(parties: Parties, shard: Shard) -> Script[bytes]:
    """The common digests at the leader, and nothing at a follower."""
    common = b""
    if parties.leads:
        common = shard.digests
        for peer in parties.followers:
            theirs = yield from fetch_list(peer, shard.sizes[peer], shard.number)
            common = yield from compute(_held_by_both, common, theirs)
    else:
        yield from offer_list(parties.leader, shard.digests, shard.number)
    yield from shard.report(1, 1)
    return common


def _held_by_both(mine: bytes, theirs: bytes) -> bytes:
    """`mine` are distinct. Whatever `theirs` repeat adds nothing."""
    both = as_digests(mine + theirs)
    order = sort_order(both)
    ordered = both[order]
    # The sort is stable, so a run of equal digests starts with mine, if mine is in it.
    mine_first = order[:-1] < len(mine) // DIGEST_BYTES
    return ordered.compress((ordered[:-1] == ordered[1:]) & mine_first).tobytes()
