"""What all the runs of one daemon share."""

from dataclasses import dataclass

from structlog.typing import FilteringBoundLogger

from twinless.daemon.journal.writer import Journal
from twinless.daemon.observability.monitor import Monitor
from twinless.daemon.outputs.outbox import Outbox
from twinless.daemon.settings.config import Config
from twinless.daemon.transports import PeerTransport
from twinless.daemon.workers.executor import Executor
from twinless.daemon.workers.table_processes import TableProcesses
from twinless.protocol.crypto.keys import Keyring


@dataclass(frozen=True)
class Services:
    config: Config
    keyring: Keyring
    transport: PeerTransport
    journal: Journal
    outbox: Outbox
    executor: Executor
    table_processes: TableProcesses
    monitor: Monitor
    log: FilteringBoundLogger

    def send(self, peer: str, frame: bytes) -> None:
        self.monitor.frame(peer, "sent", len(frame))
        self.transport.send(peer, frame)
