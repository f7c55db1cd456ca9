"""The `twinless` command. A command imports what it needs only when it runs, to start quickly."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

import typer

from twinless.daemon.cli.app import app
from twinless.daemon.cli.errors import fail
from twinless.daemon.safe_errors import explain
from twinless.protocol.errors import InputError


def main(args: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if args is None:  # the process is ours, and most of a short command's CPU is its start and end
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    # Looked for here, since bad usage stops the parser before it has read every option.
    as_json = "--json" in (sys.argv[1:] if args is None else args)
    try:
        return app(args, prog_name="twinless", standalone_mode=False) or 0
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "twinless"
        cause = " ".join(error.format_message().split())
        text = f"{cause[:1].lower()}{cause[1:]}\nSee `{command} --help`."
        return fail(InputError(text), as_json)
    except Exception as error:
        return fail(explain(error), as_json)
