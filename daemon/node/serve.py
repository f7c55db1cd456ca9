"""The daemon on RabbitMQ."""

import asyncio
import signal
from contextlib import AsyncExitStack

import structlog

from twinless.daemon.broker.control import BrokerControl
from twinless.daemon.broker.peers import BrokerPeers
from twinless.daemon.control.messages import PeerFinding
from twinless.daemon.node.app import running
from twinless.daemon.node.probes import Prober
from twinless.daemon.node.tasks import background
from twinless.daemon.observability.monitor import Monitor
from twinless.daemon.settings.config import Config
from twinless.daemon.settings.loading import keyring_for, load_key
from twinless.daemon.workers.arithmetic import describe_arithmetic
from twinless.daemon.workers.cluster import Cluster
from twinless.daemon.workers.executor import Executor
from twinless.daemon.workers.pool import Pool
from twinless.daemon.workers.table_processes import TableProcesses
from twinless.protocol.run.inbound import inspect_frame


async def serve(config: Config) -> None:
    """Serve until SIGTERM or SIGINT."""
    log = structlog.get_logger().bind(party=config.name)
    key = load_key(config)
    arithmetic = describe_arithmetic()
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    transport, control, monitor = BrokerPeers(config), BrokerControl(config, key), Monitor()

    def trouble() -> str | None:
        return (
            "connecting to the broker" if control.starting else transport.trouble or control.trouble
        )

    async with AsyncExitStack() as stack:
        executor: Executor = await stack.enter_async_context(
            Cluster(config.cluster, config.cluster_tls, config.patience)
            if config.cluster
            else Pool(config.workers)
        )
        table_processes = await stack.enter_async_context(TableProcesses())
        tasks = await stack.enter_async_context(background())
        await stack.enter_async_context(
            running(config, key, transport, control, executor, table_processes, monitor, log)
        )
        if config.monitor:
            tasks.create_task(monitor.serve(config.monitor, trouble))
        log.info(
            "serving", jobs=sorted(config.jobs), workers=executor.capacity, arithmetic=arithmetic
        )
        await stop.wait()
        log.info("stopping")


async def ask_peers(config: Config) -> list[PeerFinding]:
    """Probe the peers while the daemon is down. Frames of runs stay in the queues for it."""
    keyring, transport = keyring_for(config, load_key(config)), BrokerPeers(config)
    prober = Prober(config, keyring, transport.send)

    def take(peer: str, frame: bytes) -> bool:
        inbound, notice = inspect_frame(keyring, peer, frame)
        if notice:
            transport.send(peer, notice)
        return inbound is not None and prober.take(inbound)

    async with background() as tasks:
        tasks.create_task(transport.serve_some(take))
        return await prober.ask_all()
