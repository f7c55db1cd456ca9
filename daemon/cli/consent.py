"""Commands with which a person approves a plan, or takes a removal back."""

from pathlib import Path
from typing import Annotated

import typer

from twinless.daemon.cli.options import DEFAULT_CONFIG, ConfigFile, Json, RunId
from twinless.daemon.cli.terminal import count, print_json, say
from twinless.protocol.kinds import Kind


def approve(
    run: RunId,
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the approval back.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Say yes to the removals that a run planned.

    Read report.html and plan.csv in the run's output folder first. Approving removes nothing:
    the next run removes the approved rows that are still duplicates. An approval lasts 30 days,
    and only while both rows of a pair stay unchanged.

    It records who approved and when, and needs no daemon, broker or password.
    """
    from twinless.daemon.cli.summary import show_next_steps
    from twinless.daemon.control.asking import current_user, summary_of
    from twinless.daemon.journal import history
    from twinless.daemon.settings.loading import load_config

    settings, who = load_config(config, needs=[]), current_user()
    report = history.approve(settings.state, run, who, revoke=revoke)
    planned = summary_of(report).planned
    if as_json:
        approval = report.approvals[-1].model_dump(mode="json")
        print_json(approval | {"job": report.job, "planned": planned})
        return
    plan = f"the {count(planned, 'removal')} that run {report.run} planned"
    job = settings.jobs.get(report.job)
    if revoke:
        say(f"Took back the approval of {plan}, as {who}.", "bold green")
        say("Rows that a run has already removed stay removed until `twinless undo`.")
        for other in history.history(settings.state):
            if other.job == report.job and other.kind is Kind.REMOVE and not other.over:
                say(f"Run {other.run} is under way, and may have used the approval. To stop it:")
                say(f"twinless cancel {other.run}")
    else:
        say(f"Approved {plan}, as {who}.", "bold green")
        say("Approving removes nothing by itself.")
        show_next_steps(report)
    if job and not job.needs_approval:
        say()
        say(
            f"Runs of {report.job} do not wait for {settings.name}'s approval. To make them wait, "
            "set `approve = true` in the job.",
            label=("Note: ", "bold yellow"),
        )


def undo(
    run: RunId,
    ids: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Restore only these rows: one ID a line; - for stdin."),
    ] = None,
    alone: Annotated[
        bool, typer.Option("--alone", help="Restore at this party only, and tell no peer.")
    ] = False,
    job: Annotated[
        str | None,
        typer.Option("--job", metavar="JOB", help="The run's job, if the journal lacks the run."),
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Restore the rows that a run removed.

    Any party may ask. The rows come back at every party or at none. Each party that approves
    removals must ask too, within 30 days; until then this names them and exits with status 3.

    --alone is for when the peers are gone. It needs no daemon and no broker. If the journal is
    lost, it restores a table from its archive: give the run's whole ID.
    """
    from twinless.daemon.api import records
    from twinless.daemon.control.id_list import read_ids
    from twinless.daemon.settings.loading import load_config

    settings, named = load_config(config, needs=[] if alone else ["control"]), None
    if ids is not None:
        job = records.job_of_run(settings, run, job, alone=alone)
        named = read_ids(ids, settings.jobs[job].id_columns)
    if alone:
        from twinless.daemon.cli.summary import show_outcome

        show_outcome(records.undo_alone(config, run, named, job), as_json)
    else:
        from twinless.daemon.cli.requests import follow_run
        from twinless.daemon.control.asking import undo_request

        follow_run(settings, undo_request(run, named), None, as_json)
