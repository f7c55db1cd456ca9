"""msgpack with a schema: the one way in which bytes from outside become objects."""

from collections.abc import Sized
from typing import Any, Self

import msgpack
from pydantic import BaseModel, ConfigDict

MAX_ITEMS = 4096  # in one list or map; whatever grows with the rows travels as packed bytes


def pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value)
    return packed


def unpack(data: bytes) -> Any:
    """Raises ValueError on anything but one well-formed value."""
    items = 0

    def counted(container: Sized) -> Sized:
        # A byte on the wire can become an object of 60, so their number is bounded in all.
        nonlocal items
        items += 1 + len(container)
        if items > 4 * MAX_ITEMS:
            raise ValueError("too many items")
        return container

    try:
        return msgpack.unpackb(
            data,
            use_list=False,
            list_hook=counted,
            object_hook=counted,
            max_array_len=MAX_ITEMS,
            max_map_len=MAX_ITEMS,
            max_ext_len=0,
        )
    except (msgpack.UnpackException, TypeError, OverflowError) as error:
        raise ValueError("not msgpack") from error


class Message(BaseModel):
    """Something that one party says to another. Its class name is its name on the wire.

    Fields are strict, and sequences are tuples.
    """

    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", hide_input_in_errors=True)

    def encode(self) -> bytes:
        return pack(self.model_dump())

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Raises ValueError unless `data` holds exactly this class's fields."""
        return cls.model_validate(unpack(data))
