"""A run's outcome, for a person or as JSON."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from twinless.daemon.cli import terminal
from twinless.daemon.cli.errors import no_further_json
from twinless.daemon.cli.terminal import Cell, count, duration, heading, say, size, table
from twinless.daemon.control.asking import summary_of
from twinless.daemon.report import Report, StageCost, Summary

BAR_WIDTH = 40
CELL_WIDTH = 24


def show_outcome(report: Report, as_json: bool) -> None:
    """Print the summary of a run that is over, or raise its failure."""
    if as_json:
        about = {"status", "run", "job", "request_id", "failure"}
        figures = report.summary.model_dump(mode="json") if report.summary else {}
        terminal.print_json(report.model_dump(mode="json", include=about) | figures)
    with no_further_json():
        summary = summary_of(report)
    if not as_json:
        say(verdict(summary), "bold green" if summary.common else "bold yellow")
        say()
        terminal.facts([("run", summary.run), ("job", summary.job), *figures_of(summary)])
        show_details(summary, report)


def verdict(summary: Summary) -> str:
    common = count(summary.common, "common row")
    if not summary.common:
        return "The parties have no IDs in common, so nothing was removed."
    if not summary.removed:
        return f"No duplicates among {common}; nothing was removed."
    if summary.dry_run:
        return f"Dry run: would remove {summary.removed:,} of {common}. Nothing was changed."
    return f"Removed {summary.removed:,} of {common} at every party."


def figures_of(summary: Summary) -> list[tuple[str, str | None]]:
    others = ", ".join(
        f"{rows:,} at {party}" for party, rows in summary.declared.items() if party != summary.party
    )
    removed = f"{summary.removed:,}"
    if summary.removed:
        removed += f" ({summary.removed / summary.rows:.2%} of {summary.party}'s rows)"
    return [
        ("rows", f"{summary.rows:,} at {summary.party}, {others}"),
        ("common", f"{summary.common:,}"),
        ("distinct", f"{summary.distinct:,}"),
        ("to remove" if summary.dry_run else "removed", removed),
        ("output", summary.output),
    ]


def show_details(summary: Summary, report: Report) -> None:
    _show_stages(summary.stages)
    if summary.group_sizes:
        _show_histogram(summary.group_sizes)
    if samples := _samples_in(summary.output):
        _show_samples(summary.party, samples)
        if report.terms.get("match") == "unordered":
            say(
                "Twins may hold a value in different columns, or at different parties.",
                "dim",
                label=terminal.GAP,
            )
    for note in summary.notes:
        say()
        say(note, label=("Note: ", "bold yellow"))


def _samples_in(output: str | None) -> list[list[dict[str, str]]]:
    """None if the outputs are on another machine, or out of this user's reach."""
    with suppress(OSError, ValueError):
        return list(json.loads(Path(output, "samples.json").read_bytes())) if output else []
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


def _show_samples(party: str, samples: Sequence[Sequence[Mapping[str, str]]]) -> None:
    rows = [row for group in samples for row in group]
    columns: dict[str, list[str]] = {}
    room = terminal.out.width - len("  remove")
    for name in rows[0]:
        texts = [terminal.shorten(text, CELL_WIDTH) for text in (name, *(r[name] for r in rows))]
        room -= terminal.widest(texts) + len(terminal.GAP)
        if room < 0 and columns:
            break
        columns[name] = texts
    header, *cells = zip(*columns.values(), strict=True)
    fates = [
        ("remove", "red") if place else ("keep", "green")
        for group in samples
        for place in range(len(group))
    ]
    hidden = len(rows[0]) - len(columns)
    heading(f"Sample groups, in {party}'s columns" + (f" ({hidden} not shown)" if hidden else ""))
    table(["", *header], [[fate, *row] for fate, row in zip(fates, cells, strict=True)])
