"""Answers the party's own requests, and sees to it that none of them acts twice.

A request ID names a piece of work, which succeeds once. A nonce names one attempt at it. The broker
may deliver any request again at any time, so the answer to each attempt is in the journal.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic_core import to_json

from twinless.daemon import clock
from twinless.daemon.control.messages import REQUEST_LIFETIME, Reply, Request
from twinless.daemon.journal import requests as memory
from twinless.daemon.journal.requests import Remembered
from twinless.daemon.node.actions import Actions
from twinless.daemon.node.probes import Prober
from twinless.daemon.report import Report
from twinless.daemon.runs.registry import Registry
from twinless.daemon.runs.services import Services
from twinless.daemon.transports import Responder
from twinless.protocol.crypto.hashing import derive
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.errors import InputError, TwinlessError

_WITHDRAWN = "the request was withdrawn before it ran."


@dataclass(frozen=True)
class _Replier:
    """Sends the replies to one request. As a watcher of a run, it passes the reports on."""

    request_id: str
    nonce: str | None
    respond: Responder

    def __call__(self, report: Report) -> None:
        self.send(final=report.over, report=report)

    def send(self, **fields: Any) -> None:
        self.respond(Reply(request_id=self.request_id, nonce=self.nonce, **fields))


class RequestHandler:
    def __init__(
        self,
        services: Services,
        runs: Registry,
        actions: Actions,
        prober: Prober,
        tasks: asyncio.TaskGroup,
        key: SecretKey,
    ) -> None:
        # Keyed, because the digest stays in the journal and a short list of IDs could be guessed.
        self._digest = partial(derive, "named IDs", key.scalar)
        self._journal, self._log = services.journal, services.log
        self._runs, self._prober, self._tasks = runs, prober, tasks
        self._actions = actions
        self._one_at_a_time = asyncio.Lock()

    async def handle(self, request: Request, respond: Responder, redelivered: bool) -> None:
        replier = _Replier(request.request_id, request.nonce, respond)
        if request.action == "check":
            self._tasks.create_task(self._check(replier))
            return
        # Shielded: a dropped connection must not leave a run in the journal that nothing runs.
        await asyncio.shield(self._handle(request, replier, redelivered))

    async def _check(self, replier: _Replier) -> None:
        replier.send(final=True, findings=await self._prober.ask_all())

    async def _handle(self, request: Request, replier: _Replier, redelivered: bool) -> None:
        async with self._one_at_a_time:
            try:
                answer, is_old = await self._answer(request, redelivered)
                if answer.run is None:
                    replier.send(final=True, error=answer.error, replayed=is_old)
                elif (runner := self._runs.get(answer.run)) and not runner.report.over:
                    runner.reporter.watch(replier)
                elif entry := await self._journal.by_run(answer.run):
                    # A client repeats its request while it waits, and then gets its own run.
                    is_old &= not await self._journal.transaction(
                        memory.has_started, request.request_id, answer
                    )
                    replier.send(final=entry.report.over, report=entry.report, replayed=is_old)
            except TwinlessError as error:  # the journal; the request will be delivered again
                replier.send(final=False, notice=str(error))
                raise

    async def _answer(self, request: Request, redelivered: bool) -> tuple[Remembered, bool]:
        """The request's run or refusal, and whether that was there before this delivery."""
        named = None if request.ids is None else to_json(request.ids)
        attempt = await self._identify(request, named)
        # Plain JSON may come without a nonce. Then each new message is a new request.
        may_be_repeat = request.nonce or redelivered
        seen = (
            await self._journal.transaction(memory.recall, attempt.key) if may_be_repeat else None
        )
        if request.action == "withdraw":
            return await self._withdraw(request, seen, attempt), False
        if seen and seen.content not in (None, attempt.content):
            error = "this nonce was used for a different request. Choose a new one."
            return replace(attempt, error=error), False
        if seen and seen.answered:
            if request.action == "cancel" and seen.run:
                await self._cancel_if_active(request, seen.run)  # a restart may have lost it
            return seen, True
        try:
            earlier = await self._earlier_run(request, attempt, interrupted=seen is not None)
            run = earlier or await self._act(request, attempt, named, interrupted=seen is not None)
            answer = replace(attempt, run=run)
        except InputError as error:
            self._log.warning("request refused", action=request.action)
            answer, earlier = replace(attempt, error=str(error)), None
        await self._journal.transaction(memory.remember, answer)
        return answer, earlier is not None

    async def _identify(self, request: Request, named: bytes | None) -> Remembered:
        digest = (await asyncio.to_thread(self._digest, named)).hex() if named else None
        content = memory.content_of(
            request.action,
            request.job if request.action == "run" else request.run,
            request.dry_run or request.revoke or request.force,
            digest,
        )
        key = derive("request", request.request_id, request.nonce or content, size=16)
        expires = request.expires or clock.now() + REQUEST_LIFETIME
        return Remembered(key, expires.timestamp(), content)

    async def _earlier_run(
        self, request: Request, attempt: Remembered, *, interrupted: bool
    ) -> str | None:
        """The run that already stands for the request's ID. A failed one makes way for a retry."""
        if request.action not in ("run", "undo"):
            return None
        entry = await self._journal.by_request(request.request_id)
        # An interrupted attempt had claimed the ID, so even a failed run under it is its own.
        if not entry or (entry.report.status == "failed" and not interrupted):
            return None
        claimed = await self._journal.transaction(memory.content_under, request.request_id)
        if claimed != attempt.content:
            raise InputError(
                f"this request ID was used for a different request (run {entry.report.run}). "
                "Choose a new one."
            )
        return entry.report.run

    async def _act(
        self, request: Request, attempt: Remembered, named: bytes | None, *, interrupted: bool
    ) -> str:
        await self._require_unexpired(request)
        if request.action == "cancel":  # nothing is written first, so it works on a full disk too
            return await self._actions.cancel(request)
        if request.action == "approve":
            if interrupted:
                raise InputError("the daemon was interrupted during this request. Make it again.")
            await self._journal.transaction(memory.remember, attempt)
            return await self._actions.approve(request)
        await self._journal.transaction(memory.claim_id, request.request_id, attempt)
        return await self._actions.start(request, named)

    async def _require_unexpired(self, request: Request) -> None:
        if not request.expires:
            return
        if request.expires <= clock.now():
            raise InputError(
                f"the request expired at {request.expires.isoformat(' ', 'seconds')}, before the "
                "daemon took it. Make a new one, and check that the two machines' clocks agree."
            )
        if request.expires.timestamp() <= await self._journal.transaction(memory.forgotten_until):
            raise InputError(
                f"the daemon remembers {memory.MAX_REMEMBERED:,} requests that expire later, and "
                "cannot tell whether this one is a repeat. Make a new one, with a later expiry."
            )

    async def _withdraw(
        self, request: Request, seen: Remembered | None, attempt: Remembered
    ) -> Remembered:
        if not request.nonce:
            return replace(attempt, error="a withdrawal needs the `nonce` of its request.")
        if not (seen and seen.answered):
            entry = await self._journal.by_request(request.request_id) if seen else None
            if seen and entry:
                seen = replace(seen, run=entry.report.run)
            else:
                seen = replace(attempt, content=None, error=_WITHDRAWN)
            await self._journal.transaction(memory.remember, seen)
        if seen.run:
            await self._cancel_if_active(request, seen.run)
        return seen

    async def _cancel_if_active(self, request: Request, run: str) -> None:
        """By the run's own ID: a request's ID may have passed to a later run."""
        if self._runs.get(run):
            with suppress(InputError):  # too late, as the run's report will show
                await self._actions.cancel(request.model_copy(update={"run": run}))
