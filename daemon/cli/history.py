"""Commands that work on this party's journal, whether or not its daemon runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from twinless.daemon.cli.options import DEFAULT_CONFIG, RUN_HELP, ConfigFile, Json, RunId
from twinless.daemon.cli.terminal import count, print_json, say, tell
from twinless.protocol.errors import InputError

if TYPE_CHECKING:
    from twinless.daemon.report import Report


def status(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help=RUN_HELP)] = None,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many runs to list; 0 lists all.")
    ] = 20,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Show runs past and present, or one in full."""
    from twinless.daemon.cli.records import show_record, show_records
    from twinless.daemon.journal.history import history
    from twinless.daemon.journal.lock import daemon_is_running
    from twinless.daemon.settings.loading import load_config

    state = load_config(config, needs=[]).state
    if run is None:
        reports = history(state, limit or None)
        if as_json:
            print_json([report.model_dump(mode="json") for report in reports])
        else:
            show_records(reports)
        if limit and len(reports) == limit and not as_json:
            tell(f"These are the newest {limit}; --limit 0 lists all.")
    else:
        reports = [_find(state, run)]
        if as_json:
            print_json(reports[0].model_dump(mode="json"))
        else:
            show_record(reports[0])
    if not all(report.over for report in reports) and not daemon_is_running(state):
        tell("The daemon is not up. Unfinished runs go on when `twinless serve` starts.")


def undo(run: RunId, config: ConfigFile = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """Put back the rows that this party deleted in a run.

    It is for jobs with apply = "delete". It changes only this party's table: each peer undoes
    the run for itself.
    """
    run_id, restored = _undo(config, run)
    if as_json:
        print_json({"run": run_id, "restored": restored})
    elif not restored:
        say(f"Nothing to put back: the archive holds no rows of run {run_id}.")
    else:
        say(f"Put back {count(restored, 'row')} of run {run_id}.")
        tell("Only this party's table changed. To stay in line, each peer undoes the run too.")


def _find(state: Path, name: str) -> "Report":
    from twinless.daemon.journal.history import look_up
    from twinless.daemon.journal.lock import daemon_is_running

    try:
        return look_up(state, name)
    except InputError as error:
        if daemon_is_running(state):
            raise
        raise InputError(f"{error}\nA queued request shows only once the daemon is up.") from None


def _undo(config: Path, run: str) -> tuple[str, int]:
    from twinless.daemon.runs.alone import undo_alone
    from twinless.daemon.settings.loading import load_config

    report = _find(load_config(config, needs=[]).state, run)
    done = undo_alone(load_config(config, needs=["sources"], job=report.job), report, None, None)
    return report.run, done.summary.restored if done.summary else 0
