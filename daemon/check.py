"""Tries all that a run needs, so that a fault shows now and not in the middle of one."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from twinless.daemon.broker.address import shared_address
from twinless.daemon.broker.client import BrokerClient
from twinless.daemon.broker.probe import probe_broker
from twinless.daemon.control.asking import check_request, last_reply
from twinless.daemon.control.messages import PeerFinding
from twinless.daemon.disk import require_writable
from twinless.daemon.journal.history import history
from twinless.daemon.journal.lock import daemon_is_running
from twinless.daemon.node.serve import ask_peers
from twinless.daemon.outputs.protect import ProtectList
from twinless.daemon.runs.terms import terms_of
from twinless.daemon.safe_errors import explain
from twinless.daemon.settings.config import Config, Job
from twinless.daemon.settings.loading import load_config, load_key
from twinless.daemon.tables.base import Source
from twinless.daemon.tables.opening import open_source
from twinless.daemon.workers.arithmetic import describe_arithmetic
from twinless.daemon.workers.cluster import Cluster
from twinless.protocol.errors import InputError, TwinlessError

#: Seconds for our own daemon to ask the peers and answer.
DAEMON_PATIENCE = 30


@dataclass(frozen=True)
class Finding:
    subject: str
    #: A note is no fault, but may not be what the operator meant.
    verdict: Literal["ok", "failed", "skipped", "note"]
    #: What was found; for a failure, the cause and the remedy.
    text: str


def examine(path: Path) -> Iterator[Finding]:
    """Goes on after a failure, as far as the later checks can do without the earlier."""
    try:
        config = load_config(path, needs=[])
    except InputError as error:
        yield Finding("configuration", "failed", str(error))
        return
    if config.jobs:
        yield Finding("configuration", "ok", f"{config.name}, with {', '.join(config.jobs)}")
    else:
        yield Finding("jobs", "failed", f"there are none. Add a [jobs.NAME] to {path}.")
    yield (key := _attempt("key", lambda: str(load_key(config).public)))
    yield _attempt("state", partial(_try_state, config.state))
    yield _attempt("arithmetic", describe_arithmetic)
    for name, job in config.jobs.items():
        yield from _terms_findings(config.name, name, job)
        yield from _source_findings(path, name)
        yield _attempt(f"output of {name}", partial(require_writable, job.output, "output"))
    if config.cluster:
        yield _attempt("cluster", lambda: asyncio.run(_try_cluster(config)))

    try:
        config = load_config(path, needs=["peers", "control"])
        problems = asyncio.run(probe_broker(config))
    except TwinlessError as error:
        problems = [str(error)]
    for problem in problems:
        yield Finding("broker", "failed", problem)
    if not problems:
        url = shared_address(config).url
        yield Finding("broker", "ok", f"{url.scheme}://{url.host}:{url.port}{url.raw_path}")
    if problems or key.verdict == "failed":
        yield Finding("peers", "skipped", f"fix the {'broker' if problems else 'key'} first")
        return
    try:
        daemon_is_up, answers = asyncio.run(_ask_peers(config))
    except TwinlessError as error:
        yield Finding("peers", "failed", str(error))
        return
    if daemon_is_up:
        yield Finding("daemon", "ok", "up; it asked the peers, with the settings it started on")
    else:
        yield Finding("daemon", "skipped", "not up; start it with `twinless serve`")
    yield from dict.fromkeys(map(_peer_finding, answers))
    asked = {(answer.peer, answer.job) for answer in answers}
    for name, job in config.jobs.items():
        if any((peer, name) not in asked for peer in job.parties if peer != config.name):
            yield Finding(f"job {name}", "failed", "it is newer than the daemon. Restart that.")


def _attempt(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, "ok", check())
    except Exception as error:
        return Finding(subject, "failed", str(explain(error)))


def _try_state(state: Path) -> str:
    require_writable(state, "state")
    history(state, limit=1)
    return str(state)


def _terms_findings(me: str, name: str, job: Job) -> Iterator[Finding]:
    terms = terms_of(me, job).plain().items()
    yield Finding(f"terms of {name}", "ok", "; ".join(f"{term} {value}" for term, value in terms))
    if job.led_by != me and "keep" in job.model_fields_set:
        text = f"it does not count, since {job.led_by} leads the job. Agree on a rule with it."
        yield Finding(f"keep of {name}", "note", text)


def _source_findings(path: Path, name: str) -> list[Finding]:
    """Reads every row, as a run does, and so also finds repeated IDs and cells that do not fit."""
    try:
        config = load_config(path, needs=["sources"], job=name)
        job = config.jobs[name]
        # The copy of the rows belongs where a run would put it, if there is such a place yet.
        home = config.state if config.state.is_dir() else None
        with TemporaryDirectory(prefix="twinless-check-", dir=home) as work:
            source = open_source(job, "check", Path(work))
            snapshot = source.read()
            source.check_privileges()
            protected = [_try_protect(name, job.protect, job, source)] if job.protect else []
    except Exception as error:
        return [Finding(f"source of {name}", "failed", str(explain(error)))]
    columns = snapshot.columns
    more = f" and {len(columns) - 6} more" if len(columns) > 6 else ""
    text = f"{snapshot.rows:,} rows; compares {', '.join(columns[:6])}{more}"
    return [Finding(f"source of {name}", "ok", text), *protected]


def _try_protect(name: str, path: Path, job: Job, source: Source) -> Finding:
    subject = f"protect of {name}"
    try:
        listed = ProtectList(job, source)
        found, unknown = len(listed.rows()), listed.count_unknown()
    except InputError as error:
        return Finding(subject, "failed", str(error))
    text = f"the source has {found:,} of the {found + unknown:,} IDs in {path}"
    return Finding(subject, "note" if unknown else "ok", text)


async def _try_cluster(config: Config) -> str:
    assert config.cluster
    cluster = Cluster(config.cluster, config.cluster_tls, config.patience)
    return f"{config.cluster}, with {await cluster.count_workers():,} worker(s)"


async def _ask_peers(config: Config) -> tuple[bool, list[PeerFinding]]:
    """Whether our daemon is up, and the peers' answers: through it if so, since it reads them."""
    async with BrokerClient(config, load_key(config)) as client:
        # The daemon may be on another machine, or here but cut off from the broker.
        if await client.daemon_is_up() or daemon_is_running(config.state):
            return True, await _ask_daemon(client)
    return False, await ask_peers(config)


async def _ask_daemon(client: BrokerClient) -> list[PeerFinding]:
    try:
        async with asyncio.timeout(DAEMON_PATIENCE):
            return (await last_reply(client.follow(check_request()))).findings or []
    except TimeoutError:
        raise TwinlessError(
            "this party's daemon does not answer. See its log; if the key or the broker has "
            "changed since it started, restart it."
        ) from None


def _peer_finding(answer: PeerFinding) -> Finding:
    peer = f"peer {answer.peer}"
    if answer.verdict == "ok":
        return Finding(peer, "ok", f"agrees on {answer.job}" if answer.job else "up; no shared job")
    whole_peer = answer.verdict in ("down", "wrong_key") or not answer.job
    return Finding(peer if whole_peer else f"{peer}, job {answer.job}", "failed", answer.text)
