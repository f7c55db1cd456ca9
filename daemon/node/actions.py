"""What a party's own requests do: start a run or an undo, approve a plan, cancel a run."""

from twinless.daemon import clock
from twinless.daemon.control.messages import Request
from twinless.daemon.journal import plans, record
from twinless.daemon.journal.stored import Entry, entries
from twinless.daemon.report import Report, new_run_id
from twinless.daemon.runs.outcome import require_undoable
from twinless.daemon.runs.registry import Registry
from twinless.daemon.runs.services import Services
from twinless.daemon.runs.terms import terms_of
from twinless.daemon.settings.config import Job
from twinless.protocol.errors import InputError, TwinlessError
from twinless.protocol.kinds import Kind


class Actions:
    """Each method returns the ID of the run concerned, or raises `InputError`."""

    def __init__(self, services: Services, runs: Registry) -> None:
        self._services, self._config, self._journal = services, services.config, services.journal
        self._runs = runs

    async def start(self, request: Request, named: bytes | None) -> str:
        """`named` are the request's IDs as JSON."""
        me, name, undoes = self._config.name, request.job or "", None
        if request.action == "undo":
            undone = (await self._journal.by_name(request.run or "")).report
            require_undoable(undone)
            kind, name, undoes = Kind.UNDO, undone.job, undone.run
            job = self._job(name)
        else:
            kind, job = Kind.DRY_RUN if request.dry_run else Kind.REMOVE, self._job(name)
            job.require_leader(me, name)
        if len(self._runs.waiting) >= self._config.limits.waiting:
            raise InputError(
                f"{len(self._runs.waiting):,} requests are waiting already. "
                "Ask again later, or raise limits.waiting."
            )
        report = Report(
            run=new_run_id(),
            job=name,
            leader=me,
            kind=kind,
            undoes=undoes,
            status="waiting",
            request_id=request.request_id,
            requested_by=request.requested_by,
            named_ids=None if request.ids is None else len(request.ids),
            names_ids=request.ids is not None,
            terms=dict(terms_of(me, job).plain().items()),
            created=clock.now(),
        )
        entry = Entry(report=report, parties=job.parties, deletes_from=job.deletes_from)
        try:
            await self._journal.save(entry, named)
        except TwinlessError:
            # A write that fails may yet reach the disk, and then somebody must run the run.
            if not await self._journal.by_run(report.run):
                raise
        self._services.log.info("request accepted", run=report.run, job=report.job)
        self._runs.lead(entry)
        return report.run

    async def approve(self, request: Request) -> str:
        run = (await self._journal.by_name(request.run or "")).report.run
        await self._journal.transaction(plans.approve, run, request.requested_by, request.revoke)
        self._services.log.info("approval revoked" if request.revoke else "plan approved", run=run)
        return run

    async def cancel(self, request: Request) -> str:
        report = (await self._journal.by_name(request.run or "")).report
        if advice := report.how_to_finish:
            raise InputError(advice)
        run = report.run
        if runner := self._runs.get(run):
            self._runs.cancel(runner, force=request.force)
        elif report.undoes and self._waits(report):
            await self._withdraw_undo(report.undoes)
        return run

    def _waits(self, undo: Report) -> bool:
        """Whether this party asked for the undo, and others had yet to."""
        return bool(undo.leader == self._config.name and undo.summary and undo.summary.awaiting_at)

    async def _withdraw_undo(self, run: str) -> None:
        """Withdraw each of this party's undos of `run` that waits, unless all its rows are back."""
        if not await self._journal.transaction(record.ids_of_run, run):
            return
        undoing = "WHERE over AND json_extract(entry, '$.report.undoes') = ?"
        for entry in await self._journal.transaction(entries, undoing, run):
            if self._waits(entry.report):
                entry.report.withdrawn = entry.report.withdrawn or clock.now()
                await self._journal.save(entry)

    def _job(self, name: str) -> Job:
        if name not in self._config.jobs:
            jobs = ", ".join(self._config.jobs) or "none"
            raise InputError(
                f"the daemon has no job {name!r}; it has: {jobs}. "
                "If the job is new, restart the daemon."
            )
        self._config.require_unchanged(name)
        return self._config.jobs[name]
