"""Clients of a party's own daemon. They need its configuration and its key."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Iterable
from contextlib import aclosing, closing
from os import PathLike
from pathlib import Path

from twinless.daemon.api.portal import Portal, block
from twinless.daemon.broker.client import BrokerClient
from twinless.daemon.control import asking
from twinless.daemon.control.asking import Id, OnReport
from twinless.daemon.control.messages import RemovalCommand, Request
from twinless.daemon.report import Report, Summary
from twinless.daemon.settings.loading import load_config, load_key


class AsyncClient:
    """Each call has a connection of its own, so there is nothing to open or close."""

    def __init__(self, config: str | PathLike[str] = "twinless.toml") -> None:
        self._config = load_config(Path(config), needs=["control"])
        self._key = load_key(self._config)

    async def daemon_is_up(self) -> bool:
        async with self._connect() as connection:
            return await connection.daemon_is_up()

    async def run(
        self,
        job: str,
        *,
        ids: Iterable[Id] | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
        on_report: OnReport | None = None,
        timeout: float | None = None,  # noqa: ASYNC109 (the same call as the blocking one)
    ) -> Summary:
        """Request a run and `wait` for it."""
        request = asking.run_request(self._config, job, ids, dry_run, request_id)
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
        request = asking.run_request(self._config, job, ids, dry_run, request_id)
        async with self._connect() as connection:
            await connection.submit(request)
        return request

    async def wait(
        self,
        request: Request,
        *,
        on_report: OnReport | None = None,
        timeout: float | None = None,  # noqa: ASYNC109
    ) -> Summary:
        """Raises TwinlessError if the run fails. After a TimeoutError the run goes on."""
        async with asyncio.timeout(timeout), self._connect() as connection:
            report = await asking.last_report(connection.follow(request), on_report)
        return asking.summary_of(report)

    async def cancel(self, run: str) -> Report:
        """Stop a run at every party. Raises TwinlessError if it is too late."""
        async with self._connect() as connection:
            report = await asking.last_report(connection.follow(asking.cancel_request(run)))
        asking.confirm_cancelled(report)
        return report

    async def removals(self, *, follow: bool = False) -> AsyncGenerator[RemovalCommand, None]:
        """The waiting commands. One leaves the queue only when the next is asked for."""
        async with self._connect() as connection, aclosing(connection.removals(follow)) as commands:
            async for command in commands:
                yield command

    def _connect(self) -> BrokerClient:
        return BrokerClient(self._config, self._key)


class Client:
    """`AsyncClient`, blocking. `on_report` is called from another thread."""

    def __init__(self, config: str | PathLike[str] = "twinless.toml") -> None:
        self._client = AsyncClient(config)

    def daemon_is_up(self) -> bool:
        return block(self._client.daemon_is_up())

    def run(
        self,
        job: str,
        *,
        ids: Iterable[Id] | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
        on_report: OnReport | None = None,
        timeout: float | None = None,
    ) -> Summary:
        return block(
            self._client.run(
                job,
                ids=ids,
                dry_run=dry_run,
                request_id=request_id,
                on_report=on_report,
                timeout=timeout,
            )
        )

    def submit(
        self,
        job: str,
        *,
        ids: Iterable[Id] | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Request:
        return block(self._client.submit(job, ids=ids, dry_run=dry_run, request_id=request_id))

    def wait(
        self, request: Request, *, on_report: OnReport | None = None, timeout: float | None = None
    ) -> Summary:
        return block(self._client.wait(request, on_report=on_report, timeout=timeout))

    def cancel(self, run: str) -> Report:
        return block(self._client.cancel(run))

    def removals(self, *, follow: bool = False) -> Generator[RemovalCommand, None, None]:
        commands = self._client.removals(follow=follow)
        with closing(Portal()) as portal:
            try:
                while command := portal.call(anext(commands, None)):
                    yield command
            finally:
                portal.call(commands.aclose())
