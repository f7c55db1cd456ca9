"""The limits that a party puts on a run. Each is checked before the stage that it guards."""

from collections.abc import Mapping
from math import ceil

from twinless.protocol.errors import Reason, TwinlessError
from twinless.protocol.run.params import RunParams

#: By default a peer may declare this many times the party's own rows, and at least this many.
_PEER_FACTOR, _PEER_FLOOR = 10, 100_000
#: A failed run shows the share found only in steps of this many per cent.
_STEP = 5
CHECK_IDS = (
    "Check that `id` names the same thing at every party and is spelt alike: leading zeros, "
    "letter case, prefixes, 7 against 7.0."
)


def check_peer_rows(params: RunParams, own_rows: int, declared: Mapping[str, int]) -> None:
    limit = params.peer_rows or max(_PEER_FACTOR * own_rows, _PEER_FLOOR)
    for peer in params.parties.peers:
        if declared[peer] > limit:
            raise TwinlessError(
                f"{peer} declares {declared[peer]:,} rows, more than the {limit:,} allowed. "
                f"To accept, write peer_rows = {declared[peer]} or more under [limits].",
                Reason.LIMIT,
                peer,
            )


def check_common(
    params: RunParams, own_rows: int, declared: Mapping[str, int], common: int
) -> None:
    if params.min_common is not None:
        if own_rows and common / own_rows < params.min_common:
            raise TwinlessError(
                f"the parties have {common:,} of this party's {own_rows:,} rows in common, less "
                f"than min_common = {params.min_common:g}. Check the IDs, or lower min_common.",
                Reason.FEW_COMMON,
            )
    elif not common and all(declared.values()) and not params.purpose.names_ids:
        raise TwinlessError(
            f"the parties have no IDs in common. {CHECK_IDS} "
            "If none is expected, set min_common = 0.",
            Reason.FEW_COMMON,
        )


class TooManyRemovals(TwinlessError):
    """The run would go past `culprit`'s max_removed. Its text is the same at every party."""

    def __init__(self, culprit: str, percent: int) -> None:
        text = (
            f"the run found duplicates in up to {percent}% of the common rows. With those of the "
            f"last 30 days, that is more than {culprit}'s max_removed allows (by default a tenth "
            f"of its rows). Check that no party's columns are constant, or have {culprit} raise it."
        )
        super().__init__(text, Reason.REFUSED, culprit)
        self.percent = percent


def check_new_rows(new: int, allowances: Mapping[str, int], found: int, common: int) -> None:
    """Blames the strictest party, and shows only a rounded share.

    The exact count would tell a party with a constant column how many different values a peer has.
    It could also find that count by varying its own limit, if the blame went by order of checking.
    """
    strictest = min(sorted(allowances), key=allowances.__getitem__)
    if new > allowances[strictest]:
        raise TooManyRemovals(strictest, _STEP * ceil(100 * found / (_STEP * common)))
