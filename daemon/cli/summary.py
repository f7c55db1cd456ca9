"""A run's outcome, for a person or as JSON."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import typer

from twinless.daemon.cli import terminal, wording
from twinless.daemon.cli.errors import WAITING, no_further_json
from twinless.daemon.cli.terminal import GAP, Cell, count, duration, heading, say, size, table
from twinless.daemon.control.asking import summary_of
from twinless.daemon.report import Report, StageCost, Summary
from twinless.protocol.kinds import Kind

BAR_WIDTH = 40
CELL_WIDTH = 24

#: A name, and its value unless there is nothing to say.
Fact = tuple[str, str | None]


def show_outcome(
    report: Report, as_json: bool, *, replayed: bool = False, local: Path | None = None
) -> None:
    """Print the summary of a run that is over. Raises its failure, or exits if a party must act.

    For a local run, `local` is the leader's folder of results.
    """
    if as_json:
        about = {"status", "run", "job", "request_id", "failure"}
        figures = report.summary.model_dump(mode="json") if report.summary else {}
        fields = report.model_dump(mode="json", include=about) | {"replayed": replayed}
        terminal.print_json(fields | figures)
    elif replayed:
        when = terminal.moment(report.ended or report.created)
        say(f"This request was answered on {when}, so nothing ran now. Its outcome was:", "yellow")
    with no_further_json():
        summary = summary_of(report)
    if not as_json:
        show_verdict(report, summary, local is not None)
        say()
        about_run = [] if local else [("run", summary.run), ("job", summary.job)]
        terminal.facts([*about_run, *figures_of(summary, local)])
        show_details(report, summary, local)
        if not local:
            show_next_steps(report)
    if summary.awaiting_at:
        raise typer.Exit(WAITING)


def show_verdict(report: Report, summary: Summary, local: bool = False) -> None:
    unusual = summary.awaiting_at or not (summary.common or summary.restored)
    colour = "" if report.undone else "bold yellow" if unusual else "bold green"
    say(wording.verdict(summary, report.alone), colour)
    if where := wording.whereabouts(summary, local):
        say(where)


def figures_of(summary: Summary, local: Path | None = None) -> Iterator[Fact]:
    if summary.kind is Kind.UNDO:
        yield _if_any("restored", summary.restored)
        yield _if_any("to restore", summary.awaiting)
        yield _if_any("still removed", summary.still_removed, "by other runs, or not named")
    else:
        yield from _removal_figures(summary)
    if summary.output:
        yield "output", summary.output
        if os.access(page := Path(local or summary.output, "report.html"), os.R_OK):
            yield "report", str(page)


def _removal_figures(summary: Summary) -> Iterator[Fact]:
    me, held = summary.party, summary.held_back
    others = (f"{rows:,} at {party}" for party, rows in summary.declared.items() if party != me)
    share = f" ({summary.removed / summary.rows:.2%} of {me}'s rows)" if summary.removed else ""
    yield "rows", f"{summary.rows:,} at {me}, {', '.join(others)}"
    yield "common", f"{summary.common:,}"
    yield "distinct", None if summary.awaiting else f"{summary.distinct:,}"
    yield "to remove" if summary.dry_run else "removed", f"{summary.removed:,}{share}"
    if summary.awaiting:
        yield "held back", f"{summary.awaiting:,}, by {terminal.listed(summary.awaiting_at)}"
    yield _if_any("not approved", held.not_approved, f"at {me}")
    for name, rows in held.referenced.items():
        yield _if_any("referenced", rows, f"by the table {name}")
    yield _if_any("twin removed", held.twin_removed, "an earlier run removed the row to keep")
    yield _if_any("blank", summary.blank, f"at {me}; they match no row")
    yield _if_any("protected", summary.protected, "they match no row")
    yield _if_any("still removed", summary.still_removed, "by earlier runs, and not examined now")
    yield _if_any("back in kept", summary.no_longer_duplicates, "no longer duplicates")


def _if_any(name: str, rows: int, remark: str = "") -> Fact:
    return name, f"{rows:,}{remark and f' ({remark})'}" if rows else None


def show_details(report: Report, summary: Summary, local: Path | None = None) -> None:
    if summary.stages and summary.kind is not Kind.UNDO:
        _show_stages(summary.stages)
    if summary.group_sizes:
        _show_histogram(summary.group_sizes)
    if samples := _samples_in(local or summary.output):
        _show_samples(summary.party, samples, "duplicate" if summary.awaiting else "remove")
        if report.terms.get("match") == "unordered":
            text = "Twins may hold a value in different columns, or at different parties."
            say(text, "dim", label=GAP)
    for note in summary.notes:
        say()
        say(note, label=("Note: ", "bold yellow"))


def show_next_steps(report: Report) -> None:
    steps = list(wording.next_steps(report, summary_of(report)))
    if steps:
        heading("What to do next")
    for number, (text, command) in enumerate(steps, 1):
        label = f"{GAP}{number}. " if len(steps) > 1 else GAP
        say(text, label=label)
        if command:  # never wrapped, so that it can be copied
            terminal.out.print(terminal.styled((f"{' ' * len(label)}{GAP}{command}", "cyan")))


def _samples_in(folder: str | Path | None) -> list[list[dict[str, str]]]:
    """None if the outputs are on another machine, or out of this user's reach."""
    with suppress(OSError, ValueError):
        return list(json.loads(Path(folder, "samples.json").read_bytes())) if folder else []
    return []


def _show_stages(stages: Mapping[str, StageCost]) -> None:
    total = StageCost(
        seconds=sum(cost.seconds for cost in stages.values()),
        bytes_sent=sum(cost.bytes_sent for cost in stages.values()),
        bytes_received=sum(cost.bytes_received for cost in stages.values()),
    )
    rows = [
        [name, duration(cost.seconds), size(cost.bytes_sent), size(cost.bytes_received)]
        for name, cost in [*stages.items(), ("total", total)]
    ]
    heading("Stages")
    table(["", "time", "sent", "received"], rows, "<>>>")


def _bucket(rows: int) -> tuple[int, int]:
    """Sizes up to 5 stand alone; then come 6-10, 11-100, 101-1,000 and so on."""
    if rows <= 5:
        return rows, rows
    top = 10 ** len(str(rows - 1))
    return max(top // 10 + 1, 6), top


def _show_histogram(sizes: Mapping[int, int]) -> None:
    buckets: Counter[tuple[int, int]] = Counter()
    for rows, groups in sizes.items():
        buckets[_bucket(rows)] += groups
    tallest = max(buckets.values())
    lines: list[list[Cell]] = [
        [
            f"{low}" if low == high else f"{low:,}-{high:,}",
            f"{groups:,}",
            ("■" * max(BAR_WIDTH * groups // tallest, 1), "cyan"),
        ]
        for (low, high), groups in sorted(buckets.items())
    ]
    heading(f"{count(buckets.total(), 'group')} of duplicates, by size")
    table(["rows", "groups", ""], lines, ">>")


def _show_samples(party: str, samples: Sequence[Sequence[Mapping[str, str]]], fate: str) -> None:
    rows = [row for group in samples for row in group]
    columns: dict[str, list[str]] = {}
    room = terminal.out.width - len(GAP + fate)
    for name in rows[0]:
        texts = [terminal.shorten(text, CELL_WIDTH) for text in (name, *(r[name] for r in rows))]
        room -= terminal.widest(texts) + len(terminal.GAP)
        if room < 0 and columns:
            break
        columns[name] = texts
    header, *cells = zip(*columns.values(), strict=True)
    fates = [
        (fate, "red") if place else ("keep", "green")
        for group in samples
        for place in range(len(group))
    ]
    hidden = len(rows[0]) - len(columns)
    heading(f"Sample groups, in {party}'s columns" + (f" ({hidden} not shown)" if hidden else ""))
    table(["", *header], [[word, *row] for word, row in zip(fates, cells, strict=True)])
