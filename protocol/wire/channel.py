"""Exactly-once delivery to one peer for one epoch, over a relay that loses, repeats and reorders.

Data messages are numbered and kept until acknowledged. Both ends send a heartbeat on every tick,
which says how many messages have gone out and which have not come in. A message is sent again, as
the identical bytes, only when a later heartbeat has overtaken it: there is no timer to tune, and a
slow link causes no repeats.
"""

from dataclasses import dataclass
from itertools import islice

from pydantic import NonNegativeInt

from twinless.protocol.crypto.keys import KeyPair
from twinless.protocol.wire.codec import Message
from twinless.protocol.wire.frames import Channel, Header, decrypt_frame, encrypt_frame

MAX_UNACKNOWLEDGED_BYTES = 48 * 2**20
_MAX_MISSING = 256


class Heartbeat(Message):
    #: Messages sent so far.
    sent: NonNegativeInt
    #: Every message before this one has arrived.
    received: NonNegativeInt
    #: Messages still missing after the recipient's first `heartbeats_heard` heartbeats.
    missing: tuple[int, ...]
    heartbeats_heard: NonNegativeInt
    #: Whether the sender has done any work since its last heartbeat.
    busy: bool


@dataclass
class _Pending:
    frame: bytes
    heartbeats_before: int


class ReliableChannel:
    def __init__(self, keys: KeyPair, run: str, epoch: int) -> None:
        self._keys, self._run, self._epoch = keys, run, epoch
        self._sent = self._heartbeats_sent = self._pending_bytes = 0
        self._pending: dict[int, _Pending] = {}
        self._received = self._heartbeats_heard = self._announced = 0
        self._ahead: set[int] = set()

    @property
    def has_room(self) -> bool:
        return self._pending_bytes < MAX_UNACKNOWLEDGED_BYTES

    @property
    def has_gaps(self) -> bool:
        """Whether the peer says that it has sent messages which have not come."""
        return self._received < self._announced

    def send(self, message: bytes) -> bytes:
        frame = self._encrypt(Channel.DATA, self._sent, message)
        self._pending[self._sent] = _Pending(frame, self._heartbeats_sent)
        self._pending_bytes += len(frame)
        self._sent += 1
        return frame

    def receive(self, header: Header, frame: bytes) -> bytes | None:
        """The message in `frame`, or None for a repeat. Raises ValueError for a forgery."""
        if header.position < self._received or header.position in self._ahead:
            return None
        message = decrypt_frame(self._keys.incoming, frame)
        self._ahead.add(header.position)
        while self._received in self._ahead:
            self._ahead.remove(self._received)
            self._received += 1
        return message

    def heartbeat(self, *, busy: bool) -> bytes:
        gaps = (at for at in range(self._received, self._announced) if at not in self._ahead)
        heartbeat = Heartbeat(
            sent=self._sent,
            received=self._received,
            missing=tuple(islice(gaps, _MAX_MISSING)),
            heartbeats_heard=self._heartbeats_heard,
            busy=busy,
        )
        self._heartbeats_sent += 1
        return self._encrypt(Channel.HEARTBEAT, self._heartbeats_sent - 1, heartbeat.encode())

    def receive_heartbeat(
        self, header: Header, frame: bytes
    ) -> tuple[Heartbeat, list[bytes]] | None:
        """A new heartbeat and the frames to send again, or None for an old one. As `receive`."""
        if header.position < self._heartbeats_heard:
            return None
        heartbeat = Heartbeat.decode(decrypt_frame(self._keys.incoming, frame))
        self._heartbeats_heard, self._announced = header.position + 1, heartbeat.sent
        for position in [at for at in self._pending if at < heartbeat.received]:
            self._pending_bytes -= len(self._pending.pop(position).frame)
        lost = []
        for position in heartbeat.missing:
            pending = self._pending.get(position)
            if pending and pending.heartbeats_before < min(
                heartbeat.heartbeats_heard, self._heartbeats_sent
            ):
                pending.heartbeats_before = self._heartbeats_sent
                lost.append(pending.frame)
        return heartbeat, lost

    def _encrypt(self, channel: Channel, position: int, body: bytes) -> bytes:
        header = Header(channel, self._run, self._epoch, position)
        return encrypt_frame(self._keys.outgoing, header, body)
