"""What an agreed result changes at this party, worked out before anything is written."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from twinless.daemon.journal import transactions
from twinless.daemon.outputs.record import Hashes, Record, among, as_hashes
from twinless.daemon.outputs.scope import Scope
from twinless.daemon.outputs.undo import Restored
from twinless.daemon.report import HeldBack, SettingsUsed, Summary
from twinless.protocol.kinds import Kind
from twinless.protocol.rows.groups import Pairs, group_sizes
from twinless.protocol.rows.table import Mask, Positions
from twinless.protocol.run.limits import CHECK_IDS
from twinless.protocol.run.outputs import Removal, Restoration

_NONE = np.zeros(0, np.int64)
_NO_PAIRS = Pairs(_NONE, _NONE)


@dataclass(frozen=True)
class Changes:
    summary: Summary
    #: The rows of the `removed` file, ascending; None if the run writes neither that nor `kept`.
    removed: Positions | None
    #: The rows of the `aligned` file, ascending, if there is to be one.
    aligned: Positions | None
    #: All the duplicates found, ordered by row, and which of them are only planned.
    pairs: Pairs = _NO_PAIRS
    planned: Mask = field(default_factory=lambda: np.zeros(0, bool))
    approvals: Positions = field(default_factory=lambda: _NONE)
    #: The ID hashes of the rows on the record that are in `kept` after this run.
    back_in_kept: Hashes = field(default_factory=lambda: _NONE)


def of_removal(scope: Scope, record: Record, removal: Removal, common: Positions) -> Changes:
    dry_run, order = scope.report.kind is Kind.DRY_RUN, np.argsort(removal.pairs.rows)
    pairs, planned = removal.pairs.where(order), removal.held[order] | dry_run
    gone, holds = pairs.rows[~planned], removal.holds
    is_common = _mask(scope, common)
    kept_common = np.flatnonzero(is_common & ~_mask(scope, gone))
    still, still_kept = still_removed(scope, record, ~is_common)
    back = kept_common[record.has(kept_common)]
    unpaired = np.flatnonzero(~_mask(scope, np.concatenate([pairs.rows, still])))
    removed, sizes = len(pairs.rows if dry_run else gone), group_sizes(pairs)
    summary = _summary(
        scope,
        removal.declared,
        common=len(common),
        distinct=len(common) - removed,
        removed=removed,
        deleted=scope.job.apply == "delete" and not dry_run,
        planned=int(planned.sum()),
        awaiting=0 if dry_run else int(planned.sum()),
        awaiting_at=[] if dry_run else list(removal.held_by),
        held_back=HeldBack(
            not_approved=int(holds.not_approved.sum()),
            twin_removed=int(holds.twin_removed.sum()),
            referenced={table: int(rows.sum()) for table, rows in holds.referenced.items()},
        ),
        blank=removal.blank,
        protected=removal.protected,
        still_removed=len(still),
        # A run on named IDs may not have compared a row with its twin, so it cannot tell.
        no_longer_duplicates=0 if scope.report.names_ids else int(record.has(unpaired).sum()),
        groups=sum(sizes.values()),
        group_sizes=sizes,
        notes=_notes(scope, removal.declared, len(common)),
    )
    if dry_run:
        return Changes(summary, None, None, pairs, planned, holds.approvals[order])
    all_removed = np.sort(np.concatenate([gone, still]))
    aligned = kept_common if removal.aligned else None
    kept = record.id_hashes(np.concatenate([back, still_kept]))
    return Changes(summary, all_removed, aligned, pairs, planned, holds.approvals[order], kept)


def of_undo(
    scope: Scope,
    restoration: Restoration,
    restored: Restored,
    removed: Positions,
    common: Positions,
) -> Changes:
    again = "The next run will find these rows again, unless `protect` lists them."
    notes = [again if restored.count else _nothing_to_restore(scope)]
    if restored.absent:
        notes.append(
            f"The source no longer has {restored.absent:,} of these rows, so `kept` lacks them. "
            f"Put them back from the file `removed` of run {scope.report.undoes}."
        )
    summary = _summary(
        scope,
        restoration.declared,
        common=len(common),
        distinct=len(common),
        removed=0,
        restored=restored.count,
        deleted=scope.job.apply == "delete",
        still_removed=len(removed),
        notes=notes,
    )
    return Changes(summary, removed, np.sort(common) if restoration.aligned else None)


def of_idle_undo(scope: Scope, restoration: Restoration, rows: int) -> Summary:
    """An undo that waits for some party, or for which no party has a row."""
    counts = {"rows": 0, "common": 0, "distinct": 0, "removed": 0, "declared": {}}
    notes = [] if restoration.missing else [_nothing_to_restore(scope)]
    return _heading(scope)(
        **counts, awaiting=rows, awaiting_at=list(restoration.missing), notes=notes
    )


def _nothing_to_restore(scope: Scope) -> str:
    return (
        f"Run {scope.report.undoes} has no rows to restore here: it was not the first to "
        "remove any, or it has been undone. `twinless explain ID` names a row's run."
    )


def still_removed(scope: Scope, record: Record, unexamined: Mask) -> tuple[Positions, Positions]:
    """Of the rows on the record that this run did not examine: those that stay in `removed`, and
    those that stay in `kept` because an earlier run put them back there.

    So a peer's short export changes nothing, and nor does an undo or a run on named IDs.
    """
    rows = record.still_removed(np.flatnonzero(unexamined))
    if not len(rows):
        return rows, rows
    with scope.journal() as database:
        kept = as_hashes(transactions.back_in_kept(database, scope.report.job))
    back = among(record.id_hashes(rows), kept)
    if scope.report.kind is not Kind.UNDO and not scope.report.names_ids:
        # This job compares other columns, so it may have put back a row that another job removed.
        # Once that row is no longer common, the other job's removal counts again.
        back &= record.removed_by_this_job(rows)
    back |= np.isin(rows, scope.protect.rows())
    return rows[~back], rows[back]


def _mask(scope: Scope, rows: Positions) -> Mask:
    mask = np.zeros(scope.source.snapshot.rows, bool)
    mask[rows] = True
    return mask


def _heading(scope: Scope) -> Callable[..., Summary]:
    about = scope.report.model_dump(include={"run", "job", "leader", "kind", "undoes"})
    return lambda **figures: Summary(**about, party=scope.party, **figures)


def _summary(scope: Scope, declared: dict[str, int], **figures: Any) -> Summary:
    snapshot = scope.source.snapshot
    written = scope.job.model_dump(mode="json", include={"clean", "keep"})
    settings = SettingsUsed(
        columns=list(snapshot.columns),
        clean=written["clean"],
        keep=written["keep"] if scope.job.led_by == scope.party else None,
        source_digest=snapshot.content_digest.hex(),
    )
    output = str(scope.job.output / scope.report.run)
    return _heading(scope)(
        rows=snapshot.rows, declared=declared, settings=settings, output=output, **figures
    )


def _notes(scope: Scope, declared: dict[str, int], common: int) -> list[str]:
    notes, named = [], scope.report.named_ids
    if named is not None and named > declared[scope.party]:
        notes.append(
            f"Of the {named:,} IDs named, {named - declared[scope.party]:,} "
            "are repeats or are not in the source."
        )
    if unknown := scope.protect.count_unknown():
        notes.append(
            f"The source lacks {unknown:,} of the IDs that `protect` lists, so they protect no row."
        )
    if empty := [party for party, rows in declared.items() if not rows]:
        notes.append(f"No IDs are in common, because {' and '.join(empty)} brought no rows.")
    elif not common:
        notes.append(f"No IDs are in common. {CHECK_IDS}")
    return notes
