"""Shows the journal's records of runs."""

from collections.abc import Sequence

from twinless.daemon.cli import terminal
from twinless.daemon.cli.progress import stage_of
from twinless.daemon.cli.summary import figures_of, show_details, verdict
from twinless.daemon.cli.terminal import Cell, count, duration, moment, say
from twinless.daemon.report import Report

STYLES = {"waiting": "yellow", "running": "cyan", "done": "green", "failed": "red"}


def show_records(reports: Sequence[Report]) -> None:
    if not reports:
        say("No runs yet. Start one with `twinless run JOB`.")
        return
    rows: list[list[Cell]] = [
        [report.run, report.job, report.leader, (_state(report), STYLES[report.status])]
        for report in reports
    ]
    terminal.table(["run", "job", "leader", "status"], rows, indent="")


def show_record(report: Report) -> None:
    summary, ended = report.summary, report.ended
    done = summary and report.status == "done"
    say(verdict(summary) if summary and done else _state(report), f"bold {STYLES[report.status]}")
    if failure := report.failure:
        say(failure.text if report.over else f"Trying again: {failure.text}")
    say()
    took = ended and duration((ended - report.created).total_seconds())
    terminal.facts(
        [
            ("run", report.run + (" (a dry run)" if report.dry_run else "")),
            ("job", f"{report.job}, led by {report.leader}"),
            *report.terms.items(),
            ("request", report.request_id),
            ("asked by", report.requested_by),
            ("asked for", None if report.named_ids is None else count(report.named_ids, "ID")),
            ("began", moment(report.created)),
            ("ended", f"{moment(ended)}, after {took}" if ended else None),
            ("undone", moment(report.undone) if report.undone else None),
            *(figures_of(summary) if summary else []),
        ]
    )
    if summary:
        show_details(summary, report)


def _state(report: Report) -> str:
    if not report.over:
        done, total = report.progress.done, report.progress.total
        share = f" {done * 100 // total}%" if total else ""
        return stage_of(report) + (", retrying" if report.failure else share)
    if failure := report.failure:
        if failure.reason == "cancelled":
            return f"cancelled by {failure.party}"
        return f"failed: {failure.reason} ({failure.party})"
    removed = report.summary.removed if report.summary else 0
    if report.dry_run:
        return f"dry run, {removed:,} found"
    return f"{'undone' if report.undone else 'done'}, {removed:,} removed"
