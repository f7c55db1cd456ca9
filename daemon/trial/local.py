"""Plays every party on this machine: the daemon's own code, over memory instead of a broker."""

import asyncio
import logging
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, Literal

import structlog

from twinless.daemon.control.messages import Request
from twinless.daemon.insight.monitor import Monitor
from twinless.daemon.journal import history
from twinless.daemon.node.running import running
from twinless.daemon.report import Failure, Report
from twinless.daemon.runs import samples
from twinless.daemon.settings.config import Config, Job
from twinless.daemon.tables.spec import TableSpec
from twinless.daemon.trial.memory import MemoryDesk, MemoryNetwork, MemoryPost, Tap
from twinless.daemon.workers.hosts import TableHosts
from twinless.daemon.workers.pool import Pool
from twinless.protocol.cast import MAX_PARTIES
from twinless.protocol.errors import InputError, TwinlessError
from twinless.protocol.identity import SecretKey

_JOB = "local"
_LEADERS_FILES = ("groups.csv", "summary.json")


async def run_local(
    tables: Mapping[str, TableSpec],
    out: Path,
    *,
    match: Literal["ordered", "unordered"],
    method: Literal["oblivious", "classic"] = "oblivious",
    group: Literal["ffdhe3072", "ffdhe2048"] = "ffdhe3072",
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
    _check_parties(tables, out)
    settings = {"match": match, "method": method, "group": group, "align": align}
    request = Request(
        request_id=_JOB,
        job=_JOB,
        ids=None if ids is None else list(ids),
        dry_run=dry_run,
        samples=True,
    )
    with _scratch(None if dry_run else out) as scratch:
        keys = {party: SecretKey.generate() for party in tables}
        configs = {
            party: _config(party, keys, scratch, spec, max_removed=max_removed, **settings)
            for party, spec in tables.items()
        }
        async with _federation(configs, keys, tap) as desk:
            async for reply in desk.follow(request):
                assert reply.report is not None
                report = reply.report
                if on_report:
                    on_report(report)
            if report.failure:
                raise await _cause(report.failure, configs)
        report.samples = samples.take(configs[report.leader].state, report.run)
        if not dry_run:
            _collect(report, configs, out)
    return report


@contextmanager
def _scratch(parent: Path | None) -> Iterator[Path]:
    """A private folder; inside `parent`, so that results can be renamed into place."""
    if parent:
        parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".twinless-", dir=parent) as folder:
        yield Path(folder).absolute()


def _check_parties(tables: Mapping[str, TableSpec], out: Path) -> None:
    if not 2 <= len(tables) <= MAX_PARTIES:
        raise InputError(f"a run takes 2 to {MAX_PARTIES} tables, not {len(tables)}.")
    for party in tables:
        if party in ("", ".", "..", *_LEADERS_FILES) or "/" in party or not party.isprintable():
            raise InputError(f"{party!r} cannot name a party's folder. Choose another name.")
    folders = {(out / party).resolve() for party in tables}
    for spec in tables.values():
        path = spec.path.resolve()
        among_outputs = path.parent in folders and path.name.startswith(("kept.", "removed."))
        if among_outputs or path in [(out / name).resolve() for name in _LEADERS_FILES]:
            raise InputError(f"the results would overwrite {spec.source}. Choose another folder.")


def _config(
    party: str, keys: Mapping[str, SecretKey], scratch: Path, spec: TableSpec, **settings: Any
) -> Config:
    """Not validated: a party here has a file's name, which need not suit a queue."""
    home = scratch / party
    table = {name: getattr(spec, name) for name in TableSpec.model_fields}
    job = Job.model_construct(**table, **settings, parties=tuple(keys), output=home / "out")
    peers = {peer: str(key.public) for peer, key in keys.items() if peer != party}
    values: dict[str, Any] = {"state": home / "state", "peers": peers, "jobs": {_JOB: job}}
    return Config.model_construct(name=party, **values)


@asynccontextmanager
async def _federation(
    configs: Mapping[str, Config], keys: Mapping[str, SecretKey], tap: Tap | None
) -> AsyncIterator[MemoryDesk]:
    """Serve every party from one pool, and yield the first one's desk."""
    network, desks = MemoryNetwork(tap), [MemoryDesk() for _ in configs]
    quiet = structlog.wrap_logger(
        None, wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL)
    )
    async with AsyncExitStack() as stack:
        pool = await stack.enter_async_context(Pool())
        for (party, config), desk in zip(configs.items(), desks, strict=True):
            hosts = await stack.enter_async_context(TableHosts(restock=False))
            post = MemoryPost(network, party)
            await stack.enter_async_context(
                running(config, keys[party], post, desk, pool, hosts, Monitor(), quiet)
            )
        yield desks[0]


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


def _collect(report: Report, configs: Mapping[str, Config], out: Path) -> None:
    assert report.summary is not None
    for party, config in configs.items():
        results = config.jobs[_JOB].output / report.run
        (out / party).mkdir(mode=0o750, exist_ok=True)
        for path in results.iterdir():
            if path.name == "groups.csv":
                shutil.move(path, out / path.name)
            elif path.name != "summary.json":
                shutil.move(path, out / party / path.name)
    report.summary.output = str(out)
    (out / "summary.json").write_bytes(report.summary.as_file())
