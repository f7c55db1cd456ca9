"""Decides whether this party follows a run that a peer has opened."""

from collections import Counter
from contextlib import suppress
from datetime import date, timedelta

from twinless.daemon import clock
from twinless.daemon.journal.stored import Entry, count_joined
from twinless.daemon.report import Report
from twinless.daemon.runs.outcome import refused
from twinless.daemon.runs.registry import Registry
from twinless.daemon.runs.services import Services
from twinless.daemon.runs.terms import agreed_job, terms_of
from twinless.daemon.settings.config import Job
from twinless.protocol.errors import Reason, TwinlessError, bad_message
from twinless.protocol.kinds import Kind
from twinless.protocol.run.inbound import InboundFrame
from twinless.protocol.wire.control import Hello

#: For each peer and day. Later ones are answered but leave no trace, so they cannot fill the disk.
_RECORDED_REFUSALS = 200


class Admission:
    def __init__(self, services: Services, runs: Registry) -> None:
        self._services, self._config, self._runs = services, services.config, runs
        self._refusals: Counter[tuple[str, date]] = Counter()

    async def admit(self, inbound: InboundFrame, hello: Hello) -> Entry:
        """Follow the run that `hello` opens, or return it as failed, with the reason."""
        purpose = hello.purpose.model_dump()
        report = Report(run=inbound.header.run, **purpose, status="waiting", created=clock.now())
        try:
            job = agreed_job(self._config, report.leader, report.job, hello.terms)
            await self._check(report, job)
        except TwinlessError as error:
            return await self._refuse(Entry(report=report, parties=(report.leader,)), error)
        report.terms = dict(terms_of(self._config.name, job).plain().items())
        entry = Entry(report=report, parties=job.parties, deletes_from=job.deletes_from)
        self._runs.follow(entry).deliver(inbound)
        return entry

    async def _check(self, report: Report, job: Job) -> None:
        leader, limits, undo = report.leader, self._config.limits, report.kind is Kind.UNDO
        if undo != (report.undoes is not None) or not (undo or leader == job.led_by):
            raise bad_message(leader, "a run that it may not start")
        # Twice the limit, because a follower may end a run later than its leader does.
        if len(self._runs.led_by(leader)) >= 2 * limits.runs:
            raise TwinlessError(
                f"{leader} leads too many runs here already. Raise limits.runs to allow more.",
                Reason.BUSY,
            )
        since = clock.now() - timedelta(days=1)
        joined = await self._services.journal.transaction(count_joined, report, since)
        if joined >= limits.daily_runs:
            raise TwinlessError(
                f'this party has joined {joined:,} runs of "{report.job}" in the last 24 hours. '
                "Wait, or raise limits.daily_runs.",
                Reason.LIMIT,
            )

    async def _refuse(self, entry: Entry, error: TwinlessError) -> Entry:
        report = entry.report
        entry = refused(entry, error, self._config.name)
        self._refusals[report.leader, report.created.date()] += 1
        if self._refusals[report.leader, report.created.date()] <= _RECORDED_REFUSALS:
            where = {"run": report.run, "job": report.job, "peer": report.leader}
            self._services.log.warning("run refused", **where, reason=error.reason.value)
            with suppress(TwinlessError):  # the answer matters more than the record
                await self._services.journal.save(entry)
        return entry
