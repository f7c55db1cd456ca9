"""Turns an error into its message, its JSON and its exit status."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import typer

from twinless.daemon.cli.terminal import complain
from twinless.protocol.errors import InputError, TwinlessError

#: The exit status when a run or an undo waits for a person.
WAITING = 3


def fail(error: TwinlessError, as_json: bool = False) -> int:
    """Tell of `error`, and return the exit status. The JSON has the shape of a failed run's."""
    complain(str(error))
    bad_input = isinstance(error, InputError)
    if as_json:
        about = {"reason": error.reason, "party": error.culprit, "text": str(error)}
        failure = about | {"bad_input": bad_input, "finder": None}
        with suppress(BrokenPipeError):  # on one line, since it may end a stream of JSON Lines
            print(json.dumps({"status": "failed", "failure": failure}))
    return 2 if bad_input else 1


@contextmanager
def no_further_json() -> Iterator[None]:
    """For a failure that the report on standard output already states."""
    try:
        yield
    except TwinlessError as error:
        raise typer.Exit(fail(error)) from None
