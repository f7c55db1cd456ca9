"""A frame: a plain header, and a sealed body that is bound to it.

The header's layout, the encryption of control messages and the two notices stay the same in every
wire version, so that daemons of different versions can at least tell each other so.
"""

import re
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from twinless.protocol.crypto.aead import seal, unseal

WIRE_VERSION = 2
#: The most that one message may hold. RabbitMQ 4 carries 16 MiB.
MAX_MESSAGE_BYTES = 12 * 2**20
MAX_FRAME_BYTES = MAX_MESSAGE_BYTES + 1024

_LAYOUT = struct.Struct(">HB32sIQ")
# The UTC date and time, then 64 random bits. It becomes a folder's name, so it is checked here.
RUN_ID_PATTERN = "[0-9]{8}-[0-9]{6}-[0-9a-f]{16}"
_RUN_ID = re.compile(RUN_ID_PATTERN.encode())


class Channel(IntEnum):
    CONTROL = 0  # under the identity keys
    WRONG_VERSION = 1  # a notice, under the identity keys, and never answered
    WRONG_KEY = 2  # a notice that cannot be sealed, so a mere hint
    DATA = 3  # a script's message, under the session's keys
    HEARTBEAT = 4  # acknowledgements and a sign of life, under the session's keys


@dataclass(frozen=True)
class Header:
    channel: Channel
    run: str
    epoch: int
    #: Counts the frames of a session's channel, from 0.
    position: int = 0
    version: int = WIRE_VERSION

    def pack(self) -> bytes:
        return _LAYOUT.pack(
            self.version, self.channel, self.run.encode(), self.epoch, self.position
        )

    @classmethod
    def parse(cls, frame: bytes) -> Self:
        """Raises ValueError if `frame` is not a frame."""
        if not _LAYOUT.size <= len(frame) <= MAX_FRAME_BYTES:
            raise ValueError("not the size of a frame")
        version, channel, run, epoch, position = _LAYOUT.unpack_from(frame)
        if not _RUN_ID.fullmatch(run):
            raise ValueError("not a run's ID")
        return cls(Channel(channel), run.decode(), epoch, position, version)


def encrypt_frame(key: bytes, header: Header, body: bytes) -> bytes:
    """`key` is particular to the run, the sender and the recipient; the header binds the rest."""
    plain = header.pack()
    return plain + seal(key, body, plain)


def decrypt_frame(key: bytes, frame: bytes) -> bytes:
    """The body of a frame. Raises ValueError if any bit of it was changed."""
    return unseal(key, frame[_LAYOUT.size :], frame[: _LAYOUT.size])
