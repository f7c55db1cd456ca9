"""Shows the journal's records of runs."""

import json
from collections.abc import Collection, Iterator, Sequence

from twinless.daemon.cli import terminal, wording
from twinless.daemon.cli.progress import stage_of
from twinless.daemon.cli.summary import Fact, figures_of, show_details, show_verdict
from twinless.daemon.cli.terminal import Cell, count, duration, listed, moment, say
from twinless.daemon.report import Report, SettingsUsed, Summary
from twinless.protocol.errors import Reason
from twinless.protocol.kinds import Kind

STYLES = {"waiting": "yellow", "running": "cyan", "done": "green", "failed": "red"}
KINDS = {Kind.REMOVE: "run", Kind.DRY_RUN: "dry run", Kind.UNDO: "undo"}
SHOWN_COLUMNS = 30


def show_records(reports: Sequence[Report], partly_undone: Collection[str] = ()) -> None:
    if not reports:
        say("No runs yet. Start one with `twinless run JOB`.")
        return
    rows: list[list[Cell]] = [
        [it.run, it.job, it.leader, (_state(it, it.run in partly_undone), _style(it))]
        for it in reports
    ]
    terminal.table(["run", "job", "leader", "status"], rows, indent="")


def show_record(report: Report, partly_undone: bool = False) -> None:
    summary = report.summary if report.status == "done" else None
    failure, style = report.failure, f"bold {_style(report)}"
    if report.undone:
        restored = f"{count(report.undone_rows, 'row')} restored " if report.undone_rows else ""
        undone = "Partly undone" if partly_undone else "Undone"
        say(f"{undone}: {restored}on {moment(report.undone)}.", style)
        say("The rest of this record shows the run as it ended.")
        say()
    if report.withdrawn:
        say(f"This undo was withdrawn on {moment(report.withdrawn)}.", style)
    elif summary:
        show_verdict(report, summary)
    elif failure and report.over:
        say(f"The {KINDS[report.kind]} failed: {wording.cause(failure)}.", style)
        say(failure.text)
    else:
        say(_state(report), style)
        if failure:
            say(f"Trying again: {failure.text}")
        if report.how_to_finish:
            say(f"The {report.how_to_finish}")
    say()
    terminal.facts([*_request(report), *_figures(report, summary), *_audit(report, summary)])
    if summary:
        show_details(report, summary)


def _request(report: Report) -> Iterator[Fact]:
    yield "run", report.run + ("" if report.kind is Kind.REMOVE else f" ({KINDS[report.kind]})")
    yield "undoes", report.undoes
    yield "job", report.job
    yield from report.terms.items()
    yield "request", report.request_id
    yield "asked by", " at ".join(filter(None, (report.requested_by, report.leader)))
    named = "named IDs" if report.named_ids is None else count(report.named_ids, "named ID")
    yield "asked for", named if report.names_ids or report.named_ids else "all rows"
    yield "began", moment(report.created)
    if report.ended:
        took = duration((report.ended - report.created).total_seconds())
        yield "ended", f"{moment(report.ended)}, after {took}"


def _figures(report: Report, summary: Summary | None) -> Iterator[Fact]:
    if summary:
        yield from figures_of(summary)
        return
    yield "rows", ", ".join(f"{rows:,} at {party}" for party, rows in report.declared.items())
    yield "common", None if report.common is None else f"{report.common:,}"
    if report.failure and report.failure.share is not None:
        yield "found", f"up to {report.failure.share:.0%} of the common rows"


def _audit(report: Report, summary: Summary | None) -> Iterator[Fact]:
    for it in report.approvals:
        yield (
            "revoked" if it.revoked else "approved",
            f"by {it.who or 'a program'} on {moment(it.at)}",
        )
    if summary and summary.settings:
        yield from _settings(summary.settings)


def _settings(settings: SettingsUsed) -> Iterator[Fact]:
    def plain(value: object) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    columns, more = settings.columns[:SHOWN_COLUMNS], len(settings.columns) - SHOWN_COLUMNS
    yield "columns", ", ".join(columns) + (f" and {more:,} more (see --json)" if more > 0 else "")
    yield "clean", "\n".join(f"{name}: {plain(steps)}" for name, steps in settings.clean.items())
    yield "keep", None if settings.keep is None else plain(settings.keep)
    yield "source SHA-256", settings.source_digest


def _style(report: Report) -> str:
    waits = report.summary and report.summary.awaiting_at
    return "yellow" if report.undone or waits else STYLES[report.status]


def _state(report: Report, partly_undone: bool = False) -> str:
    undo = "undo " if report.kind is Kind.UNDO else ""
    if not report.over:
        done, total = report.progress.done, report.progress.total
        share = f" {done * 100 // total}%" if total else ""
        return undo + stage_of(report) + (", retrying" if report.failure else share)
    if failure := report.failure:
        if failure.reason is Reason.CANCELLED:
            return f"{undo}cancelled by {failure.party}"
        return f"{undo}failed: {wording.cause(failure)}"
    if (summary := report.summary) is None:
        return undo + report.status
    if report.withdrawn:
        return "undo, withdrawn"
    if undo and summary.awaiting_at:
        return f"undo, held back by {listed(summary.awaiting_at)}"
    if undo:
        return f"undo{' alone' if report.alone else ''}, {summary.restored:,} restored"
    if report.undone:
        return f"partly undone, {report.undone_rows:,} restored" if partly_undone else "undone"
    parts = ["dry run", f"{summary.removed:,} found"] if report.dry_run else ["done"]
    if not report.dry_run and (summary.removed or not summary.awaiting):
        where = " in the output files" if summary.removed and not summary.deleted else ""
        parts.append(f"{summary.removed:,} removed{where}")
    if summary.awaiting:
        parts.append(f"{summary.awaiting:,} held back by {listed(summary.awaiting_at)}")
    if wording.is_approved(report):
        parts.append("now approved")
    return ", ".join(parts)
