"""Reports on a run: to the journal, to whoever asked for the run, and to the log."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from twinless.daemon.journal.stored import Entry
from twinless.daemon.report import Progress, Report, StageCost
from twinless.daemon.runs.outcome import failure_of, moved_to
from twinless.daemon.runs.services import Services
from twinless.daemon.safe_errors import explain
from twinless.protocol.engine.script import Advance
from twinless.protocol.errors import TwinlessError
from twinless.protocol.run.checkpoint import Checkpoint
from twinless.protocol.run.states import OVER, State

T = TypeVar("T")
#: Is told the run's report whenever it changes; the last one is `over`.
Watcher = Callable[[Report], None]

_MAX_WATCHERS = 32
_REPORT_SECONDS = 1
_MAX_RETRY_SECONDS = 30


class Meter:
    """Books time and bytes to the current stage."""

    def __init__(self, costs: dict[str, StageCost]) -> None:
        self._costs = costs
        self.current = StageCost()
        self._since = time.monotonic()

    def enter(self, state: State) -> None:
        now = time.monotonic()
        self.current.seconds = round(self.current.seconds + now - self._since, 3)
        self._since = now
        if state not in OVER:
            self.current = self._costs.setdefault(state.value, StageCost())


class Reporter:
    def __init__(self, services: Services, entry: Entry) -> None:
        self._journal, self._me = services.journal, services.config.name
        #: As in the journal, but for progress and costs.
        self.entry = entry
        self.log = services.log.bind(run=entry.report.run, job=entry.report.job)
        self.meter = Meter(entry.costs)
        self._watchers: list[Watcher] = []

    def watch(self, watcher: Watcher) -> None:
        if watcher not in self._watchers:
            self._watchers.append(watcher)
        if len(self._watchers) > _MAX_WATCHERS:
            del self._watchers[_MAX_WATCHERS // 2]  # neither the first to ask nor the latest
        watcher(self.entry.report)

    async def record(
        self, checkpoint: Checkpoint, error: TwinlessError | None, *, binding: bool
    ) -> None:
        """Raises `TwinlessError` if the journal fails, unless the checkpoint is binding."""
        self.meter.enter(checkpoint.state)
        failure = (
            failure_of(error, self._me) if error and checkpoint.state is State.FAILED else None
        )
        entry = moved_to(self.entry, checkpoint, failure)
        if binding:
            await self.retry_forever(lambda: self._journal.save(entry))
        else:
            await self._journal.save(entry)
        self.entry = entry
        if not entry.report.over:
            self.log.info("stage", stage=checkpoint.state.value, epoch=checkpoint.epoch)
            self._announce()

    async def retry_forever(self, step: Callable[[], Awaitable[T]]) -> T:
        """Repeat a step that the protocol does not allow to fail, and show why it does."""
        pause = 0.25
        while True:
            try:
                result = await step()
            except Exception as error:
                self.entry.report.failure = failure_of(explain(error), self._me)
                self.log.error("cannot finish yet", error=error, retry_in=pause)
            else:
                self.entry.report.failure = None
                return result
            await asyncio.sleep(pause)
            pause = min(2 * pause, _MAX_RETRY_SECONDS)

    async def show_progress(self, progress: Callable[[], Advance]) -> None:
        saved = None
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            report = self.entry.report
            if report.over:
                return
            report.progress = Progress(**vars(progress()))
            self._announce()
            if saved != (saved := (report.progress, report.failure, report.stage)):
                with suppress(TwinlessError):
                    await self._journal.update_report(report)

    def finish(self) -> None:
        report = self.entry.report
        if report.failure:
            # Only the reason: the text may name a column or a path.
            reason, party = report.failure.reason.value, report.failure.party
            self.log.warning("run failed", reason=reason, peer=party)
        elif report.summary:
            self.log.info("run done", common=report.summary.common, removed=report.summary.removed)
        self._announce()

    def _announce(self) -> None:
        for watcher in self._watchers:
            watcher(self.entry.report)
