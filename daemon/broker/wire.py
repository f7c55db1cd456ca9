"""Cleans what the broker sends before the AMQP library reads it.

A publisher chooses a message's routing key, properties and size. The library closes the whole
connection over any that it cannot decode, before the message can be acknowledged, so that one
such message would block its queue for good. It also gathers a body of any size in memory.
"""

import asyncio
import struct
from collections.abc import Callable
from contextlib import suppress

#: The `type` of a message whose body was too large, and has been left out.
OVERSIZED = "oversized"

_HEAD = struct.Struct(">BHI")  # a frame's kind, channel and size
_END = b"\xce"
_METHOD, _HEADER, _BODY = 1, 2, 3
_MAX_FRAME = 2**24
_DELIVER, _GET_OK = struct.pack(">HH", 60, 60), struct.pack(">HH", 60, 71)
_BLOCKED, _UNBLOCKED = struct.pack(">HH", 10, 60), struct.pack(">HH", 10, 61)
# Properties go by their bit in the flags, and lie in falling order.
_TABLE, _OCTETS, _TYPE = 13, (12, 11), 5
_KEPT = (10, 9, 7)  # correlation_id, reply_to, message_id


def _past_text(data: bytes, start: int) -> int:
    return start + 1 + data[start]


def _without_routing_key(method: bytes) -> bytes:
    tag = _past_text(method, 4) if method.startswith(_DELIVER) else 4
    exchange = tag + 9
    return method[:exchange] + b"\0\0" + method[_past_text(method, _past_text(method, exchange)) :]


def _plain_properties(header: bytes) -> dict[int, bytes]:
    """Those of the kept properties that are text, by their bit."""
    flags, start, kept = int.from_bytes(header[12:14]), 14, {}
    with suppress(IndexError):
        for bit in range(15, min(_KEPT) - 1, -1):
            if not flags >> bit & 1:
                continue
            if bit == _TABLE:
                end = start + 4 + int.from_bytes(header[start : start + 4])
            else:
                end = start + 1 if bit in _OCTETS else _past_text(header, start)
            if bit in _KEPT and end <= len(header):
                with suppress(UnicodeDecodeError):
                    header[start + 1 : end].decode()
                    kept[bit] = header[start:end]
            start = end
    return kept


class CleanReader:
    """Stands in for the connection's `StreamReader`, as far as the library uses it."""

    def __init__(
        self, reader: asyncio.StreamReader, max_body: int, on_block: Callable[[bool], None]
    ) -> None:
        self._reader = reader
        self._max_body = max_body
        self._on_block = on_block
        self._head = self._rest = b""
        #: Channels whose current message is oversized.
        self._skipping: set[int] = set()

    def at_eof(self) -> bool:
        return self._reader.at_eof()

    async def readexactly(self, count: int) -> bytes:
        """The library reads a frame's head in pieces, and then the rest at once."""
        while not self._rest:
            await self._next_frame()
        if self._head:
            piece, self._head = self._head[:count], self._head[count:]
        else:
            piece, self._rest = self._rest[:count], self._rest[count:]
        return piece

    async def _next_frame(self) -> None:
        kind, channel, size = _HEAD.unpack(await self._reader.readexactly(_HEAD.size))
        if size > _MAX_FRAME:
            raise ConnectionError("the other side does not speak AMQP 0-9-1")
        rest = await self._reader.readexactly(size + 1)
        if kind == _BODY and channel in self._skipping:
            return
        if kind == _HEADER:
            rest = self._clean_header(channel, rest[:-1]) + _END
        elif kind == _METHOD and rest.startswith((_DELIVER, _GET_OK)):
            rest = _without_routing_key(rest)
        elif kind == _METHOD and rest.startswith((_BLOCKED, _UNBLOCKED)):
            self._on_block(rest.startswith(_BLOCKED))  # the library offers no callback for this
        self._head, self._rest = _HEAD.pack(kind, channel, len(rest) - 1), rest

    def _clean_header(self, channel: int, header: bytes) -> bytes:
        size, properties = int.from_bytes(header[4:12]), _plain_properties(header)
        self._skipping.discard(channel)
        if size > self._max_body:
            self._skipping.add(channel)
            size, properties[_TYPE] = 0, bytes([len(OVERSIZED)]) + OVERSIZED.encode()
        flags = sum(1 << bit for bit in properties)
        return header[:4] + struct.pack(">QH", size, flags) + b"".join(properties.values())
