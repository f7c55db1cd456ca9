"""Commands that start and stop runs, and that take their removal commands."""

from pathlib import Path
from typing import Annotated

import typer

from twinless.daemon.cli.errors import no_further_json
from twinless.daemon.cli.options import DEFAULT_CONFIG, ConfigFile, DryRun, Json, RunId, finish
from twinless.daemon.cli.terminal import print_json, say
from twinless.protocol.errors import InputError

NoWait = Annotated[bool, typer.Option("--no-wait", help="Return once the request is queued.")]


def run(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A job that this party leads.")],
    ids: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Examine only these rows: one ID a line; - for stdin."),
    ] = None,
    dry_run: DryRun = False,
    no_wait: NoWait = False,
    request_id: Annotated[
        str | None,
        typer.Option(metavar="ID", help="A name for the request. Each name succeeds only once."),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Then withdraw the request or cancel the run."),
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Run a job with the peers, and print its summary.

    If a party holds duplicates back, as for approval, this says who must act and exits with
    status 3. Ctrl-C stops only the waiting; `twinless cancel` stops the run.
    """
    from datetime import timedelta

    from twinless.daemon.cli import requests
    from twinless.daemon.control.asking import run_request
    from twinless.daemon.control.id_list import read_ids
    from twinless.daemon.control.messages import REQUEST_LIFETIME
    from twinless.daemon.settings.loading import find_job, load_config

    lifetime = REQUEST_LIFETIME
    if timeout is not None:
        if not timeout > 0:
            raise InputError("--timeout should be a number of seconds above 0.")
        lifetime = timedelta(seconds=min(timeout, lifetime.total_seconds()))
    settings = load_config(config, needs=[])
    find_job(settings, job).require_leader(settings.name, job)
    settings = load_config(config, needs=["control"])
    named = None if ids is None else read_ids(ids, settings.jobs[job].id_columns)
    request = run_request(settings, job, named, dry_run, request_id, lifetime)
    if no_wait:
        requests.queue(settings, request, as_json)
    else:
        requests.follow_run(settings, request, timeout, as_json)


def cancel(
    run: RunId,
    no_wait: NoWait = False,
    force: Annotated[
        bool, typer.Option("--force", help="Give up at this party, even after it has voted.")
    ] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Stop a run at every party.

    Nothing is removed anywhere. Once the leader has decided to commit, it is too late.

    A follower that has voted waits for the leader's decision, and keeps its rows locked. Use
    --force there only if the decision will never come: the leader is gone for good, or it has
    lost its journal. Then ask the other parties what `twinless status RUN` says. Each one that
    committed runs `twinless undo RUN --alone`, so that all tables agree again.
    """
    from twinless.daemon.cli import requests
    from twinless.daemon.control.asking import cancel_request, confirm_cancelled, report_of
    from twinless.daemon.settings.loading import load_config

    settings = load_config(config, needs=["control"])
    request = cancel_request(run, force)
    if no_wait:
        requests.queue(settings, request, as_json)
        return
    report = report_of(finish(requests.ask(settings, request)))
    if as_json:
        print_json(report.model_dump(mode="json"))
    with no_further_json():
        confirm_cancelled(report)
    if not as_json:
        changed = "restored" if report.undoes else "removed"
        say(f"Run {report.run} is stopped. Nothing was {changed}{' here' if force else ''}.")


def removals(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on listening.")] = False,
    run: Annotated[
        str | None,
        typer.Option("--run", metavar="RUN", help="Print this run's commands from the journal."),
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Take the waiting removal commands, as JSON Lines.

    A command leaves the queue once it is printed. It may come twice; (run, part) tells.

    --run needs no broker and leaves the queue alone. It omits the IDs that an undo has restored.
    """
    import json

    from twinless.daemon.control.messages import RemovalCommand
    from twinless.daemon.settings.loading import load_config, load_key

    def show(command: RemovalCommand) -> None:
        print(json.dumps(command.model_dump()), flush=True)

    async def take() -> None:
        from twinless.daemon.broker.client import BrokerClient
        from twinless.daemon.cli.requests import notice

        settings = load_config(config, needs=["control"])
        async with BrokerClient(settings, load_key(settings)) as client:
            async for command in client.removals(follow, notice):
                show(command)

    if run is None:
        finish(take())
    elif follow:
        raise InputError("a run's commands have an end. Give --run or --follow, not both.")
    else:
        from twinless.daemon.api.records import commands_of

        for command in commands_of(load_config(config, needs=[]), run):
            show(command)
