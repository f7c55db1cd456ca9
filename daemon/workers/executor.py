"""The one interface through which batch work leaves the event loop."""

from typing import Any, Protocol

from twinless.protocol.engine.script import Compute


class Executor(Protocol):
    @property
    def capacity(self) -> int:
        """How many calls can run at once."""

    async def compute(self, run: str, work: Compute) -> Any:
        """The result, or a `TwinlessError`. A lost worker is made up for.

        If the function is a `WorkerState`'s method, each worker is sent that object once.
        """

    async def forget(self, run: str) -> None:
        """Drop the run's states from every worker."""
