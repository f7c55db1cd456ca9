"""What the engine asks of the program that drives it."""

from dataclasses import dataclass

from twinless.protocol.engine.script import Compute, OnTable


@dataclass(frozen=True)
class Transmit:
    peer: str
    frame: bytes


@dataclass(frozen=True)
class Call:
    """Start the work, and hand its result or its error to `Party.returned`."""

    ticket: int
    work: Compute | OnTable


@dataclass(frozen=True)
class Halt:
    """Stop every call under way; the epoch is over."""
