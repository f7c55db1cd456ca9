"""The runs that are live in a daemon: those under way, and those that wait to start."""

import asyncio

from twinless.daemon.journal import record, transactions
from twinless.daemon.journal.stored import Entry
from twinless.daemon.runs.folder import WorkFolder
from twinless.daemon.runs.outcome import refused
from twinless.daemon.runs.runner import Runner
from twinless.daemon.runs.services import Services
from twinless.protocol.errors import InputError
from twinless.protocol.run.states import COMMITTED, State


class Registry:
    """Runs that this party leads wait, one at a time for each job. Runs that it follows never do,
    or two parties that each lead one could wait for each other."""

    def __init__(self, services: Services, tasks: asyncio.TaskGroup) -> None:
        self._services, self._config, self._tasks = services, services.config, tasks
        self.active: dict[str, Runner] = {}
        self.waiting: dict[str, Runner] = {}

    def get(self, run: str) -> Runner | None:
        return self.active.get(run) or self.waiting.get(run)

    def led_by(self, leader: str) -> list[Runner]:
        return [runner for runner in self.active.values() if runner.report.leader == leader]

    def lead(self, entry: Entry) -> Runner:
        runner = self.waiting[entry.report.run] = self._runner(entry)
        self._start_waiting()
        return runner

    def follow(self, entry: Entry) -> Runner:
        runner = self._runner(entry)
        self._activate(runner)
        return runner

    def cancel(self, runner: Runner, *, force: bool) -> None:
        runner.cancel(force=force)
        if self.waiting.pop(runner.report.run, None):
            self._activate(runner)

    async def resume(self) -> None:
        """Take up what the last daemon on this state folder left unfinished."""
        journal = self._services.journal
        sources = {name: job.identity for name, job in self._config.jobs.items()}
        await journal.transaction(record.add_sources, sources)
        everything = await journal.unfinished()
        unfinished = [entry for entry in everything if not entry.report.alone]  # a command's own
        orphans = [entry for entry in unfinished if not self._still_configured(entry)]
        for entry in orphans:
            report = entry.report
            changed = f'the job "{report.job}" was removed, or its parties or table changed'
            stored = await journal.transaction(transactions.load, report.run)
            if (stored and stored.output) or entry.checkpoint.state in COMMITTED | {State.PREPARED}:
                raise InputError(
                    f"{changed}, but its run {report.run} is being committed. "
                    "Put the job back as it was until that run has ended."
                )
            error = InputError(f"{changed} during the run. Run again.")
            await journal.transaction(transactions.discard, report.run)
            await journal.save(refused(entry, error, self._config.name))
        resumed = [entry for entry in unfinished if entry not in orphans]
        wanted = {entry.report.run for entry in everything if entry not in orphans}
        for folder in WorkFolder.all_in(self._config.state):
            if folder.path.name not in wanted:
                await asyncio.to_thread(folder.wipe)
        for entry in resumed:
            runner = self._runner(entry)
            if entry.checkpoint.state is State.WAITING:
                self.waiting[entry.report.run] = runner
            else:
                self._activate(runner)
                runner.start()
        self._start_waiting()

    def _runner(self, entry: Entry) -> Runner:
        return Runner(self._services, entry)

    def _still_configured(self, entry: Entry) -> bool:
        job = self._config.jobs.get(entry.report.job)
        return job is not None and (set(job.parties), job.deletes_from) == (
            set(entry.parties),
            entry.deletes_from,
        )

    def _start_waiting(self) -> None:
        for run, runner in list(self.waiting.items()):
            leading = [other.report.job for other in self.led_by(self._config.name)]
            if len(leading) >= self._config.limits.runs:
                return
            if runner.report.job not in leading:
                self._activate(self.waiting.pop(run))
                runner.start()

    def _activate(self, runner: Runner) -> None:
        async def run_to_end() -> None:
            await runner.run()
            del self.active[runner.report.run]
            self._start_waiting()
            await self._services.executor.forget(runner.report.run)

        self.active[runner.report.run] = runner
        self._tasks.create_task(run_to_end())
