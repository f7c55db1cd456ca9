"""One party's daemon, whatever carries its messages and does its arithmetic."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from structlog.typing import FilteringBoundLogger

from twinless.daemon.journal.writer import Journal
from twinless.daemon.node.actions import Actions
from twinless.daemon.node.probes import Prober
from twinless.daemon.node.requests import RequestHandler
from twinless.daemon.node.router import FrameRouter
from twinless.daemon.node.tasks import background
from twinless.daemon.observability.monitor import Monitor
from twinless.daemon.outputs.outbox import Outbox
from twinless.daemon.runs.registry import Registry
from twinless.daemon.runs.services import Services
from twinless.daemon.settings.config import Config
from twinless.daemon.settings.loading import keyring_for
from twinless.daemon.transports import ControlTransport, PeerTransport
from twinless.daemon.workers.executor import Executor
from twinless.daemon.workers.table_processes import TableProcesses
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.run.states import ENGAGED

#: On the way out, how long runs that are committing get to finish.
_GRACE_SECONDS = 5


@asynccontextmanager
async def running(
    config: Config,
    key: SecretKey,
    transport: PeerTransport,
    control: ControlTransport,
    executor: Executor,
    table_processes: TableProcesses,
    monitor: Monitor,
    log: FilteringBoundLogger,
) -> AsyncIterator[None]:
    """Serve the party while the block lasts. Runs under way go on when it is next served."""
    keyring = keyring_for(config, key)
    async with Journal(config.state) as journal, background() as tasks:
        outbox = Outbox(journal, control, monitor, log)
        services = Services(
            config, keyring, transport, journal, outbox, executor, table_processes, monitor, log
        )
        runs = Registry(services, tasks)
        prober = Prober(config, keyring, services.send)
        router = FrameRouter(services, runs, prober)
        await runs.resume()
        tasks.create_task(transport.serve(router.take))
        tasks.create_task(router.serve())
        requests = RequestHandler(services, runs, Actions(services, runs), prober, tasks, key)
        tasks.create_task(control.serve(requests.handle))
        tasks.create_task(outbox.serve())
        yield
        for _ in range(_GRACE_SECONDS * 20):
            if not any(runner.state in ENGAGED for runner in runs.active.values()):
                break
            await asyncio.sleep(0.05)
