"""Straight-line protocol code that does no I/O.

A *script* is a generator. It yields what it needs (a message, a computation, room to send) and is
resumed with the answer, so each stage reads like its page in the docs:

    query = yield from compute(keys.encrypt, values)
    yield from send(peer, Query(values=query), batch)
    answer = yield from receive(peer, Answer, batch)

Below a script, delivery is exactly once; a restart discards the script and begins a new one.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from twinless.protocol.errors import bad_message
from twinless.protocol.wire.codec import Message

T = TypeVar("T")
M = TypeVar("M", bound=Message)
P = ParamSpec("P")

#: Seconds between the ticks that the driver gives the engine.
TICK = 0.5


class WorkerState:
    """An object with keys, which goes to each worker once rather than with every call.

    `compute(state.method, ...)` runs on the worker's own copy, which may cache what it unpacks
    (`functools.cached_property`) and is dropped when the run ends. Never change one.
    """


@dataclass(frozen=True)
class Send:
    peer: str
    kind: str
    index: int
    body: bytes


@dataclass(frozen=True)
class Receive:
    peer: str
    kind: str
    index: int


@dataclass(frozen=True)
class Compute:
    """Call a pure function on any worker. It may be tried again if that worker dies."""

    function: Callable[..., Any]
    args: tuple[Any, ...]


@dataclass(frozen=True)
class OnTable:
    """Call a function on the run's data, in the process that holds the party's table."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    #: Whether to keep trying until it works. Otherwise its error fails the run.
    binding: bool = False


@dataclass(frozen=True)
class Pause:
    """Wait for the next tick."""


@dataclass(frozen=True)
class Together:
    scripts: Iterable["Script[Any]"]
    limit: int | None


@dataclass(frozen=True)
class Advance:
    done: int
    total: int


Wait: TypeAlias = Send | Receive | Compute | OnTable | Pause | Together | Advance
Script: TypeAlias = Generator[Wait, Any, T]


def send(peer: str, message: Message, index: int = 0) -> Script[None]:
    """Send `message`, once the channel has room. Its class and `index` name it within the epoch."""
    yield Send(peer, type(message).__name__, index, message.encode())


def receive(peer: str, kind: type[M], index: int = 0) -> Script[M]:
    body: bytes = yield Receive(peer, kind.__name__, index)
    try:
        return kind.decode(body)
    except ValueError:
        raise bad_message(peer, f"a malformed {kind.__name__}") from None


def exchange(peers: Sequence[str], message: M) -> Script[dict[str, M]]:
    """Send `message` to every peer, and receive one of its class from each."""
    for peer in peers:
        yield from send(peer, message)
    received = {}
    for peer in peers:
        received[peer] = yield from receive(peer, type(message))
    return received


def compute(function: Callable[P, T], *args: P.args, **_: P.kwargs) -> Script[T]:
    """Run a module's function or a `WorkerState`'s method on a worker; arguments by position."""
    result: T = yield Compute(function, args)
    return result


def on_table(function: Callable[Concatenate[Any, P], T], *args: P.args, **_: P.kwargs) -> Script[T]:
    """Run `function(data, *args)` where the table is. Calls run one at a time, in order."""
    result: T = yield OnTable(function, args)
    return result


def pause() -> Script[None]:
    yield Pause()


def together(scripts: Iterable[Script[T]], limit: int | None = None) -> Script[list[T]]:
    """Run scripts side by side, starting them in order and at most `limit` at a time."""
    results: list[T] = yield Together(scripts, limit)
    return results


def advance(done: int, total: int) -> Script[None]:
    """Report how far the current stage has come."""
    yield Advance(done, total)
