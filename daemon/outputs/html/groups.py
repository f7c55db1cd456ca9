"""The sizes of a run's groups, and the few groups that its report shows."""

import random
from dataclasses import dataclass, field

import numpy as np

from twinless.daemon.outputs.review import Review
from twinless.protocol.rows.table import Positions

LARGEST, SAMPLED = 5, 10
#: The most rows of a group, and the most compared columns, that fit on a page.
ROWS, COLUMNS = 4, 6
#: The smallest group of each bar.
_BARS = (2, 3, 4, 5, 6, 11, 101, 1001)


@dataclass(frozen=True)
class Row:
    cells: dict[str, str]
    planned: bool


@dataclass(frozen=True)
class Group:
    size: int
    #: The row that stays, then some of the others.
    rows: list[Row]


@dataclass(frozen=True)
class Overview:
    count: int = 0
    #: The number of groups for each range of sizes that has any.
    sizes: dict[str, int] = field(default_factory=dict)
    largest: list[Group] = field(default_factory=list)
    sample: list[Group] = field(default_factory=list)
    #: The ID columns, and the compared ones that are shown.
    ids: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    hidden_columns: int = 0


def overview(review: Review) -> Overview:
    if not len(review.rows):
        return Overview()
    twins, duplicates = np.unique(review.twins, return_counts=True)
    large = np.flatnonzero(duplicates > 1)  # a pair is never worth calling large
    largest = twins[large[np.argsort(-duplicates[large], kind="stable")[:LARGEST]]]
    shown = _gather(review, np.concatenate([largest, _sample(review, largest)]))
    names, width = list(shown[0].rows[0].cells), len(review.job.id_columns)
    columns = _columns(names[width:], shown)
    return Overview(
        count=len(twins),
        sizes=_sizes(duplicates + 1),
        largest=shown[: len(largest)],
        sample=shown[len(largest) :],
        ids=names[:width],
        columns=columns,
        hidden_columns=len(names) - width - len(columns),
    )


def _sizes(sizes: Positions) -> dict[str, int]:
    counts, _ = np.histogram(sizes, [*_BARS, np.inf])
    bars = {}
    for least, beyond, groups in zip(_BARS, [*_BARS[1:], 0], counts.tolist(), strict=True):
        if not beyond:
            bars[f"over {least - 1:,}"] = groups
        else:
            bars[f"{least}" if beyond == least + 1 else f"{least} to {beyond - 1:,}"] = groups
    return {label: groups for label, groups in bars.items() if groups}


def _sample(review: Review, besides: Positions) -> Positions:
    """The twins of rows drawn at random, the same for one run. Rows that wait are drawn first."""
    draw = random.Random(review.summary.run).sample
    others = ~np.isin(review.twins, besides)
    drawn: list[int] = []
    for pool in (review.twins[others & review.planned], review.twins[others & ~review.planned]):
        drawn += pool[draw(range(len(pool)), min(len(pool), 10 * SAMPLED))].tolist()
    return np.sort(np.array(list(dict.fromkeys(drawn))[:SAMPLED], np.int64))


def _gather(review: Review, twins: Positions) -> list[Group]:
    """Ask the source once for the rows of all these groups."""
    pairs = np.flatnonzero(np.isin(review.twins, twins))
    pairs = np.concatenate([pairs[review.planned[pairs]], pairs[~review.planned[pairs]]])
    twin_of_pair = review.twins[pairs]
    members = [pairs[twin_of_pair == twin] for twin in twins]
    rows = np.concatenate([twins, *(review.rows[own[: ROWS - 1]] for own in members)])
    cells = dict(zip(rows.tolist(), review.source.sample(rows), strict=True))
    groups = []
    for twin, own in zip(twins, members, strict=True):
        others = [Row(cells[review.rows[it]], bool(review.planned[it])) for it in own[: ROWS - 1]]
        groups.append(Group(len(own) + 1, [Row(cells[twin], False), *others]))
    return groups


def _columns(compared: list[str], groups: list[Group]) -> list[str]:
    """Those in which twins are spelt differently are the first to get room."""

    def alike(name: str) -> bool:
        return all(len({row.cells[name] for row in group.rows}) == 1 for group in groups)

    chosen = set(sorted(compared, key=alike)[:COLUMNS])
    return [name for name in compared if name in chosen]
