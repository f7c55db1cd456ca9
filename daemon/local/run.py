"""Plays every party on this machine: the daemon's own code, over memory instead of a broker."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Literal, Unpack

import structlog

from twinless.daemon.control.asking import OnReport, current_user, summary_of
from twinless.daemon.control.messages import Request
from twinless.daemon.journal.history import history
from twinless.daemon.local import results
from twinless.daemon.local.errors import check_file
from twinless.daemon.local.jobs import JOB, JobOptions, configs_for
from twinless.daemon.local.memory import MemoryControl, MemoryNetwork, MemoryPeers, Tap
from twinless.daemon.node.app import running
from twinless.daemon.observability.monitor import Monitor
from twinless.daemon.report import Failure, Report, Summary
from twinless.daemon.settings.config import Config
from twinless.daemon.tables.spec import TableSpec
from twinless.daemon.workers.executor import Executor
from twinless.daemon.workers.pool import Pool
from twinless.daemon.workers.table_processes import TableProcesses
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.errors import InputError, TwinlessError
from twinless.protocol.parties import MAX_PARTIES


async def run_local(
    tables: Mapping[str, TableSpec],
    out: Path,
    *,
    match: Literal["ordered", "unordered"],
    ids: Sequence[str | list[str]] | None = None,
    protect: Path | None = None,
    dry_run: bool = False,
    on_report: OnReport | None = None,
    tap: Tap | None = None,
    pool: AbstractAsyncContextManager[Executor] | None = None,
    **options: Unpack[JobOptions],
) -> Report:
    """Run one job on `tables`, by party; the first leads. Returns the leader's last report.

    Each party's outputs go to out/<party>, and a dry run's to out/dry-run/<party>. `ids` and
    `protect` spell IDs as the first table does. With `tap` and `pool`, the demo watches the run.
    """
    _check_tables(tables)
    out = out / results.DRY_RUN if dry_run else out
    results.check_room(tables, out, protect, dry_run)
    request = Request(
        request_id=JOB,
        job=JOB,
        ids=None if ids is None else list(ids),
        dry_run=dry_run,
        requested_by=current_user(),
    )
    keys = {party: SecretKey.generate() for party in tables}
    with results.scratch_in(out) as scratch:
        configs = configs_for(tables, keys, scratch, match, protect, options)
        async with pool or Pool() as executor, _federation(configs, keys, executor, tap) as control:
            async for reply in control.follow(request):
                assert reply.report is not None
                report = reply.report
                if on_report:
                    on_report(report)
                # A daemon would try its commit for ever; here nothing outlives the scratch folder.
                if report.failure and all(spec.apply == "files" for spec in tables.values()):
                    break
            if report.failure:
                raise await _cause(report.failure, configs)
        made = {party: it.jobs[JOB].output / report.run for party, it in configs.items()}
        summary = summary_of(report)
        summary.notes += _blank_notes(made, summary.party)
        results.deliver(summary, made, tables, out)
    return report


def _blank_notes(made: Mapping[str, Path], leader: str) -> list[str]:
    """The summary is the leader's, which counts only its own blank rows."""
    summaries = (
        Summary.model_validate_json((folder / "summary.json").read_bytes())
        for party, folder in made.items()
        if party != leader
    )
    return [
        f"{it.party} has no value in {it.blank:,} of the common rows, so they match no row."
        for it in summaries
        if it.blank
    ]


def _check_tables(tables: Mapping[str, TableSpec]) -> None:
    if not 2 <= len(tables) <= MAX_PARTIES:
        raise InputError(f"a run takes 2 to {MAX_PARTIES} tables, not {len(tables)}.")
    for spec in tables.values():
        if not spec.is_database:
            check_file(spec.path)
    results.check_names(tables)


@asynccontextmanager
async def _federation(
    configs: Mapping[str, Config], keys: Mapping[str, SecretKey], pool: Executor, tap: Tap | None
) -> AsyncIterator[MemoryControl]:
    """Serve every party from one pool, and yield the first one's control transport."""
    network, controls = MemoryNetwork(tap), [MemoryControl() for _ in configs]
    quiet = structlog.wrap_logger(
        None, wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL)
    )
    async with AsyncExitStack() as stack:
        for (party, config), control in zip(configs.items(), controls, strict=True):
            table_processes = await stack.enter_async_context(TableProcesses(restock=False))
            transport = MemoryPeers(network, party)
            await stack.enter_async_context(
                running(
                    config, keys[party], transport, control, pool, table_processes, Monitor(), quiet
                )
            )
        yield controls[0]


async def _cause(failure: Failure, configs: Mapping[str, Config]) -> TwinlessError:
    """The error in the words of the party that found it; all the others were told far less."""
    party = failure.party
    if failure.share is not None:  # a daemon's words are about 30 days of runs, and a default
        return TwinlessError(
            f"the run found duplicates in up to {failure.share:.0%} of the common rows, and "
            f"`max_removed` allows {100 * (configs[party].jobs[JOB].max_removed or 0):g}% of "
            f"{party}'s rows. Check that the compared columns tell rows apart, or raise the limit.",
            failure.reason,
            party,
        )
    for _ in range(100):
        if failure.finder is None:
            break
        await asyncio.sleep(0.05)
        reports = history(configs[failure.finder].state)
        if reports and reports[0].failure:
            party, failure = failure.finder, reports[0].failure
    kind = InputError if failure.bad_input else TwinlessError
    return kind(f"{party}: {failure.text}", failure.reason, failure.party)
