"""What the commands share: a few options, and the way into asynchronous work."""

import os
from collections.abc import Coroutine
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from twinless.protocol.errors import InputError

T = TypeVar("T")

DEFAULT_CONFIG = Path("twinless.toml")
LOG_LEVELS = ("debug", "info", "warning", "error", "critical")
RUN_HELP = "A run's ID, the start of it, or a request's ID."

ConfigFile = Annotated[
    Path, typer.Option("--config", "-c", metavar="FILE", help="This party's configuration.")
]
Json = Annotated[bool, typer.Option("--json", help="Give the result as JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Make a plan, and remove nothing.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help=RUN_HELP)]


def start_logs(default: str, json: bool | None = None) -> None:
    from twinless.daemon.observability.logs import configure_logs

    level = os.environ.get("TWINLESS_LOG", "").lower() or default
    if level not in LOG_LEVELS:
        raise InputError(f"TWINLESS_LOG should be one of {', '.join(LOG_LEVELS)}.")
    configure_logs(level, json)


def finish(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` to its end. On SIGTERM, as on Ctrl-C, it tidies up before the command exits."""
    import asyncio
    import signal

    start_logs("critical")  # a command tells of its own failure, in plain words
    with asyncio.Runner() as runner:
        task = runner.get_loop().create_task(work)
        runner.get_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        try:
            return runner.run(asyncio.wait_for(task, None))
        except asyncio.CancelledError:
            raise typer.Exit(128 + signal.SIGTERM) from None
