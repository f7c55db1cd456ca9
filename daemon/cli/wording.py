"""A run's outcome in plain words: what happened, where the result is, and who must act."""

from collections.abc import Iterator

from twinless.daemon.cli.terminal import count, listed
from twinless.daemon.report import Failure, Report, Summary
from twinless.protocol.errors import Reason
from twinless.protocol.kinds import Kind

#: What to do, and the command that does it.
Step = tuple[str, str | None]

#: Each completes "The run failed: ", with the party at fault.
CAUSES = {
    Reason.INPUT: "{} cannot use its settings or its table",
    Reason.SOURCE_CHANGED: "the source at {} changed during the run",
    Reason.UNKNOWN_JOB: "{} has no such job",
    Reason.TERMS: "the job's terms differ at {}",
    Reason.LIMIT: "it went over a limit at {}",
    Reason.FEW_COMMON: "{} requires more rows in common",
    Reason.BUSY: "{} could not take the run at that time",
    Reason.ABSENT: "{} did not answer",
    Reason.SILENT: "{} stopped answering",
    Reason.STALLED: "{} made no progress",
    Reason.BAD_MESSAGE: "{} sent a message that breaks the protocol",
    Reason.REFUSED: "a peer refused the list of rows from {}",
    Reason.CANCELLED: "{} cancelled it",
    Reason.UNKNOWN_RUN: "{} no longer knows the run",
    Reason.LOCAL: "{} had a problem on its own machine",
}


def cause(failure: Failure) -> str:
    if failure.share is not None:
        return f"it found more duplicates than {failure.party}'s max_removed allows"
    return CAUSES[failure.reason].format(failure.party)


def verdict(summary: Summary, alone: bool = False) -> str:
    if summary.kind is Kind.UNDO:
        if summary.awaiting_at:
            return f"Nothing is restored yet: {listed(summary.awaiting_at)} must ask for it too."
        if not summary.restored:
            return f"Nothing was restored at {summary.party}."
        where = f"at {summary.party} alone" if alone else "at every party"
        return (
            f"Undid run {summary.undoes} {where}: {count(summary.restored, 'row')} restored here."
        )
    common = count(summary.common, "common row")
    if not summary.common:
        return "The parties have no IDs in common, so nothing was removed."
    if summary.awaiting:
        waiting = (
            f"{count(summary.awaiting, 'duplicate')} held back by {listed(summary.awaiting_at)}"
        )
        if not summary.removed:
            return f"Nothing is removed yet: {waiting}, among {common}."
        return f"Removed {summary.removed:,} of {common} at every party; {waiting}."
    if not summary.removed:
        return f"No duplicates among {common}; nothing was removed."
    if summary.dry_run:
        return f"Dry run: would remove {summary.removed:,} of {common}. Nothing was changed."
    return f"Removed {summary.removed:,} of {common} at every party."


def whereabouts(summary: Summary, local: bool = False) -> str | None:
    """What the removal or the undo did to this party's source, and where the result is."""
    if summary.dry_run or not (summary.removed or summary.restored):
        return None
    if summary.deleted:
        change = "back in" if summary.restored else "archived and deleted from"
        return f"The rows are {change} {summary.party}'s table."
    read = "Your files were" if local else f"The source at {summary.party} was"
    where = f"is in {summary.output}" if summary.output else "was in files that are gone"
    return f"{read} only read. The result {where}"


def is_approved(report: Report) -> bool:
    return bool(report.approvals) and not report.approvals[-1].revoked


def next_steps(report: Report, summary: Summary) -> Iterator[Step]:
    if summary.planned:
        yield from _plan_steps(report, summary)
    elif summary.awaiting_at and not report.withdrawn:
        yield (
            f"The request stands for 30 days. To agree, run this at {listed(summary.awaiting_at)}:",
            f"twinless undo {summary.undoes}{' --ids FILE' if report.names_ids else ''}",
        )
    elif report.alone:
        yield (
            "The peers were not told, so their rows stay removed. To restore them, each runs:",
            f"twinless undo {summary.undoes} --alone{' --ids FILE' if report.names_ids else ''}",
        )


def _plan_steps(report: Report, summary: Summary) -> Iterator[Step]:
    me, held, approve = summary.party, summary.held_back, f"twinless approve {summary.run}"
    for table, rows in held.referenced.items():
        yield (
            f"The table {table} points at {count(rows, 'duplicate')}. "
            "Move its rows from each id to its kept_id in the run's plan.csv.",
            None,
        )
    if held.twin_removed:
        yield (
            f"For {count(held.twin_removed, 'duplicate')}, an earlier run removed the row that "
            "would stay. To find that run, give a kept_id from plan.csv to:",
            "twinless explain ID",
        )
    if held.not_approved and not is_approved(report):
        text = (
            f"{me} must approve {count(held.not_approved, 'removal')}. Read the report, then run:"
        )
        yield text, approve
    if others := [party for party in summary.awaiting_at if party != me]:
        yield (
            f"{listed(others)} must act. Only a party's own report says why it held rows back. "
            "If it is for approval, that party runs:",
            approve,
        )
    yield (
        f"The next run removes the duplicates that no party holds back. At {summary.leader}:",
        f"twinless run {summary.job}",
    )
