"""From tags to groups, and from groups to pairs: each row to remove, with the twin that stays.

Between parties a row is known by its *slot*: its place among the common rows, in the agreed order.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from twinless.protocol.digests import Digests, sort_order
from twinless.protocol.errors import Reason, TwinlessError, bad_message
from twinless.protocol.rows.table import Mask, Positions

_SLOT = np.dtype("<u4")
PAIR_BYTES = 2 * _SLOT.itemsize


class Pairs(NamedTuple):
    rows: Positions
    twins: Positions

    def among(self, places: Positions) -> "Pairs":
        """The same pairs, with each number n replaced by `places[n]`."""
        return Pairs(places[self.rows], places[self.twins])

    def where(self, wanted: Mask | Positions) -> "Pairs":
        return Pairs(self.rows[wanted], self.twins[wanted])

    def pack(self) -> bytes:
        return np.column_stack(self).astype(_SLOT).tobytes()

    @classmethod
    def unpack(cls, leader: str, packed: bytes, common: int) -> Self:
        """The leader's list, if each twin in it is a common row that it keeps."""
        if len(packed) % PAIR_BYTES:
            raise bad_message(leader, "a list that is cut short")
        slots = np.frombuffer(packed, _SLOT).astype(np.int64)
        rows, twins = slots[::2], slots[1::2]
        if (rows >= common).any() or (np.diff(rows) <= 0).any():
            raise bad_message(leader, "a list with rows that repeat or are not common")
        if (twins >= common).any() or np.isin(twins, rows).any():
            raise refusal(leader, "a row whose twin does not stay")
        return cls(rows, twins)


def refusal(leader: str, what: str) -> TwinlessError:
    text = (
        f"{leader} asked to remove {what}, which the protocol never does. "
        "Have its operator check its daemon."
    )
    return TwinlessError(text, Reason.REFUSED, leader)


def find_groups(tags: Digests) -> NDArray[np.int32]:
    """For every slot, the number of its group; -1 if no other slot has its tag."""
    order = sort_order(tags)
    opens = np.arange(len(order)) == 0
    for word in tags.view(np.uint64).reshape(-1, 2).T:  # half the memory of a sorted copy
        opens[1:] |= np.diff(word[order]) != 0
    alone = opens & np.append(opens[1:], True)[: len(opens)]
    groups = np.empty(len(order), np.int32)
    groups[order] = np.where(alone, -1, np.cumsum(opens, dtype=np.int32))
    return groups


def pair_up(slots: Positions, groups: Positions, ranks: NDArray[np.int64]) -> Pairs:
    """In each group the slot of lowest rank stays; of equals, the first. Ordered by row."""
    order = np.lexsort((ranks, groups))
    slots, opens = slots[order], np.diff(groups[order], prepend=-1) != 0
    pairs = Pairs(slots, slots[opens][np.cumsum(opens) - 1]).where(~opens)
    # Any other order would show the followers something of the leader's.
    return pairs.where(np.argsort(pairs.rows))


def group_sizes(pairs: Pairs) -> dict[int, int]:
    """How many groups there are of each size."""
    _, removed = np.unique(pairs.twins, return_counts=True)
    sizes, groups = np.unique(removed + 1, return_counts=True)
    return dict(zip(sizes.tolist(), groups.tolist(), strict=True))


def pack_bits(mask: Mask) -> bytes:
    return np.packbits(mask).tobytes()


def unpack_bits(peer: str, packed: bytes, count: int) -> Mask:
    if len(packed) != -(-count // 8):
        raise bad_message(peer, "the wrong number of bits")
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=count).view(bool)
