"""Clients of a party's own daemon. They need its configuration, and its key to reach the broker."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from contextlib import aclosing, closing
from functools import cached_property, wraps
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from twinless.daemon.api import records
from twinless.daemon.api.notebook import report_frame
from twinless.daemon.api.portal import Portal, block
from twinless.daemon.control import asking
from twinless.daemon.control.asking import Id, OnReport
from twinless.daemon.control.messages import RemovalCommand, Request
from twinless.daemon.journal import history
from twinless.daemon.journal.access import exists
from twinless.daemon.journal.explain import RemovedRow
from twinless.daemon.report import Report, Summary
from twinless.daemon.settings.config import Config
from twinless.daemon.settings.loading import find_job, load_config, load_key
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.errors import InputError

if TYPE_CHECKING:
    from twinless.daemon.broker.client import BrokerClient
    from twinless.daemon.check import Finding

P = ParamSpec("P")
T = TypeVar("T")


class Outcome(Summary):
    """A run's summary as a client gets it. In a notebook it shows the run's report."""

    #: Whether the request's ID had succeeded before, so that nothing was done again.
    replayed: bool = False

    def _repr_html_(self) -> str | None:
        try:
            page = Path(self.output, "report.html").read_text("utf-8") if self.output else None
        except OSError:  # the outputs are on another machine
            return None
        return page and report_frame(page)


class AsyncClient:
    """Each call has a connection of its own, so there is nothing to open or close."""

    def __init__(self, config: str | PathLike[str] = "twinless.toml") -> None:
        self._path = Path(config).absolute()
        self._config = load_config(self._path, needs=[])

    async def daemon_is_up(self) -> bool:
        async with self._connect() as connection:
            return await connection.daemon_is_up()

    async def check(self) -> "list[Finding]":
        """Try everything that a run needs. A fault is a finding, not an exception."""
        from twinless.daemon.check import examine

        return await asyncio.to_thread(lambda: list(examine(self._path)))

    async def run(
        self,
        job: str,
        *,
        ids: Iterable[Id] | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
        on_report: OnReport | None = None,
        timeout: float | None = None,  # noqa: ASYNC109 (the same call as the blocking one)
    ) -> Outcome:
        """Request a run and `wait` for it."""
        request = self._run_request(job, ids, dry_run, request_id)
        return await self.wait(request, on_report=on_report, timeout=timeout)

    async def submit(
        self,
        job: str,
        *,
        ids: Iterable[Id] | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Request:
        """Request a run, and return once the broker holds the request."""
        request = self._run_request(job, ids, dry_run, request_id)
        async with self._connect() as connection:
            await connection.submit(request)
        return request

    async def wait(
        self,
        request: Request,
        *,
        on_report: OnReport | None = None,
        timeout: float | None = None,  # noqa: ASYNC109
    ) -> Outcome:
        """Raises TwinlessError if the run fails. After a TimeoutError the run goes on."""
        _check_request(request)
        async with asyncio.timeout(timeout), self._connect() as connection:
            reply = await asking.last_reply(connection.follow(request), on_report)
        return Outcome(**dict(asking.summary_of(asking.report_of(reply))), replayed=reply.replayed)

    async def withdraw(self, request: Request) -> Report | None:
        """Take a request back, or cancel its run. Returns that run's report, if there is one."""
        _check_request(request)
        async with self._connect() as connection:
            reply = await connection.withdraw(request)
        return reply.report if reply else None

    async def cancel(self, run: str, *, force: bool = False) -> Report:
        """Stop a run at every party. Raises TwinlessError if it is too late."""
        _check_run(run)
        report = await self._ask(asking.cancel_request(run, force))
        asking.confirm_cancelled(report)
        return report

    async def approve(self, run: str, *, revoke: bool = False) -> Report:
        """Say yes to a run's plan, or take that back: in the journal, or else by the daemon."""
        _check_run(run)
        state, who = self._config.state, asking.current_user()
        if await asyncio.to_thread(exists, state):
            return await asyncio.to_thread(history.approve, state, run, who, revoke=revoke)
        return await self._ask(asking.approve_request(run, revoke))

    async def undo(
        self,
        run: str,
        *,
        ids: Iterable[Id] | None = None,
        alone: bool = False,
        job: str | None = None,
        timeout: float | None = None,  # noqa: ASYNC109
    ) -> Outcome:
        """Restore a run's rows at every party, or `alone` at this one.

        `job` is for an undo alone of a run that the journal lacks.
        """
        _check_run(run)
        if not alone:
            return await self.wait(asking.undo_request(run, ids), timeout=timeout)
        report = await asyncio.to_thread(records.undo_alone, self._path, run, ids, job)
        return Outcome(**dict(asking.summary_of(report)))

    async def status(self, run: str) -> Report:
        _check_run(run)
        return await asyncio.to_thread(records.find_run, self._config.state, run)

    async def runs(self, limit: int | None = 20) -> list[Report]:
        """Newest first."""
        return await asyncio.to_thread(history.history, self._config.state, limit or None)

    async def explain(self, id: Id, *, job: str | None = None) -> list[RemovedRow]:
        """Each removal of a row, oldest first; none if it was never removed."""
        return await asyncio.to_thread(records.explain_row, self._config, id, job)

    async def removals(
        self, *, follow: bool = False, run: str | None = None
    ) -> AsyncGenerator[RemovalCommand, None]:
        """The waiting commands. One leaves the queue only when the next is asked for.

        With `run`: that run's commands again, from the journal.
        """
        if run is not None:
            _check_run(run)
            if follow:
                raise InputError("a run's commands have an end. Give `run` or `follow`, not both.")
            for command in await asyncio.to_thread(records.commands_of, self._config, run):
                yield command
            return
        async with self._connect() as connection, aclosing(connection.removals(follow)) as commands:
            async for command in commands:
                yield command

    def _run_request(
        self, job: str, ids: Iterable[Id] | None, dry_run: bool, request_id: str | None
    ) -> Request:
        find_job(self._config, job).require_leader(self._config.name, job)
        return asking.run_request(self._config, job, ids, dry_run, request_id)

    async def _ask(self, request: Request) -> Report:
        async with self._connect() as connection:
            return await asking.last_report(connection.follow(request))

    def _connect(self) -> "BrokerClient":
        from twinless.daemon.broker.client import BrokerClient  # slow to import

        return BrokerClient(*self._secrets)

    @cached_property
    def _secrets(self) -> tuple[Config, SecretKey]:
        """Loaded late, since the calls that use only the journal need no password and no key."""
        config = load_config(self._path, needs=["control"])
        return config, load_key(config)


def _check_run(run: object) -> None:
    if not isinstance(run, str):
        raise InputError(
            f"`run` should be a run's ID as text, such as `outcome.run`, not {type(run).__name__}."
        )


def _check_request(request: object) -> None:
    if not isinstance(request, Request):
        raise InputError(
            f"`request` should be what `submit` returned, not {type(request).__name__}. "
            "If you have only its ID, `status(request_id)` shows its run."
        )


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Awaitable[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return block(method(self._client, *args, **kwargs))

    return call


class Client:
    """`AsyncClient`, blocking. `on_report` is called from another thread."""

    def __init__(self, config: str | PathLike[str] = "twinless.toml") -> None:
        self._client = AsyncClient(config)

    daemon_is_up = _blocking(AsyncClient.daemon_is_up)
    check = _blocking(AsyncClient.check)
    run = _blocking(AsyncClient.run)
    submit = _blocking(AsyncClient.submit)
    wait = _blocking(AsyncClient.wait)
    withdraw = _blocking(AsyncClient.withdraw)
    cancel = _blocking(AsyncClient.cancel)
    approve = _blocking(AsyncClient.approve)
    undo = _blocking(AsyncClient.undo)
    status = _blocking(AsyncClient.status)
    runs = _blocking(AsyncClient.runs)
    explain = _blocking(AsyncClient.explain)

    def removals(
        self, *, follow: bool = False, run: str | None = None
    ) -> Generator[RemovalCommand, None, None]:
        commands = self._client.removals(follow=follow, run=run)
        with closing(Portal()) as portal:
            try:
                while command := portal.call(anext(commands, None)):
                    yield command
            finally:
                portal.call(commands.aclose())
