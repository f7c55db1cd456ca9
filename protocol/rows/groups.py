"""From tags to groups, and the checks that a list of rows to remove must pass.

Rows are numbered here by their *slot*: their place among the common rows, in the agreed order.
"""

import numpy as np
from numpy.typing import NDArray

from twinless.protocol.digests import Digests, sort_order
from twinless.protocol.errors import Reason, TwinlessError, bad_message
from twinless.protocol.rows.table import Positions

Mask = NDArray[np.bool_]


def find_keepers(tags: Digests, favoured: Positions) -> Positions:
    """For every slot, the one that stays: of those with its tag, the first in `favoured`."""
    order = sort_order(tags)
    opens_group = np.arange(len(order)) == 0
    for word in tags.view(np.uint64).reshape(-1, 2).T:  # half the memory of a sorted copy
        opens_group[1:] |= np.diff(word[order]) != 0
    starts = np.flatnonzero(opens_group)
    del tags, word
    ranks = np.empty(len(order), np.uint32)
    ranks[favoured] = np.arange(len(order), dtype=np.uint32)
    best = np.minimum.reduceat(ranks[order], starts)
    ranks[order] = np.repeat(best, np.diff(starts, append=len(order)))
    return favoured[ranks]


def find_spared(keepers: Positions, removed: Mask, commanded: Mask) -> Mask:
    """One slot of each group whose keeper earlier commands have named, and that they have not."""
    candidates = np.flatnonzero(removed & commanded[keepers] & ~commanded)
    spared = np.zeros_like(removed)
    spared[candidates[np.unique(keepers[candidates], return_index=True)[1]]] = True
    return spared


def group_sizes(keepers_of_removed: Positions) -> dict[int, int]:
    """How many groups there are of each size."""
    _, removed = np.unique(keepers_of_removed, return_counts=True)
    sizes, groups = np.unique(removed + 1, return_counts=True)
    return dict(zip(sizes.tolist(), groups.tolist(), strict=True))


def encode_list(removed: Mask) -> bytes:
    """A bit for each slot. So the list cannot name a row that is not common or was not asked for,
    and its size says nothing about the number of duplicates."""
    return np.packbits(removed).tobytes()


def decode_list(leader: str, bits: bytes, common: int) -> Mask:
    removed = np.unpackbits(np.frombuffer(bits, np.uint8)).view(bool)
    if len(bits) != -(-common // 8) or removed[common:].any():
        raise bad_message(leader, "a list with rows that are not common")
    return removed[:common]


def find_twins(leader: str, local_hash: NDArray[np.uint64], removed: Mask) -> Mask:
    """The kept slots that look like a removed one in this party's own bags; each needs one."""
    gone, _ = np.unique(local_hash[removed], return_counts=True)  # by sorting, which is far leaner
    if not len(gone):
        return np.zeros_like(removed)
    nearest = np.searchsorted(gone, local_hash).clip(max=len(gone) - 1)
    twins: Mask = (gone[nearest] == local_hash) & ~removed
    if not np.bincount(nearest[twins], minlength=len(gone)).all():
        raise TwinlessError(
            f"{leader} asked to remove a row that would leave no twin here, which the protocol "
            "never does. Have its operator check its daemon.",
            Reason.REFUSED,
            leader,
        )
    return twins


def check_survivors(
    leader: str, local_hash: NDArray[np.uint64], named: Mask, commanded: Mask
) -> None:
    """For a leader that may not know which slots earlier commands have named.

    A follower cannot see the groups. So no slot that is `named` for the first time may look like
    one that this run's commands leave standing, but earlier ones did not.
    """
    fallen = local_hash[commanded & ~named]
    if len(fallen) and np.isin(local_hash[named & ~commanded], fallen).any():
        raise TwinlessError(
            f"{leader} keeps rows that earlier removal commands have named, and its record of "
            "those differs from ours, so a group could lose every row. Take the named rows out of "
            "the source, or lead the run from here.",
            Reason.REFUSED,
        )


def check_share(removed: int, rows: int, max_removed: float | None) -> None:
    if max_removed is not None and removed and removed / rows > max_removed:
        raise TwinlessError(
            f"the run would remove {removed:,} of {rows:,} rows, more than max_removed = "
            f"{max_removed:g} allows. Check the job's columns, or raise max_removed.",
            Reason.REFUSED,
        )
