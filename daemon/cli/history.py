"""Commands that read this party's journal, whether or not its daemon runs."""

from typing import Annotated

import typer

from twinless.daemon.cli.options import DEFAULT_CONFIG, RUN_HELP, ConfigFile, Json
from twinless.daemon.cli.terminal import print_json, tell


def status(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help=RUN_HELP)] = None,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many runs to list; 0 lists all.")
    ] = 20,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Show runs past and present, or one in full."""
    from twinless.daemon.api.records import find_run, is_last_done, is_partly_undone
    from twinless.daemon.cli.records import show_record, show_records
    from twinless.daemon.cli.summary import show_next_steps
    from twinless.daemon.journal.history import history
    from twinless.daemon.journal.lock import daemon_is_running
    from twinless.daemon.settings.loading import load_config

    state = load_config(config, needs=[]).state
    reports = history(state, limit or None) if run is None else [find_run(state, run)]
    if as_json:
        fields = [report.model_dump(mode="json") for report in reports]
        print_json(fields if run is None else fields[0])
    elif run is None:
        show_records(reports, {it.run for it in reports if is_partly_undone(state, it)})
        if limit and len(reports) == limit:
            tell(f"These are the newest {limit}; --limit 0 lists all.")
    else:
        show_record(reports[0], is_partly_undone(state, reports[0]))
        if reports[0].status == "done" and is_last_done(state, reports[0]):
            show_next_steps(reports[0])
    if not all(report.over for report in reports) and not daemon_is_running(state):
        tell("The daemon is not up. Unfinished runs go on when `twinless serve` starts.")


def explain(
    parts: Annotated[
        list[str], typer.Argument(metavar="ID...", help="The row's ID: a part for each ID column.")
    ],
    job: Annotated[
        str | None, typer.Option("--job", metavar="JOB", help="Look only at this job's source.")
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Tell whether a row was removed, and why.

    Names the run, the twin that stayed, who asked, who approved, and any undo. It reads only the
    journal, so it needs no daemon, broker or password.
    """
    from twinless.daemon.api.records import explain_row
    from twinless.daemon.cli.explanation import show_explanation
    from twinless.daemon.settings.loading import load_config

    settings = load_config(config, needs=[])
    row, found = parts[0] if len(parts) == 1 else parts, explain_row(settings, parts, job)
    if as_json:
        removals = [removal.model_dump(mode="json") for removal in found]
        print_json({"id": row, "removed": any(not it.undone for it in found), "removals": removals})
    else:
        show_explanation(row, found, settings)
