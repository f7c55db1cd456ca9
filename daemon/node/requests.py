"""Answers the party's own requests: run, cancel and check."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from pydantic_core import to_json

from twinless.daemon.control.messages import Reply, Request
from twinless.daemon.journal.stored import Entry
from twinless.daemon.node.probes import Prober
from twinless.daemon.report import Report, new_run_id
from twinless.daemon.runs.registry import Registry
from twinless.daemon.runs.services import Services
from twinless.daemon.runs.terms import terms_of
from twinless.daemon.transports import Responder
from twinless.protocol.crypto.hashing import derive
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.errors import InputError, TwinlessError
from twinless.protocol.kinds import Kind


@dataclass(frozen=True)
class _Replier:
    """Passes a run's reports on to one requester."""

    request_id: str
    respond: Responder

    def __call__(self, report: Report) -> None:
        self.respond(Reply(request_id=self.request_id, final=report.over, report=report))


class RequestHandler:
    def __init__(
        self,
        services: Services,
        runs: Registry,
        prober: Prober,
        tasks: asyncio.TaskGroup,
        key: SecretKey,
    ) -> None:
        # Keyed, because the digest stays in the journal and a short list of IDs could be guessed.
        self._digest = partial(derive, "named IDs", key.scalar)
        self._services, self._config, self._journal = services, services.config, services.journal
        self._runs, self._prober, self._tasks = runs, prober, tasks
        self._one_at_a_time = asyncio.Lock()

    async def handle(self, request: Request, respond: Responder) -> None:
        # Shielded: a dropped connection must not leave a run in the journal but not in hand.
        await asyncio.shield(self._handle(request, respond))

    async def _handle(self, request: Request, respond: Responder) -> None:
        if request.action == "check":
            self._tasks.create_task(self._check(request, respond))
            return
        async with self._one_at_a_time:
            try:
                run = await (self._run if request.action == "run" else self._cancel)(request)
            except InputError as error:
                self._services.log.warning("request refused", action=request.action)
                respond(Reply(request_id=request.request_id, final=True, error=str(error)))
                return
            except TwinlessError as error:  # the journal; the request will be delivered again
                respond(Reply(request_id=request.request_id, final=False, notice=str(error)))
                raise
            replier = _Replier(request.request_id, respond)
            if runner := self._runs.get(run):
                runner.reporter.watch(replier)
            elif entry := await self._journal.by_run(run):
                replier(entry.report)

    async def _check(self, request: Request, respond: Responder) -> None:
        findings = await self._prober.ask_all()
        respond(Reply(request_id=request.request_id, final=True, findings=findings))

    async def _cancel(self, request: Request) -> str:
        run = (await self._journal.by_name(request.run or "")).report.run
        if runner := self._runs.get(run):
            self._runs.cancel(runner, force=request.force)
        return run

    async def _run(self, request: Request) -> str:
        named = None if request.ids is None else to_json(request.ids)
        digest = (await asyncio.to_thread(self._digest, named)).hex() if named else None
        if known := await self._journal.by_request(request.request_id):
            report = known.report
            asked = (request.job, request.dry_run, digest)
            if asked != (report.job, report.dry_run, known.ids_digest):
                raise InputError(
                    f"this request ID was used for a different request (run {report.run}). "
                    "Choose a new one."
                )
            return report.run

        job = self._config.jobs.get(request.job or "")
        if request.job is None or job is None:
            jobs = ", ".join(self._config.jobs) or "none"
            raise InputError(
                f"the daemon has no job {request.job!r}; it has: {jobs}. "
                "If the job is new, restart the daemon."
            )
        if len(self._runs.waiting) >= self._config.limits.waiting:
            raise InputError(
                f"{len(self._runs.waiting):,} requests are waiting already. "
                "Ask again later, or raise limits.waiting."
            )
        report = Report(
            run=new_run_id(),
            job=request.job,
            leader=self._config.name,
            status="waiting",
            kind=Kind.DRY_RUN if request.dry_run else Kind.REMOVE,
            request_id=request.request_id,
            requested_by=request.requested_by,
            named_ids=None if request.ids is None else len(request.ids),
            terms=dict(terms_of(self._config.name, job).plain().items()),
            created=datetime.now(UTC),
        )
        entry = Entry(
            report=report,
            parties=job.parties,
            ids_digest=digest,
            deletes_from=job.deletes_from,
        )
        await self._journal.save(entry, named)
        self._services.log.info("request accepted", run=report.run, job=report.job)
        self._runs.lead(entry)
        return report.run
