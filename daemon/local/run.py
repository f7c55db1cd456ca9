"""Plays every party on this machine: the daemon's own code, over memory instead of a broker."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, Literal

import structlog

from twinless.daemon.control.asking import summary_of
from twinless.daemon.control.messages import Request
from twinless.daemon.journal.history import history
from twinless.daemon.local import results
from twinless.daemon.local.memory import MemoryControl, MemoryNetwork, MemoryPeers, Tap
from twinless.daemon.node.app import running
from twinless.daemon.observability.monitor import Monitor
from twinless.daemon.report import Failure, Report
from twinless.daemon.settings.config import Config, Job
from twinless.daemon.tables.spec import TableSpec
from twinless.daemon.workers.pool import Pool
from twinless.daemon.workers.table_processes import TableProcesses
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.errors import InputError, TwinlessError
from twinless.protocol.parties import MAX_PARTIES

_JOB = "local"


async def run_local(
    tables: Mapping[str, TableSpec],
    out: Path,
    *,
    match: Literal["ordered", "unordered"],
    method: Literal["oblivious", "classic"] = "oblivious",
    align: Literal["private", "open"] = "private",
    max_removed: float | None = None,
    ids: Sequence[str | list[str]] | None = None,
    dry_run: bool = False,
    on_report: Callable[[Report], None] | None = None,
    tap: Tap | None = None,
) -> Report:
    """Run one job on `tables`, by party; the first leads. Returns the leader's last report.

    Writes out/<party>/kept.* and removed.*, out/groups.csv and out/summary.json.
    """
    _check_tables(tables)
    if not dry_run:
        results.check_room(tables, out)
    settings = {"match": match, "method": method, "align": align}
    request = Request(
        request_id=_JOB,
        job=_JOB,
        ids=None if ids is None else list(ids),
        dry_run=dry_run,
    )
    with results.scratch_in(None if dry_run else out) as scratch:
        keys = {party: SecretKey.generate() for party in tables}
        configs = {
            party: _config(
                party,
                keys,
                scratch,
                spec,
                max_removed=1 if max_removed is None else max_removed,
                **settings,
            )
            for party, spec in tables.items()
        }
        async with _federation(configs, keys, tap) as control:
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
        if not dry_run:
            made = {party: it.jobs[_JOB].output / report.run for party, it in configs.items()}
            results.deliver(summary_of(report), made, tables, out)
    return report


def _check_tables(tables: Mapping[str, TableSpec]) -> None:
    if not 2 <= len(tables) <= MAX_PARTIES:
        raise InputError(f"a run takes 2 to {MAX_PARTIES} tables, not {len(tables)}.")
    for spec in tables.values():
        there = not spec.is_database and os.access(spec.path, os.F_OK)
        if there and not (spec.path.is_file() or spec.path.is_dir()):
            raise InputError(f"{spec.source} is a pipe or a device. Save the table as a file.")
    results.check_names(tables)


def _config(
    party: str, keys: Mapping[str, SecretKey], scratch: Path, spec: TableSpec, **settings: Any
) -> Config:
    """Not validated: a party here has a file's name, which need not suit a queue."""
    home = scratch / party
    table = {name: getattr(spec, name) for name in TableSpec.model_fields}
    job = Job.model_construct(**table | settings, parties=tuple(keys), output=home / "out")
    peers = {peer: str(key.public) for peer, key in keys.items() if peer != party}
    values: dict[str, Any] = {"state": home / "state", "peers": peers, "jobs": {_JOB: job}}
    return Config.model_construct(name=party, **values)


@asynccontextmanager
async def _federation(
    configs: Mapping[str, Config], keys: Mapping[str, SecretKey], tap: Tap | None
) -> AsyncIterator[MemoryControl]:
    """Serve every party from one pool, and yield the first one's desk."""
    network, controls = MemoryNetwork(tap), [MemoryControl() for _ in configs]
    quiet = structlog.wrap_logger(
        None, wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL)
    )
    async with AsyncExitStack() as stack:
        pool = await stack.enter_async_context(Pool())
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
    for _ in range(100):
        if failure.finder is None:
            break
        await asyncio.sleep(0.05)
        reports = history(configs[failure.finder].state)
        if reports and reports[0].failure:
            party, failure = failure.finder, reports[0].failure
    kind = InputError if failure.bad_input else TwinlessError
    return kind(f"{party}: {failure.text}", failure.reason, failure.party)
