"""Commands that talk to this party's daemon through its queues."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from twinless.daemon.cli.errors import no_further_json
from twinless.daemon.cli.options import DEFAULT_CONFIG, ConfigFile, DryRun, Json, RunId, finish
from twinless.daemon.cli.terminal import print_json, say, tell

if TYPE_CHECKING:
    from twinless.daemon.control.messages import Request
    from twinless.daemon.report import Report
    from twinless.daemon.settings.config import Config

NoWait = Annotated[bool, typer.Option("--no-wait", help="Return once the request is queued.")]


def run(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A job in the configuration.")],
    ids: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Examine only these rows: one ID a line; - for stdin."),
    ] = None,
    dry_run: DryRun = False,
    no_wait: NoWait = False,
    request_id: Annotated[
        str | None,
        typer.Option(metavar="ID", help="A name for the request. Each name runs only once."),
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Run a job with the peers, and print its summary.

    This party leads. Ctrl-C stops only the waiting; `twinless cancel` stops the run.
    """
    from twinless.daemon.cli.progress import show_progress
    from twinless.daemon.cli.summary import show_outcome
    from twinless.daemon.control.asking import run_request
    from twinless.daemon.control.id_list import read_ids
    from twinless.daemon.settings.loading import find_job, load_config

    settings = load_config(config, needs=["control"])
    named = None if ids is None else read_ids(ids, find_job(settings, job).id_columns)
    request = run_request(settings, job, named, dry_run, request_id)
    run_id = None

    def on_report(report: "Report") -> None:
        nonlocal run_id
        if run_id is None:
            tell(f"Run {report.run}")
        run_id = report.run
        show(report)

    try:
        with show_progress() as show:
            report = finish(_ask(settings, request, not no_wait, on_report))
    except KeyboardInterrupt:
        if run_id:
            tell(f"The run goes on. To stop it: twinless cancel {run_id}")
        else:
            tell("A request that reached the queue stays there, and the daemon will run it.")
        raise
    if report:
        show_outcome(report, as_json)
    else:
        _show_queued(request, as_json)


def cancel(
    run: RunId,
    no_wait: NoWait = False,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Give up here even after voting, if the leader is gone for good. "
            "If it had decided to commit, the parties end out of line.",
        ),
    ] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Stop a run at every party.

    Nothing is removed anywhere. Once the parties have decided to commit, it is too late.
    """
    from twinless.daemon.control.asking import cancel_request, confirm_cancelled
    from twinless.daemon.settings.loading import load_config

    settings = load_config(config, needs=["control"])
    request = cancel_request(run, force)
    report = finish(_ask(settings, request, not no_wait))
    if report is None:
        _show_queued(request, as_json)
        return
    if as_json:
        print_json(report.model_dump(mode="json"))
    with no_further_json():
        confirm_cancelled(report)
    if not as_json:
        say(f"Run {report.run} is stopped. Nothing was removed{' here' if force else ''}.")


def removals(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on listening.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Take the waiting removal commands, as JSON Lines.

    A command leaves the queue once it is printed. It may come twice; (run, part) tells.
    """
    import json

    from twinless.daemon.broker.client import BrokerClient
    from twinless.daemon.settings.loading import load_config, load_key

    settings = load_config(config, needs=["control"])

    async def take() -> None:
        async with BrokerClient(settings, load_key(settings)) as client:
            async for command in client.removals(follow, _notice):
                print(json.dumps(command.model_dump()), flush=True)

    finish(take())


async def _ask(
    config: "Config",
    request: "Request",
    wait: bool,
    on_report: "Callable[[Report], None] | None" = None,
) -> "Report | None":
    from twinless.daemon.broker.client import NO_DAEMON, BrokerClient
    from twinless.daemon.control.asking import last_report
    from twinless.daemon.settings.loading import load_key

    async with BrokerClient(config, load_key(config)) as client:
        if wait:
            return await last_report(client.follow(request, _notice), on_report)
        await client.submit(request)
        if not await client.daemon_is_up():
            _notice(NO_DAEMON)
        return None


def _notice(text: str) -> None:
    tell(text[:1].upper() + text[1:])


def _show_queued(request: "Request", as_json: bool) -> None:
    if as_json:
        print_json({"status": "queued", "request_id": request.request_id})
    elif request.action == "cancel":
        tell(f"The request to cancel is queued. See `twinless status {request.run}`.")
    else:
        tell("The request is queued, under this ID:")
        say(request.request_id)
