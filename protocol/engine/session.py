"""One epoch at one party: its keys, its channels, and the scripts that run over them.

None of it is stored. When the epoch ends the whole object goes, and with it every half-finished
batch, so two attempts can never mix.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

from twinless.protocol.crypto.identity import PublicKey, SecretKey
from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.engine.effects import Call, Transmit
from twinless.protocol.engine.scheduler import Resume, Scheduler
from twinless.protocol.engine.script import Advance, Compute, OnTable, Pause, Receive, Send, Wait
from twinless.protocol.errors import bad_message
from twinless.protocol.wire.channel import ReliableChannel
from twinless.protocol.wire.codec import pack, unpack
from twinless.protocol.wire.frames import Channel, Header

#: What one peer's unread messages may weigh. Past it they go unacknowledged, and so come again.
MAX_UNREAD_BYTES = 512 * 2**20
_MESSAGE_OVERHEAD = 4096  # so that a flood of empty messages is bounded too


def decode_data(peer: str, message: bytes) -> tuple[Receive, bytes]:
    """The wait that a message satisfies, and its body."""
    try:
        match unpack(message):
            case (str(kind), int(index), bytes(body)) if len(kind) <= 64:
                return Receive(peer, kind, index), body
    except ValueError:
        pass
    raise bad_message(peer, "something that is not a message")


class Session:
    def __init__(
        self,
        keyring: Keyring,
        run: str,
        epoch: int,
        emit: Callable[[Transmit | Call], None],
        tickets: Iterator[int],
    ) -> None:
        self._keyring, self._run, self._epoch = keyring, run, epoch
        self._emit, self._tickets = emit, tickets
        self._ephemeral = SecretKey.generate()
        self.public_key = self._ephemeral.public
        self.scheduler = Scheduler(self._serve)
        self.progress = Advance(0, 0)
        self.channels: dict[str, ReliableChannel] = {}
        self._unsent: defaultdict[str, deque[tuple[Send, Resume]]] = defaultdict(deque)
        self._unread: dict[Receive, bytes] = {}
        self._unread_bytes: Counter[str] = Counter()
        self._readers: dict[Receive, Resume] = {}
        self._calls: dict[int, Resume] = {}
        self._paused: list[Resume] = []
        self._worked = False

    def connect(self, peer: str, ephemeral: bytes) -> None:
        try:
            keys = self._keyring.session_keys(
                peer, self._run, self._epoch, self._ephemeral, PublicKey(ephemeral)
            )
        except ValueError:
            raise bad_message(peer, "an unusable key") from None
        self.channels[peer] = ReliableChannel(keys, self._run, self._epoch)

    def close(self) -> None:
        """Let go of keys, frames and scripts now. On their cycles they could linger for long."""
        for held in (self.channels, self._unsent, self._unread, self._readers, self._calls):
            held.clear()
        self._paused.clear()
        del self._ephemeral

    def awaited(self) -> list[str]:
        """The peers from which a script needs a message, or room for one."""
        blocked = [peer for peer, queue in self._unsent.items() if queue]
        return sorted({wait.peer for wait in self._readers}.union(blocked))

    def tick(self) -> bool:
        """Send every peer a heartbeat. True if this party has been at work since the last."""
        while self._paused:
            self._paused.pop()(None)
        busy = self._worked or bool(self._calls)
        self._worked = False
        for peer, channel in self.channels.items():
            self._emit(Transmit(peer, channel.heartbeat(busy=busy)))
        return busy

    def receive(self, peer: str, header: Header, frame: bytes) -> bool | None:
        """Take a message or a heartbeat.

        None if it proves nothing (a repeat, a forgery); otherwise whether it shows progress.
        """
        channel = self.channels.get(peer)
        if channel is None or header.epoch != self._epoch:
            return None
        try:
            if header.channel is Channel.HEARTBEAT:
                return self._take_heartbeat(peer, channel, header, frame)
            full = self._unread_bytes[peer] > MAX_UNREAD_BYTES
            message = None if full else channel.receive(header, frame)
        except ValueError:
            return None
        if message is None:
            return None
        self._deliver(*decode_data(peer, message))
        return True

    def expects(self, ticket: int) -> bool:
        return ticket in self._calls

    def returned(self, ticket: int, result: Any) -> None:
        self._worked = True
        self._calls.pop(ticket)(result)

    def _take_heartbeat(
        self, peer: str, channel: ReliableChannel, header: Header, frame: bytes
    ) -> bool | None:
        heard = channel.receive_heartbeat(header, frame)
        if heard is None:
            return None
        heartbeat, lost = heard
        for again in lost:
            self._emit(Transmit(peer, again))
        self._flush(peer)
        return heartbeat.busy

    def _deliver(self, wait: Receive, body: bytes) -> None:
        if wait in self._readers:
            self._readers.pop(wait)(body)
        elif wait in self._unread:
            raise bad_message(wait.peer, "two versions of one message")
        else:
            self._unread[wait] = body
            self._unread_bytes[wait.peer] += len(body) + _MESSAGE_OVERHEAD

    def _flush(self, peer: str) -> None:
        channel, queue = self.channels[peer], self._unsent[peer]
        while queue and channel.has_room:
            message, resume = queue.popleft()
            self._emit(
                Transmit(peer, channel.send(pack((message.kind, message.index, message.body))))
            )
            resume(None)

    def _serve(self, wait: Wait, resume: Resume) -> None:
        match wait:
            case Send(peer=peer):
                self._unsent[peer].append((wait, resume))
                self._flush(peer)
            case Receive(peer=peer) if wait in self._unread:
                body = self._unread.pop(wait)
                self._unread_bytes[peer] -= len(body) + _MESSAGE_OVERHEAD
                resume(body)
            case Receive():
                self._readers[wait] = resume
            case Compute() | OnTable():
                ticket = next(self._tickets)
                self._calls[ticket] = resume
                self._emit(Call(ticket, wait))
            case Pause():
                self._paused.append(resume)
            case Advance():
                self.progress = wait
                resume(None)
