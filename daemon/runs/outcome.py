"""What a run's report says: its status, and how it ended."""

from collections.abc import Iterable
from datetime import UTC, datetime

from twinless.daemon.journal.stored import Entry
from twinless.daemon.report import Failure, Progress, Summary
from twinless.protocol.engine.effects import Checkpoint
from twinless.protocol.errors import InputError, TwinlessError
from twinless.protocol.run.aborts import RemoteError, to_abort
from twinless.protocol.run.states import OVER, State


def failure_of(error: TwinlessError, me: str) -> Failure:
    return Failure(
        reason=error.reason,
        party=error.culprit or me,
        text=str(error),
        bad_input=isinstance(error, InputError),
        finder=error.finder if isinstance(error, RemoteError) else None,
    )


def moved_to(entry: Entry, checkpoint: Checkpoint, failure: Failure | None) -> Entry:
    report = entry.report.model_copy(update={"progress": Progress(), "failure": failure})
    report.status, report.stage = "running", checkpoint.state.value
    if checkpoint.state in OVER:
        report.status = "done" if checkpoint.state is State.DONE else "failed"
        report.stage, report.ended = None, datetime.now(UTC)
    return entry.model_copy(update={"report": report, "checkpoint": checkpoint})


def refused(entry: Entry, error: TwinlessError, me: str) -> Entry:
    """A run that fails without being taken up. Peers learn of it when they next speak."""
    checkpoint = Checkpoint(state=State.FAILED, abort=to_abort(error, me))
    return moved_to(entry, checkpoint, failure_of(error, me))


def summarise(entry: Entry, me: str) -> Summary:
    """The summary of a run that has been decided, up to that decision."""
    report, tally = entry.report, entry.checkpoint.tally
    assert tally is not None
    notes = []
    if report.named_ids is not None and report.named_ids > tally.declared[me]:
        notes.append(
            f"Of the {report.named_ids:,} IDs named, {report.named_ids - tally.declared[me]:,} "
            "are repeats or are not in the source."
        )
    if empty := [party for party, rows in tally.declared.items() if not rows]:
        notes.append(f"No IDs are in common, because {' and '.join(empty)} brought no rows.")
    elif not tally.common:
        notes.append(
            "No IDs are in common. Check that `id` names the same thing at every party and is "
            "spelt alike: leading zeros, letter case, prefixes, 7 against 7.0."
        )
    if tally.spared:
        notes.append(
            f"The removal commands leave out {tally.spared:,} of the removed rows. An earlier run "
            "named their twins, which are still in the source, and each group must keep one row. "
            "If nothing acts on commands, delete this job's folder in state/ledgers at every party."
        )
    sizes = tally.group_sizes
    return Summary(
        run=report.run,
        job=report.job,
        party=me,
        leader=report.leader,
        kind=report.kind,
        rows=tally.rows,
        common=tally.common,
        distinct=tally.common - tally.removed,
        removed=tally.removed,
        declared=tally.declared,
        stages={
            stage: cost.model_copy()
            for stage, cost in entry.costs.items()
            if stage != State.COMMITTING
        },
        groups=None if sizes is None else sum(sizes.values()),
        group_sizes=sizes,
        notes=notes,
    )


def unconfirmed_notes(followers: Iterable[str]) -> list[str]:
    return [
        f"{follower} has not confirmed the removal yet. Unless its operator has forced a cancel, "
        "it applies it as soon as its daemon reaches ours."
        for follower in sorted(followers)
    ]
