"""The daemon on RabbitMQ."""

import asyncio
import signal
from contextlib import AsyncExitStack

import structlog

from twinless.daemon.broker.control import BrokerDesk
from twinless.daemon.broker.peers import BrokerPost
from twinless.daemon.control.messages import PeerFinding
from twinless.daemon.node.app import running
from twinless.daemon.node.probes import Prober
from twinless.daemon.node.tasks import background
from twinless.daemon.observability.monitor import Monitor
from twinless.daemon.settings.config import Config
from twinless.daemon.settings.loading import keyring_for, load_key
from twinless.daemon.workers.cluster import Cluster
from twinless.daemon.workers.executor import Executor
from twinless.daemon.workers.pool import Pool
from twinless.daemon.workers.table_processes import TableProcesses
from twinless.protocol.run.inbound import screen


async def serve(config: Config) -> None:
    """Serve until SIGTERM or SIGINT."""
    log = structlog.get_logger().bind(party=config.name)
    key = load_key(config)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    post, desk, monitor = BrokerPost(config), BrokerDesk(config, key), Monitor()

    def trouble() -> str | None:
        return "connecting to the broker" if desk.starting else post.trouble or desk.trouble

    async with AsyncExitStack() as stack:
        executor: Executor = await stack.enter_async_context(
            Cluster(config.cluster, config.cluster_tls, config.patience)
            if config.cluster
            else Pool(config.workers)
        )
        table_processes = await stack.enter_async_context(TableProcesses())
        tasks = await stack.enter_async_context(background())
        await stack.enter_async_context(
            running(config, key, post, desk, executor, table_processes, monitor, log)
        )
        if config.monitor:
            tasks.create_task(monitor.serve(config.monitor, trouble))
        log.info("serving", jobs=sorted(config.jobs), workers=executor.capacity)
        await stop.wait()
        log.info("stopping")


async def ask_peers(config: Config) -> list[PeerFinding]:
    """Probe the peers in the daemon's stead. It must not be running: this reads its queues."""
    keyring, post = keyring_for(config, load_key(config)), BrokerPost(config)
    prober = Prober(config, keyring, post.send)

    def take(peer: str, frame: bytes) -> None:
        arrival, notice = screen(keyring, peer, frame)
        if notice:
            post.send(peer, notice)
        if arrival:
            prober.take(arrival)

    async with background() as tasks:
        tasks.create_task(post.serve(take))
        return await prober.ask_all()
