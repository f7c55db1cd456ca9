"""Shows a run as it goes: a bar on a terminal, and plain lines elsewhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table

from twinless.daemon.cli.terminal import duration, err, styled, tell
from twinless.daemon.report import Report

SECONDS_BETWEEN_LINES = 10


class Pace:
    """Follows the current stage and how fast it moves."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._since, self._done_then = clock(), 0
        self.stage, self.done, self.total, self.rate = "waiting", 0, 0, 0.0

    def update(self, report: Report) -> None:
        stage, done, total = stage_of(report), report.progress.done, report.progress.total
        now = self._clock()
        if (stage, total) != (self.stage, self.total) or done < self.done:
            self._since, self._done_then, self.rate = now, done, 0.0
        elif done > self.done and now > self._since:
            self.rate = (done - self._done_then) / (now - self._since)
        self.stage, self.done, self.total = stage, done, total

    def figures(self) -> str:
        if not self.total:
            return ""
        share = f"{self.done * 100 // self.total}% of {self.total:,}"
        if not self.rate or self.done >= self.total:
            return share
        left = duration((self.total - self.done) / self.rate)
        return f"{share}, {self.rate:,.0f} rows/s, {left} left"


def stage_of(report: Report) -> str:
    return report.stage or report.status


@contextmanager
def show_progress(lines: bool = True) -> Iterator[Callable[[Report], None]]:
    """Gives the function to call with each report. Without `lines`, only a terminal sees any."""
    pace, spinner = Pace(), Spinner("dots", style="cyan")
    last_stage, last_time, last_trouble = "", 0.0, ""

    def bar() -> Table:
        grid = Table.grid(padding=(0, 1))
        width = max(min(err.width - 66, 40), 5)
        meter = ProgressBar(pace.total, pace.done, width, complete_style="cyan")
        grid.add_row(spinner, styled(pace.stage), meter if pace.total else "", pace.figures())
        return grid

    def show(report: Report) -> None:
        nonlocal last_stage, last_time, last_trouble
        if report.over:
            return
        pace.update(report)
        if report.failure and report.failure.text != last_trouble:
            last_trouble = report.failure.text
            tell(f"Trying again: {last_trouble}")
        due = pace.stage != last_stage or time.monotonic() - last_time >= SECONDS_BETWEEN_LINES
        if lines and due and not err.is_interactive:
            last_stage, last_time = pace.stage, time.monotonic()
            tell(": ".join(filter(None, (pace.stage, pace.figures()))))

    if err.is_interactive:
        with Live(console=err, get_renderable=bar, transient=True, redirect_stdout=False):
            yield show
    else:
        yield show
