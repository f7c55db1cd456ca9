"""What a run's report says: its status, and how it ended."""

from collections.abc import Iterable

from twinless.daemon import clock
from twinless.daemon.journal.stored import Entry
from twinless.daemon.report import Failure, Progress, Report
from twinless.protocol.errors import InputError, TwinlessError
from twinless.protocol.kinds import Kind
from twinless.protocol.run.aborts import RemoteError, to_abort
from twinless.protocol.run.checkpoint import Checkpoint
from twinless.protocol.run.limits import TooManyRemovals
from twinless.protocol.run.states import OVER, State


def failure_of(error: TwinlessError, me: str) -> Failure:
    return Failure(
        reason=error.reason,
        party=error.culprit or me,
        text=str(error),
        bad_input=isinstance(error, InputError),
        finder=error.finder if isinstance(error, RemoteError) else None,
        share=error.percent / 100 if isinstance(error, TooManyRemovals) else None,
    )


def moved_to(entry: Entry, checkpoint: Checkpoint, failure: Failure | None) -> Entry:
    update = {"progress": Progress(), "failure": failure, **dict(checkpoint.counts)}
    report = entry.report.model_copy(update=update)
    report.status, report.stage = "running", checkpoint.state.value
    if checkpoint.state in OVER:
        report.status = "done" if checkpoint.state is State.DONE else "failed"
        report.stage, report.ended = None, clock.now()
    return entry.model_copy(update={"report": report, "checkpoint": checkpoint})


def refused(entry: Entry, error: TwinlessError, me: str) -> Entry:
    """A run that fails without being taken up. Peers learn of it when they next speak."""
    update = {"state": State.FAILED, "abort": to_abort(error, me)}
    return moved_to(entry, entry.checkpoint.model_copy(update=update), failure_of(error, me))


def require_undoable(report: Report) -> None:
    if not report.over:
        raise InputError(f"run {report.run} is not over. Wait for it, or stop it with `cancel`.")
    if report.kind is not Kind.REMOVE or not (report.summary and report.summary.removed):
        raise InputError(f"run {report.run} removed nothing, so there is nothing to undo.")


def unconfirmed_notes(followers: Iterable[str]) -> list[str]:
    return [
        f"{follower} has not confirmed the result yet. Unless its operator has forced a cancel, "
        "it applies it as soon as its daemon reaches ours."
        for follower in sorted(followers)
    ]
